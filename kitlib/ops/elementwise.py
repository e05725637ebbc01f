"""What the elementwise ops share: their shape rule, and the chain rule."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import numpy as np

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.defining import op
from kitlib.graph.dtypes import widen
from kitlib.graph.op import Rounding, Rule, each, find_op
from kitlib.graph.parameters import Arguments
from kitlib.graph.rules import Spec, same_dtype
from kitlib.ops.reductions import unbroadcast
from kitlib.shapes.broadcasting import broadcast

P = ParamSpec("P")


def elementwise(
    dtypes: Sequence[str],
    derivative: Rule | None = None,
    gives: Callable[[np.dtype], Any] = lambda dtype: dtype,
    rounding: Rounding = Rounding.STEPWISE,
) -> Callable[[Callable[P, Any]], Callable[P, Any]]:
    """Make the function below an op whose operands broadcast and share one of some dtypes.

    Half operands reach it as float32. `gives` maps the operands' dtype to the result's.
    `derivative(xp, <its arguments>)` is f′: one array, or one for each of two operands. An op whose
    gradient is not `upstream · conj(f′)` has a `gradient_of` rule instead.
    """

    def register(formula: Callable[P, Any]) -> Callable[P, Any]:
        def shape(**arguments: Any) -> Spec:
            operands = dict(record.inputs.named(arguments))
            dtype = np.dtype(gives(same_dtype(dtypes, **operands)))
            return Spec(functools.reduce(broadcast, (x.shape for x in operands.values())), dtype)

        def widened(arguments: Arguments) -> Any:
            return record.inputs.map(lambda _, x: widen(x), arguments)

        @functools.wraps(formula)
        def forward(*_: P.args, **arguments: P.kwargs) -> Any:
            return formula(*_, **widened(arguments))

        def backward(upstream: Array, **arguments: Any) -> list[Array]:
            assert derivative is not None
            slopes = each(derivative(array_module(upstream), *widened(arguments).values()))
            operands = [x for _, x in record.inputs.named(arguments)]
            return [
                unbroadcast(widen(upstream) * _conj(slope), x.shape)
                for slope, x in zip(slopes, operands, strict=True)
            ]

        function = op(shape, dtypes, rounding)(forward)
        record = find_op(function)
        record.backward = derivative and backward
        return function

    return register


def _conj(slope: Any) -> Any:
    return slope.conj() if hasattr(slope, "dtype") and slope.dtype.kind == "c" else slope


def to_bool(dtype: np.dtype) -> str:
    return "bool"


def to_real(dtype: np.dtype) -> Any:
    return {"complex64": "float32", "complex128": "float64"}.get(dtype.name, dtype)
