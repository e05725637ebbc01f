"""What the scatters share: their updates as a flat list of rows."""

import operator
from typing import Any

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.dtypes import widen
from kitlib.ops.reductions import unbroadcast
from kitlib.ops.segments import check_range, combine_by_index, sum_by_index


class Updates:
    """The updates that apply, as a flat list: `rows[k]` goes to row `indices[k]` of params."""

    def __init__(self, params: Array, indices: Array, updates: Array, out_of_range: str) -> None:
        self.xp, self.params = array_module(params), params
        # The shape of updates: as given, with a row for each index, and as a list of those rows.
        self._given = updates.shape
        self._full = indices.shape + params.shape[1:]
        self._flat = (indices.size, *params.shape[1:])

        indices = indices.reshape(-1).astype("int64", copy=False)
        self._kept: Any = slice(None)
        if out_of_range == "skip":
            self._kept = self.xp.flatnonzero((indices >= 0) & (indices < len(params)))
        else:
            fix = "out_of_range='skip' leaves such ones out."
            check_range("indices", indices, len(params), fix)
        rows = self.xp.broadcast_to(widen(updates), self._full).reshape(self._flat)
        self.indices, self.rows = indices[self._kept], rows[self._kept]

    def applied(self, combine: Any, apply: Any = None, rows: Array | None = None) -> Array:
        """params with `apply(row, its updates combined)` in place of each row that is named.

        `apply` is `combine`, and `rows` are the updates, unless others are given.
        """
        rows = self.rows if rows is None else rows
        named, combined = combine_by_index(self.indices, rows, combine)
        result = self.params.copy()
        result[named] = (apply or combine)(widen(result[named]), combined).astype(result.dtype)
        return result

    def sums(self, rows: Array) -> Array:
        """For each row of params, the sum of the rows that go to it."""
        return sum_by_index(self.indices, rows, len(self.params))

    def products(self, rows: Array) -> Array:
        """For each row of params, the product of the rows that go to it."""
        products = self.xp.ones(self.params.shape, rows.dtype)
        named, combined = combine_by_index(self.indices, rows, operator.mul)
        products[named] = combined
        return products

    def gradient(self, rows: Array) -> Array:
        """The gradient of `updates`, from that of the rows that apply."""
        every = self.xp.zeros(self._flat, rows.dtype)
        every[self._kept] = rows
        return unbroadcast(every.reshape(self._full), self._given)
