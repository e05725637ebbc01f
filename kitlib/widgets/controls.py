"""The choices offered for each attribute of a call."""

from typing import Any

from kitlib.widgets.axes import layout_of
from kitlib.widgets.call import Call

COUNTS = {"stride": (1, 2, 3), "dilation": (1, 2, 3), "ksize": (1, 2, 3), "block_size": (2, 3, 4)}
WORDS = [
    ("VALID", "SAME"),
    ("valid", "same"),
    ("NHWC", "NCHW"),
    ("channels_last", "channels_first"),
    ("nearest", "bilinear", "bicubic", "area"),
    ("half_pixel", "asymmetric", "align_corners"),
    ("raise", "skip"),
    ("sorted", "atomic"),
]
TIED_TO_SHAPES = ("groups", "num")  # any other value is an error for the same arrays


def choices(call: Call) -> dict[str, list[Any]]:
    """The values to offer, by attribute. The call's own value is always among them."""
    found = {}
    for name, value in call.attributes.items():
        options = [] if name in TIED_TO_SHAPES else _options(call, name, value)
        if options:
            found[name] = options if value in options else [*options, value]
    if not any("C" in operand.axes for operand in call.inputs):
        found.pop("data_format", None)
    return found


def _options(call: Call, name: str, value: Any) -> list[Any]:
    """Alternatives written in the same form as `value`, since a learner's function may need it."""
    counts = COUNTS.get(name.removesuffix("s"))
    if name == "axis" and call.defaults.get(name, 0) is None:
        return [None, *range(call.inputs[0].array.ndim)]
    if not isinstance(value, int | str | list | tuple):
        return []
    if name == "padding" and call.is_op:
        return ["VALID", "SAME", 1, 2]
    if isinstance(value, bool):
        return [False, True]
    if isinstance(value, str):
        return next((list(words) for words in WORDS if value in words), [])
    if isinstance(value, int):
        if name == "axis":
            return list(range(call.inputs[0].array.ndim + (call.name == "stack")))
        return list(counts or (range(4) if 0 <= value <= 2 else range(value - 2, value + 3)))
    if not all(isinstance(part, int) for part in value):
        return []
    if counts and len(value) in (2, 4):
        axes = "HW" if len(value) == 2 else layout_of(call.values.get("data_format"))
        return [type(value)(n if axis in "HW" else 1 for axis in axes) for n in counts]
    if name == "size":
        return [type(value)(max(1, int(n * k)) for n in value) for k in (0.5, 1, 1.5)]
    return []
