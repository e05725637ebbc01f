"""Arithmetic on two arrays that broadcast. Each decorator gives the dtypes and both f′."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.defining import gradient_of, op
from kitlib.graph.dtypes import INEXACT, NUMBER, REAL, SIGNED, is_inexact, widen
from kitlib.graph.op import Rounding, no_gradient
from kitlib.graph.parameters import Input, InputList
from kitlib.graph.rules import Spec
from kitlib.ops.elementwise import elementwise
from kitlib.ops.joining import common_spec
from kitlib.ops.reductions import unbroadcast
from kitlib.shapes.broadcasting import broadcast


@elementwise(NUMBER, lambda xp, x, y: (1, 1))
def add(x: Input, y: Input) -> Array:
    """x + y. Integers wrap.

    >>> add([[10], [20]], [1, 2]).tolist()
    [[11, 12], [21, 22]]
    """
    return x + y


@elementwise(NUMBER, lambda xp, x, y: (1, -1))
def subtract(x: Input, y: Input) -> Array:
    """x − y.

    >>> subtract([5, 7], 2).tolist()
    [3, 5]
    """
    return x - y


@elementwise(NUMBER, lambda xp, x, y: (y, x))
def multiply(x: Input, y: Input) -> Array:
    """x · y.

    >>> multiply([5, 7], 2).tolist()
    [10, 14]
    """
    return x * y


def _quotient_dtype(dtype: np.dtype) -> Any:
    return dtype if dtype.kind not in "iu" else "float32" if dtype.itemsize <= 2 else "float64"


@elementwise(NUMBER, lambda xp, x, y: (1 / y, -x / y / y), gives=_quotient_dtype)
def truediv(x: Input, y: Input) -> Array:
    """x / y. Integers of 8 or 16 bits give float32, and wider ones float64.

    >>> truediv([1, 1], [2, 0]).tolist()
    [0.5, inf]
    """
    dtype = _quotient_dtype(x.dtype)
    return x.astype(dtype, copy=False) / y.astype(dtype, copy=False)


def _check_divisor(x: Array, y: Array) -> None:
    if x.size and (y == 0).any():
        raise ZeroDivisionError("y holds a 0, and integers cannot be divided by zero")


def _floordiv_shape(x: Spec, y: Spec) -> Spec:
    return Spec(broadcast(x.shape, y.shape), x.dtype)


@op(_floordiv_shape, REAL, Rounding.EXACT)  # not `elementwise`, which would widen a half quotient
def floordiv(x: Input, y: Input) -> Array:
    """x / y, rounded down. Floats floor the rounded quotient: 1 // 0.1 is 10, where NumPy has 9.

    >>> floordiv([9, -9], 4).tolist()
    [2, -3]
    """
    if is_inexact(x):
        return array_module(x).floor(widen(truediv(x, y)))
    _check_divisor(x, y)
    return x // y


gradient_of(floordiv)(no_gradient)


@elementwise(REAL, lambda xp, x, y: (1, -xp.floor(x / y)))
def mod(x: Input, y: Input) -> Array:
    """What is left of x after taking out y a whole number of times. It has y's sign.

    >>> mod([9, -9], 4).tolist()
    [1, 3]
    """
    xp = array_module(x)
    if not is_inexact(x):
        _check_divisor(x, y)
        return x % y
    rest = xp.fmod(x, y)  # exact, with x's sign
    return xp.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def _pow_slopes(xp: Any, x: Array, y: Array) -> Any:
    has_log = x != 0 if x.dtype.kind == "c" else x > 0
    return y * xp.power(x, y - 1), xp.power(x, y) * xp.where(has_log, xp.log(x), 0)


@elementwise(INEXACT + SIGNED, _pow_slopes)
def pow(x: Input, y: Input) -> Array:
    """xʸ, with 0⁰ = 1. An integer cannot be raised to a negative power.

    >>> pow([2, 0], [10, 0]).tolist()
    [1024, 1]
    """
    if not is_inexact(x) and x.size and (y < 0).any():
        raise ValueError(
            f"y holds {int(y.min())}, but integers have no negative powers. Use floats."
        )
    return array_module(x).power(x, y)


@elementwise(REAL, rounding=Rounding.EXACT)
def maximum(x: Input, y: Input) -> Array:
    """The larger of x and y. NaN propagates. In a tie the whole gradient goes to x.

    >>> maximum([1, 5], 3).tolist()
    [3, 5]
    """
    return array_module(x).maximum(x, y)


@elementwise(REAL, rounding=Rounding.EXACT)
def minimum(x: Input, y: Input) -> Array:
    """The smaller of x and y. NaN propagates. In a tie the whole gradient goes to x.

    >>> minimum([1, 5], 3).tolist()
    [1, 3]
    """
    return array_module(x).minimum(x, y)


def route(upstream: Array, to_x: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Send each element of a gradient to x or to y."""
    xp, upstream = array_module(x), widen(upstream)
    dx, dy = xp.where(to_x, upstream, 0), xp.where(to_x, 0, upstream)
    return unbroadcast(dx, x.shape), unbroadcast(dy, y.shape)


gradient_of(maximum)(lambda upstream, x, y: route(upstream, widen(x) >= widen(y), x, y))
gradient_of(minimum)(lambda upstream, x, y: route(upstream, widen(x) <= widen(y), x, y))


def _accumulate_shape(values: Sequence[Spec]) -> Spec:
    if len(dtypes := {x.dtype.name for x in values}) > 1:  # TensorFlow makes this a ValueError
        raise ValueError(
            f"values must share one dtype; got {sorted(dtypes)}. Convert with kl.cast."
        )
    return common_spec(values)


@op(_accumulate_shape, NUMBER, Rounding.PRODUCTS)
def accumulate_n(values: InputList) -> Array:
    """The sum of a list of arrays of one shape and dtype.

    >>> accumulate_n([[1, 2], [10, 20], [100, 200]]).tolist()
    [111, 222]
    """
    first, *rest = values
    return functools.reduce(lambda sums, x: sums + widen(x), rest, widen(first).copy())


gradient_of(accumulate_n)(lambda upstream, values: [upstream] * len(values))
