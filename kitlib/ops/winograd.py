"""Winograd's F(4×4, 3×3): a 4×4 tile of outputs from 36 products where the formula has 144.

Along one axis, four outputs y of a 3-tap filter g read six inputs d, and

    y = Aᵀ ((G g) · (Bᵀ d))

has only six products. G and Bᵀ evaluate polynomials at 0, ±1, ±2 and infinity, and Aᵀ
interpolates. In two dimensions each matrix acts on rows and on columns, which is what its
Kronecker product with itself does to a flattened tile. The sum over channels makes each of the 36
products a matrix product. The sixths in G are not exact in binary, and the large entries cancel,
so the error is some ten times that of the formula, and a NaN spreads over its tiles.
"""

import numpy as np

from kitlib.devices.arrays import Array, device_of, move
from kitlib.devices.threads import in_parallel
from kitlib.graph.dtypes import accumulator, widen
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


def convolve(x: Array, filters: Array, windows: Windows, y: Array) -> None:
    """Fill y, which like x has its channels last."""
    dtype = accumulator(x.dtype)
    bt, g, at = (move(np.kron(m, m).astype(dtype), device_of(x)) for m in (BT, G, AT))
    ins, outs = filters.shape[2:]
    counts = [-(-n // 4) for n in windows.outputs]
    axes = zip((windows.rows, windows.columns), counts, strict=True)
    padding = tuple((a.before, max(4 * n + 2 - a.before - a.size, 0)) for a, n in axes)
    tiles = Windows(x.shape[1:3], (6, 6), (4, 4), padding, (1, 1))
    u = (g @ widen(filters).reshape(9, ins * outs)).reshape(36, ins, outs)

    def compute(block: Block) -> None:
        images, rows, columns = lengths(block)
        count = images * rows * columns
        d = tiles.gather(x, block).transpose(3, 4, 0, 1, 2, 5).reshape(36, count * ins)
        products = (bt @ d).reshape(36, count, ins) @ u
        result = (at @ products.reshape(36, count * outs)).reshape(4, 4, *lengths(block), outs)
        target = y[block[0], *(slice(4 * part.start, 4 * part.stop) for part in block[1:])]
        result = result.transpose(2, 3, 0, 4, 1, 5).reshape(images, 4 * rows, 4 * columns, outs)
        target[...] = result[:, : target.shape[1], : target.shape[2]]

    in_parallel(compute, blocks(y[:, ::4, ::4], 18 * (ins + outs)), x, uses_blas=True)
