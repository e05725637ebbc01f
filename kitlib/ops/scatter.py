"""Change the rows of an array that some indices name.

`updates` has a row for each index, or is one scalar. An index may repeat: all its updates apply.
An index outside the array raises, or is left out with `out_of_range="skip"`; none wraps.
These return a new array. A Variable has methods of the same names that change it.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.dtypes import ANY, INDEX, NUMBER, REAL, is_inexact, widen
from kitlib.graph.op import Rule, gradient_of, op
from kitlib.graph.rules import Spec, check_shape, same_dtype
from kitlib.ops.reductions import unbroadcast
from kitlib.ops.segments import check_range, combine_by_index, sum_by_index
from kitlib.shapes.attributes import one_of


def _scatter(dtypes: Sequence[str]) -> Callable[[Rule], Rule]:
    def shape(params: Spec, indices: Spec, updates: Spec, out_of_range: str) -> Spec:
        same_dtype(INDEX, indices=indices)
        if not params.shape:
            raise ValueError("params is a scalar, but needs rows for the indices to name")
        if updates.shape:
            rows = indices.shape + params.shape[1:]
            check_shape("updates", updates.shape, rows, "a row for each index (or be a scalar)")
        return Spec(params.shape, same_dtype(dtypes, params=params, updates=updates))

    return op(shape, "params", "indices", "updates", out_of_range=one_of("raise", "skip"))


class _Updates:
    """The updates that apply, as a flat list: `rows[k]` goes to row `indices[k]` of params."""

    def __init__(self, params: Array, indices: Array, updates: Array, out_of_range: str) -> None:
        self.xp = xp = array_module(params)
        self.params, self._shape = params, updates.shape
        self._full = indices.shape + params.shape[1:]
        self.indices = indices.reshape(-1).astype("int64", copy=False)
        self._flat = (indices.size, *params.shape[1:])
        self.rows = xp.broadcast_to(widen(updates), self._full).reshape(self._flat)
        self._kept: Any = slice(None)
        if out_of_range == "skip":
            self._kept = xp.flatnonzero((self.indices >= 0) & (self.indices < len(params)))
            self.indices, self.rows = self.indices[self._kept], self.rows[self._kept]
        else:
            check_range(
                "indices", indices, len(params), "out_of_range='skip' leaves such ones out."
            )

    def applied(self, combine: Any, apply: Any = None, rows: Array = None) -> Array:
        """params with `apply(row, combine(its updates))` in place of each row that is named."""
        named, combined = combine_by_index(
            self.indices, self.rows if rows is None else rows, combine
        )
        result = self.params.copy()
        result[named] = (apply or combine)(widen(result[named]), combined).astype(result.dtype)
        return result

    def sums(self, rows: Array) -> Array:
        return sum_by_index(self.indices, rows, len(self.params))

    def gradient(self, rows: Array) -> Array:
        """The gradient of `updates`, from that of the rows that apply."""
        every = self.xp.zeros(self._flat, rows.dtype)
        every[self._kept] = rows
        return unbroadcast(every.reshape(self._full), self._shape)


def _later(earlier: Array, later: Array) -> Array:
    return later


@_scatter(ANY)
def scatter_update(
    params: Array, indices: Array, updates: Array, out_of_range: str = "raise"
) -> Array:
    """y[indices[k]] = updates[k]. Of the updates to one row, the last stays.

    >>> scatter_update([0, 0, 0], [2, 0, 2], [5, 6, 7]).tolist()
    [6, 0, 7]
    """
    return _Updates(params, indices, updates, out_of_range).applied(_later)


@gradient_of(scatter_update)
def _update_backward(upstream: Array, **arguments: Any) -> Any:
    u, kept = _Updates(**arguments), widen(upstream).copy()
    named, last = combine_by_index(u.indices, u.xp.arange(len(u.indices)), _later)
    rows = u.xp.zeros(u.rows.shape, kept.dtype)
    rows[last] = kept[named]
    kept[named] = 0
    return kept, u.gradient(rows)


@_scatter(NUMBER)
def scatter_add(
    params: Array, indices: Array, updates: Array, out_of_range: str = "raise"
) -> Array:
    """y[indices[k]] += updates[k].

    >>> scatter_add([0, 0, 0], [2, 0, 2], [5, 6, 7]).tolist()
    [6, 0, 12]
    """
    return _Updates(params, indices, updates, out_of_range).applied(operator.add)


@gradient_of(scatter_add)
def _add_backward(upstream: Array, **arguments: Any) -> Any:
    u = _Updates(**arguments)
    return upstream, u.gradient(widen(upstream)[u.indices])


@_scatter(NUMBER)
def scatter_sub(
    params: Array, indices: Array, updates: Array, out_of_range: str = "raise"
) -> Array:
    """y[indices[k]] −= updates[k].

    >>> scatter_sub([0, 0, 0], [2, 0, 2], [5, 6, 7]).tolist()
    [-6, 0, -12]
    """
    return _Updates(params, indices, updates, out_of_range).applied(operator.add, operator.sub)


@gradient_of(scatter_sub)
def _sub_backward(upstream: Array, **arguments: Any) -> Any:
    return upstream, -_add_backward(upstream, **arguments)[1]


def _doubled(rows: Array) -> Array:
    """A product of updates may overflow where applying them one by one would not."""
    return rows.astype({"f": "float64", "c": "complex128"}.get(rows.dtype.kind, rows.dtype))


@_scatter(NUMBER)
def scatter_mul(
    params: Array, indices: Array, updates: Array, out_of_range: str = "raise"
) -> Array:
    """y[indices[k]] ·= updates[k].

    >>> scatter_mul([1, 1, 1], [2, 0, 2], [5, 6, 7]).tolist()
    [6, 1, 35]
    """
    u = _Updates(params, indices, updates, out_of_range)
    return u.applied(operator.mul, rows=_doubled(u.rows))


@gradient_of(scatter_mul)
def _mul_backward(upstream: Array, params: Array, **arguments: Any) -> Any:
    u, upstream = (
        _Updates(array_module(params).ones_like(widen(params)), **arguments),
        widen(upstream),
    )
    # The product of a row's other updates, without dividing by an update that is 0.
    is_zero = (u.rows == 0).astype("int64")
    factors = u.xp.where(u.rows == 0, 1, u.rows)
    others = u.applied(operator.mul, rows=factors)[u.indices] / factors
    others = u.xp.where(u.sums(is_zero)[u.indices] > is_zero, 0, others)
    rows = upstream[u.indices] * (widen(params)[u.indices] * others).conj()
    return upstream * u.applied(operator.mul).conj(), u.gradient(rows)


@_scatter(NUMBER)
def scatter_div(
    params: Array, indices: Array, updates: Array, out_of_range: str = "raise"
) -> Array:
    """y[indices[k]] /= updates[k]. Integers are cut towards zero. No update may be 0.

    >>> scatter_div([-7, 1, 70], [2, 0, 2], [5, 2, 7]).tolist()
    [-3, 1, 2]
    """
    u = _Updates(params, indices, updates, out_of_range)
    if (u.rows == 0).any():
        raise ZeroDivisionError("updates holds a 0, which no row can be divided by")
    if is_inexact(params):
        return u.applied(operator.mul, operator.truediv, _doubled(u.rows))
    # Dividing by a and then by b is dividing by a·b: do so on the magnitudes, then set the sign.
    xp, largest = u.xp, u.xp.full((), 2**64 - 1, "uint64")

    def magnitude(x: Array) -> Array:
        return (xp.abs(x.astype("int64")) if x.dtype.kind == "i" else x).astype("uint64")

    def times(a: Array, b: Array) -> Array:  # 0 stands for a product too large to hold
        return xp.where(a > largest // xp.maximum(b, 1), 0, a * b)

    def divided(row: Array, divisor: Array) -> Array:
        quotient = xp.where(divisor == 0, 0, magnitude(row) // xp.maximum(divisor, 1))
        return xp.where(row < 0, -quotient, quotient)

    result = u.applied(times, divided, magnitude(u.rows))
    return xp.where(u.sums((u.rows < 0).astype("int64")) % 2 == 1, -result, result)


@gradient_of(scatter_div)
def _div_backward(upstream: Array, params: Array, **arguments: Any) -> Any:
    u, upstream = (
        _Updates(array_module(params).ones_like(widen(params)), **arguments),
        widen(upstream),
    )
    dparams = upstream / u.applied(operator.mul).conj()
    return dparams, u.gradient(-dparams[u.indices] * (widen(params)[u.indices] / u.rows).conj())


@_scatter(REAL)
def scatter_min(
    params: Array, indices: Array, updates: Array, out_of_range: str = "raise"
) -> Array:
    """y[indices[k]] = min(y[indices[k]], updates[k]). A NaN update is ignored; a stored NaN stays.

    >>> scatter_min([6, 6, 6], [2, 0, 2], [5, 9, 7]).tolist()
    [6, 6, 5]
    """
    u = _Updates(params, indices, updates, out_of_range)
    return u.applied(u.xp.fmin, lambda row, least: u.xp.where(least < row, least, row))


@_scatter(REAL)
def scatter_max(
    params: Array, indices: Array, updates: Array, out_of_range: str = "raise"
) -> Array:
    """y[indices[k]] = max(y[indices[k]], updates[k]). A NaN update is ignored; a stored NaN stays.

    >>> scatter_max([6, 6, 6], [2, 0, 2], [5, 9, 7]).tolist()
    [9, 6, 7]
    """
    u = _Updates(params, indices, updates, out_of_range)
    return u.applied(u.xp.fmax, lambda row, most: u.xp.where(most > row, most, row))


def _shared_by_winners(scatter: Rule) -> Rule:
    """The values that equal the result share its gradient equally."""

    def backward(upstream: Array, **arguments: Any) -> Any:
        u, y = _Updates(**arguments), widen(scatter(**arguments))
        stayed = ((widen(u.params) == y) | (y != y)).astype(y.dtype)
        won = (u.rows == y[u.indices]).astype(y.dtype)
        share = widen(upstream) / (stayed + u.sums(won))
        return share * stayed, u.gradient(share[u.indices] * won)

    return backward


gradient_of(scatter_min)(_shared_by_winners(scatter_min))
gradient_of(scatter_max)(_shared_by_winners(scatter_max))
