"""Where sliding windows lie, with the mistakes that convolution and pooling share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.parameters import Arguments
from kitlib.shapes.attributes import Pair, per_axis
from kitlib.shapes.layouts import NCHW_TO_NHWC, NHWC_TO_NCHW
from kitlib.shapes.sizes import extent, same_padding
from kitlib.validate.draws import Draw
from kitlib.validate.subjects import Knobs, Variants

STRIDES = [(1, 1), (1, 2), (2, 1), (2, 2), (3, 2), (1, 1), (2, 3)]
DILATIONS = [(1, 1), (1, 2), (2, 1), (1, 1), (2, 3)]
PADDINGS = ["VALID", "SAME", "SAME", "VALID", "SAME", ((1, 1), (1, 1)), ((1, 0), (0, 2))]

# After wrong SAME padding, the output has the size that fits, or keeps ceil(n / stride).
VARIANTS: Variants = {
    "same-symmetric": [
        {"same": (rule, keep)} for rule in ("half", "half less", "taps") for keep in (False, True)
    ],
    "same-drops-odd-cell": [{"same": ("even", False)}],
    "same-extra-first": [{"same": ("first", True)}],
    "same-ignores-dilation": [{"undilated": keep} for keep in (False, True)],
    "dilation-ignored": [{"dilation": "everywhere"}, {"dilation": "taps"}],
    "strides-swapped": [{"strides": "everywhere"}, {"strides": "steps"}],
}


def draw_windows(d: Draw, kernel: Pair, dilated: bool = True) -> tuple[list[int], Arguments]:
    """An image's rows and columns, and the attributes that slide a kernel over it."""
    attributes = {
        "strides": d.pick("strides", STRIDES),
        "padding": d.pick("padding", PADDINGS),
        "data_format": d.layout(),
    }
    if dilated:
        attributes["dilations"] = d.pick("dilations", DILATIONS)
    spans = map(extent, kernel, attributes.get("dilations", (1, 1)))
    least = [max(n - 2, 1) if attributes["padding"] == "SAME" else n for n in spans]
    sizes = [d.size(name, n, n + 5) for name, n in zip(("rows", "columns"), least, strict=True)]
    return sizes, attributes


class Axis(NamedTuple):
    """Tap t of window o lies at `cells[o, t]`, which may be outside the image."""

    size: int
    cells: Array
    before: int
    after: int

    @property
    def inside(self) -> Array:
        return (self.cells >= 0) & (self.cells < self.size)

    @property
    def slots(self) -> Array:
        """The cells, with all the padding at index `size`, where `with_border` puts it."""
        return np.where(self.inside, self.cells, self.size)


def effective(arguments: Arguments, knobs: Knobs) -> tuple[Pair, Pair]:
    """The strides and dilations from which sizes are worked out."""
    strides = arguments["strides"][:: -1 if knobs.get("strides") == "everywhere" else 1]
    ignored = knobs.get("dilation") == "everywhere"
    return strides, (1, 1) if ignored else arguments.get("dilations", (1, 1))


def keeps_same_size(knobs: Knobs) -> bool:
    return knobs.get("same", (None, True))[1] and knobs.get("undilated", True)


def same_amounts(n: int, k: int, s: int, d: int, knobs: Knobs) -> Any:
    rule, d = knobs.get("same", (None, True))[0], 1 if "undilated" in knobs else d
    half = {"half": extent(k, d) // 2, "half less": (extent(k, d) - 1) // 2, "taps": k // 2 * d}
    if rule in half:
        return half[rule], half[rule]
    before, after = same_padding(n, k, s, d)
    return {"first": (after, before), "even": (before, before)}.get(rule, (before, after))


def axes(
    sizes: Sequence[int],
    kernel: Sequence[int],
    arguments: Arguments,
    knobs: Knobs,
    outputs: Sequence[int] | None = None,
) -> list[Axis]:
    """The windows along the rows and the columns. A backward pass is given their number."""
    strides, dilations = effective(arguments, knobs)
    steps = strides[::-1] if knobs.get("strides") == "steps" else strides
    steps = (1, 1) if knobs.get("unit steps") else steps
    keep = keeps_same_size(knobs)
    found = []
    for i, padding in enumerate(per_axis(arguments["padding"])):
        n, k, s, d = sizes[i], kernel[i], strides[i], dilations[i]
        amounts: Any = (0, 0) if padding == "VALID" else padding
        before, after = same_amounts(n, k, s, d, knobs) if padding == "SAME" else amounts
        room = n + before + after - extent(k, d)
        count = -(-room // s) + 1 if "ceil" in knobs else room // s + 1
        if knobs.get("ceil") == "inside" and (count - 1) * s >= n + before:
            count -= 1
        count = outputs[i] if outputs else -(-n // s) if padding == "SAME" and keep else count
        if count < 1:
            raise ValueError("no window fits")
        taps = np.arange(k) * (1 if "dilation" in knobs else d)
        found.append(Axis(n, np.arange(count)[:, None] * steps[i] + taps - before, before, after))
    return found


def channels_last(x: Array, arguments: Arguments) -> Array:
    return x.transpose(NCHW_TO_NHWC) if arguments["data_format"] == "NCHW" else x


def in_layout(x: Array, arguments: Arguments) -> Array:
    return x.transpose(NHWC_TO_NCHW) if arguments["data_format"] == "NCHW" else x


def with_border(x: Array, fill: Any = 0) -> Array:
    """NHWC images with one more row and column, which stand for all of the padding."""
    batch, rows, columns, channels = x.shape
    bordered = np.full((batch, rows + 1, columns + 1, channels), fill, x.dtype)
    bordered[:, :-1, :-1] = x
    return bordered


def taps(windows: Sequence[Axis]) -> list[tuple[int, int, Any]]:
    """Each tap (i, j), and the index of the bordered cells that it meets in all the windows."""
    rows, columns = (axis.slots for axis in windows)
    pairs = np.ndindex(rows.shape[1], columns.shape[1])
    return [(i, j, (slice(None), rows[:, i, None], columns[:, j])) for i, j in pairs]
