"""Resizing. The model builds each axis's [outputs, inputs] matrix of weights."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import in_double, is_inexact
from kitlib.graph.op import Op
from kitlib.graph.parameters import Arguments
from kitlib.ops import resize_taps
from kitlib.ops.resize import COORDINATES, METHODS, image_axes
from kitlib.validate.draws import Draw
from kitlib.validate.families.any_op import reading
from kitlib.validate.families.indexed import DUPLICATES
from kitlib.validate.mistakes import Form, Mistake, always, instead, step
from kitlib.validate.subjects import Family, Subject, Terms
from kitlib.validate.terms import finite

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 11, 13, 16]


def _halves_up(positions: Array) -> Array:
    return np.floor(positions + 0.5)


def _ratio(n: int, outputs: int, coordinates: str) -> Fraction:
    aligned = coordinates == "align_corners" and min(n, outputs) > 1
    return Fraction(n - aligned, outputs - aligned)


def _doubt(n: int, outputs: int, coordinates: str) -> float:
    """How far floats may move a position: not at all, if the ratio is a power of two."""
    ratio = _ratio(n, outputs, coordinates)
    return 0 if (ratio.numerator * ratio.denominator).bit_count() == 1 else n * 2**-21


@functools.lru_cache(maxsize=4096)
def _is_ambiguous(n: int, outputs: int, coordinates: str) -> bool:
    """Whether correct code can disagree on the nearest cell, by rounding a position another way."""
    positions, doubt = _exact_positions(n, outputs, coordinates), _doubt(n, outputs, coordinates)
    rounded = np.floor if coordinates == "asymmetric" else _halves_up
    found = [positions - doubt, positions + doubt]
    # Even an exact ratio is rounded by code that divides by the output's size first.
    aligned, half = coordinates == "align_corners", 0.5 * (coordinates == "half_pixel")
    for dtype in ("float32", "float64"):
        share = (np.arange(outputs) + half).astype(dtype) / max(outputs - aligned, 1)
        found.append((share * (n - aligned)).astype(float) - half)
    cells = rounded(np.array(found)).clip(0, n - 1)
    return bool((cells != cells[0]).any())


def draw(d: Draw, op: Op) -> Arguments:
    method, layout = d.pick("method", ["bilinear", *METHODS, "bicubic"]), d.layout()
    coordinates = d.pick("coordinates", [COORDINATES[0], *COORDINATES])
    filters = coordinates == "half_pixel" and method in ("bilinear", "bicubic")
    antialias = d.pick("antialias", [False, filters])
    size = d.lengths_of("size", ("output rows", "output columns"), SIZES)
    sizes = [d.size("rows", 1, 9), d.size("columns", 2, 9)]
    if d.theme == "halves":  # where samples fall exactly between two cells
        sizes = [2 * n if n % 2 else n // 2 for n in size]
        sizes = [(n + 1) // 2 for n in size] if coordinates == "align_corners" else sizes
    for axis, outputs in enumerate(size):  # leave out the sizes at which correct code disagrees
        near = range(sizes[axis], sizes[axis] + 12)
        clear = (
            n for n in near if method != "nearest" or not _is_ambiguous(n, outputs, coordinates)
        )
        if not (found := next(clear, 0)):
            raise ValueError("rounding would choose the nearest cell")
        sizes[axis] = found
    d.lengths |= {"rows": sizes[0], "columns": sizes[1]}
    x = d.images((d.batch(), *sizes, d.size("channels", 1, 3)), layout)
    if len(x) and d.pick("rank", [4, 4, 4, 3]) == 3:
        x = x[0]
    how = {"method": method, "coordinates": coordinates, "antialias": antialias}
    return {"x": x, "size": size, "data_format": layout, **how}


def terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms | None]:
    if a["method"] == "nearest" and not subject.gradient:
        return [None]
    source = finite(abs(in_double(a["upstream" if subject.gradient else "x"])))
    axes = image_axes(source.ndim, a["data_format"])
    per_cell = math.prod(max(source.shape[i] / outputs[0].shape[i], 1) for i in axes)
    size = source.max(axes, keepdims=True) * (2 * per_cell if subject.gradient else 2)
    # A position computed in float32 is off by its own size times 2⁻²⁴, whatever the dtype.
    reach = sum(a["x"].shape[i] for i in axes) + 4
    if a["method"] == "area":  # its weights are positions over a step, which may be a small one
        reach += sum(a["size"])
    slack = 2**-23 * reach * size
    return [Terms(4 * per_cell, size, slack=slack)]


def _exact_positions(n: int, outputs: int, coordinates: str) -> Array:
    ratio, half = _ratio(n, outputs, coordinates), 0.5 * (coordinates == "half_pixel")
    return (np.arange(outputs) + half) * ratio.numerator / ratio.denominator - half


@step
def convention(coordinates: str) -> tuple[str, str]:
    """The one that places the samples, and the one that chooses the rounding, cubic and border."""
    return coordinates, coordinates


@step
def positions(n: int, outputs: int, coordinates: str) -> Array:
    return resize_taps.positions(n, outputs, coordinates)


@step
def nearest(centres: Array, style: str) -> Array:
    return np.floor(centres) if style == "asymmetric" else _halves_up(centres)


@step
def may_fall_between() -> bool:
    """Whether a sample can lie so near the middle of two cells that rounding chooses."""
    return False  # the cases keep clear of that, but only for the op's own positions


@step
def area(n: int, outputs: int, coordinates: str) -> Array:
    return _dense(n, resize_taps.taps(n, outputs, "area", coordinates, False))


@step
def cubic(is_modern: bool) -> tuple[float, bool]:
    """The cubic's coefficient, and whether taps outside the image are clamped to it."""
    return (-0.5, False) if is_modern else (-0.75, True)


