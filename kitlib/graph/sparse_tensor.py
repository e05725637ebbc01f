"""A matrix stored as a list of its entries."""

from collections.abc import Sequence
from typing import Any

from kitlib.devices.arrays import device_of, to_device
from kitlib.graph.dtypes import INDEX, as_dtype, from_literal
from kitlib.graph.rules import check_shape, same_dtype
from kitlib.shapes import attributes


class SparseTensor:
    """A mostly zero array: entry k holds `values[k]` at position `indices[k]`.

    Entries may come in any order, and those at the same position add up.

    >>> SparseTensor([[0, 2], [1, 0]], [5.0, 7.0], (2, 3))
    SparseTensor(2 entries, shape=(2, 3), dtype=float32)
    """

    def __init__(self, indices: Any, values: Any, dense_shape: Sequence[int]) -> None:
        self.dense_shape: Any = attributes.shape("SparseTensor: dense_shape", dense_shape)
        if None in self.dense_shape:
            raise ValueError(f"SparseTensor: dense_shape must be known; got {dense_shape}")
        rank = len(self.dense_shape)
        if not hasattr(values, "dtype"):
            values = from_literal("SparseTensor: values", values)
        if not hasattr(indices, "dtype"):
            indices = from_literal("SparseTensor: indices", indices, as_dtype("int64"))
            indices = indices.reshape(0, rank) if indices.size == 0 else indices
            indices = to_device(indices, device_of(values))
        same_dtype(INDEX, **{"SparseTensor: indices": indices})
        check_shape("SparseTensor: values", values.shape, (None,), "one value per entry")
        entries = (values.shape[0], rank)
        check_shape("SparseTensor: indices", indices.shape, entries, "one position per value")
        self.indices, self.values = indices, values

    def _to_device(self, device: str) -> "SparseTensor":
        indices, values = to_device(self.indices, device), to_device(self.values, device)
        return SparseTensor(indices, values, self.dense_shape)

    def __repr__(self) -> str:
        entries, dtype = self.values.shape[0], self.values.dtype
        return f"SparseTensor({entries} entries, shape={self.dense_shape}, dtype={dtype})"
