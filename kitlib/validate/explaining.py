"""Name a mistake of convention: the fewest variants that reproduce the candidate everywhere."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.draw import largest
from kitlib.graph.dtypes import in_double, is_inexact
from kitlib.graph.op import each
from kitlib.validate.comparing import Expected, bound_for, differs, finite, roundoff
from kitlib.validate.families import any_op
from kitlib.validate.subjects import Knobs, Subject, Variants
from kitlib.validate.trials import MISMATCHES, Trial

Explanation: TypeAlias = dict[str, Knobs]  # mistakes, each with the form that it takes
Allowance: TypeAlias = Callable[[Subject, Trial, Expected], Array]  # error on top of the bound
OVERHEAD = 2000  # running a variant on an empty case costs about as much as this many values


class Comparison(NamedTuple):
    """For one output: the cells that differ from a variant's, and those on which it has a view."""

    wrong: Array
    known: Array


def combined(explanation: Explanation, without: str = "") -> Knobs:
    return {
        k: v for name, knobs in explanation.items() if name != without for k, v in knobs.items()
    }


def _is_empty(trial: Trial) -> bool:
    return not any(expected.value.size for expected in trial.expected or [])


def _variant_bound(got: Array, expected: Expected, variant: Array, scale: float) -> Array:
    """A variant's terms are not the op's, so each of its cells gets the op's widest spread.

    The spread grows with the result. Where the op's is all zeros, `scale` stands for its terms.
    """
    own = roundoff(expected.value.dtype)
    u = max(own, roundoff(got.dtype)) if is_inexact(got) else own
    if not expected.terms and u == own:
        return 0
    greatest = largest(in_double(variant))
    if usual := largest(in_double(expected.exact)):
        spread = 2 * expected.spread * max(greatest / usual, 1)
    else:
        spread = max(2 * expected.spread, 32 * own * max(greatest, scale))
    return 2 * u * finite(abs(in_double(variant))) + spread * u / own


