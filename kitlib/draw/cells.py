"""How one value is written and coloured."""

import math
from typing import Any

import numpy as np

# Blue against orange stays distinct under the common kinds of colour blindness.
NEGATIVE, ZERO, POSITIVE = (74, 144, 217), (247, 247, 247), (240, 145, 50)
INK = "#14181f"


def number(value: Any, digits: int = 4) -> str:
    """Write a value of any dtype with at most `digits` significant digits; integers in full.

    >>> [number(v) for v in (2.0, -0.0, 1 / 3, 65504.0, 1e-7, 1 - 2j, True)]
    ['2', '0', '0.3333', '65504', '1e-7', '1-2j', 'True']
    """
    if isinstance(value, np.generic | np.ndarray):
        value = value.item()
    if isinstance(value, complex):
        imaginary = number(value.imag, digits)
        return f"{number(value.real, digits)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"
    if not isinstance(value, float):
        return str(value)
    if 10**digits - 0.5 <= abs(value) < 1e6:
        return f"{value:.0f}"
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def largest(array: np.ndarray) -> float:
    """The largest finite magnitude in an array, or 0: the end of its colour scale."""
    sizes = np.abs(array if array.dtype.kind in "fc" else array.astype(np.float64))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def strength(value: Any, scale: float) -> float:
    """Where a value lies on a scale from -1 to 1. A complex value counts by its magnitude."""
    value = value.item() if isinstance(value, np.generic) else value
    real = math.hypot(value.real, value.imag) if isinstance(value, complex) else float(value)
    if math.isnan(real) or real == 0:
        return 0.0
    return real / scale if abs(real) < scale else math.copysign(1.0, real)


def colours(value: Any, scale: float) -> tuple[str, str]:
    """The fill and ink of a cell: blue below zero, white at zero, orange above.

    >>> colours(0, scale=2), colours(-2, scale=2)
    (('#f7f7f7', '#14181f'), ('#4a90d9', '#14181f'))
    """
    t = strength(value, scale)
    end = NEGATIVE if t < 0 else POSITIVE
    fill = (round(a + abs(t) * (b - a)) for a, b in zip(ZERO, end, strict=True))
    return "#" + "".join(f"{part:02x}" for part in fill), INK
