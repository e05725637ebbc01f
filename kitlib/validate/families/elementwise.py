"""Ops that work element by element, and broadcast."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import INEXACT, is_inexact
from kitlib.graph.op import Op, Rounding
from kitlib.graph.parameters import Arguments
from kitlib.ops.reductions import unbroadcast
from kitlib.validate.draws import Draw
from kitlib.validate.families import pool
from kitlib.validate.imitating import compute
from kitlib.validate.mistakes import Form, Mistake, instead, step
from kitlib.validate.subjects import Family, Subject, Terms
from kitlib.validate.terms import finite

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
    how = d.pick("broadcasting", ["none", "shorter", "ones", "both", "crossed", "scalar"])
    alternate = [tuple(n if (i + odd) % 2 else 1 for i, n in enumerate(shape)) for odd in (0, 1)]
    shapes = {
        "none": [shape, shape],
        "shorter": [shape, shape[1:]],
        "ones": [shape, alternate[0]],
        "both": [alternate[1], alternate[0][1:]],
        "crossed": alternate,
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


def _largest_factor(name: str, dtype: np.dtype) -> int:
    if dtype.kind == "c":
        return 1 if name in (*BOUNDED, "exp", "pow") else 1000
    return 1000 if name in ("floordiv", "mod") and dtype.itemsize > 2 else LARGE.get(name, 1)


def draw(d: Draw, op: Op) -> Arguments:
    name = op.name
    operands, shape = op.inputs.names, d.shape()
    shapes = broadcast_shapes(d, shape) if len(operands) == 2 else [shape]
    arguments = {}
    for operand, sizes in zip(operands, shapes, strict=True):
        x = d.array(sizes)
        if d.theme == "large" and d.dtype.name in INEXACT:
            x = x * d.dtype.type(_largest_factor(name, d.dtype))
        is_exponent = (name, operand, d.theme) == ("pow", "y", "special") and d.dtype.kind != "c"
        if is_exponent and is_inexact(x) and d.pick("whole exponents", [False, True]):
            x = np.rint(x + x)  # which give a negative base a real power
        arguments[operand] = np.asarray(_in_domain(name, operand, np.asarray(x), d.theme))
    return arguments


def _broadcast(subject: Subject, a: Arguments) -> Arguments:
    names = subject.op.inputs.names
    return a | dict(zip(names, np.broadcast_arrays(*(a[name] for name in names)), strict=True))


def terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms | None]:
    name, operands = subject.name, _operands(subject, a)
    moves = subject.op.rounding is Rounding.EXACT or (
        name in ("abs", "sign") and operands[0].dtype.kind != "c"
    )
    if moves and not subject.gradient:
        return [None]
    if operands[0].dtype.kind in "iu":
        return [Terms(1, abs(outputs[0]), stepwise=True)]
    upstream = a["upstream"] if subject.gradient else np.ones_like(outputs[0])
    backward = replace(subject, gradient=True)
    found = backward.run(_broadcast(subject, a) | {"upstream": upstream})
    floor = abs(upstream) * (name in BOUNDED[:2] or (subject.gradient and name in BOUNDED))
    if not subject.gradient:  # how far the result moves when each operand is rounded
        moved = sum(finite(abs(slope * x)) for slope, x in zip(found, operands, strict=True))
        return [Terms(1, 2 * abs(outputs[0]) + moved + floor, stepwise=True)]
    if name == "sign":
        floor = finite(abs(upstream / operands[0]))
    reach = 2 + sum(map(abs, operands)) * (name in ("exp", "pow", *BOUNDED))
    if name == "pow":  # the slope is y · x ** (y − 1), and y − 1 is rounded
        reach = reach + finite(abs((operands[1] - 1) * np.log(abs(operands[0]))))
    if name in BOUNDED[:2]:  # the slope is made from the result, which is a few roundings off
        floor = 3 * floor
    return [
        Terms(upstream.size / max(x.size, 1), unbroadcast(reach * abs(s) + floor, x.shape), True)
        for s, x in zip(found, operands, strict=True)
    ]


def _truncated(x: Array, y: Array) -> Array:
    return (x - np.fmod(x, y)) // y


def _formulas(*formulas: Callable[..., Any]) -> list[Form]:
    def form(formula: Callable[..., Any]) -> Form:
        return instead(compute, lambda _, subject, a: [np.asarray(formula(*_operands(subject, a)))])

    return list(map(form, formulas))


def _operands(subject: Subject, a: Arguments) -> list[Array]:
    return [a[name] for name in subject.op.inputs.names]


def _without_nan(pick: Any, wins: Any) -> Mistake:
    first, second = (
        (lambda x, y: np.where(wins(x, y), x, y)),
        (lambda x, y: np.where(wins(y, x), y, x)),
    )
    return pool.NAN_DROPPED.made_by(*_formulas(pick, first, second))


@step
def slopes(subject: Subject, a: Arguments) -> list[Array]:
    """Each operand's gradient, before it is summed over the axes that were broadcast."""
    return subject.run(_broadcast(subject, a))


@step
def summed(gradient: Array, shape: tuple[int, ...]) -> Array:
    ones = tuple(i for i, n in enumerate((1,) * (gradient.ndim - len(shape)) + shape) if n == 1)
    return np.asarray(gradient.sum(ones)).reshape(shape)


def model(subject: Subject, a: Arguments) -> list[Array]:
    if not subject.gradient:
        return subject.run(a)
    pairs = zip(slopes(subject, a), _operands(subject, a), strict=True)
    return [summed(dx, x.shape) for dx, x in pairs]


