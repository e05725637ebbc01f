"""Which input cells each output cell of a resize reads along one axis, and with what weights.

Positions are computed in float32, as TensorFlow computes them. With exact arithmetic, nearest
neighbour would now and then pick another pixel (from 2 cells to 41, for one).
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Taps(NamedTuple):
    """y[o] = Σₜ weights[o, t] · x[cells[o, t]]"""

    cells: np.ndarray
    weights: np.ndarray


def image_axes(rank: int, data_format: str) -> tuple[int, int]:
    """The axes of the rows and the columns."""
    return (rank - 2, rank - 1) if data_format == "NCHW" else (rank - 3, rank - 2)


def ratio(n: int, outputs: int, coordinates: str, precision: type[np.floating] = np.float32) -> Any:
    """How many input cells one output cell steps over."""
    aligned = coordinates == "align_corners" and min(n, outputs) > 1
    return precision(n - aligned) / precision(outputs - aligned)


def positions(
    n: int, outputs: int, coordinates: str, precision: type[np.floating] = np.float32
) -> np.ndarray:
    """Where each output samples the input, with input cell i's centre at i.

    >>> [positions(2, 4, c).tolist() for c in ("half_pixel", "asymmetric")]
    [[-0.25, 0.25, 0.75, 1.25], [0.0, 0.5, 1.0, 1.5]]
    """
    half = 0.5 if coordinates == "half_pixel" else 0
    scaled = (np.arange(outputs, dtype=precision) + half) * ratio(
        n, outputs, coordinates, precision
    )
    return scaled.astype(float) - half


def triangle(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance, 0)


def keys_cubic(distance: np.ndarray, a: float) -> np.ndarray:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def filtered(
    n: int,
    centres: np.ndarray,
    kernel: Callable[[np.ndarray], np.ndarray],
    radius: int,
    stretch: float,
    clamp: bool,
) -> Taps:
    """Weigh the cells near each centre. Those outside the image are clamped to it, or dropped."""
    reach = math.ceil(radius * stretch)
    cells = np.floor(centres).astype(int)[:, None] + np.arange(1 - reach, reach + 1)
    weights = kernel(abs(cells - centres[:, None]) / stretch)
    return _normalised(n, cells, weights if clamp else weights * ((cells >= 0) & (cells < n)))


def _normalised(n: int, cells: np.ndarray, weights: np.ndarray) -> Taps:
    heaviest = np.take_along_axis(cells, weights.argmax(1)[:, None], 1)
    cells = np.where(weights == 0, heaviest, cells)  # so that a NaN next door stays next door
    return Taps(cells.clip(0, n - 1), weights / weights.sum(1, keepdims=True))


@functools.lru_cache(maxsize=256)
def taps(
    n: int,
    outputs: int,
    method: str,
    coordinates: str,
    antialias: bool,
    precision: type[np.floating] = np.float32,
) -> Taps:
    step = ratio(n, outputs, coordinates, precision)
    centres = positions(n, outputs, coordinates, precision)
    if method == "nearest":
        cells = np.floor(centres + (0 if coordinates == "asymmetric" else 0.5)).astype(int)
        return _normalised(n, cells[:, None], np.ones((outputs, 1)))
    if method == "area":  # each cell counts by its overlap with [o·step, (o + 1)·step)
        edges = (np.arange(outputs + 1, dtype=precision) * step).astype(float)[:, None]
        cells = np.floor(edges[:-1]).astype(int) + np.arange(math.ceil(step) + 1)
        overlap = np.minimum(cells + 1, edges[1:]) - np.maximum(cells, edges[:-1])
        return _normalised(n, cells, np.maximum(overlap, 0))
    stretch = max(float(step), 1) if antialias else 1  # a wider filter misses no input cell
    modern = coordinates == "half_pixel"
    if method == "bilinear":
        return filtered(n, centres, triangle, 1, stretch, clamp=not modern)
    cubic = functools.partial(keys_cubic, a=-0.5 if modern else -0.75)
    return filtered(n, centres, cubic, 2, stretch, clamp=not modern)
