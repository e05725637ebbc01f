"""Mistakes of rounding, which have no single output to compare with.

Each is named only if the errors stay within what it could cause (`allowance`), have its mark
(`shows`), and vanish on a `control`: the same case with values on which it does no harm.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import HALF, accumulator, in_double, is_inexact, widen
from kitlib.validate.cases import Case
from kitlib.validate.comparing import Expected, finite, float_info, roundoff
from kitlib.validate.explaining import Allowance
from kitlib.validate.families import any_op
from kitlib.validate.families.norm import other_axes
from kitlib.validate.subjects import Subject
from kitlib.validate.trials import Trial


class Rounding(NamedTuple):
    mistake: str
    applies: Callable[[Subject], bool]
    allowance: Allowance
    control: Callable[[Subject, Case], Case]
    shows: Callable[[Sequence[Trial]], bool] = lambda trials: True
    needs_control: bool = True  # False if the mark alone is proof enough for one recorded call


def _with(case: Case, **arrays: Array) -> Case:
    return replace(case, arguments=case.arguments | arrays)


def _tf32_allowance(subject: Subject, trial: Trial, expected: Expected) -> Array:
    single = expected.terms and expected.value.dtype.name in ("float32", "complex64")
    return 2**-8 * expected.terms.size if single and expected.terms else 0


def _tf32_shows(trials: Sequence[Trial]) -> bool:
    """The errors are widespread, and of TF32's size: more than a sound algorithm's rounding."""
    for got, expected in (pair for trial in trials for pair in trial.pairs()):
        if expected.terms and got.shape == expected.value.shape:
            error, size = abs(in_double(got) - expected.exact), expected.terms.size
            sums = np.count_nonzero(np.broadcast_to(size, got.shape))
            if (error > 2**-14 * size).any() and (error > expected.bound).sum() > sums / 4:
                return True
    return False


def _half_allowance(subject: Subject, trial: Trial, expected: Expected) -> Array:
    arrays = subject.arrays(trial.case.arguments).values()
    halves = [x.dtype for x in arrays if x.dtype.name in HALF]
    if not (halves and expected.terms) or expected.terms.stepwise:
        return 0
    return 2 * (expected.terms.count + 2) * roundoff(halves[0]) * finite(expected.terms.size)


def _half_control(subject: Subject, case: Case) -> Case:
    """Sums of −1, 0 and 1 are exact even in a half type. Other ops get the case in float32."""
    if not subject.family.products:
        return replace(case, arguments=subject.map_floats(widen, case.arguments))
    rng = np.random.default_rng(0)
    ones = subject.map_floats(
        lambda x: rng.integers(-1, 2, x.shape).astype(x.dtype), case.arguments
    )
    return replace(case, arguments=ones, theme="integers")


def _one_pass_allowance(subject: Subject, trial: Trial, expected: Expected) -> Array:
    a = trial.case.arguments
    if a.get("mean") is not None or not a["x"].size or expected.name.endswith("mean"):
        return 0
    x, u = in_double(a["x"]), roundoff(accumulator(a["x"].dtype))
    lost = 8 * math.sqrt(x.size) * u * (x**2).mean(other_axes(a))
    if expected.name.endswith("variance"):
        return lost
    share = (lost / (x.var(other_axes(a)) + a["epsilon"])).max()
    if share > 0.25:  # the variance may come out as zero, or below
        return np.inf
    return 4 * share * (abs(expected.exact).max() + abs(a["scale"]).max())


def _centred(subject: Subject, case: Case) -> Case:
    x = in_double(case.arguments["x"])
    centred = x - x.mean(other_axes(case.arguments), keepdims=True)
    return _with(case, x=centred.astype(case.arguments["x"].dtype))


def _has_large_mean(trials: Sequence[Trial]) -> bool:
    arguments = [trial.case.arguments for trial in trials if trial.wrong]
    batches = [(in_double(a["x"]), other_axes(a)) for a in arguments]
    return any((abs(x.mean(axes)) > 10 * x.std(axes)).any() for x, axes in batches)


def _row_extremes(trial: Trial, extreme: Callable[[Array], Array]) -> Array:
    """For each cell of the output, the largest of `extreme(logit)` in its row."""
    a, (expected,) = trial.case.arguments, trial.expected or []
    rows = extreme(in_double(a["logits"])).max(a.get("axis", -1), keepdims=True, initial=0)
    return rows if expected.value.ndim == rows.ndim else rows[..., 0]


def _overflow_allowance(subject: Subject, trial: Trial, expected: Expected) -> Array:
    limit = math.log(float_info(expected.value.dtype).max) / 2
    return np.where(_row_extremes(trial, abs) > limit, np.inf, 0)


def _overflow_shows(trials: Sequence[Trial]) -> bool:
    """Something is not finite, and so is some of every case in which even float64 overflows."""
    broken = [not np.isfinite(got).all() for trial in trials for got, _ in trial.pairs()]
    doomed = [(_row_extremes(trial, np.positive) > 710).any() for trial in trials]
    return any(broken) and all(b or not d for b, d in zip(broken, doomed, strict=True))


def _tame_logits(subject: Subject, case: Case) -> Case:
    logits = in_double(case.arguments["logits"])
    shifted = logits - logits.max(case.arguments.get("axis", -1), keepdims=True)
    return _with(case, logits=shifted.clip(-3, 0).astype(case.arguments["logits"].dtype))


def _loses_small_probabilities(trials: Sequence[Trial]) -> bool:
    """A large loss comes out infinite or capped."""
    pairs = [(g, e.exact) for t in trials for g, e in t.pairs() if g.shape == e.value.shape]
    return any(((np.isinf(got) | (got < loss - 1)) & (loss > 15)).any() for got, loss in pairs)


ROUNDINGS = [
    Rounding(
        "tf32-inputs",
        lambda subject: "tf32-inputs" in any_op.variants(subject),
        _tf32_allowance,
        lambda subject, case: replace(
            case, arguments=subject.map_floats(any_op.to_tf32, case.arguments)
        ),
        _tf32_shows,
    ),
    Rounding(
        "one-pass-variance",
        lambda subject: subject.name in ("batch_norm", "moving_statistics"),
        _one_pass_allowance,
        _centred,
        _has_large_mean,
    ),
    Rounding(
        "softmax-overflow",
        lambda subject: "softmax" in subject.name,
        _overflow_allowance,
        _tame_logits,
        _overflow_shows,
        needs_control=False,
    ),
    Rounding(
        "log-after-softmax",
        lambda subject: subject.title == "sparse_softmax_cross_entropy",
        lambda subject, trial, expected: np.where(expected.exact > 8, np.inf, 0),
        _tame_logits,
        _loses_small_probabilities,
        needs_control=False,
    ),
    Rounding("half-accumulation", lambda subject: True, _half_allowance, _half_control),
]


def could_matter(rounding: Rounding, subject: Subject, trials: Sequence[Trial]) -> bool:
    """Whether a mistake of rounding is worth testing for."""
    if not rounding.applies(subject):
        return False
    failed = [(t, e) for t in trials if t.wrong for _, e in t.pairs() if is_inexact(e.value)]
    allows = any(np.any(rounding.allowance(subject, *failure) > 0) for failure in failed)
    return allows and rounding.shows(trials)
