"""Make a failing case as small and as plain as it can be while it still fails."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.arguments import Arguments
from kitlib.graph.dtypes import is_inexact
from kitlib.validate.cases import Case, Only, remake
from kitlib.validate.subjects import Subject, in_double
from kitlib.validate.trials import Trial

MOST_TRIES = 250  # of each kind


def _simpler_choices(subject: Subject, case: Case, only: Only) -> Iterator[Case]:
    """The case drawn again, with one size smaller or one attribute plainer."""
    if (draw := case.draw) is None:
        return
    changes = []
    for name, value in draw.choices.items():
        options = list(only.get(name, draw.options[name]))
        if draw.kinds[name] == "pick":
            simpler = options[: options.index(value)][:3] if value in options else []
        else:
            low = options[0]
            simpler = [
                n for n in (low, low + 1, value // 2, value * 3 // 4, value - 1) if n < value
            ]
        changes += [{name: option} for option in dict.fromkeys(simpler)]
    # Some mistakes need two sizes to be equal, or two operands to be alike.
    sizes = [name for name, kind in draw.kinds.items() if kind != "pick" and draw.choices[name] > 2]
    changes += [dict.fromkeys(sizes, 2)] * (len(sizes) > 1)
    for change in changes:
        for seed in (draw.seed, draw.seed + 1):  # new values may happen to pass
            with suppress(ValueError):
                yield remake(subject, draw, only, change, seed)


def _crops(subject: Subject, case: Case, only: Only) -> Iterator[Case]:
    """The case with part of an axis cut from one array, or from all that share that axis."""
    arrays = subject.arrays(case.arguments)
    for name, x in arrays.items():
        for axis, n in enumerate(x.shape):
            cuts = [slice(n // 2), slice(n // 2, n), slice(n - 1), slice(1, n)][: min(n, 3) * 2 - 2]
            sharing = [
                {(k, i) for k, y in arrays.items() for i, m in enumerate(y.shape) if m == n and (
                    rule == "any" or i == (axis if rule == "first" else axis + y.ndim - x.ndim))}
                for rule in ("last", "first", "any")
            ]  # fmt: skip
            for group in dict.fromkeys(map(frozenset, [*sharing, {(name, axis)}])):
                for cut in cuts if n > 1 else []:
                    cropped = _cropped(subject, case.arguments, group, cut)
                    yield replace(case, arguments=cropped, draw=None)


def _cropped(subject: Subject, arguments: Arguments, axes: frozenset, cut: slice) -> Arguments:
    def crop(name: str, x: Array) -> Array:
        return x[(*(cut if (name, i) in axes else slice(None) for i in range(x.ndim)), ...)]

    return subject.map(crop, arguments)


def _plainer_values(subject: Subject, case: Case, only: Only) -> Iterator[Case]:
    """The case with one array holding 1, 2, 3…, or fewer digits."""
    for name, x in subject.arrays(case.arguments).items():
        if not is_inexact(x):
            continue
        counting = np.arange(1, x.size + 1).reshape(x.shape)
        wide = in_double(x)
        for plainer in (counting, *(np.round(wide, digits) for digits in range(4))):
            plainer = np.asarray(plainer).astype(x.dtype)
            if plainer.tobytes() == x.tobytes():
                break
            if plainer.any() or not x.any():
                arrays = subject.arrays(case.arguments) | {name: plainer}
                arguments = subject.map(arrays.get, case.arguments)
                yield replace(case, arguments=arguments, draw=None)


def shrink(
    subject: Subject, trial: Trial, only: Only, still_fails: Callable[[Case], Trial | None]
) -> Trial:
    """`still_fails` gives a case's trial if it fails in the same way."""
    # Cropping or rounding a case that the op must refuse could make the refusal a false one.
    steps = [_simpler_choices, *([_crops, _plainer_values] if trial.expected is not None else [])]
    for step in steps:
        tries, cases = 0, step(subject, trial.case, only)
        while tries < MOST_TRIES and (case := next(cases, None)):
            with suppress(ValueError, TypeError):
                subject.outputs(case.arguments)
                tries += 1
                smaller = still_fails(case)
                if smaller and smaller.size <= trial.size:
                    trial, cases = smaller, step(subject, case, only)
    return trial
