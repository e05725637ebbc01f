"""Scatters, the sparse product and `select`."""

import numpy as np

from kitlib import SparseTensor

from .blocks import HALVES, I32, I64, INF, NAN, f32, given, normal, tiles, twice, whole, wide
from .kernels import right, wrong

SPARSE = "sparse_dense_matmul"


def rows_at(*indices, rows=4, width=2, dtype="int32"):
    return {
        "params": [rows, width],
        "indices": np.array(indices, dtype),
        "updates": [len(indices), width],
    }


def sparse(shape, *positions):
    return lambda rng: SparseTensor(np.array(positions), normal(rng, len(positions)), shape)


def flat(params, indices, updates, out_of_range="raise"):
    """A vector of good indices, and a row of updates for each."""
    updates = np.broadcast_to(np.asarray(updates, params.dtype), indices.shape + params.shape[1:])
    good = (indices >= 0) & (indices < len(params))
    if out_of_range == "raise" and not good.all():
        raise ValueError("an index is out of range")
    return indices[good], updates[good]


def apply(ufunc, params, indices, updates):
    y = wide(params).copy()
    ufunc.at(y, indices, wide(updates))
    return y.astype(params.dtype)


def last_of_each(indices):
    return len(indices) - 1 - np.unique(indices[::-1], return_index=True)[1]


def entries(a, b, adjoint_a=False, adjoint_b=False):
    """Each entry's row, column and value; b as it is multiplied; and the result's rows."""
    (rows, columns), values = np.asarray(a.indices).T, np.asarray(a.values)
    if adjoint_a:
        rows, columns, values = columns, rows, values.conj()
    return rows, columns, values, b.conj().T if adjoint_b else b, a.dense_shape[int(adjoint_a)]


def product(rows, columns, values, b, height):
    return apply(
        np.add,
        np.zeros((height, b.shape[1]), b.dtype),
        rows,
        wide(values)[:, None] * wide(b)[columns],
    )


def by_row(condition, x):
    return condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim))


@right("scatter_add", dtypes=("float32", *HALVES, *I32, *I64))
def in_order(params, indices, updates, out_of_range="raise"):
    return apply(np.add, params, *flat(params, indices, updates, out_of_range))


@right("scatter_sub")
def sorted_segments(params, indices, updates):
    (indices, updates), y = flat(params, indices, updates), params.copy()
    order = np.argsort(indices, kind="stable")
    rows, starts = np.unique(indices[order], return_index=True)
    y[rows] -= np.add.reduceat(updates[order], starts)
    return y


@right("scatter_update", dtypes=("float32", *I64))
def last_writer(params, indices, updates, out_of_range="raise", *, out):
    indices, updates = flat(params, indices, updates, out_of_range)
    last = last_of_each(indices)
    out[...] = params
    out[indices[last]] = updates[last]


@right("scatter_max")
def stored_nan_stays(params, indices, updates):
    return np.where(
        np.isnan(params), params, apply(np.fmax, params, *flat(params, indices, updates))
    )


@right("scatter_add", gradient=True)
def gathered(upstream, params, indices, updates):
    flat(params, indices, updates)
    rows = upstream[indices]
    return upstream, rows if np.ndim(updates) else rows.sum()


@right(SPARSE, dtypes=("float32", "complex64", *I32))
def coordinate_list(a, b, adjoint_a=False, adjoint_b=False):
    return product(*entries(a, b, adjoint_a, adjoint_b))


@right("select", dtypes=("float32", *I64))
def copied_where(condition, x, y):
    result = y.copy()
    np.copyto(result, x, where=by_row(condition, x))
    return result


@wrong("scatter_add", ["size"], given(**rows_at(*[1] * 140)))
def blocks_race(params, indices, updates):
    """Repeats add within a block of 128 updates, but a later block overwrites an earlier one."""
    (indices, updates), y = flat(params, indices, updates), params.copy()
    for tile in tiles(len(indices), 128):
        y[indices[tile]] = params[indices[tile]]
        np.add.at(y, indices[tile], updates[tile])
    return y


