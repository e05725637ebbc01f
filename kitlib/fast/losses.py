"""Softmax and cross entropy on the CPU, a few rows at a time so that they stay in the cache.

Along a row NumPy adds in pairs, so these sums do not drift and need no double precision.
"""

from collections.abc import Callable

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.fast.pieces import large_on_cpu, pieces
from kitlib.fast.threads import in_parallel
from kitlib.graph.defining import speeds_up
from kitlib.graph.dtypes import accumulator, widen
from kitlib.ops import losses
from kitlib.ops.segments import check_range


def _each_piece(finish: Callable[[slice, Array], None], logits: Array) -> None:
    """Call `finish(rows, their logits less each row's maximum)`."""
    matrix = logits.reshape(-1, logits.shape[-1])

    def compute(rows: slice) -> None:
        part = np.ascontiguousarray(widen(matrix[rows]))
        largest = np.maximum.reduceat(part.reshape(-1), np.arange(0, part.size, part.shape[1]))
        finish(rows, part - largest[:, None])

    in_parallel(compute, pieces(*matrix.shape), logits)


@speeds_up(losses.softmax)
def softmax(logits: Array, axis: int) -> Array | None:
    if not large_on_cpu(logits) or axis not in (-1, logits.ndim - 1):
        return None
    y = np.empty(logits.shape, logits.dtype).reshape(-1, logits.shape[-1])

    def finish(rows: slice, shifted: Array) -> None:
        weights = np.exp(shifted, out=shifted)
        np.multiply(weights, 1 / weights.sum(1, keepdims=True), out=y[rows], casting="unsafe")

    _each_piece(finish, logits)
    return y.reshape(logits.shape)


@speeds_up(losses.sparse_softmax_cross_entropy)
def cross_entropy(logits: Array, labels: Array) -> Array | None:
    if not large_on_cpu(logits):
        return None
    check_range("labels", labels, logits.shape[-1])
    found, flat = np.empty(labels.size, accumulator(logits.dtype)), labels.reshape(-1)

    def finish(rows: slice, shifted: Array) -> None:
        chosen = shifted[np.arange(len(shifted)), flat[rows]]
        found[rows] = np.log(np.exp(shifted, out=shifted).sum(1)) - chosen

    _each_piece(finish, logits)
    return found.reshape(labels.shape)
