"""Check an op's attributes, and bring each of their spellings to one canonical form."""

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeAlias

Size: TypeAlias = int | None
Shape: TypeAlias = tuple[Size, ...]
Pair: TypeAlias = tuple[int, int]
Padding: TypeAlias = str | tuple[Pair, Pair]
Parser: TypeAlias = Callable[[str, Any], Any]  # (name, value) -> the canonical value

_FORMATS = {"nhwc": "NHWC", "channels_last": "NHWC", "nchw": "NCHW", "channels_first": "NCHW"}


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0


def integer(name: str, value: Any, least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool):
        raise ValueError(f"{name} must be a whole number; got {value!r}")
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}; got {number}")
    return number


def integers(name: str, value: Any) -> tuple[int, ...]:
    """One whole number or several, as a tuple."""
    return tuple(integer(name, n) for n in (value if is_sequence(value) else [value]))


def positive(name: str, value: Any) -> int:
    return integer(name, value, least=1)


def size(name: str, value: Any) -> Size:
    return None if value is None else integer(name, value, least=0)


def shape(name: str, value: Any) -> Shape:
    if not is_sequence(value):
        raise ValueError(f"{name} must be a sequence of sizes; got {value!r}")
    return tuple(size(f"each size in {name}", n) for n in value)


def number(name: str, value: Any, least: float = 0, most: float = float("inf")) -> float:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise ValueError(f"{name} must be a number from {least} to {most}; got {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if is_sequence(value) or value not in (True, False):
        raise ValueError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def one_of(*words: str) -> Parser:
    def parse(name: str, value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in words:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, words))}; got {value!r}")
        return value.lower()

    return parse


def optional(parse: Parser) -> Parser:
    return lambda name, value: None if value is None else parse(name, value)


def data_format(value: Any) -> str:
    """ "NHWC" or "NCHW"."""
    if not isinstance(value, str) or value.lower() not in _FORMATS:
        raise ValueError(
            "data_format must be 'NHWC' ('channels_last') or 'NCHW' ('channels_first'); "
            f"got {value!r}"
        )
    return _FORMATS[value.lower()]


def _spatial_part(name: str, four: list[Any], layout: str, neutral: object) -> list[Any]:
    """The row and column entries of one of TensorFlow's four-long lists."""
    if four[0] != neutral or four[layout.index("C")] != neutral:
        raise ValueError(
            f"{name} must be {neutral} on the batch and channel axes; got {four}, "
            f"which is read in the order {layout}. Give rows and columns alone."
        )
    return [four[layout.index("H")], four[layout.index("W")]]


def pair(name: str, value: Any, layout: str = "NHWC") -> Pair:
    """(rows, columns) from an int, a pair, or a four-long list in the layout's order.

    >>> pair("strides", [1, 1, 2, 3], "NCHW")
    (2, 3)
    """
    values = [positive(name, n) for n in (value if is_sequence(value) else [value] * 2)]
    if len(values) == 4:
        values = _spatial_part(name, values, layout, neutral=1)
    if len(values) != 2:
        raise ValueError(f"{name} must be an int, a pair or a list of four; got {value!r}")
    return values[0], values[1]


def axis_padding(value: Any) -> str | Pair:
    """One axis's padding: "SAME", "VALID" or (before, after)."""
    if isinstance(value, str):
        if value.upper() not in ("SAME", "VALID"):
            raise ValueError(
                "padding must be 'SAME', 'VALID', or amounts such as 1 or ((1, 2), (1, 2)); "
                f"got {value!r}"
            )
        return value.upper()
    amounts = [integer("padding", n, 0) for n in (value if is_sequence(value) else [value] * 2)]
    if len(amounts) != 2:
        raise ValueError(f"an axis's padding must be (before, after); got {value!r}")
    return amounts[0], amounts[1]


def padding(value: Any, layout: str = "NHWC") -> Padding:
    """ "SAME", "VALID" or ((top, bottom), (left, right)).

    >>> padding((1, 2))
    ((1, 1), (2, 2))
    """
    axes = [axis_padding(axis) for axis in (value if is_sequence(value) else [value] * 2)]
    if isinstance(value, str):
        return value.upper()
    if len(axes) == 4 and all(map(is_sequence, value)):
        axes = _spatial_part("padding", axes, layout, neutral=(0, 0))
    if len(axes) != 2 or isinstance(axes[0], str) or isinstance(axes[1], str):
        raise ValueError(
            "padding must be 'SAME', 'VALID', an int, (rows, columns), "
            f"((top, bottom), (left, right)) or four such pairs; got {value!r}"
        )
    return axes[0], axes[1]


def per_axis(padding: Padding) -> tuple[str | Pair, str | Pair]:
    """The padding of the rows, and that of the columns."""
    return (padding, padding) if isinstance(padding, str) else padding