class Evidence:
    """The trials on which a candidate returned arrays.

    A mistake may be in one gradient and not the other, or in the code for one method or dtype and
    not the next. So only the outputs and the branches that are wrong somewhere need explaining.
    """

    def __init__(
        self, subject: Subject, trials: Sequence[Trial], allowance: Allowance | None = None
    ) -> None:
        self.subject, self.allowance = subject, allowance
        self._outputs = {i for trial in trials for i in trial.wrong}
        faulty = {subject.branch(trial.case.arguments) for trial in trials if trial.wrong}
        usable = sorted((t for t in trials if t.pairs()), key=lambda t: (not t.wrong, t.size))
        if any(t.wrong and not _is_empty(t) for t in usable):  # empty arrays get code of their own
            usable = [t for t in usable if not _is_empty(t)]
        self.trials = [t for t in usable if subject.branch(t.case.arguments) in faulty]
        self._spared = [t for t in usable if t not in self.trials]
        self._verdicts: dict[tuple[Trial, frozenset], bool | None] = {}

    def _bound(self, trial: Trial, got: Array, expected: Expected, variant: Array) -> Array:
        if variant is expected.exact:
            bound = bound_for(got, expected)
        elif is_inexact(variant) and is_inexact(expected.value):
            upstream = each(trial.case.arguments.get("upstream", []))
            scale = max((largest(in_double(dy)) for dy in upstream), default=0)
            bound = _variant_bound(got, expected, variant, scale)
        else:
            return 0
        extra = self.allowance(self.subject, trial, expected) if self.allowance else 0
        return bound + (extra if got.shape == expected.value.shape else np.max(extra, initial=0))

    def _compare(
        self, trial: Trial, variants: Sequence[Array], joint: bool = False
    ) -> Iterator[Comparison]:
        for i, ((got, expected), variant) in enumerate(zip(trial.pairs(), variants, strict=False)):
            if not (joint or i in self._outputs) or variant is None:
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
        found, knobs = None, any_op.that_matter(trial.case.arguments, knobs)
        # Generated cases keep clear of the inputs on which harmless choices matter.
        for harmless in [{}, *(() if trial.case.draw else self.subject.family.harmless)]:
            try:
                variants = any_op.imitate(self.subject, trial.case.arguments, {**knobs, **harmless})
            except (ValueError, IndexError, ZeroDivisionError):
                return None
            found = list(self._compare(trial, variants, joint=bool(any_op.JOINT & set(knobs))))
            if not any(c.wrong.any() for c in found):
                break
        return found

    def reproduces(self, trial: Trial, knobs: Knobs) -> bool | None:
        """Whether mistakes give what the candidate gave. With none, the op's own bound holds."""
        knobs = any_op.that_matter(trial.case.arguments, knobs)
        key = trial, frozenset(knobs.items())
        if key not in self._verdicts:
            exact = [expected.exact for expected in trial.expected or []]
            found = self.compare(trial, knobs) if knobs else list(self._compare(trial, exact))
            self._verdicts[key] = None if found is None else not any(c.wrong.any() for c in found)
        return self._verdicts[key]

    def _is_needed(self, mistake: str, explanation: Explanation) -> bool:
        """Whether some cell is explained with this mistake, and not without it."""
        others = combined(explanation, without=mistake)
        for trial in self.trials:
            if not trial.wrong or self.reproduces(trial, others):
                continue
            if full := self.compare(trial, combined(explanation)):
                rest = self.compare(trial, others)
                pairs = zip(full, rest or full, strict=True)
                if rest is None or any((a.known & b.wrong).any() for a, b in pairs):
                    return True
        return False

    def _contradicts(self, trial: Trial, knobs: Knobs) -> bool:
        verdict = self.reproduces(trial, knobs)
        if verdict is not None:
            return not verdict
        # With no definite result the candidate may give anything but the op's, unless an empty
        # axis, or one that broadcasts, lets it be right by luck.
        arrays = self.subject.arrays(trial.case.arguments).values()
        return not trial.wrong and all(n > 1 for x in arrays for n in x.shape)

    def _explains(self, explanation: Explanation) -> bool:
        knobs = combined(explanation)
        for i, trial in enumerate(self.trials):
            if self._contradicts(trial, knobs):
                if i > 1:  # it may refute the next one too: try it straight after the cheapest
                    self.trials.insert(1, self.trials.pop(i))
                return False
        return all(self._is_needed(mistake, explanation) for mistake in explanation)

    def _count_reproduced(self, explanation: Explanation) -> int:
        knobs = combined(explanation)
        return sum(bool(self.reproduces(trial, knobs)) for trial in self.trials if trial.wrong)

    def _forms_that_show(self, trial: Trial, forms: Sequence[Knobs]) -> list[Knobs]:
        """One form for each result, other than the op's, that a mistake can give on a case."""
        distinct: dict[tuple, Knobs] = {}
        for knobs in [{}, *forms]:
            with suppress(ValueError, IndexError, ZeroDivisionError):
                outputs = any_op.imitate(self.subject, trial.case.arguments, knobs)
                key = tuple((y.shape, y.tobytes()) for y in outputs if y is not None)
                distinct.setdefault(key, knobs)
        return [knobs for knobs in distinct.values() if knobs]

    def _variants(self, count: int) -> Variants:
        """A recorded call may be large, and pairs are many, so leave out what cannot show in it."""
        variants = any_op.variants(self.subject)
        if count < 2 or len(self.trials) != 1:
            return variants
        return {name: self._forms_that_show(self.trials[0], variants[name]) for name in variants}

    def _lead_with_the_plainest(self, variants: Variants) -> None:
        """Start with a wrong case on which few forms matter: most pairs then share a verdict."""
        forms = [knobs for forms in variants.values() for knobs in forms]

        def cost(trial: Trial) -> int:
            count = sum(bool(any_op.that_matter(trial.case.arguments, knobs)) for knobs in forms)
            return count**2 * (trial.size + OVERHEAD)

        if plainest := min((t for t in self.trials if t.wrong), key=cost, default=None):
            self.trials.sort(key=lambda trial: trial is not plainest)

    def explanations(self, count: int) -> list[Explanation]:
        """The explanations with `count` mistakes. One of none needs an allowance.

        Those that hold in every branch, if there are any, beat those that hold in some. Then those
        that reproduce a wrong result beat those that have no definite result there.
        """
        variants = self._variants(count)
        self._lead_with_the_plainest(variants)
        everywhere, somewhere = [], []
        for names in itertools.combinations(variants, count):
            for forms in itertools.product(*(variants[name] for name in names)):
                explanation = dict(zip(names, forms, strict=True))
                knobs = combined(explanation)
                clash = len(knobs) < sum(map(len, forms))
                if clash or not self._explains(explanation):
                    continue
                if not any(self._contradicts(trial, knobs) for trial in self._spared):
                    everywhere.append(explanation)
                    break
                somewhere.append(explanation)
        found = everywhere or somewhere
        counts = [self._count_reproduced(explanation) for explanation in found]
        return [e for e, reproduced in zip(found, counts, strict=True) if reproduced == max(counts)]


def forgive_harmless(subject: Subject, trial: Trial) -> None:
    """Clear a mismatch that comes from a choice which the op leaves open."""
    if trial.wrong and not trial.case.draw:
        evidence = Evidence(subject, [trial])
        if any(evidence.reproduces(trial, knobs) for knobs in subject.family.harmless):
            trial.wrong = []
            trial.faults = {k: text for k, text in trial.faults.items() if k not in MISMATCHES}
