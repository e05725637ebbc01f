"""Where sliding windows lie, with the mistakes that convolution and pooling share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.parameters import Arguments
from kitlib.shapes.attributes import Pair, per_axis
from kitlib.shapes.layouts import NCHW_TO_NHWC, NHWC_TO_NCHW
from kitlib.shapes.sizes import extent, same_padding
from kitlib.validate.draws import Draw
from kitlib.validate.mistakes import Form, Mistake, always, instead, step

STRIDES = [(1, 1), (1, 2), (2, 1), (2, 2), (3, 2), (1, 1), (2, 3)]
DILATIONS = [(1, 1), (1, 2), (2, 1), (1, 1), (2, 3)]
PADDINGS = ["VALID", "SAME", "SAME", "VALID", "SAME", ((1, 1), (1, 1)), ((1, 0), (0, 2))]
PADDINGS += [((0, 1), (2, 3))]


def draw_windows(
    d: Draw, kernel: Sequence[int], dilated: bool = True
) -> tuple[list[int], Arguments]:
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


@step
def sizing(arguments: Arguments) -> tuple[Pair, Pair]:
    """The strides and dilations from which sizes are worked out."""
    return arguments["strides"], arguments.get("dilations", (1, 1))


@step
def stepping(strides: Pair, dilations: Pair) -> tuple[Pair, Pair]:
    """How far apart the windows lie, and the taps within one."""
    return strides, dilations


@step
def same_dilation(dilation: int) -> int:
    return dilation


@step
def same_amounts(n: int, k: int, s: int, d: int) -> Any:
    return same_padding(n, k, s, d)


@step
def keeps_same_size() -> bool:
    """Whether SAME gives ceil(n / stride) outputs whatever its padding, or as many as fit."""
    return True


@step
def window_count(room: int, stride: int, last_start: int) -> int:
    """How many windows there are, when the first can move `room` cells."""
    return room // stride + 1


@step
def axes(
    sizes: Sequence[int],
    kernel: Sequence[int],
    arguments: Arguments,
    outputs: Sequence[int] | None = None,
) -> list[Axis]:
    """The windows along the rows and the columns. A backward pass is given their number."""
    strides, dilations = sizing(arguments)
    steps, gaps = stepping(strides, dilations)
    found = []
    for i, padding in enumerate(per_axis(arguments["padding"])):
        n, k, s, d = sizes[i], kernel[i], strides[i], dilations[i]
        amounts: Any = (0, 0) if padding == "VALID" else padding
        before, after = same_amounts(n, k, s, same_dilation(d)) if padding == "SAME" else amounts
        count = window_count(n + before + after - extent(k, d), s, n + before - 1)
        count = -(-n // s) if padding == "SAME" and keeps_same_size() else count
        if (count := outputs[i] if outputs else count) < 1:
            raise ValueError("no window fits")
        cells = np.arange(count)[:, None] * steps[i] + np.arange(k) * gaps[i] - before
        found.append(Axis(n, cells, before, after))
    return found


@step
def in_order(taps: list[Any]) -> list[Any]:
    """The order in which a backward pass sends each tap's share."""
    return taps


@step
def added(old: Array, new: Array, is_sent: Any) -> Array:
    return old + new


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


def _is_same(arguments: Arguments) -> bool:
    return bool(arguments["padding"] == "SAME")


def _is_dilated(arguments: Arguments) -> bool:
    return bool(arguments.get("dilations", (1, 1)) != (1, 1))


def _strides_differ(arguments: Arguments) -> bool:
    return bool(arguments["strides"][0] != arguments["strides"][1])


def _pads_both_sides(half: Callable[[int, int], int]) -> list[Form]:
    form = instead(same_amounts, lambda _, n, k, s, d: (half(k, d),) * 2, when=_is_same)
    return [form + AS_MANY_AS_FIT, form]


AS_MANY_AS_FIT = always(keeps_same_size, False)
_UNDILATED = always(same_dilation, 1, when=lambda a: _is_same(a) and _is_dilated(a))

