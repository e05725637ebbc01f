"""A function's Jacobian from its backward rules, beside the one from finite differences."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kitlib.devices.contexts import definitions_only
from kitlib.draw import largest, number
from kitlib.draw.canvas import Canvas
from kitlib.draw.cells import strength
from kitlib.graph.jacobians import compute_gradient
from kitlib.graph.op import each
from kitlib.graph.sources import constant
from kitlib.widgets.views.view import Drawing, View

DELTAS = [None, 1.0, 0.1, 1e-2, 1e-4, 1e-6]
TOLERANCE = 0.01  # of the largest entry: a difference that the eye could see
SIDE, MOST_CELLS = 250, 150


def jacobian(f: Callable[..., Any], inputs: Sequence[Any], delta: float | None = None) -> View:
    """Heat maps of `kl.compute_gradient(f, inputs, delta)`: analytic, numeric and their difference.

    >>> import kitlib as kl
    >>> jacobian(kl.relu, [np.array([-1.0, 0.0, 2.0])])
    jacobian(input=0, delta=None)
    3 outputs by 3 inputs; 1 entry differs, most of all [1, 1]: analytic 0, numeric 0.5
    """
    if not isinstance(inputs, list | tuple) or not inputs:
        raise TypeError("jacobian: inputs must be a list, with one array per argument of f")
    inputs = [constant(x) for x in inputs]  # copies, which later cells cannot change
    with definitions_only():
        outputs = each(f(*inputs))
    for x in [*inputs, *outputs]:
        if math.prod(np.shape(x)) > MOST_CELLS:
            raise ValueError(
                f"jacobian: an array of shape {x.shape} is too large to draw: use inputs and "
                f"outputs of at most {MOST_CELLS} cells, or call kl.compute_gradient"
            )
    compute = functools.cache(lambda step: compute_gradient(f, inputs, step))
    with definitions_only():
        compute(delta)  # a mistake in the call raises now

    def draw(input: int, delta: float | None) -> Drawing:
        try:
            analytic, numeric = compute(delta)
        except ValueError as impossible:  # a step too small for the dtype
            return Drawing(Canvas(), error=f"ValueError: {impossible}")
        return _draw(analytic[input], numeric[input])

    return View("jacobian", draw, input=(0, range(len(inputs))), delta=(delta, DELTAS))


def _draw(analytic: np.ndarray, numeric: np.ndarray) -> Drawing:
    canvas, (rows, columns) = Canvas(), analytic.shape
    with np.errstate(invalid="ignore"):
        difference = analytic - numeric
    scale = max(largest(analytic), largest(numeric)) or 1
    maps = {"analytic": analytic, "numeric": numeric, "difference": difference}
    size = (min(44, SIDE / max(columns, 1)), min(30, SIDE / max(columns, 1), 420 / max(rows, 1)))
    for k, (title, matrix) in enumerate(maps.items()):
        _heat_map(canvas, 30 + k * (max(size[0] * columns, 100) + 44), title, matrix, size, scale)
    gaps = np.nan_to_num(abs(difference), nan=np.inf)
    summary = f"{rows} outputs by {columns} inputs; "
    if wrong := int((gaps > TOLERANCE * scale).sum()):
        # The first of those that are about the worst, so that rounding cannot pick another.
        worst = tuple(np.argwhere(gaps >= (1 - TOLERANCE) * gaps.max())[0].tolist())
        a, n = (number(_rounded(matrix[worst], scale), 2) for matrix in (analytic, numeric))
        summary += "1 entry differs" if wrong == 1 else f"{wrong} entries differ"
        summary += f", most of all {list(worst)}: analytic {a}, numeric {n}"
    else:
        summary += f"they agree (no entry is off by {TOLERANCE:.0%} of the largest)"
    detail = (
        f"The largest difference is {number(gaps.max(initial=0), 2)}. A row is an output and a "
        f"column an input. Orange is positive and blue negative, up to {number(scale, 3)}."
    )
    return Drawing(canvas, summary, detail)


def _rounded(value: float, scale: float) -> float:
    return 0.0 if abs(value) < scale / 1000 else value


def _heat_map(
    canvas: Canvas, left: float, title: str, matrix: np.ndarray, size: tuple, scale: float
) -> None:
    (rows, columns), (width, height), top = matrix.shape, size, 42
    canvas.text((left, 10), title, bold=True)
    canvas.box((left, top), (width * columns, height * rows), fill=0, edge=None)
    for i, j in np.argwhere(matrix != 0).tolist():
        value, corner = matrix[i, j], (left + width * j, top + height * i)
        fill: Any = "ink" if np.isnan(value) else round(strength(value, scale), 2)
        if fill:
            canvas.box(corner, size, fill=fill, edge=None, tip=f"[{i}, {j}] = {number(value)}")
        if fill and width >= 30 and height >= 16:
            middle = (corner[0] + width / 2, corner[1] + height / 2)
            ink = "paper" if fill == "ink" else "ink"
            canvas.text(middle, number(round(value, 2), 2), ink, "middle", 12)
    right, bottom = left + width * columns, top + height * rows
    for i in range(0, rows, math.ceil(18 / height)):
        canvas.text((left - 5, top + height * (i + 0.5)), str(i), "muted", "end", 12)
    for j in range(0, columns, math.ceil(24 / width)):
        canvas.text((left + width * (j + 0.5), top - 10), str(j), "muted", "middle", 12)
    canvas.line([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], "line")