@step
def cubic_centres(centres: Array) -> Array:
    return centres


def _dense(n: int, found: resize_taps.Taps) -> Array:
    matrix = np.zeros((len(found.cells), n))
    np.add.at(matrix, (np.arange(len(matrix))[:, None], found.cells), found.weights)
    return matrix


@step
def weights(n: int, outputs: int, a: Arguments, nudge: int) -> Array:
    """[outputs, inputs], with the positions moved as far as rounding can move them, × nudge."""
    coordinates, style = convention(a["coordinates"])
    centres = positions(n, outputs, coordinates) + nudge * _doubt(n, outputs, coordinates)
    if a["method"] == "nearest":
        return 1.0 * (nearest(centres, style).clip(0, n - 1)[:, None] == np.arange(n))
    if a["method"] == "area":
        return area(n, outputs, coordinates)
    antialias = a["antialias"] and a["coordinates"] == "half_pixel"
    stretch, is_modern = max(n / outputs, 1) if antialias else 1, style == "half_pixel"
    if a["method"] == "bilinear":
        return _dense(
            n, resize_taps.filtered(n, centres, resize_taps.triangle, 1, stretch, not is_modern)
        )
    (coefficient, clamp), centres = (
        cubic(is_modern),
        centres if antialias else cubic_centres(centres),
    )
    kernel = functools.partial(resize_taps.keys_cubic, a=coefficient)
    return _dense(n, resize_taps.filtered(n, centres, kernel, 2, stretch, clamp))


def model(subject: Subject, a: Arguments) -> list[Array]:
    y = a["upstream" if subject.gradient else "x"]
    unknown: Any = np.False_
    for axis, outputs in zip(image_axes(y.ndim, a["data_format"]), a["size"], strict=True):
        along = a["x"].shape[axis], outputs, a
        matrix = weights(*along, 0)
        if a["method"] == "nearest" and not subject.gradient:
            y = y.take(matrix.argmax(1), axis)
        else:
            y = (y.swapaxes(axis, -1) @ (matrix if subject.gradient else matrix.T)).swapaxes(
                axis, -1
            )
        if a["method"] == "nearest" and may_fall_between():
            doubtful = (weights(*along, -1) != weights(*along, 1)).any(0 if subject.gradient else 1)
            unknown = unknown | doubtful.reshape(-1, *[1] * (y.ndim - 1 - axis % y.ndim))
    return [np.ma.array(y, mask=np.broadcast_to(unknown, y.shape)) if unknown.any() else y]


