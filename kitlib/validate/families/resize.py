"""Resizing. The model builds each axis's [outputs, inputs] matrix of weights."""

import functools
import math
from fractions import Fraction
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import in_double
from kitlib.graph.parameters import Arguments
from kitlib.ops import resize_taps
from kitlib.ops.resize import COORDINATES, METHODS, image_axes
from kitlib.validate.draws import Draw
from kitlib.validate.subjects import Family, Knobs, Subject, Terms, Variants

SIZES = [(1, 2), (2, 1), (2, 3), (3, 4), (4, 2), (5, 8), (7, 3), (8, 5), (9, 11), (4, 13), (16, 6)]
ROUNDINGS: dict[str, Any] = {
    "down": np.floor,
    "halves up": lambda u: np.floor(u + 0.5),
    "halves down": lambda u: np.ceil(u - 0.5),
    "halves even": np.rint,
    "up": np.ceil,
}


def _ratio(n: int, outputs: int, coordinates: str) -> Fraction:
    aligned = coordinates == "align_corners" and min(n, outputs) > 1
    return Fraction(n - aligned, outputs - aligned)


def _doubt(n: int, outputs: int, coordinates: str) -> float:
    """How far floats may move a position: not at all, if the ratio is a power of two."""
    ratio = _ratio(n, outputs, coordinates)
    return 0 if (ratio.numerator * ratio.denominator).bit_count() == 1 else n * 2**-21


@functools.cache
def _is_ambiguous(n: int, outputs: int, coordinates: str) -> bool:
    """Whether correct code can disagree on the nearest cell, by rounding a position another way."""
    positions, doubt = _positions(n, outputs, coordinates, "exact"), _doubt(n, outputs, coordinates)
    rounded = ROUNDINGS["down" if coordinates == "asymmetric" else "halves up"]
    found = [positions - doubt, positions + doubt]
    # Even an exact ratio is rounded by code that divides by the output's size first.
    aligned, half = coordinates == "align_corners", 0.5 * (coordinates == "half_pixel")
    for dtype in ("float32", "float64"):
        share = (np.arange(outputs) + half).astype(dtype) / max(outputs - aligned, 1)
        found.append((share * (n - aligned)).astype(float) - half)
    cells = rounded(np.array(found)).clip(0, n - 1)
    return bool((cells != cells[0]).any())


