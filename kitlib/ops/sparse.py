"""The product of a sparse matrix and a dense one."""

from typing import Any

from kitlib.devices.arrays import Array, array_module
from kitlib.devices.contexts import settings
from kitlib.graph.dtypes import INEXACT, widen
from kitlib.graph.op import gradient_of, op
from kitlib.graph.rules import Spec, check_rank, check_shape, same_dtype
from kitlib.graph.sparse_tensor import SparseTensor
from kitlib.ops.fast import segments as fast
from kitlib.ops.fast.shortcuts import sped_up
from kitlib.ops.reductions import total
from kitlib.ops.segments import check_range, sum_by_index
from kitlib.shapes.attributes import flag, one_of
from kitlib.shapes.broadcasting import agree


def _shape(a: SparseTensor, b: Spec, adjoint_a: bool, adjoint_b: bool, algorithm: str) -> Spec:
    check_shape("a.indices", a.indices.shape, (a.values.shape[0], None), "a position per value")
    rows, inner = check_rank("a", a.dense_shape, "rows", "columns")[:: -1 if adjoint_a else 1]
    inner_b, columns = check_rank("b", b.shape, "rows", "columns")[:: -1 if adjoint_b else 1]
    if not agree(inner, inner_b):
        raise ValueError(
            f"cannot multiply {(rows, inner)} by {(inner_b, columns)}: the inner sizes differ. "
            f"Check adjoint_a={adjoint_a} and adjoint_b={adjoint_b}."
        )
    return Spec((rows, columns), same_dtype((*INEXACT, "int32"), a=a.values, b=b))


def _adjoint(matrix: Array, wanted: bool) -> Array:
    return widen(matrix).T.conj() if wanted else widen(matrix)


def _entries(a: SparseTensor, adjoint: bool) -> tuple[Array, Array, Array]:
    """The row, the column and the value of each entry."""
    rows, columns = a.indices[:, 0], a.indices[:, 1]
    check_range("the row of a.indices", rows, a.dense_shape[0])
    check_range("the column of a.indices", columns, a.dense_shape[1])
    return (columns, rows, widen(a.values).conj()) if adjoint else (rows, columns, widen(a.values))


@sped_up(fast.weighted_sums)
def _product(rows: Array, inner: Array, values: Array, b: Array, count: int) -> Array:
    """y[rows[k]] += values[k] · b[inner[k]], in a fixed order, for a y with `count` rows."""
    return sum_by_index(rows, values[:, None] * b[inner], count)


@op(_shape, "a!", "b", adjoint_a=flag, adjoint_b=flag, algorithm=one_of("sorted", "atomic"))
def sparse_dense_matmul(
    a: SparseTensor,
    b: Array,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    algorithm: str = "sorted",
) -> Array:
    """a @ b for a SparseTensor a: each entry (i, k, value) adds value · b[k] to y[i].

    An adjoint is transposed and conjugated. "sorted" adds in a fixed order. "atomic" adds in
    whatever order a GPU's threads arrive, so its last bits can differ from run to run.

    >>> a = SparseTensor([[0, 1], [0, 1], [1, 0]], [1.0, 2.0, 5.0], (2, 2))
    >>> sparse_dense_matmul(a, [[1.0], [10.0]]).tolist()
    [[30.0], [5.0]]
    """
    if algorithm == "atomic" and settings.deterministic:
        raise NotImplementedError(
            "algorithm='atomic' is not deterministic, so kl.deterministic() refuses it. "
            "Use algorithm='sorted'."
        )
    rows, inner, values = _entries(a, adjoint_a)
    dense, count = _adjoint(b, adjoint_b), a.dense_shape[1 if adjoint_a else 0]
    if algorithm == "sorted":
        return _product(rows, inner, values, dense, count)
    xp, products = array_module(b), values[:, None] * dense[inner]
    y = xp.zeros((count, products.shape[1]), products.dtype)
    xp.add.at(y.real, rows, products.real)
    if y.dtype.kind == "c":  # a GPU has no atomic addition of complex numbers
        xp.add.at(y.imag, rows, products.imag)
    return y


@gradient_of(sparse_dense_matmul)
def _backward(
    upstream: Array, a: SparseTensor, b: Array, adjoint_a: bool, adjoint_b: bool, algorithm: str
) -> Any:
    rows, inner, values = _entries(a, adjoint_a)
    dense, dy = _adjoint(b, adjoint_b), widen(upstream)
    dvalues = total(dy[rows] * dense[inner].conj(), (1,))
    ddense = _product(inner, rows, values.conj(), dy, len(dense))
    return dvalues.conj() if adjoint_a else dvalues, _adjoint(ddense, adjoint_b)
