"""Ops that change an array's axes. Each returns a copy, laid out in its new order."""

import functools
import math
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from kitlib.devices.arrays import Array
from kitlib.graph.defining import gradient_of, op
from kitlib.graph.dtypes import ANY
from kitlib.graph.op import Rounding, Rule, find_op
from kitlib.graph.parameters import Attribute, Axes, Input
from kitlib.graph.rules import Spec, check_axis, check_rank, image_shape
from kitlib.shapes import attributes
from kitlib.shapes.attributes import Shape, integers
from kitlib.shapes.broadcasting import product
from kitlib.shapes.layouts import NCHW_TO_NHWC, NHWC_TO_NCHW, from_nhwc

F = TypeVar("F", bound=Rule)


def _or_shape(layout: str, order: tuple[int, ...]) -> Callable[[F], F]:
    """Let a layout conversion take a shape, or a list of strides, as well as an array."""

    def extend(function: Any) -> Any:
        @functools.wraps(function)
        def convert(x_or_shape: Any) -> Any:
            is_list = isinstance(x_or_shape, tuple | list)
            if not is_list or any(map(attributes.is_sequence, x_or_shape)):
                return function(x_or_shape)
            name = f"{function.__name__}: the shape"
            sizes = check_rank(name, attributes.shape(name, x_or_shape), *layout)
            reordered = [sizes[axis] for axis in order]
            return reordered if isinstance(x_or_shape, list) else tuple(reordered)

        find_op(function).function = convert
        return convert

    return extend


def _to_nchw_shape(x_or_shape: Spec) -> Spec:
    return Spec(from_nhwc(image_shape("x", x_or_shape.shape, "NHWC"), "NCHW"), x_or_shape.dtype)


@_or_shape("NHWC", NHWC_TO_NCHW)
@op(_to_nchw_shape, ANY, Rounding.EXACT)
def nhwc_to_nchw(x_or_shape: Input) -> Array:
    """Move the channels before the rows: y[n, k, r, c] = x[n, r, c, k]. Takes a shape too.

    >>> nhwc_to_nchw((None, 224, 200, 3))
    (None, 3, 224, 200)
    """
    return x_or_shape.transpose(NHWC_TO_NCHW).copy()


@gradient_of(nhwc_to_nchw)
def _to_nchw_backward(upstream: Array, x_or_shape: Array) -> Array:
    return upstream.transpose(NCHW_TO_NHWC)


def _to_nhwc_shape(x_or_shape: Spec) -> Spec:
    return Spec(image_shape("x", x_or_shape.shape, "NCHW"), x_or_shape.dtype)


@_or_shape("NCHW", NCHW_TO_NHWC)
@op(_to_nhwc_shape, ANY, Rounding.EXACT)
def nchw_to_nhwc(x_or_shape: Input) -> Array:
    """Move the channels last: y[n, r, c, k] = x[n, k, r, c]. Takes a shape too.

    >>> nchw_to_nhwc((8, 3, 224, 200))
    (8, 224, 200, 3)
    """
    return x_or_shape.transpose(NCHW_TO_NHWC).copy()


@gradient_of(nchw_to_nhwc)
def _to_nhwc_backward(upstream: Array, x_or_shape: Array) -> Array:
    return upstream.transpose(NHWC_TO_NCHW)


def _reshape_shape(x: Spec | Array, shape: Shape) -> Spec:
    given = [n for n in shape if n is not None and n != -1]
    if len(shape) - len(given) > 1 or min(given, default=0) < 0:
        raise ValueError(f"shape may hold one -1 and no other negative size; got {shape}")
    # Beside a 0, any size would fit the -1. It is worked out from the sizes that are not 0.
    count = product(*x.shape)
    shared = product(*(n for n in x.shape if n != 0)) if 0 in given else count
    rest = None if shared is None else shared // math.prod(n for n in given if n)
    result = tuple(rest if n == -1 else n for n in shape)
    if count is not None and product(*result) != count:
        raise ValueError(f"x of shape {x.shape} has {count} elements, which do not fill {shape}")
    return Spec(result, x.dtype)


@op(_reshape_shape, ANY, Rounding.EXACT)
def reshape(x: Input, shape: Annotated[Any, Attribute(integers, (-1, (1, -1)))]) -> Array:
    """Cut the same run of values into other axes. One size may be -1: whatever is left.

    >>> reshape([[1, 2, 3], [4, 5, 6]], (-1, 2)).tolist()
    [[1, 2], [3, 4], [5, 6]]
    """
    return x.copy().reshape(_reshape_shape(x, shape).sizes)


@gradient_of(reshape)
def _reshape_backward(upstream: Array, x: Array, shape: Shape) -> Array:
    return upstream.reshape(x.shape)


def _order(perm: tuple[int, ...] | None, rank: int) -> tuple[int, ...]:
    if perm is None:
        return tuple(reversed(range(rank)))
    order = tuple(check_axis(axis, rank, "perm's axis") for axis in perm)
    if sorted(order) != list(range(rank)):
        raise ValueError(f"perm must name each of x's {rank} axes once; got {perm}")
    return order


def _transpose_shape(x: Spec, perm: tuple[int, ...] | None) -> Spec:
    return Spec(tuple(x.shape[axis] for axis in _order(perm, len(x.shape))), x.dtype)


@op(_transpose_shape, ANY, Rounding.EXACT)
def transpose(x: Input, perm: Axes | None = None) -> Array:
    """Reorder the axes: axis i of the result is axis perm[i] of x. By default, reverse them.

    >>> transpose([[1, 2, 3], [4, 5, 6]]).tolist()
    [[1, 4], [2, 5], [3, 6]]
    """
    return x.transpose(_order(perm, x.ndim)).copy()


@gradient_of(transpose)
def _transpose_backward(upstream: Array, x: Array, perm: Axes | None) -> Array:
    order = _order(perm, x.ndim)
    return upstream.transpose(tuple(order.index(axis) for axis in range(x.ndim)))
