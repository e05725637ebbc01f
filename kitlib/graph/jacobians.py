"""Check backward rules against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kitlib.devices.arrays import move
from kitlib.devices.contexts import setting
from kitlib.graph.dtypes import is_inexact
from kitlib.graph.gradients import gradients
from kitlib.graph.op import each
from kitlib.graph.sources import constant
from kitlib.graph.tensor import Tensor, mode
from kitlib.shapes.attributes import number

_DELTAS = {"float16": 2**-5, "bfloat16": 2**-3}  # a smaller step would drown in their rounding


def compute_gradient(
    f: Callable[..., Any], inputs: Sequence[Any], delta: float | None = None
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """(analytic, numeric): for each input, the [outputs, inputs] Jacobian of `f(*inputs)`.

    The first comes from the backward rules, the second from (f(x + δ) − f(x − δ)) / 2δ, with
    δ = 1/1024 by default (more for half types). A complex element takes two slots: real, imaginary.

    >>> analytic, numeric = compute_gradient(lambda x: x * x, [np.array([1.0, 3.0])])
    >>> analytic[0].tolist(), np.allclose(analytic[0], numeric[0])
    ([[2.0, 0.0], [0.0, 6.0]], True)
    """
    if not isinstance(inputs, list | tuple):
        raise TypeError("compute_gradient: inputs must be a list, with one array per argument of f")
    if delta is not None:
        delta = number("compute_gradient: delta", delta)
    with setting(mode, "graph", False):
        xs = [constant(x) for x in inputs]
        for i, x in enumerate(xs):
            if not is_inexact(x):
                raise TypeError(
                    f"compute_gradient: inputs[{i}] is {x.dtype}, which has no gradient. "
                    "Make it a float, or leave it out and use it inside f."
                )
        ys = _outputs(f, xs)
        return _analytic(ys, xs), [_numeric(f, xs, i, ys, delta) for i in range(len(xs))]


def _outputs(f: Callable[..., Any], xs: list[Tensor]) -> list[Tensor]:
    ys = each(f(*xs))
    if not all(isinstance(y, Tensor) for y in ys):
        raise TypeError("compute_gradient: f must return tensors, made from its inputs by kl ops")
    return list(filter(is_inexact, ys))


def _slots(*tensors: Tensor) -> np.ndarray:
    """Every real number in some tensors, in one float64 vector."""
    wide = [x.numpy().astype(complex if x.dtype.kind == "c" else float) for x in tensors]
    return np.concatenate([np.zeros(0), *(x.reshape(-1).view(float) for x in wide)])


def _from_slots(slots: np.ndarray, like: Any) -> Tensor:
    values = slots.view(complex) if like.dtype.kind == "c" else slots
    return constant(move(values.reshape(like.shape).astype(like.dtype), like.device))


def _analytic(ys: list[Tensor], xs: list[Tensor]) -> list[np.ndarray]:
    """Row by row: send a single 1 backwards from each output."""
    jacobians = [np.zeros((_slots(*ys).size, _slots(x).size)) for x in xs]
    one_hots = ((y, one_hot) for y in ys for one_hot in np.eye(_slots(y).size))
    for row, (y, one_hot) in enumerate(one_hots):
        found = gradients(y, xs, _from_slots(one_hot, y))
        for jacobian, gradient in zip(jacobians, found, strict=True):
            if gradient is not None:
                jacobian[row] = _slots(gradient)
    return jacobians


def _numeric(
    f: Callable[..., Any], xs: list[Tensor], i: int, ys: list[Tensor], delta: float | None
) -> np.ndarray:
    """Column by column: nudge each element of input i both ways."""
    x, slots = xs[i], _slots(xs[i])
    delta = _DELTAS.get(x.dtype.name, 2**-10) if delta is None else delta
    jacobian = np.zeros((_slots(*ys).size, slots.size))
    for column in range(slots.size):
        nudge = np.where(np.arange(slots.size) == column, delta, 0)
        above, below = _from_slots(slots + nudge, x), _from_slots(slots - nudge, x)
        step = _slots(above)[column] - _slots(below)[column]  # what is left after rounding
        if step == 0:
            raise ValueError(
                f"compute_gradient: delta={delta} is too small to change {slots[column]} in "
                f"{x.dtype}. Give a larger delta, or use float64."
            )
        high, low = (_slots(*_outputs(f, [*xs[:i], v, *xs[i + 1 :]])) for v in (above, below))
        with np.errstate(invalid="ignore"):
            jacobian[:, column] = (high - low) / step
    return jacobian