def _sums_leading_axes(right: Any, gradient: Array, shape: tuple[int, ...]) -> Array:
    return gradient.sum(tuple(range(gradient.ndim - len(shape))))


def _sums_axes_of_one(right: Any, gradient: Array, shape: tuple[int, ...]) -> Array:
    ones = tuple(i - len(shape) for i, n in enumerate(shape) if n == 1)
    return gradient.sum(ones, keepdims=True)


def _at_a_kink(*shares: float) -> Form:
    """Each operand's share of the gradient, where two operands tie or the only one is 0."""

    def wrong(right: Any, subject: Subject, a: Arguments) -> list[Array]:
        x, y, *_ = *_operands(subject, a), 0
        parts = zip(shares, right(subject, a), strict=True)
        return [np.where(x == y, share * a["upstream"], dx) for share, dx in parts]

    return instead(slopes, wrong, joint=True)


TRUNCATING = Mistake(
    "truncating-division",
    "division is cut towards zero",
    """The code gives -7 // 2 = -3, as C and CUDA do on purpose. The op rounds down, to -4.
    Subtract 1 when there is a remainder and the signs differ.""",
    _formulas(_truncated),
)
UNROUNDED = Mistake(
    "quotient-unrounded",
    "the exact quotient is floored",
    """The code gives 1 // 0.1 = 9, as Python, NumPy and PyTorch do on purpose, because the stored
    0.1 is a little over a tenth. The op floors the rounded quotient, and gives 10. Use floor(x /
    y).""",
    _formulas(np.floor_divide),
)
REMAINDER_SIGN = Mistake(
    "remainder-sign",
    "the remainder takes the dividend's sign",
    """The code gives -7 mod 2 = -1, as C's % and fmod do on purpose. The op's remainder has the
    divisor's sign, here 1. Add the divisor when the remainder is not 0 and their signs differ.""",
    _formulas(np.fmod),
)
HALF_AWAY = Mistake(
    "round-half-away",
    "halves are rounded away from zero",
    """The code rounds 2.5 to 3 and -2.5 to -3, as C's round does on purpose. The op sends a half
    to the even neighbour. Use rint.""",
    _formulas(lambda x: np.trunc(x + np.copysign(0.5, x))),
)
HALF_UP = Mistake(
    "round-half-up",
    "halves are rounded up",
    """The code computes floor(x + 0.5), as JavaScript's Math.round does on purpose. The op sends
    a half to the even neighbour. Use rint.""",
    _formulas(lambda x: np.floor(x + 0.5)),
)
NOT_UNBROADCAST = Mistake(
    "gradient-not-unbroadcast",
    "the gradient is not summed over broadcast axes",
    """A value that broadcasting used n times gets n gradients, which must be added, so that each
    gradient has its input's shape. Sum over the leading axes that the input lacks, and with
    keepdims over those where it has size 1.""",
    [
        instead(summed, lambda _, gradient, shape: gradient),
        instead(summed, _sums_leading_axes),
        instead(summed, _sums_axes_of_one),
    ],
)
TIE_DROPPED = Mistake(
    "tie-gradient-dropped",
    "neither of two tied values gets the gradient",
    """Where x equals y, the code sends the gradient to neither, as two strict comparisons do. The
    op gives all of it to x. Use >= or <= for x, and give y what is left.""",
    [_at_a_kink(0, 0)],
)
SLOPE_AT_ZERO = Mistake(
    "slope-at-zero",
    "the slope at 0 is not 0",
    """relu and abs have a corner at 0, where the op takes the slope to be 0. The code lets
    gradient through there. Test x > 0, not x >= 0.""",
    [_at_a_kink(slope) for slope in (1, 0.5, -1)],
)
TIES = [
    pool.TIE_SHARED.made_by(_at_a_kink(0.5, 0.5)),
    pool.TIE_COPIED.made_by(_at_a_kink(1, 1)),
    TIE_DROPPED,
    pool.TIE_LAST.made_by(_at_a_kink(0, 1)),
]

FORWARD = {
    "floordiv": [TRUNCATING, UNROUNDED],
    "mod": [REMAINDER_SIGN],
    "round": [HALF_AWAY, HALF_UP],
    "maximum": [_without_nan(np.fmax, np.greater)],
    "minimum": [_without_nan(np.fmin, np.less)],
    "relu": [pool.NAN_DROPPED.made_by(*_formulas(lambda x: np.fmax(x, 0)))],
}
BACKWARD = {"maximum": TIES, "minimum": TIES, "relu": [SLOPE_AT_ZERO], "abs": [SLOPE_AT_ZERO]}


def mistakes(subject: Subject) -> list[Mistake]:
    if subject.gradient:
        return [NOT_UNBROADCAST, *BACKWARD.get(subject.name, [])]
    return FORWARD.get(subject.name, [])


def tame(subject: Subject, a: Arguments) -> list[str]:
    """As `_in_domain` has it: formulas for a float's remainder part ways on large quotients."""
    is_float = is_inexact(_operands(subject, a)[0])
    if subject.name in ("floordiv", "mod") and is_float:
        return ["x", "y"]
    return ["y"] * (subject.name == "pow" and not is_float)


THEMES = ["ties", "halves", "special", "large"]
ARITHMETIC = Family(SMOOTH + EXACT, draw, terms, THEMES, model, mistakes, tame=tame)
STEPWISE = Family(STEPS, draw, None, THEMES, model, mistakes, exact=True, tame=tame)
