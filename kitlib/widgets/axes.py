"""Guess what an array's axes mean. This decides how it is drawn, never what feeds what."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

FILTER = re.compile(r"filters?|kernels?|weights?|[wk]")
IMAGE = re.compile(r"x|images?|inputs?|out_backprop|dy|grad.*|upstream|values.*|indices")


def layout_of(data_format: Any) -> str:
    return "NCHW" if data_format in ("NCHW", "channels_first") else "NHWC"


def laid_out(array: np.ndarray, axes: str, layout: str) -> np.ndarray:
    """The same images with their axes in the order of `layout`."""
    return array.transpose([axes.index(letter) for letter in layout if letter in axes]).copy()


def axes_of(
    function: str,
    arguments: Mapping[str, Any],
    name: str | None,
    shape: tuple[int, ...],
    first: tuple[str, np.ndarray],
) -> str:
    """A letter for each axis of the input `name`, or of an output if that is None; or ""."""
    layout = layout_of(arguments.get("data_format"))
    if converts := re.fullmatch(r"(n[hwc]{3})_to_(n[hwc]{3})", function):
        layout = converts[1 if name else 2].upper()
    first_name, first_array = first
    if len(shape) == 4:
        if name is None:
            is_filter = "filter_sizes" in arguments
        elif name == first_name or IMAGE.fullmatch(name):
            is_filter = bool(FILTER.fullmatch(name))
        else:
            is_filter = bool(FILTER.fullmatch(name)) or shape != first_array.shape
        return "HWIO" if is_filter else layout
    if len(shape) == 3:
        if "data_format" in arguments:
            return layout[1:]
        colour = first_array.ndim == 3 and first_array.shape[2] <= 4 < min(first_array.shape[:2])
        return "HWC" if colour else ""
    return "HW" if len(shape) == 2 else ""
