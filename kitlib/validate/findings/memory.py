"""Find the memory, outside its inputs, that a candidate's result depends on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.validate.candidates import Candidate, beyond, same_bits
from kitlib.validate.guards import INSIDE, poison
from kitlib.validate.report import Finding
from kitlib.validate.trials import Trial

MOST_CASES = 4


def explain(candidate: Candidate, trials: Sequence[Trial]) -> list[Finding]:
    """A write is seen. A read is proven by changing what one place holds, and nothing else."""
    places = dict.fromkeys(trial.place for trial in trials if trial.place)
    found = [Finding("memory", p[0], "write", f"It writes {beyond(p)}.") for p in places]
    failed = [t for t in trials if t.fails and t.case.theme != "strided" and t.size]
    failed.sort(key=lambda trial: trial.size)
    for trial in [*failed[: MOST_CASES // 2], *failed[MOST_CASES // 2 :][:: len(failed) // 3 + 1]][
        :MOST_CASES
    ]:
        with suppress(NotImplementedError, MemoryError):
            if reads := _reads(candidate, trial):
                return found + reads
    return found


def _reads(candidate: Candidate, trial: Trial) -> list[Finding]:
    def result(fill: str = "zero", *places: tuple[str, str]) -> list[Array] | None:
        case = replace(trial.case, fill="zero", fills=dict.fromkeys(places, fill))
        return candidate.run(Trial(case, trial.expected)).got

    def matters(fill: str, *places: tuple[str, str]) -> bool:
        if same_bits(changed := result(fill, *places), plain):
            return False
        return all(
            same_bits(result(), plain) and same_bits(result(fill, *places), changed) for _ in "12"
        )

    names = [
        *candidate.subject.arrays(trial.case.arguments),
        *["out"] * candidate.signature.takes_out,
    ]
    places, plain = [INSIDE, *((n, side) for n in names for side in ("after", "before"))], result()
    fill = next((f for f in ("nan", "large") if matters(f, *places)), None)
    found = []
    for place in (p for p in places if fill and matters(fill, p)):
        if place != INSIDE:
            found.append(Finding("memory", place[0], "read", f"It reads {beyond(place)}."))
        elif _is_left_as_it_was(trial, result("large", INSIDE)):
            found.append(
                Finding("memory", "out", "unwritten", "Some cells of the result are never written.")
            )
        else:
            text = "It uses what was in the result's memory before the call: set that first."
            found.append(Finding("memory", "out", "uninitialised", text))
    return found


def _is_left_as_it_was(trial: Trial, got: list[Array] | None) -> bool:
    case = replace(trial.case, fill="large", fills={})
    left = [np.asarray(poison(case, INSIDE, y.dtype)).astype(y.dtype) == y for y in got or []]
    return any(cells.any() for cells in left)
