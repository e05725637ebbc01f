"""A drawing as a list of shapes: a browser draws it as SVG, and `picture.py` as a PNG."""

from collections.abc import Sequence
from typing import Any

Paint = str | float  # a colour's name, or a place from -1 to 1 on the cells' scale
Point = tuple[float, float]

# The light theme. widgets/web/style.css has the same names for both themes.
PALETTE = {
    "paper": "#ffffff",
    "well": "#f4f6f9",
    "line": "#cfd5de",
    "ink": "#14181f",
    "muted": "#566070",
    "blue": "#0072b2",
    "orange": "#c75300",
}
MARGIN = 6


def text_width(text: str, size: float = 14) -> float:
    """A generous estimate, since the reader's font is not known."""
    return 0.6 * size * len(text)


class Canvas:
    """Grows to hold what is drawn on it. Units are pixels, from the top left."""

    def __init__(self) -> None:
        self.shapes: list[dict[str, Any]] = []
        self.width, self.height = 1.0, 1.0

    def box(
        self,
        corner: Point,
        size: Point,
        text: str = "",
        fill: Paint = "well",
        edge: str | None = "line",
        dashed: bool = False,
        tip: str = "",
    ) -> None:
        (x, y), (width, height) = corner, size
        points = [corner, (x + width, y + height)]
        self._add("box", points, fill=fill, ink=edge, weight=1, dashed=dashed, tip=tip)
        if text:
            self.text((x + width / 2, y + height / 2), text, anchor="middle")

    def line(
        self, points: Sequence[Point], ink: str = "muted", weight: float = 1, dashed: bool = False
    ) -> None:
        self._add("line", points, ink=ink, weight=round(weight, 2), dashed=dashed)

    def dot(self, centre: Point, fill: str = "ink", radius: float = 4, tip: str = "") -> None:
        x, y = centre
        self._add("dot", [(x - radius, y - radius), (x + radius, y + radius)], fill=fill, tip=tip)

    def text(
        self,
        at: Point,
        text: str,
        ink: str = "ink",
        anchor: str = "start",
        size: int = 14,
        bold: bool = False,
    ) -> None:
        """Write one line, centred on `at` in height. `anchor` is "start", "middle" or "end"."""
        self._add("text", [at], text=text, ink=ink, anchor=anchor, size=size, bold=bold)
        to_the_right = {"start": 1, "middle": 0.5, "end": 0}[anchor] * text_width(text, size)
        self._reach(at[0] + to_the_right, at[1] + size / 2)

    def _add(self, kind: str, points: Sequence[Point], **style: Any) -> None:
        rounded = [[round(float(x), 1), round(float(y), 1)] for x, y in points]
        self.shapes.append({"kind": kind, "points": rounded, **style})
        for x, y in rounded:
            self._reach(x, y)

    def _reach(self, x: float, y: float) -> None:
        self.width = max(self.width, float(x) + MARGIN)
        self.height = max(self.height, float(y) + MARGIN)
