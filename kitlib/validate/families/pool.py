"""Max pooling, its indices, and average pooling."""

import math

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import is_inexact
from kitlib.graph.parameters import Arguments
from kitlib.validate.draws import Draw
from kitlib.validate.families import geometry
from kitlib.validate.families.geometry import Axis, channels_last, in_layout, taps, with_border
from kitlib.validate.subjects import Family, Knobs, Subject, Terms, Variants

KSIZES = [(1, 2), (2, 1), (2, 2), (2, 3), (3, 2), (3, 3), (3, 3), (4, 3)]
PADDED_INDICES = ("and sizes", "and width", "only")  # what else, beside the position, is padded
FINITE_STARTS = [*(float(np.finfo(t).min) for t in "fde"), -1e9, -1e30, -1e38]


def draw(d: Draw, name: str) -> Arguments:
    ksize, with_argmax = d.pick("ksize", KSIZES), name == "max_pool_with_argmax"
    sizes, how = geometry.draw_windows(d, ksize, dilated=not with_argmax)
    if with_argmax:
        how["include_batch_in_index"] = d.pick("include_batch_in_index", [False, True])
    x = d.images((d.batch(), *sizes, d.size("channels", 1, 4)), how["data_format"])
    if d.choices.get("special") == "-inf":  # chance alone seldom fills a window
        channels_last(x, how)[0, :, :, 0] = -np.inf
    return {"x": x, "ksize": ksize, **how}


def terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms | None]:
    if subject.name != "avg_pool2d" and not subject.gradient:
        return [None] * len(outputs)
    summed = "upstream" if subject.gradient else "x"
    (size,) = subject.run(a | {summed: abs(a[summed])})
    return [Terms(math.prod(a["ksize"]), size)]


def _shares_of_mean(windows: list[Axis], knobs: Knobs) -> Array:
    """[taps, 1, rows, columns, 1]: the weight of each tap."""
    counted = {
        None: [axis.inside for axis in windows],
        "padded": [axis.cells < axis.size + axis.after for axis in windows],
        "all": [axis.cells == axis.cells for axis in windows],
    }[knobs.get("count")]
    share = 1 / np.outer(*(axis.sum(1) for axis in counted))
    return np.stack([share] * len(taps(windows)))[:, None, :, :, None]


def _winners(cells: Array, real: Array, knobs: Knobs) -> Array:
    """Which cells, of [taps, batch, rows, columns, channels], equal their window's maximum."""
    competing = np.broadcast_to(real | ("zero padding" in knobs), cells.shape)
    nans = competing & (cells != cells)
    if knobs.get("nan") == "first":  # `if value > best`, starting from the first cell
        nans &= competing.cumsum(0) == 1
    elif knobs.get("nan"):
        nans[:] = False
    ordinary = competing & (cells == cells)
    lowest = -np.inf if is_inexact(cells) else cells.min(initial=0)
    wins = ordinary & (cells == np.where(ordinary, cells, lowest).max(0))
    return np.where(nans.any(0), nans, wins)


def _one_winner(wins: Array, cells: Array, tie: str | None) -> Array:
    first, last = wins.argmax(0), len(wins) - 1 - wins[::-1].argmax(0)
    if tie == "last NaN":  # `if value > best or isnan(value)`
        return np.where((cells != cells).any(0), last, first)
    return last if tie == "last" else first


def _indices(winner: Array, x: Array, windows: list[Axis], a: Arguments, knobs: Knobs) -> Array:
    rows, columns = windows
    n, r, c, k = np.indices(winner.shape, sparse=True)
    i, j = np.divmod(winner, columns.cells.shape[1])
    row, column, (_, height, width, channels) = rows.cells[r, i], columns.cells[c, j], x.shape
    unknown = ~(rows.inside[r, i] & columns.inside[c, j])
    if padded := knobs.get("padded index"):
        row, column, unknown = row + rows.before, column + columns.before, np.False_
    image = height * width
    if padded in ("and sizes", "and width"):
        height, width = (axis.size + axis.before + axis.after for axis in windows)
    index, plane = row * width + column, knobs.get("plane")
    if plane is None:
        index = index * channels + k if a["data_format"] == "NHWC" else k * height * width + index
    image = height * width if padded == "and sizes" else image
    step = image * {None: channels, "images": channels, "planes": 1, "alone": 0}[plane]
    with_batch = knobs.get("batch", a["include_batch_in_index"])
    return np.ma.array(index + n * step * with_batch, mask=unknown)


