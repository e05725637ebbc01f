"""Ops that add many values into one: sums, means and matrix products."""

import math

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.defining import gradient_of, op
from kitlib.graph.dtypes import INEXACT, NUMBER, is_inexact, widen
from kitlib.graph.op import Rounding
from kitlib.graph.parameters import Axes, Input
from kitlib.graph.rules import Spec, check_axis
from kitlib.shapes.broadcasting import agree, broadcast


def _axes(axis: tuple[int, ...] | None, rank: int) -> tuple[int, ...]:
    axes = tuple(range(rank)) if axis is None else tuple(check_axis(a, rank) for a in axis)
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis names an axis twice: {axis}")
    return axes


def _reduced(x: Spec | Array, axis: Axes | None, keepdims: bool) -> Spec:
    axes = _axes(axis, len(x.shape))
    shape = (1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes)
    return Spec(tuple(shape), x.dtype)


@op(_reduced, NUMBER, Rounding.PRODUCTS)
def reduce_sum(x: Input, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The sum over one axis, several, or all. Integers keep their dtype, and wrap.

    >>> reduce_sum([[1, 2], [3, 4]], axis=0).tolist()
    [4, 6]
    """
    # NumPy adds along a leading axis one row after another, and over a million rows a float32
    # total loses several digits. So floats are added in double precision.
    x, axes = widen(x), _axes(axis, x.ndim)
    double = {"f": "float64", "c": "complex128"}.get(x.dtype.kind)
    return x.sum(axes, dtype=double, keepdims=keepdims).astype(x.dtype)


@gradient_of(reduce_sum)
def _sum_backward(upstream: Array, x: Array, axis: Axes | None, keepdims: bool) -> Array:
    upstream = upstream.reshape(_reduced(x, axis, keepdims=True).sizes)
    return array_module(x).broadcast_to(upstream, x.shape).copy()


def unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    """The gradient of an operand that was broadcast: a value used n times gets n gradients."""
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    stretched = tuple(axis for axis, n in enumerate(padded) if n == 1)
    return reduce_sum(widen(gradient), stretched).reshape(shape)


def _count(x: Array, axis: Axes | None) -> int:
    return math.prod(x.shape[a] for a in _axes(axis, x.ndim))


@op(_reduced, NUMBER, Rounding.WEIGHTED)
def reduce_mean(x: Input, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The mean over one axis, several, or all. A mean of integers is cut towards zero.

    >>> reduce_mean([[1.0, 2.0], [3.0, 4.0]], axis=1).tolist()
    [1.5, 3.5]
    """
    axes, count = _axes(axis, x.ndim), _count(x, axis)
    if is_inexact(x):
        return reduce_sum(widen(x), axes, keepdims) / count
    sums, count = x.sum(axes, keepdims=keepdims), max(count, 1)
    return array_module(x).where(sums < 0, sums + (count - 1), sums) // count


@gradient_of(reduce_mean)
def _mean_backward(upstream: Array, x: Array, axis: Axes | None, keepdims: bool) -> Array:
    return _sum_backward(widen(upstream) / _count(x, axis), x, axis, keepdims)


def _matmul_shape(a: Spec, b: Spec) -> Spec:
    if min(len(a.shape), len(b.shape)) < 2 or not agree(a.shape[-1], b.shape[-2]):
        raise ValueError(
            f"a must be [..., rows, k] and b [..., k, columns]; got {a.shape} and {b.shape}. "
            "Transpose one of them, or give a vector a second axis."
        )
    batch = broadcast(a.shape[:-2], b.shape[:-2])
    return Spec((*batch, a.shape[-2], b.shape[-1]), a.dtype)


@op(_matmul_shape, (*INEXACT, "int16", "int32", "int64"), Rounding.PRODUCTS)
def matmul(a: Input, b: Input) -> Array:
    """The matrix product y[..., i, j] = Σₖ a[..., i, k] · b[..., k, j]. Leading axes broadcast.

    >>> matmul([[1, 2]], [[10], [100]]).tolist()
    [[210]]
    """
    return widen(a) @ widen(b)


@gradient_of(matmul)
def _matmul_backward(upstream: Array, a: Array, b: Array) -> tuple[Array, Array]:
    da = widen(upstream) @ widen(b).conj().swapaxes(-1, -2)
    db = widen(a).conj().swapaxes(-1, -2) @ widen(upstream)
    return unbroadcast(da, a.shape), unbroadcast(db, b.shape)
