"""Compare a learner's value with the right one, and say how they differ."""

from typing import Any

import numpy as np

from kitlib.course.wording import brief, on_host, other_dtype
from kitlib.draw import Panel, as_html, as_text


def as_numbers(value: Any) -> np.ndarray | None:
    """A value as an array of numbers, or None if it is anything else."""
    try:
        array = np.asarray(on_host(value))
    except (ValueError, TypeError):  # ragged
        return None
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    return array if array.dtype.kind in "biufc" else None


def close(got: np.ndarray, want: np.ndarray, tolerance: float) -> np.ndarray:
    if want.dtype.kind in "biu":
        return got == want
    if tolerance and got.dtype == np.float16:  # it cannot hold more digits
        tolerance = max(tolerance, 2e-3)
    scale = np.abs(want).max(initial=0, where=np.isfinite(want))
    return np.isclose(got, want, rtol=tolerance, atol=tolerance * scale / 10, equal_nan=True)


def same(got: Any, want: Any, tolerance: float) -> bool:
    """Whether two values agree. Lists, tuples and arrays are alike, and letter case is ignored."""
    if isinstance(want, str):
        return isinstance(got, str) and got.strip().casefold() == want.casefold()
    if isinstance(want, np.dtype):
        return isinstance(got, str | type | np.dtype) and _dtype_name(got) == want.name
    if isinstance(want, dict):
        same_keys = isinstance(got, dict) and got.keys() == want.keys()
        return same_keys and all(same(got[key], want[key], tolerance) for key in want)
    if isinstance(want, list | tuple):
        listed = isinstance(got, list | tuple | range) or getattr(as_numbers(got), "ndim", 0) > 0
        pairs = listed and len(got) == len(want)
        return pairs and all(same(g, w, tolerance) for g, w in zip(got, want, strict=True))
    ours, theirs = as_numbers(want), as_numbers(got)
    if ours is None or theirs is None:
        return type(got) is type(want) and bool(got == want)
    return ours.shape == theirs.shape and bool(close(theirs, ours, tolerance).all())


def _dtype_name(value: Any) -> str:
    try:
        return np.dtype(value).name
    except TypeError:
        return ""


def remark_on_dtype(got: Any, want: Any) -> str:
    """A few words if a right result is in floats, and the wanted one is in another dtype."""
    if isinstance(got, list | tuple) and isinstance(want, list | tuple):
        return max(map(remark_on_dtype, got, want), default="")
    arrays = isinstance(got, np.ndarray) and isinstance(want, np.ndarray)
    differs = arrays and got.dtype.kind == "f" and got.dtype != want.dtype
    return other_dtype(got.dtype, want.dtype) if differs else ""


def difference(got: Any, want: Any, tolerance: float) -> tuple[str, str, str]:
    """How a wrong result differs: a sentence, and grids as text and as HTML if they help."""
    several = isinstance(want, list | tuple) and any(isinstance(w, np.ndarray) for w in want)
    if several and isinstance(got, list | tuple) and len(got) == len(want):
        index = next(i for i, w in enumerate(want) if not same(got[i], w, tolerance))
        sentence, text, html = difference(got[index], want[index], tolerance)
        return f"in result {index + 1} of {len(want)}, {sentence}", text, html
    ours, theirs = as_numbers(want), as_numbers(got)
    if not isinstance(want, np.ndarray) or ours is None or theirs is None or not ours.ndim:
        return f"it gives `{brief(got)}`, and should give `{brief(want)}`.", "", ""
    if ours.shape != theirs.shape:
        return f"it gives shape `{theirs.shape}`, and should give shape `{ours.shape}`.", "", ""
    wrong = ~close(theirs, ours, tolerance)
    panels = [Panel("wanted", ours, marked=wrong), Panel("yours", theirs, marked=wrong)]
    at = np.unravel_index(wrong.argmax(), wrong.shape)
    sentence = (
        f"the shape is right, but the values are not ({wrong.sum()} of {wrong.size}): "
        f"`{brief(list(at))}` is `{brief(theirs[at])}`, and should be `{brief(ours[at])}`."
    )
    text = f"Compare the values in [brackets].\n{as_text(panels)}"
    return sentence, text, as_html(panels)
