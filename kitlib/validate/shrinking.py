"""Make a failing case as small and as plain as it can be while it still fails."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import in_double, is_inexact
from kitlib.validate.cases import Case, Only, remake
from kitlib.validate.draws import Draw
from kitlib.validate.subjects import Subject
from kitlib.validate.trials import Trial

MOST_TRIES = 300


class Shrunk(NamedTuple):
    smallest: Trial
    drawn: Trial  # as it was before its arrays were cropped and their values made plainer


class Shrinker:
    """`still_fails` gives a case's trial if it fails in the same way as the first."""

    def __init__(
        self,
        subject: Subject,
        trial: Trial,
        only: Only,
        still_fails: Callable[[Case], Trial | None],
    ) -> None:
        self._subject, self._only, self._still_fails = subject, only, still_fails
        self.best = trial
        self._tries = 0

    def shrink(self) -> Shrunk:
        while self.best.case.draw and self._simplify_choices(self.best.case.draw):
            pass
        drawn = self.best
        if drawn.expected is None:  # cropping could turn a bad index into a good one
            return Shrunk(drawn, drawn)
        while any(map(self._improves, self._crops())):
            pass
        for name in self._subject.arrays(self.best.case.arguments):
            any(map(self._improves, self._plainer_values(name)))
        return Shrunk(self.best, drawn)

    def _improves(self, case: Case) -> bool:
        try:
            self._subject.outputs(case.arguments)
        except ValueError:
            return False
        self._tries += 1
        trial = self._still_fails(case) if self._tries <= MOST_TRIES else None
        if trial and trial.size <= self.best.size:
            self.best = trial
        return self.best is trial

    def _redraw(self, changes: dict[str, Any]) -> bool:
        """Try the best case with some choices changed. New values may happen to pass, so twice."""
        draw, before = self.best.case.draw, self.best
        assert draw is not None
        for seed in (draw.seed, draw.seed + 1):
            with suppress(ValueError):
                case = remake(self._subject, draw, self._only, changes, seed)
                if case.draw and case.draw.choices != draw.choices and self._improves(case):
                    break
        return self.best is not before

    def _simplify_choices(self, draw: Draw) -> bool:
        """One pass over the sizes, largest first, and then over the attributes."""
        before = self.best
        sizes = [name for name, kind in draw.kinds.items() if kind != "pick"]
        for name in sorted(sizes, key=lambda name: -draw.choices[name]):
            low, high = draw.options[name][0] - 1, draw.choices[name]
            if name in self._only or self._redraw({name: low + 1}):
                continue
            low += 1
            while high - low > 1:  # bisect: `low` passes and `high` fails
                middle = (low + high) // 2
                low, high = (low, middle) if self._redraw({name: middle}) else (middle, high)
        for name, value in draw.choices.items():
            options = list(self._only.get(name, draw.options[name]))
            if name not in sizes and value in options:
                simpler = list(dict.fromkeys(options[: options.index(value)]))[:3]
                any(self._redraw({name: option}) for option in simpler)
        return self.best is not before

    def _crops(self) -> Iterator[Case]:
        """The case with part of an axis cut from all the arrays that share it, or from one."""
        case = self.best.case
        shapes = {name: x.shape for name, x in self._subject.arrays(case.arguments).items()}
        axes = [
            (name, i, n) for name, shape in shapes.items() for i, n in enumerate(shape) if n > 1
        ]
        if self._subject.op.inputs.sparse:  # a position needs both its row and its column
            axes.remove(("indices", 1, 2))
        groups: dict[tuple[frozenset[tuple[str, int]], int], None] = {}
        for name, axis, n in axes:
            alike = [(k, i) for k, i, m in axes if m == n]
            from_end = [(k, i) for k, i in alike if i - len(shapes[k]) == axis - len(shapes[name])]
            from_start = [(k, i) for k, i in alike if i == axis]
            for group in (from_end, from_start, alike, [(name, axis)]):
                groups[frozenset(group), n] = None
        for chosen, n in groups:
            cuts = [(0, n // 2), (n // 2, n), (0, n - 1), (1, n)]
            for start, stop in dict.fromkeys(cuts):
                yield self._with_arrays(_cropper(chosen, slice(start, stop)))

    def _plainer_values(self, name: str) -> Iterator[Case]:
        """The case with one array holding 1, 2, 3…, or fewer digits."""
        x = self._subject.arrays(self.best.case.arguments)[name]
        counting = np.arange(1, x.size + 1).reshape(x.shape)
        for values in (counting, *(np.round(in_double(x), digits) for digits in range(4))):
            plainer = np.asarray(values).astype(x.dtype)
            if not is_inexact(x) or plainer.tobytes() == x.tobytes():
                return
            if plainer.any():
                yield self._with_arrays({name: plainer}.get)

    def _with_arrays(self, change: Callable[[str, Array], Array]) -> Case:
        case = self.best.case
        return replace(case, arguments=self._subject.map(change, case.arguments), draw=None)


def _cropper(axes: frozenset[tuple[str, int]], cut: slice) -> Callable[[str, Array], Array]:
    def crop(name: str, x: Array) -> Array:
        return x[(*(cut if (name, i) in axes else slice(None) for i in range(x.ndim)), ...)]

    return crop
