"""Sliding windows, which convolution and pooling share. Arrays here are NHWC.

Along each axis, tap t of window o reads input cell `o * stride + t * dilation - before`.
The windows of a whole batch can be many times larger than the batch, so they are handled a block
at a time. That bounds the scratch memory, and keeps it in the processor's cache.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from kitlib.devices.arrays import Array, array_module, on_gpu
from kitlib.graph.dtypes import accumulator
from kitlib.shapes.attributes import Padding, Pair, Shape, Size, per_axis
from kitlib.shapes.layouts import NCHW_TO_NHWC, from_nhwc
from kitlib.shapes.sizes import extent, output_size, same_padding

Block: TypeAlias = tuple[slice, ...]  # some images, rows and columns

BLOCK_BYTES = 2**22
GPU_BLOCK_BYTES = 2**24  # a GPU needs more work at a time to keep it busy


def nhwc(x: Array, data_format: str) -> Array:
    """A view of x with its channels last. Writing to the view writes to x."""
    return x.transpose(NCHW_TO_NHWC) if data_format == "NCHW" else x


def new_images(like: Array, shape: Sequence[int], data_format: str, dtype: Any = None) -> Array:
    """An uninitialised array in a layout, from (batch, rows, columns, channels)."""
    return array_module(like).empty(from_nhwc(shape, data_format), dtype or like.dtype)


def window_counts(
    sizes: Shape, kernel: Shape, strides: Pair, padding: Padding, dilations: Pair
) -> list[Size]:
    """How many windows fit along the rows, and along the columns."""
    axes = zip(sizes, kernel, strides, per_axis(padding), dilations, strict=True)
    return [None if k is None else output_size(n, k, s, p, d) for n, k, s, p, d in axes]


def whole(x: Array) -> Block:
    return tuple(slice(0, n) for n in x.shape[:3])


def lengths(block: Block) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in block)


def blocks(x: Array, values_per_pixel: int, within: Block | None = None) -> Iterator[Block]:
    """Cut x's pixels into blocks: whole images if they fit, else rows, else parts of rows."""
    within = within or whole(x)
    budget = GPU_BLOCK_BYTES if on_gpu(x) else BLOCK_BYTES
    room = budget // max(values_per_pixel * max(x.dtype.itemsize, 4), 1)
    sizes = lengths(within)
    if 0 in sizes:
        return iter(())
    cuts = []
    for axis, part in enumerate(within):
        step = max(room // math.prod(sizes[axis + 1 :]), 1)
        starts = range(part.start, part.stop, step)
        cuts.append([slice(start, min(start + step, part.stop)) for start in starts])
    return itertools.product(*cuts)


class Axis(NamedTuple):
    """The windows along one axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    outputs: int

    def reach(self, outputs: slice) -> slice:
        """The cells that some windows span, padding included."""
        first = outputs.start * self.stride - self.before
        last = (outputs.stop - 1) * self.stride - self.before
        return slice(first, last + extent(self.kernel, self.dilation))

    def touching(self, cells: slice) -> slice:
        """The windows that span any of some cells."""
        last_tap = (self.kernel - 1) * self.dilation - self.before
        reaching = slice(cells.start - last_tap, cells.stop + self.before)
        return _landing(slice(0, self.outputs), self.stride, 0, reaching)[0]

    def links(self, outputs: slice, cells: slice) -> Iterator[tuple[slice, slice, slice]]:
        """(windows, taps, cells) that meet, counted from the start of the slices given.

        Each has one tap of many windows or, if that makes fewer, many taps of one window.
        """
        count = outputs.stop - outputs.start
        start = outputs.start * self.stride - self.before
        for i in range(min(self.kernel, count)):
            one = slice(i, i + 1)
            if self.kernel <= count:
                many, hit = _landing(slice(0, count), self.stride, start + i * self.dilation, cells)
                link = many, one, hit
            else:
                taps = slice(0, self.kernel)
                many, hit = _landing(taps, self.dilation, start + i * self.stride, cells)
                link = one, many, hit
            if many.start < many.stop:
                yield link


def _landing(indices: slice, step: int, offset: int, cells: slice) -> tuple[slice, slice]:
    """The indices i for which cell `i * step + offset` is among some cells, and those cells."""
    first = max(indices.start, -((offset - cells.start) // step))
    stop = max(first, min(indices.stop, -((offset - cells.stop) // step)))
    start = first * step + offset - cells.start
    return slice(first, stop), slice(start, start + (stop - first) * step, step)


class Windows:
    """The windows over images of one size."""

    def __init__(
        self, sizes: Pair, kernel: Pair, strides: Pair, padding: Padding, dilations: Pair
    ) -> None:
        axes: list[Any] = []
        for n, k, s, p, d in zip(sizes, kernel, strides, per_axis(padding), dilations, strict=True):
            before: Any = (
                same_padding(n, k, s, d)[0] if p == "SAME" else 0 if p == "VALID" else p[0]
            )
            outputs: Any = output_size(n, k, s, p, d)
            axes.append(Axis(n, k, s, d, before, outputs))
        self.rows, self.columns = axes
        self.kernel = tuple(kernel)
        self.outputs = self.rows.outputs, self.columns.outputs

    def gather(self, x: Array, block: Block, fill: float = 0) -> Array:
        """A block of windows as [images, rows, columns, kernel rows, kernel columns, channels]."""
        xp, dtype = array_module(x), accumulator(x.dtype)
        x = x[block[0]]
        shape = (*lengths(block), *self.kernel, x.shape[3])
        rows, columns = self.rows.reach(block[1]), self.columns.reach(block[2])
        if math.prod(lengths((rows, columns))) > 4 * math.prod(shape[1:5]):
            # A large stride or dilation skips most cells: copy only those that are read.
            windows = xp.full(shape, fill, dtype)
            for part, cells in self._links(block, whole(x)):
                target = windows[part].transpose(0, 1, 3, 2, 4, 5)
                target[...] = x[cells].astype(dtype, copy=False).reshape(target.shape)
            return windows
        region = _padded(x, rows, columns, fill, dtype)
        image, row, column, channel = region.strides
        between = (row * self.rows.stride, column * self.columns.stride)
        within = (row * self.rows.dilation, column * self.columns.dilation)
        return xp.lib.stride_tricks.as_strided(region, shape, (image, *between, *within, channel))

    def fold(self, dx: Array, dy: Array, windows_of: Callable[[Block], Array]) -> None:
        """The transpose of `gather`: fill dx with the sum of windows, each put where it lay.

        `windows_of(block)` makes the windows of a block of dy's pixels.
        """
        channels = dx.shape[3]
        for tile in blocks(dx, channels):
            total = array_module(dx).zeros((*lengths(tile), channels), accumulator(dx.dtype))
            touching = tile[0], self.rows.touching(tile[1]), self.columns.touching(tile[2])
            for block in blocks(dy, math.prod(self.kernel) * channels + dy.shape[3], touching):
                self._add_back(total, tile, windows_of(block), block)
            dx[tile] = total

    def _add_back(self, total: Array, tile: Block, windows: Array, block: Block) -> None:
        total = total[block[0].start - tile[0].start : block[0].stop - tile[0].start]
        for part, cells in self._links(block, tile):
            target = total[cells]
            target += windows[part].transpose(0, 1, 3, 2, 4, 5).reshape(target.shape)

    def _links(self, block: Block, tile: Block) -> Iterator[tuple[Block, Block]]:
        every = slice(None)
        for (r, i, y), (c, j, x) in itertools.product(
            self.rows.links(block[1], tile[1]), self.columns.links(block[2], tile[2])
        ):
            yield (every, r, c, i, j), (every, y, x)


def _padded(x: Array, rows: slice, columns: slice, fill: float, dtype: Any) -> Array:
    """x[:, rows, columns] as a contiguous array, with `fill` where they lie outside the image."""
    xp = array_module(x)
    inner_rows, from_rows = _landing(slice(0, rows.stop - rows.start), 1, rows.start, whole(x)[1])
    inner_columns, from_columns = _landing(
        slice(0, columns.stop - columns.start), 1, columns.start, whole(x)[2]
    )
    inside = x[:, from_rows, from_columns]
    shape = (x.shape[0], *lengths((rows, columns)), x.shape[3])
    if inside.shape == shape:
        return inside.astype(dtype, order="C", copy=False)
    region = xp.full(shape, fill, dtype)
    region[:, inner_rows, inner_columns] = inside.astype(dtype, copy=False)
    return region