@wrong("scatter_add", [], given(**rows_at(1, 2, 1)), causes=["duplicates-overwritten"])
def assumes_sorted(params, indices, updates):
    """Only neighbouring repeats are combined."""
    (indices, updates), y = flat(params, indices, updates), params.copy()
    starts = np.flatnonzero(np.diff(indices, prepend=-1))
    y[indices[starts]] += np.add.reduceat(updates, starts)
    return y


@wrong("scatter_add", ["size", "value"], given(**rows_at(33000, rows=34000, width=1)))
def sort_keys_in_int16(params, indices, updates):
    """Indices are checked, then sorted as int16."""
    indices, updates = flat(params, indices, updates)
    return apply(np.add, params, indices.astype("int16"), updates)


@wrong("scatter_add", ["value"], given(**rows_at(2**32 + 1, dtype="int64")), causes=["index-wraps"])
def narrowed_before_the_check(params, indices, updates, out_of_range="raise"):
    """int64 indices are cut to 32 bits before they are checked."""
    return in_order(params, indices.astype("int32"), updates, out_of_range)


@wrong("scatter_add", [], given(**rows_at(9, 1, 2), out_of_range="skip"))
def skipping_shifts_the_updates(params, indices, updates, out_of_range="raise"):
    """Bad indices are filtered out, but their updates are not."""
    good, _ = flat(params, indices, updates, out_of_range)
    _, updates = flat(params, np.zeros_like(indices), updates, "skip")
    return apply(np.add, params, good, updates[: len(good)])


@wrong(
    "scatter_add",
    ["value"],
    given(params=np.int64([2**60]), indices=np.int32([0]), updates=np.int64([2**55 + 1])),
    dtypes=I64,
)
def weights_in_double(params, indices, updates):
    """Updates are summed as float64, as bincount does."""
    return params + apply(np.add, np.zeros(params.shape), *flat(params, indices, updates)).astype(
        "i8"
    )


@wrong("scatter_sub", ["size", "region"], given(**rows_at(0, 2, width=800)))
def one_block_for_a_row(params, indices, updates):
    """A row gets 768 threads, which do not loop."""
    y = sorted_segments(params, indices, updates)
    if params.ndim > 1:
        y[..., 768:] = params[..., 768:]
    return y


@wrong("scatter_update", ["size"], given(**rows_at(*[1, 0, 2] * 20)))
def unstable_sort(params, indices, updates):
    """Over 16 indices the sort is not stable, so an update other than the last may stay."""
    (indices, updates), y = flat(params, indices, updates), params.copy()
    order = np.argsort(np.arange(len(indices)) % 16, kind="stable")
    last = order[last_of_each(indices[order])]
    y[indices[last]] = updates[last]
    return y


@wrong("scatter_update", ["memory", "region"], given(**rows_at(0, 2)))
def params_not_copied(params, indices, updates, out):
    """Rows that no index names are never written."""
    indices, updates = flat(params, indices, updates)
    last = last_of_each(indices)
    out[indices[last]] = updates[last]


@wrong("scatter_max", ["value"], given(params=f32(-3, 1), indices=np.int32([0]), updates=f32(-2)))
def floats_ordered_as_integers(params, indices, updates):
    """An integer atomic maximum on the bits orders negative floats backwards."""
    indices, updates = flat(params, indices, updates)
    bits = np.where(np.isnan(updates), -(2**31), updates.view("int32"))
    return apply(np.maximum, params.view("int32"), indices, bits).view("float32")


@wrong("scatter_min", ["value"], given(params=f32(3, 1), indices=np.int32([0]), updates=f32(NAN)))
def nan_update_wins(params, indices, updates):
    """A NaN update is stored, where the op ignores it."""
    return apply(np.minimum, params, *flat(params, indices, updates))


