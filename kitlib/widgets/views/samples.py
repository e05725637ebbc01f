"""Where each output of a resize samples its input, under each convention."""

import numpy as np

from kitlib.devices.contexts import force_cpu
from kitlib.draw import number
from kitlib.draw.canvas import Canvas
from kitlib.ops.resize import COORDINATES, resize
from kitlib.ops.resize_taps import positions
from kitlib.shapes.attributes import one_of
from kitlib.widgets.views.view import Drawing, View, count

METHODS = ("nearest", "bilinear", "bicubic")  # "area" averages a stretch: it has no position
LEFT, WIDTH, BAND = 150, 640, 122


def sample_positions(n: int = 4, size: int = 6, method: str = "bilinear") -> View:
    """Resize one axis from n cells to `size`: each output's position and the cells that it reads.

    >>> sample_positions(2, 4)
    sample_positions(n=2, size=4, method='bilinear')
    half_pixel: -0.25 0.25 0.75 1.25
    asymmetric: 0 0.5 1 1.5
    align_corners: 0 0.33 0.67 1
    """
    return View(
        "sample_positions",
        _draw,
        n=(count("sample_positions: n", n, 24), range(1, 13)),
        size=(count("sample_positions: size", size, 24), range(1, 13)),
        method=(one_of(*METHODS)("sample_positions: method", method), METHODS),
    )


def weights(n: int, size: int, method: str, coordinates: str) -> np.ndarray:
    """[output, input]: resize an image with one lit cell in each channel."""
    with force_cpu():
        return resize(np.eye(n)[None], (1, size), method, coordinates)[0]


def _draw(n: int, size: int, method: str) -> Drawing:
    canvas, lines, cell = Canvas(), [], WIDTH / n

    def across(position: float) -> float:
        return LEFT + cell * (position + 0.5)

    for band, coordinates in enumerate(COORDINATES):
        top, found = 2 + BAND * band, positions(n, size, coordinates)
        labels = [number(round(position, 2)) for position in found.tolist()]
        lines.append(f"{coordinates}: {' '.join(labels)}")
        canvas.text((0, top + 14), coordinates, bold=True)
        shift = round(float(found.mean()) - (n - 1) / 2, 2)
        canvas.text((0, top + 36), f"{shift:+g} off centre" if shift else "centred", "muted")
        for i in range(n):
            canvas.box((across(i - 0.5), top), (cell, 28), f"x[{i}]" if n <= 16 else str(i))
        canvas.line([(LEFT, top + 74), (LEFT + WIDTH, top + 74)], "line")
        crowded = size > 1 and 0 < across(found[1]) - across(found[0]) < 40
        for o, row in enumerate(weights(n, size, method, coordinates)):
            at, read = (across(found[o]), top + 74), np.flatnonzero(abs(row) > 1e-6).tolist()
            for i in read:
                ink, weight = "orange" if row[i] > 0 else "blue", 0.6 + 3.4 * abs(row[i])
                canvas.line([(across(i), top + 28), at], ink, weight, bool(row[i] < 0))
            terms = " + ".join(f"{number(row[i], 3)}·x[{i}]" for i in read)
            canvas.dot(at, radius=6, tip=f"y[{o}] = {terms}")
            below = top + 92 + 14 * (o % 2) * crowded
            canvas.text((at[0], below), labels[o], anchor="middle", size=13)
    key = "A dot is an output, at its position in x. A thicker line is a larger weight"
    key += "; a dashed one is negative." if method == "bicubic" else "."
    return Drawing(canvas, "\n".join(lines), key)
