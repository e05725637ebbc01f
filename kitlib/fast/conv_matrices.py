"""Turn windows, pixels and filters into matrices and back, copying as little as possible.

BLAS takes a matrix that lies in memory by rows or by columns equally well. So NHWC data becomes
rows and NCHW data becomes columns, and neither is ever transposed.
"""

import math
from collections.abc import Iterator

import numpy as np

from kitlib.devices.arrays import Array, array_module, on_gpu
from kitlib.fast.pieces import widened
from kitlib.fast.windows import SMALLER, Block, Windows, blocks, in_planes


def patch_blocks(
    y: Array, filter_sizes: tuple[int, ...], windows: Windows, groups: int
) -> Iterator[Block]:
    """y's pixels in blocks, each with room for its patches and their product."""
    rows, columns, ins, outs = filter_sizes
    skipped = min(windows.rows.stride * windows.columns.stride, rows * columns) - 1  # still padded
    values = (rows * columns + skipped) * ins * groups + min(groups, 2) * outs
    return blocks(y, values * (SMALLER if outs == groups else 1))


def matrices(array: Array, groups: int) -> Array:
    """[a, b, c, *taps, channels] as a matrix per group: [groups, a·b·c, taps · its channels]."""
    array = widened(array)
    rows = math.prod(array.shape[:3])
    planes = in_planes(array) and not on_gpu(array)
    overlapping = math.prod(array.shape[3:-1]) > 1 and not on_gpu(array)
    if groups > 1:
        split = array.reshape(*array.shape[:-1], groups, -1)
        array = split.transpose(array.ndim - 1, *range(array.ndim - 1), array.ndim)
    else:
        array = array[None]
    if planes:
        array = array.transpose(0, *range(4, array.ndim), 1, 2, 3)
    if overlapping and not array.flags.c_contiguous:
        array = _copy(array)
    return (
        array.reshape(groups, -1, rows).swapaxes(1, 2)
        if planes
        else array.reshape(groups, rows, -1)
    )


def merged(stack: Array, leading: tuple[int, ...]) -> Array:
    """The inverse of `matrices`: [*leading, channels]."""
    last = len(leading)
    split = stack.reshape(len(stack), *leading, -1)
    return split.transpose(*range(1, last + 1), 0, last + 1).reshape(*leading, -1)


def product(a: Array, b: Array, by_columns: bool = False) -> Array:
    """a @ b, for a matrix per group. The result lies in memory by rows, or by columns."""
    if by_columns:
        return product(b.swapaxes(1, 2), a.swapaxes(1, 2)).swapaxes(1, 2)
    # CuPy copies a stack of matrices that is transposed, but not a single one.
    return (a[0] @ b[0])[None] if len(a) == 1 else a @ b


def store_product(pixels: Array, a: Array, b: Array) -> None:
    """pixels[...] = a @ b, where `pixels` is a block of an output. BLAS writes there if it can."""
    as_it_is, planes = pixels.dtype == a.dtype, in_planes(pixels) and not on_gpu(pixels)
    if as_it_is and len(a) == 1 and pixels.flags.c_contiguous:
        array_module(a).matmul(a[0], b[0], out=pixels.reshape(a.shape[1], -1))
    elif as_it_is and planes and len(pixels) == 1:
        columns = pixels[0].transpose(2, 0, 1).reshape(len(a), -1, a.shape[1], copy=False)
        np.matmul(b.swapaxes(1, 2), a.swapaxes(1, 2), out=columns)
    else:
        pixels[...] = merged(product(a, b, planes), pixels.shape[:3])


def _copy(view: np.ndarray) -> np.ndarray:
    """A contiguous copy. NumPy is slow to start each run of memory, so a run moves as one item."""
    if view.size < 2**14:
        return view.copy()
    run, axes = 1, view.ndim
    while axes and (view.shape[axes - 1] == 1 or view.strides[axes - 1] == run * view.itemsize):
        axes -= 1
        run *= view.shape[axes]
    if not 1 < run <= 256:
        return view.copy()
    runs = view.reshape(*view.shape[:axes], run).view(f"V{run * view.itemsize}")
    return runs.copy().view(view.dtype).reshape(view.shape)
