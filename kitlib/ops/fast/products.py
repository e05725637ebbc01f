"""A tall matrix product as many small ones.

BLAS begins a product by copying both matrices into the order that it likes, which is a third of
the time when there are few columns. With AVX-512, OpenBLAS multiplies small matrices where they
lie, on one thread, and at nearly the processor's peak if the second starts on a cache line.
"""

import functools

import numpy as np

from kitlib.devices.threads import blas_libraries
from kitlib.ops.fast.shortcuts import aligned

SMALL = 10**6  # the most multiplications that OpenBLAS counts as a small product
ROWS = 6  # it works on so many rows, by 64 columns, at a time
LONGEST = SMALL // (2 * ROWS * 64)  # terms in a sum


@functools.cache
def small_products_pay() -> bool:
    """Whether BLAS is of that kind. Any other would copy the second matrix for each small one."""
    kinds = {getattr(library, "architecture", None) for library in blas_libraries()}
    return bool(kinds) and kinds <= {"SkylakeX", "Cooperlake", "SapphireRapids"}


def panel_width(columns: int) -> int | None:
    return next((width for width in (64, 48, 32) if columns % width == 0), None)


def panels(b: np.ndarray) -> np.ndarray:
    """[matrices, *terms, columns] in panels of a few columns: [matrices, panels, terms, width]."""
    width = panel_width(b.shape[-1])
    assert width
    split = np.moveaxis(b.reshape(*b.shape[:-1], -1, width), -2, 1)
    result = aligned(split.shape, "float32")
    result[...] = split
    return result.reshape(*split.shape[:2], -1, width)


def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out[i] = a[i] @ the matrix whose panels are b[i]. If b has one, it serves every i."""
    (count, rows, terms), width = a.shape, b.shape[3]
    step = min(max(SMALL // (terms * width) // ROWS, 1), 8) * ROWS
    whole = rows - rows % step
    for start, stop, height in ((0, whole, step), (whole, rows, rows - whole)):
        if start < stop:
            tiles = a[:, start:stop].reshape(count, 1, -1, height, terms)
            target = out[:, start:stop].reshape(count, -1, height, b.shape[1], width)
            np.matmul(tiles, b[:, :, None], out=target.transpose(0, 3, 1, 2, 4))