def draw(d: Draw, name: str) -> Arguments:
    method, layout = d.pick("method", ["bilinear", *METHODS, "bicubic"]), d.layout()
    coordinates = d.pick("coordinates", [COORDINATES[0], *COORDINATES])
    filters = coordinates == "half_pixel" and method in ("bilinear", "bicubic")
    antialias, size = d.pick("antialias", [False, filters]), d.pick("size", SIZES)
    sizes = [d.size("rows", 1, 9), d.size("columns", 2, 9)]
    if d.theme == "halves":  # where samples fall exactly between two cells
        sizes = [2 * n if n % 2 else n // 2 for n in size]
        sizes = [(n + 1) // 2 for n in size] if coordinates == "align_corners" else sizes
    for axis, outputs in enumerate(size):  # leave out the sizes at which correct code disagrees
        while method == "nearest" and _is_ambiguous(sizes[axis], outputs, coordinates):
            sizes[axis] += 1
    d.lengths |= {"rows": sizes[0], "columns": sizes[1]}
    x = d.images((d.batch(), *sizes, d.size("channels", 1, 3)), layout)
    if len(x) and d.pick("rank", [4, 4, 4, 3]) == 3:
        x = x[0]
    how = {"method": method, "coordinates": coordinates, "antialias": antialias}
    return {"x": x, "size": size, "data_format": layout, **how}


def terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms | None]:
    if a["method"] == "nearest" and not subject.gradient:
        return [None]
    source = abs(in_double(a["upstream" if subject.gradient else "x"]))
    axes = image_axes(source.ndim, a["data_format"])
    per_cell = math.prod(max(source.shape[i] / outputs[0].shape[i], 1) for i in axes)
    size = source.max(axes, keepdims=True) * (2 * per_cell if subject.gradient else 2)
    # A position computed in float32 is off by its own size times 2⁻²⁴, whatever the dtype.
    slack = 2**-23 * (sum(a["x"].shape[i] for i in axes) + 4) * size
    return [Terms(4 * per_cell, size, slack=slack)]


def _positions(n: int, outputs: int, coordinates: str, precision: Any) -> Array:
    if precision != "exact":
        return resize_taps.positions(n, outputs, coordinates, precision)
    ratio, half = _ratio(n, outputs, coordinates), 0.5 * (coordinates == "half_pixel")
    return (np.arange(outputs) + half) * ratio.numerator / ratio.denominator - half


def _matrix(n: int, outputs: int, a: Arguments, knobs: Knobs) -> Array:
    # `style` is the convention that chooses the rounding, the cubic and the border.
    coordinates, style = knobs.get("coordinates", (a["coordinates"], None))
    style = style or a["coordinates"]
    centres = _positions(n, outputs, coordinates, knobs.get("precision", np.float32))
    if "nudge" in knobs:
        centres = centres + knobs["nudge"] * _doubt(n, outputs, coordinates)
    matrix, every = np.zeros((outputs, n)), np.arange(outputs)
    if a["method"] == "nearest":
        rounded = ROUNDINGS[knobs.get("round", "down" if style == "asymmetric" else "halves up")]
        matrix[every, rounded(centres).clip(0, n - 1).astype(int)] = 1
        return matrix * (matrix[::-1].cumsum(0)[::-1] == 1) if "overwrite" in knobs else matrix
    if a["method"] == "area" and "whole cells" in knobs:
        first, end = every * n // outputs, -(-(every + 1) * n // outputs)
        covered = (np.arange(n) >= first[:, None]) & (np.arange(n) < end[:, None])
        return covered / covered.sum(1, keepdims=True)
    if a["method"] == "area":
        found = resize_taps.taps(n, outputs, "area", coordinates, False)
    else:
        antialias = knobs.get("antialias", a["antialias"]) and a["coordinates"] == "half_pixel"
        stretch, modern = max(n / outputs, 1) if antialias else 1, style == "half_pixel"
        kernel: Any = resize_taps.triangle
        radius, clamp = 1, not modern
        if a["method"] == "bicubic":
            coefficient, border = knobs.get("cubic", (None, None))
            coefficient = coefficient or (-0.5 if modern else -0.75)
            kernel, radius = functools.partial(resize_taps.keys_cubic, a=coefficient), 2
            clamp = border == "clamp" if border else clamp
            if "table" in knobs and not antialias:
                centres = np.rint(centres * 1024) / 1024
        found = resize_taps.filtered(n, centres, kernel, radius, stretch, clamp)
    np.add.at(matrix, (every[:, None], found.cells), found.weights)
    return matrix


def _in_doubt(n: int, outputs: int, a: Arguments, knobs: Knobs) -> Array:
    """[outputs, inputs]: the weights of a mistaken nearest resize that rounding could change."""
    if a["method"] != "nearest" or not {"coordinates", "round"} & set(knobs):
        return np.zeros((outputs, n), bool)
    low, high = (_matrix(n, outputs, a, {**knobs, "nudge": way}) for way in (-1, 1))
    return low != high


def model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    y, unknown = a["upstream" if subject.gradient else "x"], np.False_
    for axis, outputs in zip(image_axes(y.ndim, a["data_format"]), a["size"], strict=True):
        along = a["x"].shape[axis], outputs, a, knobs
        matrix, doubtful = _matrix(*along), _in_doubt(*along).any(0 if subject.gradient else 1)
        if a["method"] == "nearest" and not subject.gradient:
            y = y.take(matrix.argmax(1), axis)
        else:
            weights = matrix if subject.gradient else matrix.T
            y = (y.swapaxes(axis, -1) @ weights).swapaxes(axis, -1)
        unknown = unknown | doubtful.reshape(-1, *[1] * (y.ndim - 1 - axis % y.ndim))
    return [np.ma.array(y, mask=np.broadcast_to(unknown, y.shape)) if unknown.any() else y]


def variants(subject: Subject) -> Variants:
    found: dict[str, Any] = {
        f"coordinates-{name.replace('_', '-')}": [
            {"coordinates": (name, style)} for style in (name, None)
        ]
        for name in ("asymmetric", "align_corners", "half_pixel")
    }
    borders = ("clamp", "drop")
    return found | {
        "nearest-rounding": [{"round": how} for how in ROUNDINGS],
        "antialias-mismatch": [{"antialias": True}, {"antialias": False}],
        "cubic-border": [{"cubic": (None, border)} for border in borders],
        "cubic-coefficient": [{"cubic": (a, b)} for a in (-0.75, -0.5) for b in (*borders, None)],
        "cubic-table": [{"table": True}],
        "area-whole-cells": [{"whole cells": True}],
        "duplicates-overwritten": [{"overwrite": True}] * subject.gradient,
    }


FAMILY = Family(
    ["resize"],
    draw,
    terms,
    ["halves"],
    model,
    variants,
    harmless=[{"precision": "exact"}, {"precision": np.float64}],
    branch=lambda a: (a["method"], a["coordinates"]),
)
