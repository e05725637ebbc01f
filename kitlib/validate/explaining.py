"""Name a mistake of convention: the fewest variants that reproduce the candidate everywhere."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import is_inexact
from kitlib.validate.comparing import Expected, bound_for, differs, finite, roundoff
from kitlib.validate.families import any_op
from kitlib.validate.subjects import Knobs, Subject, in_double
from kitlib.validate.trials import MISMATCHES, Trial

Explanation: TypeAlias = dict[str, Knobs]  # mistakes, each with the form that it takes
Allowance: TypeAlias = Callable[[Subject, Trial, Expected], Array]  # error on top of the bound


class Comparison(NamedTuple):
    """For one output: the cells that differ from a variant's, and those on which it has a view."""

    wrong: Array
    known: Array


def combined(explanation: Explanation, without: str = "") -> Knobs:
    return {
        k: v for name, knobs in explanation.items() if name != without for k, v in knobs.items()
    }


def _largest(x: Array) -> float:
    return float(np.max(finite(abs(x)), initial=0))


class Evidence:
    """The trials on which a candidate returned arrays.

    Only outputs that are wrong somewhere count: a mistake may be in one gradient and not the other.
    """

    def __init__(
        self, subject: Subject, trials: Sequence[Trial], allowance: Allowance | None = None
    ) -> None:
        self.subject, self.allowance = subject, allowance
        self.trials = sorted((t for t in trials if t.pairs()), key=lambda t: (not t.wrong, t.size))
        self._outputs = {i for trial in trials for i in trial.wrong}

    def _bound(self, trial: Trial, got: Array, expected: Expected, variant: Array) -> Array:
        """A variant's terms are not the op's, so each of its cells gets the op's widest spread."""
        if variant is expected.exact:
            bound = bound_for(got, expected)
        elif is_inexact(variant) and is_inexact(expected.value):
            own = roundoff(expected.value.dtype)
            u = max(own, roundoff(got.dtype)) if is_inexact(got) else own
            growth = max(_largest(variant) / (_largest(in_double(expected.exact)) or np.inf), 1)
            bound = 2 * u * finite(abs(in_double(variant))) + 2 * expected.spread * growth * u / own
            bound = bound if expected.terms or u > own else 0
        else:
            return 0
        extra = self.allowance(self.subject, trial, expected) if self.allowance else 0
        return bound + (extra if got.shape == expected.value.shape else np.max(extra, initial=0))

    def _compare(self, trial: Trial, variants: Sequence[Array]) -> Iterator[Comparison]:
        for i, ((got, expected), variant) in enumerate(zip(trial.pairs(), variants, strict=False)):
            if i not in self._outputs or variant is None:
                yield Comparison(np.False_, np.False_)
            elif got.shape != variant.shape:
                yield Comparison(np.True_, np.True_)
            else:
                known = ~np.ma.getmaskarray(variant)
                variant = variant.data if np.ma.isMaskedArray(variant) else variant
                bound = self._bound(trial, got, expected, variant)
                wrong = differs(got, variant.astype(expected.value.dtype), variant, bound)
                yield Comparison(wrong & known, known)

    def compare(self, trial: Trial, knobs: Knobs) -> list[Comparison] | None:
        """None if the mistakes give no definite result on this case."""
        found = None
        # Generated cases keep clear of the inputs on which harmless choices matter.
        for harmless in [{}, *(() if trial.case.draw else self.subject.family.harmless)]:
            try:
                variants = any_op.imitate(self.subject, trial.case.arguments, {**knobs, **harmless})
            except (ValueError, IndexError, ZeroDivisionError):
                return None
            found = list(self._compare(trial, variants))
            if not any(c.wrong.any() for c in found):
                break
        return found

    def reproduces(self, trial: Trial, knobs: Knobs) -> bool | None:
        """Whether mistakes give what the candidate gave. With none, the op's own bound holds."""
        exact = [expected.exact for expected in trial.expected or []]
        found = self.compare(trial, knobs) if knobs else list(self._compare(trial, exact))
        return None if found is None else not any(c.wrong.any() for c in found)

    def _is_needed(self, mistake: str, explanation: Explanation) -> bool:
        """Whether some cell is explained with this mistake, and not without it."""
        for trial in self.trials:
            if trial.wrong and (full := self.compare(trial, combined(explanation))):
                rest = self.compare(trial, combined(explanation, without=mistake))
                pairs = zip(full, rest or full, strict=True)
                if rest is None or any((a.known & b.wrong).any() for a, b in pairs):
                    return True
        return False

    def _explains(self, explanation: Explanation) -> bool:
        knobs = combined(explanation)
        for trial in self.trials:
            verdict = self.reproduces(trial, knobs)
            # Where a mistake has no definite result, the candidate may give anything but the op's.
            is_right = not trial.wrong and all(got.size for got, _ in trial.pairs())
            if verdict is False or (verdict is None and is_right):
                if trial.wrong:  # try it first on the next explanation too
                    self.trials = [trial, *(t for t in self.trials if t is not trial)]
                return False
        return all(self._is_needed(mistake, explanation) for mistake in explanation)

    def explanations(self, most: int = 2) -> list[Explanation]:
        """All the explanations with the fewest mistakes. One may be empty, given an allowance."""
        variants = any_op.variants(self.subject)
        for count in range(most + 1):
            found = []
            for names in itertools.combinations(variants, count):
                for forms in itertools.product(*(variants[name] for name in names)):
                    explanation = dict(zip(names, forms, strict=True))
                    clash = len(combined(explanation)) < sum(map(len, forms))
                    if not clash and self._explains(explanation):
                        found.append(explanation)
                        break
            if found:
                return found
        return []


def forgive_harmless(subject: Subject, trial: Trial) -> None:
    """Clear a mismatch that comes from a choice which the op leaves open."""
    if trial.wrong and not trial.case.draw:
        evidence = Evidence(subject, [trial])
        if any(evidence.reproduces(trial, knobs) for knobs in subject.family.harmless):
            trial.wrong = []
            trial.faults = {k: text for k, text in trial.faults.items() if k not in MISMATCHES}
