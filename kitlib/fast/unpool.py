"""Unpooling: on the CPU a few images at a time, without sorting, and on a GPU by kernels."""

import math

import numpy as np

from kitlib.devices.arrays import Array, array_module, on_gpu
from kitlib.fast.pieces import large_on_cpu, pieces
from kitlib.fast.segments import add_rows, can_add
from kitlib.fast.threads import in_parallel
from kitlib.graph.defining import speeds_up
from kitlib.graph.dtypes import is_inexact, widen
from kitlib.ops.pool import flat_indices, max_unpool2d


@speeds_up(max_unpool2d)
def unpooled(
    values: Array, indices: Array, output_shape: tuple[int, ...], include_batch_in_index: bool
) -> Array | None:
    sizes = (len(values), *output_shape[1:])
    if on_gpu(values) and can_add(indices, wide := widen(values).reshape(-1)):
        flat = flat_indices(indices, sizes, include_batch_in_index).reshape(-1)
        zeros = array_module(wide).zeros(math.prod(sizes), wide.dtype)
        return add_rows(zeros, flat, wide).reshape(sizes)
    if not (is_inexact(values) and large_on_cpu(values)):
        return None
    count = 1 if include_batch_in_index else len(values)
    y = np.zeros((count, math.prod(sizes) // count), values.dtype)
    values, indices = values.reshape(count, -1), indices.reshape(count, -1)
    out_of_range = []

    def compute(some: slice) -> None:
        places, given, target = indices[some], values[some].reshape(-1), y[some].reshape(-1)
        if places.min() < 0 or places.max() >= y.shape[1]:
            return out_of_range.append(some)
        if len(places) > 1:
            places = places + np.arange(len(places))[:, None] * y.shape[1]
        target[places.reshape(-1)] = given
        if np.count_nonzero(target != 0) < np.count_nonzero(given != 0):  # one was overwritten
            target[:] = np.bincount(places.reshape(-1), widen(given), target.size)

    in_parallel(compute, pieces(*y.shape), y)
    return None if out_of_range else y.reshape(sizes)  # the definition words the error
