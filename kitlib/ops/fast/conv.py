"""Large convolutions on the CPU, with less copying and with small products.

The windows of neighbouring rows overlap. So copy only *strips*, windows that are one row high.
Row i of the filters multiplies the strips from i rows further down, and the products are added.
"""

import math
from collections.abc import Iterator

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.devices.threads import in_parallel, sum_in_parallel
from kitlib.graph.dtypes import accumulator
from kitlib.ops.conv_matrices import matrices
from kitlib.ops.conv_mirror import mirror
from kitlib.ops.fast import products
from kitlib.ops.fast.shortcuts import aligned, large_on_cpu, slices
from kitlib.ops.window_axis import Axis
from kitlib.ops.windows import Block, Windows, blocks, in_planes, lengths, whole

FEWEST_PIXELS = 1500  # fewer make too few blocks to share among threads
LEAST_ROOM = 1150  # values for each pixel, which keeps a block to about 900 pixels
WIDEST = 128  # columns in a block, so that it has several rows
SHORTEST_STRIP = 96  # values. With fewer, adding the products costs more than the copying saved
MOST_OVERHANG = 8  # rows
MOST_OUTS = 512


def _parts(x: Array, sizes: tuple[int, ...], windows: Windows, groups: int) -> int | None:
    """How many products each output is the sum of, or None if this module is not for them."""
    rows, columns, ins, outs = sizes
    if not large_on_cpu(x) or groups > 1 or outs > MOST_OUTS:
        return None
    if len(x) * math.prod(windows.outputs) < FEWEST_PIXELS:
        return None
    overlap = rows > 1 and windows.rows.stride == 1 and _overhang(windows) <= MOST_OVERHANG
    parts = rows if overlap and columns * ins >= SHORTEST_STRIP else 1
    if accumulator(x.dtype) != "float32" or rows // parts * columns * ins > products.LONGEST:
        return None
    if parts == 1 and in_planes(x):  # planes are gathered faster as they lie
        return None
    return parts if products.panel_width(outs) and products.small_products_pay() else None


def _overhang(windows: Windows) -> int:
    return (windows.rows.kernel - 1) * windows.rows.dilation


def _blocks(y: Array, sizes: tuple[int, ...], parts: int) -> Iterator[Block]:
    """y's pixels in blocks, each with room for its strips, which overhang, and their products."""
    values = 4 * math.prod(sizes[:3]) // parts + parts * sizes[3]
    values = max(values, LEAST_ROOM if parts > 1 else LEAST_ROOM // 2)
    count = -(-y.shape[2] // WIDEST) if parts > 1 else 1
    for columns in slices(y.shape[2], -(-y.shape[2] // count)):
        yield from blocks(y, values, (*whole(y)[:2], columns))


def _patches(x: Array, windows: Windows, block: Block, parts: int) -> Array:
    """[parts, pixels, terms]. With several parts, the pixels go by row, then image, then column."""
    if parts == 1:
        return matrices(windows.gather(x, block), 1)
    (images, rows, columns), extra = block, _overhang(windows)
    flat = windows.rows._replace(kernel=1, dilation=1, outputs=windows.rows.outputs + extra)
    taller = images, slice(rows.start, rows.stop + extra), columns
    found = Windows.along(flat, windows.columns).gather(x, taller, by_pixels=True)
    strips = aligned(found.swapaxes(0, 1).shape, found.dtype)
    strips[...] = found.swapaxes(0, 1)
    shape = parts, math.prod(lengths(block)), math.prod(strips.shape[3:])
    steps = windows.rows.dilation * strips[0].nbytes, 4 * shape[2], 4
    return np.ndarray(shape, strips.dtype, strips, 0, steps)


def convolve(x: Array, filters: Array, windows: Windows, groups: int, y: Array) -> Array | None:
    """Fill y with conv2d's result."""
    if not (parts := _parts(x, filters.shape, windows, groups)):
        return None
    weights = products.panels(filters if parts > 1 else filters[None])

    def compute(block: Block) -> None:
        patches = _patches(x, windows, block, parts)
        target = y[block] if parts == 1 else y[block].swapaxes(0, 1)
        if parts == 1 and target.dtype == "float32" and target.flags.c_contiguous:
            return products.multiply(patches, weights, target.reshape(1, -1, y.shape[3]))
        terms = aligned((parts, *target.shape), "float32")
        products.multiply(patches, weights, terms.reshape(parts, -1, y.shape[3]))
        total = terms[0]
        for term in terms[1:]:
            total += term
        target[...] = total

    in_parallel(compute, _blocks(y, filters.shape, parts), x)
    return y


def correlate(
    x: Array, sizes: tuple[int, ...], windows: Windows, groups: int, dy: Array
) -> Array | None:
    """conv2d's filter gradient. It pays only with strips, and with few output channels."""
    parts = _parts(x, sizes, windows, groups)
    if not parts or parts == 1 or sizes[3] > MOST_OUTS // 4:
        return None

    def share(block: Block) -> Array:
        patches = _patches(x, windows, block, parts).swapaxes(1, 2)
        gradients = products.panels(dy[block].swapaxes(0, 1)[None])
        dw = aligned((*patches.shape[:2], sizes[3]), "float32")
        products.multiply(patches, gradients, dw)
        return dw.reshape(sizes)

    return sum_in_parallel(share, _blocks(dy, sizes, parts), x, 4 * math.prod(sizes))


def spread(dy: Array, filters: Array, windows: Windows, groups: int, dx: Array) -> Array | None:
    """conv2d's input gradient. The cells a stride apart meet the same taps: a mirror for each."""
    axes = windows.rows, windows.columns
    strides = tuple(axis.stride for axis in axes)
    if strides == (1, 1) or not large_on_cpu(dy):
        return None
    if any(axis.dilation > 1 or min(axis.kernel, axis.size) < 2 * axis.stride for axis in axes):
        return None  # with less overlap, adding the windows back is as fast
    calls = []
    for r, c in np.ndindex(strides):
        (i, rows), (j, columns) = _phase(axes[0], r), _phase(axes[1], c)
        turned, over_dy = mirror(filters[i, j], Windows.along(rows, columns), groups)
        if not _parts(dy, turned.shape, over_dy, groups):
            return None
        calls.append((dy, turned, over_dy, groups, dx[:, r :: strides[0], c :: strides[1]]))
    if not np.isfinite(filters).all():  # dy gets padding, and 0 · inf would be a new NaN
        return None
    for call in calls:
        convolve(*call)
    return dx


def _phase(axis: Axis, first: int) -> tuple[slice, Axis]:
    """The taps that read every stride-th cell from `first`, and their windows over those cells."""
    before, tap = divmod(first + axis.before, axis.stride)
    size = len(range(first, axis.size, axis.stride))
    kernel = len(range(tap, axis.kernel, axis.stride))
    return slice(tap, None, axis.stride), Axis(size, kernel, 1, 1, before, axis.outputs)