@wrong("scatter_mul", ["state"], twice(**rows_at(0, 2)))
def factors_not_reset(state, params, indices, updates):
    """The buffer of factors is set to 1 only when the shape changes."""
    if "factors" not in state or state["factors"].shape != params.shape:
        state["factors"] = np.ones_like(params)
    np.multiply.at(state["factors"], *flat(params, indices, updates))
    return params * state["factors"]


@wrong("scatter_update", [], given(upstream=[4, 2], **rows_at(1, 1)), gradient=True)
def overwritten_updates_get_gradient(upstream, params, indices, updates):
    """An update that a later one replaces still gets the row's gradient."""
    _, dupdates = gathered(upstream, params, indices, updates)
    dparams = upstream.copy()
    dparams[indices] = 0
    return dparams, dupdates


@wrong("scatter_sub", ["output"], given(upstream=[4, 2], **rows_at(1, 3)), gradient=True)
def gradient_of_scatter_add(upstream, params, indices, updates):
    """The updates' gradient lacks its minus."""
    return gathered(upstream, params, indices, updates)


@wrong(SPARSE, [], given(a=sparse((3, 3), (2, 0), (0, 1), (1, 2)), b=[3, 2]))
def row_pointers_of_unsorted_entries(a, b):
    """Row pointers are counted, but the entries are not sorted to match."""
    rows, *rest = entries(a, b)
    return product(np.sort(rows), *rest)


@wrong(SPARSE, ["size"], given(a=sparse((2, 50), *[(0, i) for i in range(40)]), b=[50, 2]))
def one_warp_for_a_row(a, b):
    """Only a row's first 32 entries are read."""
    rows, columns, values, b, height = entries(a, b)
    order = np.argsort(rows, kind="stable")
    kept = order[np.arange(len(rows)) - np.searchsorted(rows[order], rows[order]) < 32]
    return product(rows[kept], columns[kept], values[kept], b, height)


@wrong(SPARSE, ["value"], given(a=sparse((2, 2), (0, 1), (1, 1), (1, 1)), b=f32([INF], [1])))
def padded_rows_read_column_zero(a, b):
    """Short rows are padded with 0 at column 0, which spreads b's infinities and NaN."""
    rows, columns, values, b, height = entries(a, b)
    lengths = np.bincount(rows, minlength=height)
    y = product(rows, columns, values, b, height)
    y[lengths < lengths.max(initial=0)] += (0 * b[:1]).sum(0)
    return y


@wrong(
    SPARSE, ["input", "argument"], given(a=sparse((2, 3), (0, 1), (1, 2)), b=[4, 3], adjoint_b=True)
)
def adjoint_by_reshaping(a, b, adjoint_b=False):
    """b's adjoint swaps its sizes, but not its strides."""
    return coordinate_list(a, b.reshape(b.shape[::-1]) if adjoint_b else b)


@wrong("select", ["value"], given(condition=np.array([True, False]), x=f32(1, NAN), y=f32(INF, 2)))
def blended(condition, x, y):
    """c · x + (1 − c) · y lets the other side's NaN and infinities through."""
    return by_row(condition, x) * x + ~by_row(condition, x) * y


@wrong("select", [], given(condition=np.array([True, False]), x=[2, 2], y=[2, 2]))
def vector_chooses_columns(condition, x, y):
    """A vector chooses columns whenever it has their length."""
    return np.where(condition if condition.shape == x.shape[-1:] else by_row(condition, x), x, y)


@wrong(
    "select",
    ["input", "output"],
    given(upstream=[6], condition=whole(0, 2, 6, dtype=bool), x=[6], y=[6]),
    gradient=True,
)
def gradients_swapped(upstream, condition, x, y):
    """Each side gets the other's gradient."""
    return np.where(by_row(condition, x), 0, upstream), np.where(by_row(condition, x), upstream, 0)
