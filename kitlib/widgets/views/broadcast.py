"""Two shapes lined up at their last axes, and the copies that broadcasting stands for."""

import math
from typing import Any

import numpy as np

from kitlib.devices.contexts import force_cpu
from kitlib.draw.canvas import Canvas
from kitlib.ops.binary import add
from kitlib.shapes import attributes
from kitlib.shapes.broadcasting import broadcast
from kitlib.widgets.views.view import Drawing, View

SHAPES = [(), (3,), (4,), (3, 1), (1, 4), (3, 4), (2, 1, 1)]
CELL, MOST_CELLS, MOST_COLUMNS = 38, 96, 8


def broadcasting(a: Any = (3, 1), b: Any = (4,)) -> View:
    """How two shapes combine in a + b. An array stands for its shape.

    >>> broadcasting((3, 1), (4,))
    broadcasting(a=(3, 1), b=(4,))
    result (3, 4); a is repeated along axis 1; b is repeated along axis 0
    """
    a = attributes.shape("broadcasting: a", getattr(a, "shape", a))
    b = attributes.shape("broadcasting: b", getattr(b, "shape", b))
    return View("broadcasting", _draw, a=(a, SHAPES), b=(b, SHAPES))


def _draw(a: tuple, b: tuple) -> Drawing:
    canvas, rank = Canvas(), max(len(a), len(b))
    for back in range(1, rank + 1):
        _axis(canvas, 76 + 76 * (rank - back), back, a, b)
    for row, name in enumerate(["a", "b", "a + b"]):
        canvas.text((62, 38 + 34 * row), name, anchor="end", bold=True)
    try:
        result: Any = broadcast(a, b)
    except ValueError as impossible:
        return Drawing(canvas, error=f"ValueError: {impossible}")
    parts = [f"result {result}"]
    for name, shape in (("a", a), ("b", b)):
        sizes = enumerate(zip((1,) * (rank - len(shape)) + shape, result, strict=True))
        if axes := [str(axis) for axis, (own, full) in sizes if own == 1 != full]:
            word = "axis" if len(axes) == 1 else "axes"
            parts.append(f"{name} is repeated along {word} {', '.join(axes)}")
    if None in a + b or not 0 < math.prod(result) <= MOST_CELLS or result[-1:] > (MOST_COLUMNS,):
        return Drawing(canvas, "; ".join(parts))
    _grids(canvas, a, b, result)
    key = "A dashed cell is a repeat, and takes no memory. A gradient is summed over the repeats."
    return Drawing(canvas, "; ".join(parts), key)


def _axis(canvas: Canvas, left: float, back: int, a: tuple, b: tuple) -> None:
    """The column of the table for one axis, counted from the last."""
    sizes = [shape[-back] if back <= len(shape) else 1 for shape in (a, b)]
    try:
        sizes += broadcast(sizes[:1], sizes[1:])
    except ValueError:
        sizes.append("clash")
    canvas.text((left + 35, 10), f"axis −{back}", "muted", "middle", 13)
    for row, size in enumerate(sizes):
        missing = row < 2 and back > len((a, b)[row])
        repeated = size == 1 and sizes[2] != 1
        text = f"{'(1)' if missing else size}{f' → {sizes[2]}' if repeated else ''}"
        fill: Any = "paper" if missing else 0.8 if size == "clash" else "well"
        edge = "muted" if missing else "line"
        canvas.box((left, 24 + 34 * row), (70, 28), text.replace("None", "?"), fill, edge, missing)


def _grids(canvas: Canvas, a: tuple, b: tuple, result: tuple) -> None:
    x, y = (np.arange(1, math.prod(shape) + 1).reshape(shape) for shape in (a, b))
    y = np.asarray(y * (10 if x.size < 10 else 100))
    zeros = np.zeros(result, x.dtype)
    with force_cpu():
        grids = [add(x, zeros), add(y, zeros), add(x, y)]
    rows, columns = (1, 1, *result)[-2:]
    for k, (title, grid) in enumerate(zip([f"a {a}", f"b {b}", "a + b"], grids, strict=True)):
        left, seen = 2 + k * (max(columns, 2) * CELL + 44), set()
        canvas.text((left, 152), title, bold=True)
        if k:
            canvas.text((left - 23, 184), " +="[k], "muted", "middle", 20)
        for (row, column), value in np.ndenumerate(grid.reshape(-1, columns)):
            corner = (left + CELL * column, 168 + 34 * row + 10 * (row // rows))
            repeat = k < 2 and value in seen
            fill: Any = (0.7, -0.7, 0)[k] * (0.15 if repeat else 1)
            edge = "muted" if repeat else "line"
            canvas.box(corner, (CELL - 3, 31), str(value), fill, edge, repeat)
            seen.add(value)
