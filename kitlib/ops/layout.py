"""Ops that reorder the axes of an array. Each returns a copy, laid out in its new order."""

import functools
from collections.abc import Callable
from typing import Any

from kitlib.devices.arrays import Array
from kitlib.graph.op import find_op, gradient_of, op
from kitlib.graph.rules import Spec, check_rank, image_shape
from kitlib.shapes import attributes
from kitlib.shapes.layouts import NCHW_TO_NHWC, NHWC_TO_NCHW, from_nhwc


def _or_shape(layout: str, order: tuple[int, ...]) -> Callable[[Any], Any]:
    """Let a layout conversion take a shape, or a list of strides, as well as an array."""

    def widen_op(function: Any) -> Any:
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

    return widen_op


def _to_nchw_shape(x_or_shape: Spec) -> Spec:
    return Spec(from_nhwc(image_shape("x", x_or_shape.shape, "NHWC"), "NCHW"), x_or_shape.dtype)


@_or_shape("NHWC", NHWC_TO_NCHW)
@op(_to_nchw_shape, "x_or_shape")
def nhwc_to_nchw(x_or_shape: Any) -> Any:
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
@op(_to_nhwc_shape, "x_or_shape")
def nchw_to_nhwc(x_or_shape: Any) -> Any:
    """Move the channels last: y[n, r, c, k] = x[n, k, r, c]. Takes a shape too.

    >>> nchw_to_nhwc((8, 3, 224, 200))
    (8, 224, 200, 3)
    """
    return x_or_shape.transpose(NCHW_TO_NHWC).copy()


@gradient_of(nchw_to_nhwc)
def _to_nhwc_backward(upstream: Array, x_or_shape: Array) -> Array:
    return upstream.transpose(NHWC_TO_NCHW)
