"""Series of numbers as lines, dots or bars."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kitlib.draw.canvas import PALETTE
from kitlib.widgets.views.figure import Figure, entries, real, sheet

INKS = [PALETTE[name] for name in ("blue", "orange", "ink", "muted")]
DASHES = ["-", "--", ":", "-."]  # so that colour is not the only difference
MARKS = "o^sx"


def plot(
    series: Mapping[str, Any],
    x: Any = None,
    *,
    kind: str = "lines",
    axes: tuple[str, str] = ("", ""),
    log: str = "",
    alt: str = "",
) -> Figure:
    """Draw up to four series, given as {label: values}, as "lines", "dots" or "bars".

    `x` has a number or a name for each value, and is 0, 1, … by default. `axes` names the two
    axes, and `log` is "x", "y" or "xy". A NaN leaves a gap.

    >>> plot({"loss": [4, 2, 1]}, axes=("step", "error"))
    Lines of error against step: loss (3 values)
    """
    given = entries("plot", series, '{"label": values}')
    if len(given) > len(INKS):
        raise ValueError(f"plot: {len(given)} series are too many: draw {len(INKS)} or fewer")
    if kind not in ("lines", "dots", "bars"):
        raise ValueError(f"plot: kind must be 'lines', 'dots' or 'bars'; got {kind!r}")
    if log not in ("", "x", "y", "xy"):
        raise ValueError(f"plot: log must be '', 'x', 'y' or 'xy'; got {log!r}")
    if np.shape(axes) != (2,):
        raise ValueError(f"plot: axes must be two names, (across, up); got {axes!r}")
    ys = {label: real(f"plot: {label!r}", values) for label, values in given.items()}
    x = range(next(iter(ys.values())).size) if x is None else x
    named = isinstance(x, list | tuple) and any(isinstance(name, str) for name in x)
    at = real("plot: x", range(len(x)) if named else x)
    for label, y in ys.items():
        if y.ndim != 1 or y.shape != at.shape:
            raise ValueError(
                f"plot: {label!r} has shape {y.shape} and x has {at.shape}, but each must be a"
                " row of the same length"
            )

    with sheet(7.2, 2.9) as drawn:
        ax = drawn.add_subplot(xlabel=axes[0], ylabel=axes[1], axisbelow=True)
        for name in log:
            ax.set(**{f"{name}scale": "log"})
        marks = [_series(ax, kind, at, y, k, len(ys)) for k, y in enumerate(ys.values())]
        ax.update_datalim(np.stack([at, at], 1), updatey=False)  # room for values yet to come
        ax.autoscale_view()
        for name in log:
            _label_powers(getattr(ax, f"{name}axis"))
        if named:
            ax.set_xticks(at, x)
        ax.grid(axis="y" if kind == "bars" else "both", linewidth=0.5)
        drawn.legend(marks, list(ys), loc="outside upper center", ncols=len(ys))
        heading = f"{kind.capitalize()} of {axes[1] or 'y'} against {axes[0] or 'x'}: "
        places = list(x) if named else [f"{place:z.4g}" for place in at]
        summary = heading + "; ".join(f"{label} ({len(y)} values)" for label, y in ys.items())
        told = heading + "; ".join(label + _values(places, y) for label, y in ys.items())
        return Figure(drawn, summary, f"{alt} {told}.".strip())


def _series(ax: Any, kind: str, x: np.ndarray, y: np.ndarray, k: int, count: int) -> Any:
    if kind == "lines":
        return ax.plot(x, y, DASHES[k], color=INKS[k], linewidth=1.8)[0]
    if kind == "dots":
        return ax.plot(x, y, MARKS[k], color=INKS[k], markersize=2.5)[0]
    width = 0.8 * min(np.diff(np.unique(x)), default=1) / count
    heights = np.where(np.isfinite(y), y, np.nan)
    return ax.bar(x + width * (k - (count - 1) / 2), heights, width, color=INKS[k])


def _label_powers(axis: Any) -> None:
    """Plain numbers on a logarithmic axis, with the 2s and 5s if it is short."""
    low, high = axis.get_view_interval()
    axis.get_major_locator().set_params(subs=(1, 2, 5) if high < 1000 * low else (1,))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def _values(places: list[str], y: np.ndarray) -> str:
    known = np.flatnonzero(np.isfinite(y))
    if not known.size:
        return " has no values"
    telling = {known[0], known[y[known].argmin()], known[y[known].argmax()], known[-1]}
    chosen = known if known.size <= 6 else sorted(telling)  # its ends, its lowest and its highest
    return " is " + ", ".join(f"{y[i]:z.4g} at {places[i]}" for i in chosen)
