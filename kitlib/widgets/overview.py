"""A thumbnail of a large image, to show where its window lies."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from kitlib.draw.cells import NEGATIVE, POSITIVE, ZERO, largest
from kitlib.widgets.diagram import Diagram

SMALLEST, PIXELS = 24, 200


def overview(trace: Diagram, k: int) -> dict[str, Any] | None:
    """The picture of array `k`, its size, its window and the sliders that move it."""
    _, array, axes = trace.operands[k]
    if "H" not in axes or array.size == 0 or array.dtype.kind == "c":
        return None
    grid = [axes.index(letter) for letter in "HW"]
    size = [array.shape[axis] for axis in grid]
    if min(size) < SMALLEST:
        return None
    step = -(-max(size) // (2 * PIXELS))
    colour = "C" in axes and array.shape[axes.index("C")] == 3
    index = tuple(
        slice(None, None, step)
        if letter in "HW"
        else slice(None)
        if letter == "C" and colour
        else cut.start
        for letter, cut in zip(axes, trace.windows[k], strict=True)
    )
    values = np.nan_to_num(array[index].astype(float), posinf=0, neginf=0)
    if colour and axes.index("C") < grid[0]:
        values = np.moveaxis(values, 0, -1)
    image = Image.fromarray(_pixels(values).astype(np.uint8))
    image.thumbnail((PIXELS, PIXELS))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    wires = trace.wiring[k] if k < len(trace.wiring) else {}
    return {
        "picture": "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode(),
        "size": size,
        "window": [[trace.windows[k][axis].start, trace.windows[k][axis].stop] for axis in grid],
        "sliders": [wires[axis] for axis in grid] if wires else None,
    }


def _pixels(values: np.ndarray) -> np.ndarray:
    """Three channels as a colour picture; one in grey, or in the cells' colours if it has signs."""
    values = values / (largest(values) or 1)
    if values.min() >= 0:
        return 255 * values
    if values.ndim == 3:
        return 127.5 * (values + 1)
    ends = np.where(values[..., None] < 0, NEGATIVE, POSITIVE)
    return ZERO + np.sqrt(np.abs(values))[..., None] * (ends - ZERO)
