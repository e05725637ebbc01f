"""Weigh the evidence of some trials, and say which mistakes it proves."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from kitlib.validate.cases import Case
from kitlib.validate.explaining import Evidence, Explanation, combined
from kitlib.validate.rounding import ROUNDINGS, Rounding, could_matter
from kitlib.validate.subjects import Subject
from kitlib.validate.trials import OBSERVED, Trial


class Diagnosis(NamedTuple):
    causes: list[str]
    alternatives: list[str]
    covers: Callable[[Trial], bool] | None = None  # whether the causes explain a wrong output


def diagnose_trials(
    subject: Subject, trials: Sequence[Trial], rerun: Callable[[Case], Trial | None] | None
) -> Diagnosis:
    """`rerun` tries the candidate on a control. A recorded call has none."""
    found = Diagnosis([], [])
    if any(trial.wrong for trial in trials):
        found = _mismatches(subject, trials, rerun)
    observed = [kind for kind in OBSERVED if any(kind in trial.faults for trial in trials)]
    doubtful = []
    if "duplicates-overwritten" in found.causes and "assumes-contiguous" in observed:
        doubtful = ["assumes-contiguous"]  # NumPy assigns in memory order, so another one may win
    causes = [name for name in dict.fromkeys(found.causes + observed) if name not in doubtful]
    others = [name for name in dict.fromkeys(found.alternatives + doubtful) if name not in causes]
    return Diagnosis(causes, others, found.covers)


def _mismatches(
    subject: Subject, trials: Sequence[Trial], rerun: Callable[[Case], Trial | None] | None
) -> Diagnosis:
    strict = Evidence(subject, trials)
    if explanations := strict.explanations(1):
        return _named(strict, explanations)
    unproven: list[str] = []
    roundings = [r for r in ROUNDINGS if could_matter(r, subject, strict.trials)]
    for count in (0, 1):  # a mistake of rounding alone, then any two mistakes
        if count and (explanations := strict.explanations(2)):
            return _named(strict, explanations, unproven)
        for rounding in roundings:
            lenient = Evidence(subject, trials, rounding.allowance)
            if not (explanations := lenient.explanations(count)):
                continue
            if rerun is None and rounding.needs_control:
                unproven += [*explanations[0], rounding.mistake]
            elif rerun is None:  # with no control, any other that fits is as likely
                fits = [
                    r
                    for r in roundings
                    if Evidence(subject, trials, r.allowance).explanations(count)
                ]
                return _named(lenient, explanations, [r.mistake for r in fits], rounding.mistake)
            elif _passes_controls(rounding, strict, explanations[0], rerun):
                return _named(lenient, explanations, also=rounding.mistake)
    return Diagnosis([], unproven)


def _named(
    evidence: Evidence, explanations: list[Explanation], others: Sequence[str] = (), also: str = ""
) -> Diagnosis:
    best, *rest = explanations
    alternatives = [*(name for explanation in rest for name in explanation), *others]
    knobs = combined(best)
    causes = [*best, also] if also else list(best)
    return Diagnosis(causes, alternatives, lambda trial: bool(evidence.reproduces(trial, knobs)))


def _passes_controls(
    rounding: Rounding,
    strict: Evidence,
    explanation: Explanation,
    rerun: Callable[[Case], Trial | None],
) -> bool:
    knobs = combined(explanation)
    probes = [trial for trial in strict.trials if strict.reproduces(trial, knobs) is False]
    for probe in probes:
        control = rerun(rounding.control(strict.subject, probe.case))
        if control is None or not control.pairs() or not strict.reproduces(control, knobs):
            return False
    return bool(probes)
