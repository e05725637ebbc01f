"""Ops that work element by element, and broadcast."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import INEXACT
from kitlib.graph.op import OPS
from kitlib.graph.parameters import Arguments
from kitlib.ops.reductions import unbroadcast
from kitlib.validate.comparing import finite
from kitlib.validate.draws import Draw
from kitlib.validate.subjects import Family, Knobs, Subject, Terms, Variants

SMOOTH = ["add", "subtract", "multiply", "truediv", "mod", "pow", "abs", "sign", "square"]
SMOOTH += ["reciprocal", "sqrt", "rsqrt", "exp", "log", "tanh", "sigmoid", "sin", "cos"]
EXACT = ["negative", "relu", "maximum", "minimum", "complex", "real", "imag", "conj"]
STEPS = ["floor", "ceil", "round", "floordiv", "is_finite", "is_inf", "is_nan", "invert"]
STEPS += ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "logical_not"]
STEPS += [f"{kind}_{name}" for kind in ("logical", "bitwise") for name in ("and", "or", "xor")]
BOUNDED = ("tanh", "sigmoid", "sin", "cos")  # whose usual formulas have an absolute error
# How far values can be scaled up before correct code overflows in float16.
LARGE = dict.fromkeys([*EXACT, "add", "subtract", "abs", "sign", "sqrt", "log"], 1000)
LARGE |= dict.fromkeys(["tanh", "sigmoid", "floor", "ceil", "round"], 100)


def broadcast_shapes(d: Draw, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Two shapes that broadcast to one."""
    how = d.pick("broadcasting", ["none", "shorter", "ones", "both", "scalar"])
    alternate = [tuple(n if (i + odd) % 2 else 1 for i, n in enumerate(shape)) for odd in (0, 1)]
    shapes = {
        "none": [shape, shape],
        "shorter": [shape, shape[1:]],
        "ones": [shape, alternate[0]],
        "both": [alternate[1], alternate[0][1:]],
        "scalar": [shape, ()],
    }[how]
    return shapes[:: d.pick("order", [1, -1])]


def _in_domain(name: str, operand: str, x: Array, theme: str) -> Array:
    """x, moved off the points where the op raises or correct code may disagree."""
    inexact = x.dtype.name in INEXACT
    if name in ("floordiv", "mod") and inexact:  # in quarters, every formula gives the same
        x = (np.rint(finite(x.real.astype(float)) * 4) / 4).astype(x.dtype)
    divides = operand == "y" and name in ("truediv", "floordiv", "mod")
    rooted = operand == "x" and name in ("reciprocal", "sqrt", "rsqrt", "log", "pow")
    if theme == "special" and inexact and x.dtype.kind != "c" and name not in ("floordiv", "mod"):
        return x
    if rooted and inexact and name != "reciprocal":  # away from zero, and from the branch cut
        return (abs(x.real) + 0.25 + (x - x.real)).astype(x.dtype)
    if divides or (rooted and inexact):
        return np.where(abs(x) < 0.125, np.ones_like(x), x)
    if x.dtype.kind == "c" and name in BOUNDED:  # away from the poles
        return (x / np.maximum(abs(x), 1)).astype(x.dtype)
    return x % x.dtype.type(5) if name == "pow" and operand == "y" and not inexact else x


def draw(d: Draw, name: str) -> Arguments:
    operands, shape = OPS[name].inputs.names, d.shape()
    shapes = broadcast_shapes(d, shape) if len(operands) == 2 else [shape]
    arguments = {}
    for operand, sizes in zip(operands, shapes, strict=True):
        x = d.array(sizes)
        if d.theme == "large" and d.dtype.kind != "c" and d.dtype.name in INEXACT:
            x = x * d.dtype.type(LARGE.get(name, 1))
        arguments[operand] = np.asarray(_in_domain(name, operand, np.asarray(x), d.theme))
    return arguments


def _broadcast(subject: Subject, a: Arguments) -> Arguments:
    names = subject.op.inputs.names
    return a | dict(zip(names, np.broadcast_arrays(*(a[name] for name in names)), strict=True))


def terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms | None]:
    name, operands = subject.name, [a[operand] for operand in subject.op.inputs.names]
    moves = name in EXACT or (name in ("abs", "sign") and operands[0].dtype.kind != "c")
    if moves and not subject.gradient:
        return [None]
    if operands[0].dtype.kind in "iu":
        return [Terms(1, abs(outputs[0]), stepwise=True)]
    upstream = a["upstream"] if subject.gradient else np.ones_like(outputs[0])
    backward = Subject(subject.op, subject.family, gradient=True)
    slopes = backward.run(_broadcast(subject, a) | {"upstream": upstream})
    floor = abs(upstream) * (name in BOUNDED[:2] or (subject.gradient and name in BOUNDED))
    if not subject.gradient:  # how far the result moves when each operand is rounded
        moved = sum(finite(abs(slope * x)) for slope, x in zip(slopes, operands, strict=True))
        return [Terms(1, 2 * abs(outputs[0]) + moved + floor, stepwise=True)]
    if name == "sign":
        floor = finite(abs(upstream / operands[0]))
    reach = 2 + sum(map(abs, operands)) * (name in ("exp", "pow", *BOUNDED))
    return [
        Terms(upstream.size / max(x.size, 1), unbroadcast(reach * abs(s) + floor, x.shape), True)
        for s, x in zip(slopes, operands, strict=True)
    ]


def _truncated(x: Array, y: Array) -> Array:
    return (x - np.fmod(x, y)) // y


def _without_nan(pick: Any, wins: Any) -> list[Callable[..., Array]]:
    return [pick, lambda x, y: np.where(wins(x, y), x, y), lambda x, y: np.where(wins(y, x), y, x)]


# For each op, each mistake's formulas.
FORMULAS: dict[str, dict[str, list[Any]]] = {
    "floordiv": {"truncating-division": [_truncated], "quotient-unrounded": [np.floor_divide]},
    "mod": {"remainder-sign": [np.fmod]},
    "round": {
        "round-half-away": [lambda x: np.trunc(x + np.copysign(0.5, x))],
        "round-half-up": [lambda x: np.floor(x + 0.5)],
    },
    "maximum": {"nan-dropped": _without_nan(np.fmax, np.greater)},
    "minimum": {"nan-dropped": _without_nan(np.fmin, np.less)},
    "relu": {"nan-dropped": [lambda x: np.fmax(x, 0)]},
}


def _summed(gradient: Array, shape: tuple[int, ...], how: str | None) -> Array:
    extra = gradient.ndim - len(shape)
    if how == "leading":
        return gradient.sum(tuple(range(extra)))
    if how == "ones":
        return gradient.sum(tuple(extra + i for i, n in enumerate(shape) if n == 1), keepdims=True)
    return gradient if how == "none" else unbroadcast(gradient, shape)


def model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    operands = [a[name] for name in subject.op.inputs.names]
    if not subject.gradient:
        return [np.asarray(knobs["formula"](*operands))] if "formula" in knobs else subject.run(a)
    found = subject.run(_broadcast(subject, a))
    if "shares" in knobs:  # of the gradient, where two operands tie or the only one is 0
        kink = operands[0] == (operands[1] if len(operands) == 2 else 0)
        parts = zip(knobs["shares"], found, strict=True)
        found = [np.where(kink, share * a["upstream"], dx) for share, dx in parts]
    return [_summed(dx, x.shape, knobs.get("sum")) for dx, x in zip(found, operands, strict=True)]


def variants(subject: Subject) -> Variants:
    if not subject.gradient:
        formulas = FORMULAS.get(subject.name, {})
        return {mistake: [{"formula": f} for f in forms] for mistake, forms in formulas.items()}
    found: Any = {"gradient-not-unbroadcast": [{"sum": s} for s in ("none", "leading", "ones")]}
    if subject.name in ("maximum", "minimum"):
        ties = {
            "tie-gradient-shared": (0.5, 0.5),
            "tie-gradient-copied": (1, 1),
            "tie-gradient-dropped": (0, 0),
            "tie-last": (0, 1),
        }
        found |= {mistake: [{"shares": shares}] for mistake, shares in ties.items()}
    if subject.name in ("relu", "abs"):
        found["slope-at-zero"] = [{"shares": (slope,)} for slope in (1, 0.5, -1)]
    return found


THEMES = ["ties", "halves", "special", "large"]
ARITHMETIC = Family(SMOOTH + EXACT, draw, terms, THEMES, model, variants)
STEPWISE = Family(STEPS, draw, None, THEMES, model, variants)
