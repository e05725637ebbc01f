"""The two common scatters, which write straight into a copy of params."""

from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, array_module, on_gpu
from kitlib.fast.pieces import large_on_cpu, pieces
from kitlib.fast.segments import add_rows, can_add, sorting_order
from kitlib.fast.threads import in_parallel
from kitlib.graph.defining import speeds_up
from kitlib.ops.scatter import Updates, scatter_add, scatter_update


@speeds_up(scatter_add)
def add(params: Array, indices: Array, updates: Array, **rest: Any) -> Array | None:
    if not can_add(indices, params):
        return None
    u = Updates(params, indices, updates, **rest)
    return add_rows(_copy(params), u.indices, u.rows) if u.rows.size else _copy(params)


@speeds_up(scatter_update)
def update(params: Array, indices: Array, updates: Array, **rest: Any) -> Array | None:
    if not (on_gpu(params) or large_on_cpu(updates)):
        return None
    u = Updates(params, indices, updates, **rest)
    if u.rows.size == 0:
        return _copy(params)
    if on_gpu(params):
        return _chosen(params, u.indices, u.rows.astype(params.dtype, copy=False))
    order = sorting_order(u.indices)
    last, y = order[np.flatnonzero(np.diff(u.indices[order], append=-1))], _copy(params)

    def write(some: slice) -> None:
        y[u.indices[last[some]]] = u.rows[last[some]]

    in_parallel(write, pieces(len(last), u.rows[0].size), y)
    return y


def _chosen(params: Array, indices: Array, rows: Array) -> Array:
    """Each row of params looks up its last update. No size depends on a value, so nothing waits."""
    xp, order = array_module(params), sorting_order(indices)
    places = xp.arange(len(params))
    last = order[xp.maximum(xp.searchsorted(indices[order], places, side="right") - 1, 0)]
    named = indices[last] == places
    return xp.where(named.reshape(-1, *[1] * (params.ndim - 1)), rows[last], params)


def _copy(params: Array) -> Array:
    if not large_on_cpu(params):
        return params.copy()
    y = np.empty(params.shape, params.dtype)
    parts = pieces(len(y), y[0].size // 8)
    in_parallel(lambda some: np.copyto(y[some], params[some]), parts, y)
    return y
