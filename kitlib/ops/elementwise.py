"""What the elementwise ops share: their shape rule, and the chain rule."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.dtypes import widen
from kitlib.graph.op import Rule, gradient_of, op
from kitlib.graph.rules import Spec, same_dtype
from kitlib.ops.reductions import unbroadcast
from kitlib.shapes.broadcasting import broadcast


def elementwise(
    dtypes: Sequence[str],
    derivative: Callable[..., Any] | None = None,
    gives: Callable[[np.dtype], Any] = lambda dtype: dtype,
) -> Callable[[Rule], Rule]:
    """Make the function below an op whose operands broadcast and share one of some dtypes.

    Half operands reach it as float32. `gives` maps the operands' dtype to the result's.
    `derivative(xp, *operands)` is f′: one array, or one for each of two operands. An op whose
    gradient is not `upstream · conj(f′)` has a `gradient_of` rule instead.
    """

    def shape(**operands: Spec) -> Spec:
        dtype = np.dtype(gives(same_dtype(dtypes, **operands)))
        return Spec(functools.reduce(broadcast, (x.shape for x in operands.values())), dtype)

    def backward(upstream: Array, **operands: Array) -> list[Array]:
        assert derivative is not None
        xp, arrays = array_module(upstream), list(operands.values())
        slopes = derivative(xp, *map(widen, arrays))
        return [
            unbroadcast(widen(upstream) * _conj(slope), x.shape)
            for slope, x in zip(slopes if len(arrays) > 1 else [slopes], arrays, strict=True)
        ]

    def register(formula: Rule) -> Rule:
        @functools.wraps(formula)
        def forward(**operands: Array) -> Array:
            return formula(*map(widen, operands.values()))

        names = formula.__code__.co_varnames[: formula.__code__.co_argcount]
        function = op(shape, *names)(forward)
        if derivative is not None:
            gradient_of(function)(backward)
        return function

    return register


def _conj(slope: Any) -> Any:
    return slope.conj() if hasattr(slope, "dtype") and slope.dtype.kind == "c" else slope


def to_bool(dtype: np.dtype) -> str:
    return "bool"


def to_real(dtype: np.dtype) -> Any:
    return {"complex64": "float32", "complex128": "float64"}.get(dtype.name, dtype)
