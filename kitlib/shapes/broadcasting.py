"""Combine shapes in which some sizes may be unknown."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from kitlib.shapes.attributes import Shape, Size, shape


def agree(a: Size, b: Size) -> bool:
    """Whether two sizes can be equal. An unknown one can be anything."""
    return a is None or b is None or a == b


def compatible(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(agree, a, b))


def known(*sizes: Size) -> Size:
    """The first of some agreeing sizes that is known."""
    return next((n for n in sizes if n is not None), None)


def product(*sizes: Size) -> Size:
    """The product of some sizes, unknown if one of them is."""
    given = [n for n in sizes if n is not None]
    return math.prod(given) if len(given) == len(sizes) else None


def broadcast(a: Sequence[Size], b: Sequence[Size]) -> Shape:
    """The shape of an elementwise result: align the last axes, then stretch each size of 1.

    >>> broadcast((8, 1, 3), (5, 1)), broadcast((None, None), (1, 3))
    ((8, 5, 3), (None, 3))
    """
    a, b = shape("a", a), shape("b", b)
    result = []
    for back, (m, n) in enumerate(zip_longest(reversed(a), reversed(b), fillvalue=1), 1):
        if 1 not in (m, n) and not agree(m, n):
            raise ValueError(
                f"Incompatible shapes: {a} and {b}. On axis -{back} the sizes {m} and {n} "
                "differ and neither is 1. Shapes are aligned at their last axes: "
                "insert an axis of size 1 where one is missing."
            )
        result.append(n if m == 1 else m if n == 1 else known(m, n))
    return tuple(reversed(result))
