"""Arrays as pictures, side by side on one scale."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kitlib.devices.arrays import to_numpy
from kitlib.widgets.views.figure import Figure, entries, real, sheet

BLUE, ORANGE = "#3b8fdb", "#e8820e"  # these read on light paper and on dark
CLASSES = ["#80808030", BLUE, ORANGE, "#cc79a7", "#009e73", "#e6d840", "#d55e00", "#56b4e9"]
MOST_PICTURES, MOST_NUMBERS, ACROSS = 24, 400, 4


def pictures(
    arrays: Mapping[str, Any],
    *,
    limits: tuple[float, float] | None = None,
    classes: Sequence[str] | None = None,
    numbers: Mapping[str, Any] | None = None,
    alt: str = "",
) -> Figure:
    """Draw {title: array}. An array is [rows, columns], with or without 1 or 3 channels after.

    Three channels are red, green and blue, from 0 to 1, or to 255 for integers. The other arrays
    share one scale, between `limits`: black to white for (0, 1), blue to orange if it has both
    signs. With `classes`, the values 0, 1, … stand for those names. `numbers` gives, by title,
    values to write in the cells.

    >>> pictures({"ramp": np.eye(3), "red": np.ones((2, 4, 3)) * [1, 0, 0]})
    Pictures: ramp (3×3); red (2×4, in colour)
    """
    given = entries("pictures", arrays, '{"title": array}')
    if len(given) > MOST_PICTURES:
        raise ValueError(f"pictures: {len(given)} are too many: draw {MOST_PICTURES} or fewer")
    images = {title: _image(title, array) for title, array in given.items()}
    written = _numbers(numbers, images) if numbers is not None else {}
    planes = [image for image in images.values() if image.ndim == 2]
    aspect = max(image.shape[1] / image.shape[0] for image in images.values())
    is_strip = aspect > 3  # these go one under another
    columns = 1 if is_strip else min(len(images), ACROSS)
    rows = math.ceil(len(images) / columns)
    width = 7 if is_strip else min(max(2.3 * aspect, 1.8), 7 / columns)
    scale = _scale(planes, limits, classes)
    has_key = bool(planes) and (classes is not None or (scale["cmap"] != "gray" and not written))
    height = rows * (min(width / aspect, 1 if is_strip else 3) + 0.6) + 0.25

    with sheet(columns * (width + 0.5) + 1.1 * has_key, height) as drawn:
        for place, (title, image) in enumerate(images.items(), 1):
            ax = drawn.add_subplot(rows, columns, place)
            shown = ax.imshow(image, interpolation="none", **(scale if image.ndim == 2 else {}))
            ax.set(title=title, xlabel="column" if place > len(images) - columns else "")
            ax.set(ylabel="row" if (place - 1) % columns == 0 else "")
            ax.locator_params(integer=True, nbins=4, min_n_ticks=1)
            if is_strip:
                ax.locator_params("x", nbins=12)
                ax.locator_params("y", nbins=2)
            if len(image) == 1:
                ax.set(yticks=[], ylabel="", xlabel="position" if ax.get_xlabel() else "")
            if image.ndim == 2:
                keyed = shown
            if title in written:
                _write(ax, written[title], shown.to_rgba(image))
        if has_key:
            key = drawn.colorbar(keyed, ax=drawn.axes, shrink=0.85, aspect=16)
            if classes is not None:
                key.set_ticks(range(len(classes)), labels=classes)
        about = {title: _about(title, image) for title, image in images.items()}
        told = [about[t] + _values(images[t], written.get(t), classes) for t in images]
        summary = "Pictures: " + "; ".join(about.values())
        return Figure(drawn, summary, f"{alt} Pictures: {'; '.join(told)}.".strip())


def _image(title: str, array: Any) -> np.ndarray:
    array = to_numpy(array)
    image = real(f"pictures: {title!r}", array)
    if image.ndim == 2 or image.shape[2:] == (1,):
        return image.reshape(image.shape[:2])
    if image.shape[2:] == (3,):
        return np.nan_to_num(image / (255 if array.dtype.kind in "iu" else 1)).clip(0, 1)
    raise ValueError(
        f"pictures: {title!r} has shape {image.shape}, but a picture is [rows, columns] or"
        " [rows, columns, 3]. From an NHWC batch, take x[0] or x[0, :, :, 0]."
    )


def _numbers(numbers: Any, images: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    written = {}
    for title, array in entries("pictures: numbers", numbers, '{"title": array}').items():
        values = written[title] = real(f"pictures: numbers[{title!r}]", array)
        if title not in images or values.shape != images[title].shape[:2]:
            raise ValueError(
                f"pictures: numbers[{title!r}] has shape {values.shape}, and no picture has that"
                " title with those rows and columns"
            )
        if values.size > MOST_NUMBERS:
            raise ValueError(f"pictures: {values.size} numbers are too many to write in {title!r}")
    return written


def _scale(planes: list[np.ndarray], limits: Any, classes: Sequence[str] | None) -> dict[str, Any]:
    from matplotlib.colors import LinearSegmentedColormap, ListedColormap

    values = np.concatenate([[0], *(plane[np.isfinite(plane)] for plane in planes)])
    if classes is not None:
        if not 0 < len(classes) <= len(CLASSES):
            raise ValueError(f"pictures: name 1 to {len(CLASSES)} classes; got {len(classes)}")
        if (strays := np.setdiff1d(values, range(len(classes)))).size:
            raise ValueError(f"pictures: {strays[0]:g} is not a class: use 0 to {len(classes) - 1}")
        colours = ListedColormap(CLASSES[: len(classes)])
        return {"cmap": colours, "vmin": -0.5, "vmax": len(classes) - 0.5}
    if limits is None:
        most = abs(values).max()
        limits = (-most, most) if values.min() < 0 else (0, max(most, 1))
    if np.shape(limits) != (2,) or not -np.inf < limits[0] < limits[1] < np.inf:
        raise ValueError(f"pictures: limits must be (lowest, highest); got {limits!r}")
    low, high = limits
    scale = {"cmap": "gray" if (low, high) == (0, 1) else "cividis", "vmin": low, "vmax": high}
    if low < 0 < high:  # zero is clear, so that it takes the colour of the paper
        zero = low / (low - high)
        stops = [(0, BLUE), (zero, BLUE + "00"), (zero, ORANGE + "00"), (1, ORANGE)]
        scale["cmap"] = LinearSegmentedColormap.from_list("signs", stops)
    return scale


def _write(ax: Any, values: np.ndarray, colours: np.ndarray) -> None:
    for (row, column), value in np.ndenumerate(values):
        *colour, opacity = colours[row, column]
        ink = "black" if np.dot(colour, [0.3, 0.6, 0.1]) > 0.45 else "#fefefe"
        style = {"color": ink} if opacity > 0.8 else {}  # else the theme's ink, on its paper
        ax.text(column, row, f"{value:z.4g}", ha="center", va="center", size=9, **style)


def _about(title: str, image: np.ndarray) -> str:
    return f"{title} ({image.shape[0]}×{image.shape[1]}{', in colour' * (image.ndim == 3)})"


def _values(image: np.ndarray, written: np.ndarray | None, classes: Sequence[str] | None) -> str:
    if written is not None:
        rows = (" ".join(f"{value:z.4g}" for value in row) for row in written)
        return ", which reads " + " / ".join(rows)
    if image.ndim == 3:
        return ""
    if classes is not None:
        return "".join(f", {(image == k).mean():.0%} {name}" for k, name in enumerate(classes))
    return f", from {image.min():z.2g} to {image.max():z.2g}"
