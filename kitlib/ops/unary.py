"""Functions of one array, element by element. Each decorator gives the dtypes and f′."""

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.defining import gradient_of
from kitlib.graph.dtypes import FLOAT, INEXACT, NUMBER, REAL, SIGNED, widen
from kitlib.graph.op import Rounding, no_gradient
from kitlib.graph.parameters import Input
from kitlib.ops.elementwise import elementwise, to_real


@elementwise(INEXACT + SIGNED, lambda xp, x: _sign(x).conj(), gives=to_real)
def abs(x: Input) -> Array:
    """|x|, which is real for complex x. Its gradient at 0 is 0.

    >>> abs([-2.0, 3 + 4j]).tolist()
    [2.0, 5.0]
    """
    return array_module(x).abs(x)


@elementwise(INEXACT + SIGNED, lambda xp, x: -1, rounding=Rounding.EXACT)
def negative(x: Input) -> Array:
    """−x.

    >>> negative([1, -2]).tolist()
    [-1, 2]
    """
    return -x


@elementwise(INEXACT, lambda xp, x: -1 / x / x)
def reciprocal(x: Input) -> Array:
    """1 / x.

    >>> reciprocal([4.0, 0.0]).tolist()
    [0.25, inf]
    """
    return 1 / x


@elementwise(NUMBER, lambda xp, x: 2 * x)
def square(x: Input) -> Array:
    """x².

    >>> square([-3, 4]).tolist()
    [9, 16]
    """
    return x * x


@elementwise(INEXACT, lambda xp, x: 0.5 / xp.sqrt(x))
def sqrt(x: Input) -> Array:
    """√x.

    >>> sqrt([9.0, -1.0]).tolist()
    [3.0, nan]
    """
    return array_module(x).sqrt(x)


@elementwise(INEXACT, lambda xp, x: -0.5 / xp.sqrt(x) / x)
def rsqrt(x: Input) -> Array:
    """1 / √x.

    >>> rsqrt([4.0, 0.0]).tolist()
    [0.5, inf]
    """
    return 1 / array_module(x).sqrt(x)


@elementwise(INEXACT, lambda xp, x: xp.exp(x))
def exp(x: Input) -> Array:
    """eˣ.

    >>> exp([0.0, 100.0]).tolist()
    [1.0, inf]
    """
    return array_module(x).exp(x)


@elementwise(INEXACT, lambda xp, x: 1 / x)
def log(x: Input) -> Array:
    """The natural logarithm.

    >>> log([1.0, 0.0]).tolist()
    [0.0, -inf]
    """
    return array_module(x).log(x)


@elementwise(INEXACT, lambda xp, x: 1 - xp.square(xp.tanh(x)))
def tanh(x: Input) -> Array:
    """(eˣ − e⁻ˣ) / (eˣ + e⁻ˣ).

    >>> tanh([-40.0, 0.0, 40.0]).tolist()
    [-1.0, 0.0, 1.0]
    """
    return array_module(x).tanh(x)


@elementwise(INEXACT, lambda xp, x: _sigmoid(x) * _sigmoid(-x))
def sigmoid(x: Input) -> Array:
    """1 / (1 + e⁻ˣ).

    >>> sigmoid([-1000.0, 0.0, 1000.0]).tolist()
    [0.0, 0.5, 1.0]
    """
    return _sigmoid(x)


def _sigmoid(x: Array) -> Array:
    xp = array_module(x)
    decay = xp.exp(-x)
    y = 1 / (1 + decay)
    return xp.where(xp.isinf(decay), 0, y) if x.dtype.kind == "c" else y  # 1 / complex ∞ is NaN


@elementwise(INEXACT, lambda xp, x: xp.cos(x))
def sin(x: Input) -> Array:
    """The sine of x radians.

    >>> sin([0.0]).tolist()
    [0.0]
    """
    return array_module(x).sin(x)


@elementwise(INEXACT, lambda xp, x: -xp.sin(x))
def cos(x: Input) -> Array:
    """The cosine of x radians.

    >>> cos([0.0]).tolist()
    [1.0]
    """
    return array_module(x).cos(x)


@elementwise(INEXACT + SIGNED)
def sign(x: Input) -> Array:
    """x / |x|, and 0 at 0.

    >>> sign([-3.0, 0.0, float("nan")]).tolist()
    [-1.0, 0.0, nan]
    """
    return _sign(x)


def _sign(x: Array) -> Array:
    xp = array_module(x)
    if x.dtype.kind == "c":
        return xp.where(x == 0, x, x / xp.abs(x))
    return xp.where(x != x, x, xp.sign(x))


@gradient_of(sign)
def _sign_backward(upstream: Array, x: Array) -> Array:
    xp = array_module(x)
    if x.dtype.kind != "c":
        return xp.zeros_like(x)
    tangent = 1j * sign(x)  # a complex sign can move only along the unit circle
    return xp.where(x == 0, x, tangent * (upstream * tangent.conj()).real / xp.abs(x))


@elementwise(REAL, rounding=Rounding.EXACT)
def relu(x: Input) -> Array:
    """max(x, 0). Its gradient at 0 is 0.

    >>> relu([-1.0, 2.0]).tolist()
    [0.0, 2.0]
    """
    return array_module(x).maximum(x, 0)


@gradient_of(relu)
def _relu_backward(upstream: Array, x: Array) -> Array:
    return array_module(x).where(widen(x) > 0, widen(upstream), 0)


@elementwise(FLOAT, rounding=Rounding.EXACT)
def floor(x: Input) -> Array:
    """The nearest whole number at or below x.

    >>> floor([-1.5, 1.5]).tolist()
    [-2.0, 1.0]
    """
    return array_module(x).floor(x)


@elementwise(FLOAT, rounding=Rounding.EXACT)
def ceil(x: Input) -> Array:
    """The nearest whole number at or above x.

    >>> ceil([-1.5, 1.5]).tolist()
    [-1.0, 2.0]
    """
    return array_module(x).ceil(x)


@elementwise(REAL, rounding=Rounding.EXACT)
def round(x: Input) -> Array:
    """The nearest whole number. A half goes to the even one.

    >>> round([0.5, 1.5, 2.5]).tolist()
    [0.0, 2.0, 2.0]
    """
    return array_module(x).rint(x) if x.dtype.kind == "f" else x.copy()


gradient_of(floor, ceil, round)(no_gradient)
