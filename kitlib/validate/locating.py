"""When no known mistake fits, say where the errors lie."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.draw import number
from kitlib.graph.dtypes import in_double, is_inexact
from kitlib.shapes.layouts import channel_axis
from kitlib.validate.comparing import roundoff, wrong_cells
from kitlib.validate.subjects import Subject
from kitlib.validate.trials import Trial

AXES = {"N": "image", "H": "row", "W": "column", "C": "channel"}
AXES |= {"I": "in channel", "O": "out channel"}


def _along(word: str, marks: Sequence[Array]) -> str:
    """A pattern that the wrong places along one axis keep to in every failing case."""
    spans = [(len(m), int(m.argmax()), len(m) - 1 - int(m[::-1].argmax())) for m in marks]
    if all(m.all() for m in marks):
        return ""
    if all(first == n - 1 for n, first, _ in spans):
        return f"the last {word}"
    if all(last == 0 for *_, last in spans):
        return f"the first {word}"
    for tile in (2, 4, 8, 16, 32, 64):
        is_tail = all(first == n // tile * tile for n, first, _ in spans)
        if is_tail and len({first for _, first, _ in spans}) > 1:
            return f"the {word}s left over after a multiple of {tile}"
    start = min(first for _, first, _ in spans)
    if len(spans) == 1 and start == spans[0][2]:
        return f"{word} {start}"
    if start and (len(spans) > 1 or marks[0][start:].all()):
        second = start == 1 and word == "image"
        return "the second image on" if second else f"{word}s from {start} up"
    return ""


def _on_border(wrong: Array, axes: str) -> bool:
    """Whether the middle, two cells in from each edge, is right."""
    return not wrong[tuple(slice(2, -2) if a in "HW" else slice(None) for a in axes)].any()


class Failure(NamedTuple):
    """One output of one case."""

    wrong: Array
    axes: str
    names: dict[str, int]  # a word for each axis that has one
    got: Array
    exact: Array


def _axis_names(name: str, rank: int, axes: str, layout: str | None) -> dict[str, int]:
    if axes:
        return {AXES[letter]: axis for axis, letter in enumerate(axes)}
    if layout and name != "gradient of gamma":  # images of another rank, or a value per channel
        return {"image": 0, "channel": channel_axis(rank, layout)} if rank > 1 else {"channel": 0}
    return {word: rank - back for back, word in ((2, "row"), (1, "column")) if back <= rank}


def _spots(failures: Sequence[Failure]) -> list[str]:
    """The places to which the errors keep in every case."""
    marks = defaultdict(list)
    for failure in failures:
        for word, axis in failure.names.items():
            others = tuple(i for i in range(failure.wrong.ndim) if i != axis)
            marks[word].append(failure.wrong.any(others))
    spots = [_along(word, found) for word, found in marks.items() if len(found) == len(failures)]
    if any(spots):
        return list(filter(None, spots))
    images = [(f.wrong, f.axes) for f in failures if "H" in f.axes]
    roomy = any(min(w.shape[a.index("H")], w.shape[a.index("W")]) > 4 for w, a in images)
    return ["the border"] if roomy and all(_on_border(*image) for image in images) else []


def _common_order(trials: Sequence[Trial]) -> tuple[int, ...] | None:
    """An order of the axes that turns the right output into every wrong one."""
    pairs = [trial.pairs()[i] for trial in trials for i in trial.wrong]
    rank = pairs[0][0].ndim if pairs else 0
    if not 2 <= rank <= 5 or any(got.ndim != rank or e.value.ndim != rank for got, e in pairs):
        return None
    if not any(got.size for got, _ in pairs):
        return None
    for order in itertools.permutations(range(rank)):
        restored = [(got.transpose(np.argsort(order)), e) for got, e in pairs]
        if all(y.shape == e.value.shape and not wrong_cells(y, e).any() for y, e in restored):
            return order
    return None


def places(subject: Subject, trials: Sequence[Trial]) -> Iterator[str]:
    """A sentence for each output whose wrong values keep to a pattern."""
    if order := _common_order(trials):
        yield f"The values are right, but their axes are not: it is expected.transpose{order}."
    by_output = defaultdict(list)
    for trial in trials:
        for got, expected in (trial.pairs()[i] for i in trial.wrong):
            if got.shape == expected.value.shape:
                axes = subject.axes(expected.name, got.ndim, trial.case.arguments)
                layout = trial.case.arguments.get("data_format")
                names = _axis_names(expected.name, got.ndim, axes, layout)
                failure = Failure(wrong_cells(got, expected), axes, names, got, expected.exact)
                by_output[expected.name].append(failure)
    for name, failures in by_output.items():
        if spots := _spots(failures):
            yield f"In the {name}, the errors lie only in {', and only in '.join(spots)}."
        elif ratio := _common_ratio(failures):
            yield f"In the {name}, each wrong value is about {ratio} times the right one."


def _common_ratio(failures: Sequence[Failure]) -> str:
    ratios = np.concatenate(
        [in_double(f.got)[f.wrong] / in_double(f.exact)[f.wrong] for f in failures]
    )
    middle = np.median(ratios.real)
    if len(ratios) < 4 or not np.isfinite(middle) or middle == 1:
        return ""
    # Rounding the result, before the scaling and after it, blurs each ratio.
    blur = 2 * max((roundoff(f.got.dtype) for f in failures if is_inexact(f.got)), default=0)
    gap = abs(middle - 1)
    room = max(0.05 * min(gap, abs(middle)), min(blur, gap / 4))
    if (abs(ratios - middle) <= room).mean() < 0.9:
        return ""
    return number(middle, 2 + max(0, -math.floor(math.log10(gap)) - (blur > gap / 20)))
