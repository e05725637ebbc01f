"""When no known mistake fits, say where the errors lie and which cases have them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.draw import number
from kitlib.validate.comparing import wrong_cells
from kitlib.validate.draws import THEMES
from kitlib.validate.subjects import Subject, in_double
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
    if start and (start == 1 or len(spans) > 1 or marks[0][start:].all()):
        second = start == 1 and word == "image"
        return "the second image on" if second else f"{word}s from {start} up"
    return ""


def _on_border(wrong: Array, axes: str) -> bool:
    """Whether the middle, two cells in from each edge, is right."""
    return not wrong[tuple(slice(2, -2) if a in "HW" else slice(None) for a in axes)].any()


def places(subject: Subject, trials: Sequence[Trial]) -> Iterator[str]:
    """A sentence or two for each output that has wrong values."""
    failures = defaultdict(list)
    for trial in trials:
        for got, expected in (trial.pairs()[i] for i in trial.wrong):
            if got.shape == expected.value.shape:
                axes = subject.axes(expected.name, got.ndim, trial.case.arguments)
                failures[expected.name].append((wrong_cells(got, expected), axes, got, expected))
    for name, found in failures.items():
        marks = defaultdict(list)
        for wrong, axes, *_ in found:
            for axis in range(wrong.ndim):
                word = AXES[axes[axis]] if axes else ""
                word = word or ("column" if axis == wrong.ndim - 1 else "row" if axis == 0 else "")
                marks[word].append(
                    np.moveaxis(wrong, axis, 0).reshape(wrong.shape[axis], -1).any(1)
                )
        known = {word: m for word, m in marks.items() if word and len(m) == len(found)}
        spots = [spot for word, m in known.items() if (spot := _along(word, m))]
        images = [(wrong, axes) for wrong, axes, *_ in found if "H" in axes]
        roomy = any(min(w.shape[a.index("H")], w.shape[a.index("W")]) > 4 for w, a in images)
        if not spots and roomy and all(_on_border(*image) for image in images):
            spots = ["the border"]
        if spots:
            yield f"In the {name}, the errors lie only in {', and only in '.join(spots)}."
        elif ratio := _common_ratio([(got, e.exact, wrong) for wrong, _, got, e in found]):
            yield f"In the {name}, each wrong value is about {ratio} times the right one."


def _common_ratio(found: Sequence[tuple[Array, Array, Array]]) -> str:
    pairs = [(in_double(got)[wrong], in_double(exact)[wrong]) for got, exact, wrong in found]
    ratios = np.concatenate([got / exact for got, exact in pairs])
    middle = np.median(ratios.real)
    agree = abs(ratios - middle) <= 0.05 * min(abs(middle - 1), abs(middle))
    if len(ratios) < 4 or not np.isfinite(middle) or middle == 1 or agree.mean() < 0.95:
        return ""
    return number(middle, 2 + max(0, -math.floor(math.log10(abs(middle - 1)))))


def _features(subject: Subject, trial: Trial) -> dict[str, Any]:
    case, draw = trial.case, trial.case.draw
    sizes = {n: v for n, v in draw.choices.items() if draw.kinds[n] != "pick"} if draw else {}
    dtype = {"dtype": draw.dtype.name} if draw else {}
    return sizes | dtype | {"theme": case.theme} | subject.attributes(case.arguments)


def _condition(name: str, failing: list[Any], every: list[Any], is_size: bool) -> tuple[str, int]:
    """What all the failing cases have, in words, and how many cases of all have it."""
    values = list(dict.fromkeys(failing))
    if is_size:
        least = min(values)
        return f"{name} ≥ {least}", sum(value >= least for value in every)
    if name == "theme":
        return THEMES[values[0]], every.count(values[0]) if len(values) == 1 else len(every)
    if len(values) == 1:
        return f"{name}={values[0]!r}", every.count(values[0])
    absent = [value for value in dict.fromkeys(every) if value not in values]
    commonest = max(absent, key=every.count, default=...)
    return f"{name} other than {commonest!r}", len(every) - every.count(commonest)


def conditions(
    subject: Subject, trials: Sequence[Trial], failed: Sequence[Trial], shrunk: Trial | None = None
) -> str:
    """What the failing cases share, where that is unlikely to be chance."""
    every, failing = ([_features(subject, t) for t in group] for group in (trials, failed))
    extra = [_features(subject, shrunk)] if shrunk and shrunk.wrong else []
    found = []
    for name in failing[0]:
        if all(name in features for features in failing):
            is_size = name not in (*failed[0].case.arguments, "dtype", "theme")
            seen = [features[name] for features in every if name in features]
            values = [features[name] for features in failing + extra if name in features]
            text, count = _condition(name, values, seen, is_size)
            chance = math.comb(count, len(failing)) / math.comb(len(seen), len(failing))
            # One failure among the few large cases is telling, if shrinking could not undo it.
            is_large = is_size and extra and min(values) > 6
            found += [(chance, text)] * bool(chance < 0.005 or is_large)
    texts = [text for _, text in sorted(found)[:3]]
    return f"Every such case has {', and '.join(texts)}." if texts else ""
