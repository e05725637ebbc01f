"""The sparse product, without making its terms."""

from kitlib.devices.arrays import Array, array_module
from kitlib.fast.segments import add_rows, can_add
from kitlib.graph.defining import speeds_up
from kitlib.graph.sparse_tensor import SparseTensor
from kitlib.ops.sparse import adjoint_of, entries, sparse_dense_matmul


@speeds_up(sparse_dense_matmul)
def by_runs(
    a: SparseTensor, b: Array, adjoint_a: bool, adjoint_b: bool, algorithm: str
) -> Array | None:
    dense = adjoint_of(b, adjoint_b)
    if algorithm != "sorted" or not can_add(a.values, dense):
        return None
    rows, inner, values = entries(a, adjoint_a)
    shape = a.dense_shape[1 if adjoint_a else 0], dense.shape[1]
    return add_rows(array_module(b).zeros(shape, dense.dtype), rows, dense, inner, values)
