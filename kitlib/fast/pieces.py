"""Cut work into pieces that fit the cache."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, array_module, on_gpu

LARGE = 2**15  # with fewer values than this, setting up costs more than it saves
PIECE = 2**17  # values
LINE = 64  # bytes in a line of the cache


def large_on_cpu(x: Array, values: int = 0) -> bool:
    """Whether x is on the CPU, and it or the work on it (so many `values`) is large."""
    return max(x.size, values) >= LARGE and x.size > 0 and not on_gpu(x)


def aligned(shape: Sequence[int], dtype: Any, like: Array | None = None) -> Array:
    """An uninitialised array, on the CPU or beside `like`. A large one starts on a cache line.

    NumPy's own start 16 bytes past one, so that each of the widest stores touches two lines.
    """
    if math.prod(shape) < LARGE or on_gpu(like):
        return array_module(like).empty(shape, dtype)
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + LINE, "uint8")
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % LINE)


def slices(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def pieces(count: int, values_each: int) -> list[slice]:
    """Cut `count` things into even runs of about PIECE values, or single things if larger."""
    runs = max(count * values_each // PIECE, 1)
    return slices(count, max(-(-count // runs), 1))