SAME_SYMMETRIC = Mistake(
    "same-symmetric",
    "SAME is taken to pad half the kernel",
    """The code pads half the kernel whatever the stride and the size, as PyTorch's padding=k//2
    does on purpose. SAME pads only what ceil(n / stride) outputs need, and puts an odd cell last,
    so the two differ with a stride or an even kernel. Work the total out from that number of
    outputs, as kl.shapes.same_padding does. To match a PyTorch model instead, give the op
    padding=k//2.""",
    [
        *_pads_both_sides(lambda k, d: extent(k, d) // 2),
        *_pads_both_sides(lambda k, d: (extent(k, d) - 1) // 2),
        *_pads_both_sides(lambda k, d: k // 2 * d),
    ],
)
SAME_DROPS_ODD_CELL = Mistake(
    "same-drops-odd-cell",
    "SAME's odd cell is left out",
    """The code pads total // 2 cells on both sides, so an odd total loses a cell, and the last
    output with it. Use after = total - before.""",
    [instead(same_amounts, lambda right, *n: right(*n)[:1] * 2, when=_is_same) + AS_MANY_AS_FIT],
)
SAME_EXTRA_FIRST = Mistake(
    "same-extra-first",
    "SAME's odd cell is put first",
    """When SAME needs an odd number of padding cells, the code puts the extra one at the top or
    left. The op puts it at the bottom or right: use before = total // 2 and after = total -
    before. ONNX's SAME_LOWER puts it first on purpose; SAME_UPPER matches the op.""",
    [instead(same_amounts, lambda right, *sizes: right(*sizes)[::-1], when=_is_same)],
)
SAME_IGNORES_DILATION = Mistake(
    "same-ignores-dilation",
    "SAME padding is sized for the undilated kernel",
    """The code works out SAME's padding from the kernel's size, but a dilated kernel spans (k -
    1) * dilation + 1 cells. Use that span in place of k.""",
    [_UNDILATED + AS_MANY_AS_FIT, _UNDILATED],
)
DILATION_IGNORED = Mistake(
    "dilation-ignored",
    "the dilation is ignored",
    """The code reads neighbouring cells whatever the dilation. Tap i must read the cell i *
    dilation from the start of its window, and the window spans (k - 1) * dilation + 1 cells.""",
    [
        instead(sizing, lambda right, a: (right(a)[0], (1, 1)), when=_is_dilated),
        instead(stepping, lambda right, strides, _: right(strides, (1, 1)), when=_is_dilated),
    ],
)
STRIDES_SWAPPED = Mistake(
    "strides-swapped",
    "the row and column strides are swapped",
    """The code steps down the rows by the column stride, and across by the row stride. strides is
    (rows, columns). Libraries that speak of (x, y), such as OpenCV, list the columns first on
    purpose.""",
    [
        instead(
            sizing,
            lambda right, a: right(a | {"strides": a["strides"][::-1]}),
            when=_strides_differ,
        ),
        instead(stepping, lambda right, s, d: right(s[::-1], d), when=_strides_differ),
    ],
)
SIZE_LACKS_ONE = Mistake(
    "output-size-short",
    "the output is one row and column short",
    """The code counts how many steps the window can take, and forgets the place where it starts.
    The number of windows is (n + before + after - k) // stride + 1: add the 1.""",
    [
        instead(window_count, lambda _, room, stride, last_start: room // stride) + AS_MANY_AS_FIT,
        instead(window_count, lambda _, room, stride, last_start: room // stride),
    ],
)
OF_ANY_WINDOWS = [
    SAME_SYMMETRIC,
    SAME_DROPS_ODD_CELL,
    SAME_EXTRA_FIRST,
    SAME_IGNORES_DILATION,
    DILATION_IGNORED,
    STRIDES_SWAPPED,
    SIZE_LACKS_ONE,
]


def overwriting(keep: Callable[..., Any]) -> list[Form]:
    """A loop over the pixels leaves the first tap's share, and one over the taps the last's."""
    form = instead(added, lambda right, *terms: keep(*terms))
    return [form + instead(in_order, lambda right, taps: taps[::-1]), form]


def a_cell_apart(windows: list[Axis]) -> list[Axis]:
    return [w._replace(cells=np.arange(len(w.cells))[:, None] + w.cells[0]) for w in windows]


OVERLAP_OVERWRITTEN = Mistake(
    "overlap-overwritten",
    "overlapping windows overwrite each other",
    """Where several windows reach one cell, the code keeps one contribution. They must all add
    up. Use += in place of =, and np.add.at if an index array can name a cell twice.""",
    overwriting(lambda old, new, is_sent: new),
)
IGNORES_STRIDE = Mistake(
    "backprop-ignores-stride",
    "gradients are placed as if the stride were 1",
    """The code sends output r's gradient to the window that starts at cell r. That window started
    at r * stride - before: use the forward pass's index.""",
    [instead(axes, lambda right, *call: a_cell_apart(right(*call)))],
)
