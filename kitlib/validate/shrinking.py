"""Make a failing case as small and as plain as it can be while it still fails."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kitlib.graph.dtypes import in_double, is_inexact
from kitlib.graph.parameters import Arguments
from kitlib.validate.cases import Case, Only, remake
from kitlib.validate.cropping import cropped, shared_axes
from kitlib.validate.draws import Draw
from kitlib.validate.findings.sizes import bisect
from kitlib.validate.subjects import Subject
from kitlib.validate.trials import Trial

MOST_TRIES = 300
MOST_WORK = 4_000_000  # values, over all the tries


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
        self._tries = self._work = 0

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

    def _has_time(self) -> bool:
        return self._tries <= MOST_TRIES and self._work <= MOST_WORK

    def _improves(self, case: Case) -> bool:
        try:
            self._subject.outputs(case.arguments)
        except ValueError:
            return False
        self._tries += 1
        self._work += sum(x.size for x in self._subject.arrays(case.arguments).values())
        trial = self._still_fails(case) if self._has_time() else None
        if trial and trial.size <= self.best.size:
            self.best = trial
        return self.best is trial

    def _redraw(self, changes: dict[str, Any]) -> bool:
        """Try the best case with some choices changed. New values may happen to pass, so twice."""
        draw, before = self.best.case.draw, self.best
        assert draw is not None
        for seed in (0, 1) if self._has_time() else ():
            with suppress(ValueError):
                case = remake(self._subject, before.case, self._only, changes, seed)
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
            # Faults tend to start just past a power of two, and trying there first is cheap.
            for n in (2**k + 1 for k in range(high.bit_length()) if low < 2**k + 1 < high):
                low, high = (low, n) if self._redraw({name: n}) else (n, high)
            if high - low > 1 and self._redraw({name: high - 1}):
                bisect(low, high - 1, lambda n, name=name: self._redraw({name: n}))
        for name, value in draw.choices.items():
            options = list(self._only.get(name, draw.options[name]))
            if name not in sizes:
                before_it = options[: options.index(value)] if value in options else options
                simpler = list(dict.fromkeys(before_it))[:3]
                any(self._redraw({name: option}) for option in simpler)
        return self.best is not before

    def _crops(self) -> Iterator[Case]:
        """The case with part of an axis cut from all the arrays that share it, or from one."""
        case = self.best.case
        for axes, n in shared_axes(self._subject, case.arguments):
            cuts = [(0, n // 2), (n // 2, n), (0, n - 1), (1, n)]
            for start, stop in dict.fromkeys(cuts):
                yield self._with(cropped(self._subject, case.arguments, axes, slice(start, stop)))

    def _plainer_values(self, name: str) -> Iterator[Case]:
        """The case with one array holding 1, 2, 3…, or fewer digits."""
        x = self._subject.arrays(self.best.case.arguments)[name]
        counting = np.arange(1, x.size + 1).reshape(x.shape)
        for values in (
            *[counting] * (x.size <= 64),
            *(np.round(in_double(x), digits) for digits in range(4)),
        ):
            plainer = np.asarray(values).astype(x.dtype)
            if not is_inexact(x) or plainer.tobytes() == x.tobytes():
                return
            if plainer.any():
                yield self._with(
                    self._subject.with_arrays(self.best.case.arguments, {name: plainer})
                )

    def _with(self, arguments: Arguments) -> Case:
        return replace(self.best.case, arguments=arguments, draw=None)
