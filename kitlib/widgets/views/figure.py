"""A matplotlib drawing as an image with alt text, in the colours of the page's theme."""

import base64
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from typing import Any

import numpy as np

from kitlib.devices.arrays import to_numpy
from kitlib.draw.canvas import PALETTE

DARK = {  # as in web/style.css
    "paper": "#171a20",
    "well": "#21252e",
    "line": "#444c5a",
    "ink": "#f5f7fa",
    "muted": "#a9b2c1",
    "blue": "#56b4e9",
    "orange": "#f5a742",
}
# Jupyter drops this from a notebook that it does not trust yet. The system's theme is used then.
SCHEME = (
    ".kl-figure { color-scheme: light } "
    ':is([data-jp-theme-light="false"], .vscode-dark, [theme="dark"]) .kl-figure'
    " { color-scheme: dark }"
)
STYLE: Any = {
    "font.size": 10.5,
    "axes.titlesize": 11,
    "axes.edgecolor": PALETTE["line"],
    "axes.labelcolor": PALETTE["muted"],
    "grid.color": PALETTE["line"],
    "legend.frameon": False,
    "text.color": PALETTE["ink"],
    "text.parse_math": False,  # a title may hold dollar signs
    "xtick.color": PALETTE["muted"],
    "ytick.color": PALETTE["muted"],
    "svg.fonttype": "none",
    "svg.hashsalt": "kitlib",  # or its ids are random
}


class Figure:
    """It needs no kernel and no script, so it shows in a notebook that has not been run.

    `summary` is the same on every machine, and `alt` also gives values.
    """

    def __init__(self, drawn: Any, summary: str, alt: str) -> None:
        file = io.StringIO()
        drawn.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
        self._svg, self._summary, self._alt = _themed(file.getvalue()), summary, alt

    def _repr_html_(self) -> str:
        data = base64.b64encode(self._svg.encode()).decode()
        image = f'alt="{escape(self._alt)}" src="data:image/svg+xml;base64,{data}"'
        return f'<img {image} class="kl-figure" style="max-width: 100%"><style>{SCHEME}</style>'

    def __repr__(self) -> str:
        return self._summary


@contextmanager
def sheet(width: float, height: float) -> Iterator[Any]:
    """An empty matplotlib figure, in inches. The user's own matplotlib settings are left alone."""
    import matplotlib.figure
    import matplotlib.style

    with matplotlib.style.context(["default", STYLE]):
        yield matplotlib.figure.Figure((width, height), layout="constrained")


def entries(view: str, given: Any, example: str) -> dict[str, Any]:
    """A dictionary that is not empty, with its keys as text."""
    if not isinstance(given, Mapping) or not given:
        got = "an empty one" if isinstance(given, Mapping) else type(given).__name__
        raise TypeError(f"{view}: expected a dictionary such as {example}; got {got}")
    return {str(key): value for key, value in given.items()}


def real(name: str, values: Any) -> np.ndarray:
    """Numbers from any device, as float64."""
    array = to_numpy(values)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex: draw its .real, its .imag or its abs")
    if not array.size:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    return array.astype(float)


def _themed(svg: str) -> str:
    """An image cannot see the page's styles, but it is told whether the page is light or dark."""
    names = {colour: name for name, colour in PALETTE.items()}
    paint = re.compile(f"(fill|stroke): ({'|'.join(names)})")
    svg = re.sub(
        'style="[^"<>]*"',
        lambda style: paint.sub(lambda found: f"{found[1]}: var(--{names[found[2]]})", style[0]),
        svg,
    )
    light, dark = ("".join(f"--{k}: {v};" for k, v in theme.items()) for theme in (PALETTE, DARK))
    rules = f"svg {{{light}}} @media (prefers-color-scheme: dark) {{svg {{{dark}}}}}"
    return re.sub(r"\n\s*", " ", svg).replace("</svg>", f"<style>{rules}</style></svg>")