def _spread(shares: Array, dy: Array, x: Array, windows: list[Axis], knobs: Knobs) -> Array:
    """The gradient of x, from each tap's share of each window's gradient."""
    dx = with_border(np.zeros_like(x))
    order, losers_too = knobs.get("overwrite", ("", False))
    sent = list(zip(taps(windows), shares, strict=True))
    for (_, _, at), share in sent[:: -1 if order == "by pixel" else 1]:
        if order:
            dx[at] = np.where((share != 0) | losers_too, share * dy, dx[at])
        else:
            dx[at] += share * dy
    return dx[:, :-1, :-1]


def model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    x = channels_last(a["x"], a)
    dy = channels_last(a["upstream"], a) if subject.gradient else None
    reading = {knob: value for knob, value in knobs.items() if knob != "place"}
    windows = geometry.axes(x.shape[1:3], a["ksize"], a, reading, getattr(dy, "shape", ())[1:3])
    bordered, inside = with_border(x), with_border(np.ones((1, *x.shape[1:3], 1), bool))
    cells = np.stack([bordered[at] for _, _, at in taps(windows)])

    if subject.name == "avg_pool2d":
        shares = _shares_of_mean(windows, knobs)
        found = [(cells * shares).sum(0)]
    else:
        wins = _winners(cells, np.stack([inside[at] for _, _, at in taps(windows)]), knobs)
        tie = knobs.get("tie")
        winner = _one_winner(wins, cells, tie)
        one_hot = np.arange(len(wins)).reshape(-1, 1, 1, 1, 1) == winner
        shares = wins / wins.sum(0) if tie == "shared" else wins if tie == "copied" else one_hot
        y = np.take_along_axis(cells, winner[None], 0)[0]
        # Code that skips NaN, or starts from a number, differs on a window with nothing higher.
        unknown = ~wins.any(0) | ((y == -np.inf) & ("nan" in knobs))
        found = [y]
        if subject.name == "max_pool_with_argmax":
            indices = _indices(winner, x, windows, a, knobs)
            # Code with any other mistake may also pick any of a window's NaNs.
            free = (y != y) & (wins.sum(0) > 1) & bool(knobs) & (tie != "last NaN")
            found.append(np.ma.array(indices, mask=free))
        if (floor := knobs.get("floor")) is not None:
            shares = shares * ~(y <= floor)
            found = [np.maximum(y, floor), *(np.ma.array(i, mask=y <= floor) for i in found[1:])]
        found = [np.ma.array(output, mask=unknown) for output in found]

    if dy is not None:
        if "place" in knobs:
            placing = reading | {"unit steps": True}
            windows = geometry.axes(x.shape[1:3], a["ksize"], a, placing, dy.shape[1:3])
        found = [_spread(shares, dy, x, windows, knobs)]
    return [in_layout(output, a) for output in found]


def variants(subject: Subject) -> Variants:
    found = dict(geometry.VARIANTS)
    if subject.name == "avg_pool2d":
        found["average-counts-padding"] = [{"count": "all"}, {"count": "padded"}]
    else:
        found["pool-pads-zero"] = [{"zero padding": True}]
        found["max-starts-at-zero"] = [{"floor": 0}]
        found["tie-last"] = [{"tie": "last"}]
    if subject.gradient:
        orders = [(order, zeros) for order in ("by pixel", "by tap") for zeros in (False, True)]
        return found | {
            "tie-gradient-copied": [{"tie": "copied"}],
            "tie-gradient-shared": [{"tie": "shared"}],
            "overlap-overwritten": [{"overwrite": how} for how in orders],
            "backprop-ignores-stride": [{"place": True}, {"unit steps": True}],
        }
    found["ceil-mode"] = [{"ceil": "inside"}, {"ceil": "always"}]
    if subject.name != "avg_pool2d":
        found["nan-dropped"] = [{"nan": "skipped"}, {"nan": "first"}]
        found["max-starts-finite"] = [{"floor": start} for start in FINITE_STARTS]
    if subject.name == "max_pool_with_argmax":
        found["tie-last"] = [{"tie": "last"}, {"tie": "last NaN"}]
        found["argmax-includes-batch"] = [{"batch": True}]
        found["argmax-omits-batch"] = [{"batch": False}]
        found["argmax-per-plane"] = [{"plane": how} for how in ("alone", "images", "planes")]
        found["argmax-counts-padding"] = [{"padded index": how} for how in PADDED_INDICES]
    return found


MAXIMUM = Family(
    ["max_pool2d", "max_pool_with_argmax"],
    draw,
    terms,
    ["ties", "negative", "special"],
    model,
    variants,
)
AVERAGE = Family(["avg_pool2d"], draw, terms, [], model, variants)
