"""Scatters, sparse products and determinism."""

from typing import Any

import numpy as np

import kitlib as kl
from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Backward, Forward, Predict
from kitlib.devices.arrays import Array


def predicted_result() -> Array:
    replaced = kl.scatter_update([5, 5, 5, 5], [3, 1, 3], [1, 2, 4])
    return kl.scatter_mul(replaced, [1, 0, 1], [3, 2, 10])


def keep_largest(params: Array, indices: Array, updates: Array) -> Array:
    if ((indices < 0) | (indices >= len(params))).any():
        raise ValueError("an index is out of range")
    y = params.copy()
    np.maximum.at(y, indices, updates)
    return y


def keep_largest_with_bugs(params: Array, indices: Array, updates: Array) -> Array:
    if (indices >= len(params)).any():
        raise ValueError("an index is out of range")
    y = params.copy()
    y[indices] = np.maximum(y[indices], updates)
    return y


def scatter_sub_backward(
    upstream: Array, params: Array, indices: Array, updates: Array
) -> tuple[Array, Array]:
    return upstream, -upstream[indices]


def sparse_backward(upstream: Array, a: Any, b: Array) -> tuple[Array, Array]:
    dvalues, db = np.zeros_like(a.values), np.zeros_like(b)
    for entry, (i, k) in enumerate(a.indices):  # the forward pass did y[i] += value * b[k]
        dvalues[entry] = upstream[i] @ b[k]
        db[k] += a.values[entry] * upstream[i]
    return dvalues, db


EXERCISES = [
    Predict(
        "scatter/predict",
        "Two scatters in a row",
        predicted_result,
        traps=[
            ([10, 20, 5, 4], "Both updates to cell 1 apply, and not only the last."),
            ([10, 60, 5, 1], "In `scatter_update`, the last update to a cell stays."),
            ([10, 26, 5, 4], "Repeated updates of `scatter_mul` multiply, one after the other."),
        ],
        hints=[
            "Go through the updates one at a time, as a loop would.",
            "After the first scatter the array is `[5, 2, 5, 4]`.",
        ],
    ),
    Forward(
        "scatter/max",
        "Fix a scatter",
        keep_largest,
        op="scatter_max",
        bug=keep_largest_with_bugs,
        allow=PLAIN_OPS,
        where=lambda params, indices: params.ndim == indices.ndim == 1,
        strict=["bad index", "memory"],
        hints=[
            "Try the indices `[0, 0]` with the updates `[9, 5]`. Then try the index −1.",
            "Use a loop, or `np.maximum.at`. And an index can be out of range at either end.",
        ],
        explanation="Every two-input NumPy ufunc has an `.at`, which applies each update in turn.",
    ),
    Backward(
        "scatter/backward",
        "The backward pass of a scatter",
        scatter_sub_backward,
        op="scatter_sub",
        allow=PLAIN_OPS,
        where=lambda params, indices: params.ndim == 2 and indices.ndim == 1,
        hints=[
            "Each cell of `params` reaches its own output unchanged, with or without updates.",
            "Update `k` touched only row `indices[k]`, with a slope of −1.",
        ],
        explanation="A scatter's backward pass is a gather, and a gather's is a scatter.",
    ),
    Backward(
        "sparse/backward",
        "The backward pass of a sparse product",
        sparse_backward,
        op="sparse_dense_matmul",
        allow=["ops", "SparseTensor"],
        hints=[
            "Take one entry at a time. Its forward step was `y[i] += value * b[k]`.",
            "The value touched every column of `y[i]`, so its gradient is a sum over the columns.",
            "Several entries can read the same `b[k]`, so their gradients must add up in `db[k]`.",
        ],
        explanation="`db` is the adjoint of `a` times `upstream`.",
    ),
]
