"""Winograd's F(4×4, 3×3): a 4×4 tile of outputs from 36 products where the formula has 144.

Along one axis, four outputs y of a 3-tap filter g read six inputs d, and

    y = Aᵀ ((G g) · (Bᵀ d))

has only six products. G and Bᵀ evaluate polynomials at 0, ±1, ±2 and infinity, and Aᵀ
interpolates. In two dimensions each matrix acts on rows and on columns, which is what its
Kronecker product with itself does to a flattened tile. The sum over channels makes each of the 36
products a matrix product. The sixths in G are not exact in binary, and the large entries cancel,
so the error is several times that of the formula, and a NaN spreads over its tiles.
"""

import functools
import itertools
import math

import numpy as np

from kitlib.devices.arrays import Array, array_module, device_of, move, on_gpu
from kitlib.devices.threads import in_parallel
from kitlib.graph.dtypes import accumulator, widen
from kitlib.ops.fast.shortcuts import aligned
from kitlib.ops.window_axis import Axis
from kitlib.ops.windows import Block, Windows, blocks, lengths

BT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
AT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


FILTER_BYTES = 36 * 2**17  # transformed filters are four times as large, so they come in slices
SHARE = 256  # the output channels for which one thread transforms a block of tiles


def convolve(x: Array, filters: Array, windows: Windows, y: Array) -> None:
    """Fill y, which like x has its channels last."""
    xp, dtype, (ins, outs) = array_module(x), accumulator(x.dtype), filters.shape[2:]
    bt, g, at = (move(matrix, device_of(x)) for matrix in _transforms(dtype))
    tiles = Windows.along(_tiled(windows.rows), _tiled(windows.columns))
    width = min(max(FILTER_BYTES // (36 * ins * dtype.itemsize), 1), outs)
    share = outs if on_gpu(x) else max(SHARE // width, 1) * width

    @functools.lru_cache(maxsize=2)
    def transformed_filters(start: int) -> Array:
        taps = widen(filters[..., start : start + width]).reshape(9, -1)
        return xp.matmul(g, taps, out=aligned((36, taps.shape[1]), dtype, x)).reshape(36, ins, -1)

    def compute(task: tuple[Block, int]) -> None:
        block, first = task
        count = math.prod(lengths(block))
        # Three buffers serve every step: fresh memory would cost as much as the transforms do.
        size = 36 * count * max(ins, width)
        memory = aligned((2 * size + 16 * count * width,), dtype, x)
        one, other, last = memory[:size], memory[size : 2 * size], memory[2 * size :]
        d = _carved(one, 6, 6, *lengths(block), ins)
        d[...] = tiles.gather(x, block).transpose(3, 4, 0, 1, 2, 5)
        v = xp.matmul(bt, d.reshape(36, -1), out=_carved(other, 36, count * ins))
        for start in range(first, min(first + share, outs), width):
            u = transformed_filters(start)
            m = xp.matmul(v.reshape(36, count, ins), u, out=_carved(one, 36, count, u.shape[2]))
            found = xp.matmul(at, m.reshape(36, -1), out=_carved(last, 16, m[0].size))
            _store(y[..., start : start + width], block, found.reshape(4, 4, *lengths(block), -1))

    parts = blocks(y[:, ::4, ::4], 54 * max(ins, width) * (2 if on_gpu(x) else 1))
    in_parallel(compute, itertools.product(parts, range(0, outs, share)), x, uses_blas=True, most=4)


@functools.cache
def _transforms(dtype: np.dtype) -> list[np.ndarray]:
    return [np.kron(matrix, matrix).astype(dtype) for matrix in (BT, G, AT)]


def _tiled(axis: Axis) -> Axis:
    """Tiles of six cells, four apart. The last may hang over the edge."""
    return axis._replace(kernel=6, stride=4, outputs=-(-axis.outputs // 4))


def _carved(buffer: Array, *shape: int) -> Array:
    return buffer[: math.prod(shape)].reshape(shape)


def _store(y: Array, block: Block, results: Array) -> None:
    """Put a block of tiles, [4, 4, images, tile rows, tile columns, channels], in its place."""
    images, rows, columns = block
    target = y[images, 4 * rows.start : 4 * rows.stop, 4 * columns.start : 4 * columns.stop]
    for i, j in itertools.product(range(4), repeat=2):
        cells = target[:, i::4, j::4]
        cells[...] = results[i, j, :, : cells.shape[1], : cells.shape[2]]