def _by(method: str) -> Callable[[Arguments], bool]:
    return lambda arguments: arguments["method"] == method


def _samples_as(name: str) -> list[Form]:
    """The whole of another convention, or only its positions."""
    forms = always(convention, (name, name)), instead(convention, lambda _, asked: (name, asked))
    return [form + always(may_fall_between, True) for form in forms]


def _rounds_with(rounded: Callable[[Array], Array]) -> Form:
    form = instead(nearest, lambda _, centres, style: rounded(centres), when=_by("nearest"))
    return form + always(may_fall_between, True)


def _cubic_with(coefficient: float | None, clamp: bool | None) -> Form:
    def wrong(right: Any, is_modern: bool) -> tuple[float, bool]:
        usual = right(is_modern)
        return coefficient or usual[0], usual[1] if clamp is None else clamp

    return instead(cubic, wrong, when=_by("bicubic"))


def _antialias(on: bool) -> Form:
    return reading(
        lambda a: {"antialias": on},
        when=lambda a: a["antialias"] != on and a["coordinates"] == "half_pixel",
    )


def _whole_cells(right: Any, n: int, outputs: int, coordinates: str) -> Array:
    every = np.arange(outputs)[:, None]
    covered = (np.arange(n) >= every * n // outputs) & (
        np.arange(n) < -(-(every + 1) * n // outputs)
    )
    return covered / covered.sum(1, keepdims=True)


def _last_sample_only(right: Any, *along: Any) -> Array:
    matrix = right(*along)
    return matrix * (matrix[::-1].cumsum(0)[::-1] == 1)


ASYMMETRIC = Mistake(
    "coordinates-asymmetric",
    "samples are placed at o * ratio",
    """The code samples the input at o * n / size, which shifts the picture towards the top left;
    TensorFlow 1, and nearest in PyTorch and OpenCV, do so on purpose. half_pixel needs (o + 0.5)
    * n / size - 0.5 (PyTorch's nearest-exact), and align_corners needs o * (n - 1) / (size - 1).
    To get your result from the op, pass coordinates="asymmetric".""",
    _samples_as("asymmetric"),
)
ALIGN_CORNERS = Mistake(
    "coordinates-align-corners",
    "the corner pixels are aligned",
    """The code samples the input at o * (n - 1) / (size - 1), as np.linspace, SciPy's zoom and
    PyTorch's align_corners=True do on purpose. half_pixel needs (o + 0.5) * n / size - 0.5, and
    asymmetric needs o * n / size. To get your result from the op, pass
    coordinates="align_corners".""",
    _samples_as("align_corners"),
)
HALF_PIXEL = Mistake(
    "coordinates-half-pixel",
    "samples are placed at pixel centres",
    """The code samples the input at (o + 0.5) * n / size - 0.5, as TensorFlow 2, Pillow and
    PyTorch's bilinear do on purpose, but another convention was asked for. asymmetric needs o * n
    / size, and align_corners needs o * (n - 1) / (size - 1).""",
    _samples_as("half_pixel"),
)
UNSHIFTED = Mistake(
    "coordinates-unshifted",
    "the half pixel is added, but not taken off again",
    """The code samples the input at (o + 0.5) * n / size, which measures from the image's edge.
    Cell i's centre lies at i + 0.5 on that scale, so subtract 0.5 to get back to cell numbers.""",
    [
        instead(
            positions,
            lambda right, n, m, how: right(n, m, how) + 0.5 * (how == "half_pixel"),
            when=lambda a: a["method"] in ("bilinear", "bicubic"),
        )
    ],
)
NEAREST_ROUNDING = Mistake(
    "nearest-rounding",
    "the sample position is rounded another way",
    """The positions are right, but the code picks another neighbour. The op takes floor(u) for
    asymmetric coordinates, and floor(u + 0.5) for the other two. np.round sends halves to the
    even cell, and ONNX's default round_prefer_floor sends them down on purpose.""",
    [_rounds_with(f) for f in (np.floor, _halves_up, lambda u: np.ceil(u - 0.5), np.rint, np.ceil)],
)
ANTIALIAS = Mistake(
    "antialias-mismatch",
    "antialiasing is on when it should be off, or the reverse",
    """When shrinking, antialias=True widens the filter by the ratio so that every input pixel
    counts, and antialias=False does not. The code does the opposite of what was asked. Pillow
    always widens it on purpose; OpenCV's linear and cubic never do.""",
    [_antialias(True), _antialias(False)],
)
CUBIC_BORDER = Mistake(
    "cubic-border",
    "the cubic treats the border the other way",
    """With half_pixel coordinates the op drops taps outside the image and rescales the rest to
    sum to 1; with the other two it clamps them to the edge. The code does the opposite. In ONNX,
    exclude_outside=1 drops them.""",
    [_cubic_with(None, True), _cubic_with(None, False)],
)
CUBIC_COEFFICIENT = Mistake(
    "cubic-coefficient",
    "the cubic has the other coefficient",
    """The op's cubic has a = -0.5 with half_pixel coordinates, and a = -0.75 with the other two;
    the code has the opposite one. PyTorch and OpenCV use -0.75 with half-pixel centres on
    purpose. In PyTorch, antialias=True switches to -0.5. The op's -0.5 also drops taps outside
    the image, where -0.75 clamps.""",
    [_cubic_with(a, clamp) for a in (-0.75, -0.5) for clamp in (True, False, None)],
)
CUBIC_TABLE = Mistake(
    "cubic-table",
    "the cubic's weights come from a table",
    """The code rounds each position to a multiple of 1/1024 before it takes the weights, as
    TensorFlow does on purpose, for speed. That moves results by about 0.05%. Compute the weights
    from the position itself, or allow for the table with accuracy=.""",
    [instead(cubic_centres, lambda _, u: np.rint(u * 1024) / 1024, when=_by("bicubic"))],
)
WHOLE_CELLS = Mistake(
    "area-whole-cells",
    "the area average counts partly covered cells in full",
    """The code averages every cell that an output touches with equal weight, as PyTorch's area
    mode does on purpose. The op weights each cell by how much of it is covered.""",
    [instead(area, _whole_cells, when=_by("area"))],
)
OVERWRITTEN = DUPLICATES.made_by(instead(weights, _last_sample_only, when=_by("nearest")))


def tame(subject: Subject, a: Arguments) -> list[str]:
    """Even nearest may be a product with a matrix of ones and zeros."""
    return ["x"] * (a["method"] == "nearest" and not subject.gradient and is_inexact(a["x"]))


def mistakes(subject: Subject) -> list[Mistake]:
    found = [
        ASYMMETRIC,
        ALIGN_CORNERS,
        HALF_PIXEL,
        UNSHIFTED,
        NEAREST_ROUNDING,
        ANTIALIAS,
        CUBIC_BORDER,
    ]
    return found + [CUBIC_COEFFICIENT, CUBIC_TABLE, WHOLE_CELLS] + [OVERWRITTEN] * subject.gradient


FAMILY = Family(
    ["resize"],
    draw,
    terms,
    ["halves"],
    model,
    mistakes,
    tame=tame,
    harmless=[
        instead(positions, lambda _, *line: _exact_positions(*line)),
        instead(positions, lambda _, n, m, how: resize_taps.positions(n, m, how, np.float64)),
    ],
    branch=lambda a: (a["method"], a["coordinates"]),
    spreads=lambda subject, a: True,  # a weight of 0 may be multiplied in
    letters=lambda subject, name, rank, a: a["data_format"][4 - rank :],
)
