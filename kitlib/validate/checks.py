"""One run of a check: draw cases, try the candidate, explain, shrink and report."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kitlib.devices.names import resolve
from kitlib.shapes.attributes import integer
from kitlib.validate import options, repro, sections
from kitlib.validate.blame import blame
from kitlib.validate.candidates import Candidate, quietly
from kitlib.validate.cases import Case, Sampler
from kitlib.validate.comparing import Unfit
from kitlib.validate.conditions import conditions
from kitlib.validate.diagnosis import Diagnosis, diagnose_trials
from kitlib.validate.progress import count_calls
from kitlib.validate.report import Code, Report, Section
from kitlib.validate.shrinking import Shrinker, Shrunk
from kitlib.validate.signatures import as_filter, match, name_of
from kitlib.validate.subjects import Subject
from kitlib.validate.trials import FAULTS, MISMATCHES, Trial


class Check:
    """The constructor raises on misuse. `run` reports whatever the candidate does."""

    def __init__(
        self,
        function: Callable[..., Any],
        subject: Subject,
        dtypes: Any = options.DEFAULT_DTYPES,
        device: Any = "cpu",
        seed: int = 0,
        only: Mapping[str, Any] | None = None,
        where: Callable[..., Any] | None = None,
        cases: Sequence[Any] = (),
        convert: Callable[[Any], Any] | None = None,
        accuracy: float = 1,
        watch: Callable[[Case], None] = lambda case: None,
    ) -> None:
        for name, value in {"the candidate": function, "convert": convert or id}.items():
            if not callable(value):
                raise TypeError(f"{name} must be a function; got {value!r:.60}")
        self.subject, self.seed = subject, integer("seed", seed)
        self.dtypes = options.dtypes(subject, dtypes)
        narrowed = options.narrowed(subject, only)
        signature = match(function, subject, narrowed)
        self.only = options.pinned(subject, signature, narrowed)
        self.unseen = set(self.only) - {*signature.positional, *signature.keywords, *narrowed}
        self.own_cases = options.own_cases(subject, cases, signature, self.only)
        self.allows = as_filter(where, subject)
        accuracy = options.accuracy(accuracy)
        self.candidate = Candidate(
            function, subject, signature, resolve(device), convert, accuracy, watch
        )
        self.trials: list[Trial] = []
        self.gaps: Counter[str] = Counter()

    def run(self) -> Report:
        progress = count_calls(f"checking {self.subject.title}")
        with progress as self._progress, quietly():
            for case in self.own_cases:
                self._take(case)
            for dtype in self.dtypes:
                Sampler(self.subject, dtype, self.only, self.seed).offer(self._take)
            return self._report()

    def _attempt(self, case: Case, twice: bool = False) -> Trial | str:
        """A trial, or the reason why there is none."""
        if case not in self.own_cases and not self.allows(case.arguments):
            return "where= turned down"
        self._progress.update()
        try:
            return self.candidate.attempt(case, twice)
        except NotImplementedError:
            return "raised NotImplementedError"

    def _take(self, case: Case) -> bool:
        try:
            twice = len(self.trials) % 3 == 0 or case in self.own_cases
            outcome = self._attempt(case, twice)
        except Unfit:
            return False
        if isinstance(outcome, str):
            self.gaps[outcome] += 1
        else:
            self.trials.append(outcome)
        return isinstance(outcome, Trial)

    def _rerun(self, case: Case, twice: bool = False) -> Trial | None:
        with suppress(Unfit):
            outcome = self._attempt(case, twice)
            return outcome if isinstance(outcome, Trial) else None
        return None

    def _report(self) -> Report:
        subject, trials, name = self.subject, self.trials, name_of(self.candidate.function)
        name = "The candidate" if name == "candidate" else name
        dtypes = ", ".join(dtype.name for dtype in self.dtypes)
        how = f"in {dtypes} on {self.candidate.device}, with seed {self.seed}"
        how += f" and accuracy {self.candidate.accuracy:g}" * (self.candidate.accuracy != 1)
        covered = sections.coverage(subject, trials, how, self.only, self.gaps)
        failed, total = [trial for trial in trials if trial.faults], sections.counted(len(trials))
        if not failed and not any(got.size for trial in trials for got, _ in trial.pairs()):
            summary = (
                f"NOT PASSED: nothing was covered, as no case of {subject.title} gave a value."
            )
            return Report(False, summary, _sections=[covered])
        if not failed:
            summary = f"PASSED: {name} matches {subject.title} on {total}."
            return Report(True, summary, _sections=[covered])

        diagnosis = self._diagnose()
        fault, shrunk = self._smallest(failed, diagnosis)
        smallest = shrunk.smallest
        code = repro.for_candidate(self.candidate, smallest, fault)
        notes = self._notes(smallest, fault, shrunk)
        found = [
            *sections.causes(subject, trials, diagnosis, shrunk),
            sections.failure("Smallest failing call", subject, smallest, notes, self.unseen),
            *self._other_faults(fault),
            Section("To reproduce it", [Code(code)], folded=True),
            covered,
        ]
        summary = f"FAILED: {name} differs from {subject.title} on {len(failed)} of {total}."
        causes, others = diagnosis.causes, diagnosis.alternatives
        return Report(False, summary, causes, others, smallest.case.arguments, code, found)

    def _diagnose(self) -> Diagnosis:
        """If several mistakes fit, a second round of cases may tell them apart."""
        first = diagnose_trials(self.subject, self.trials, self._rerun)
        if not (first.covers and first.alternatives):
            return first
        second = diagnose_trials(self.subject, self.trials + self._second_round(), self._rerun)
        is_narrower = {*second.causes} <= {*first.causes, *first.alternatives}
        shows = second.covers is None or any(second.covers(t) for t in self.trials if t.wrong)
        return second if is_narrower and shows else first

    def _second_round(self) -> list[Trial]:
        """New cases, with any setting that all the wrong ones share, such as padding="SAME"."""
        first, *rest = (self.subject.attributes(t.case.arguments) for t in self.trials if t.wrong)
        words = {name: value for name, value in first.items() if isinstance(value, str)}
        shared = {n: [v] for n, v in words.items() if all(call[n] == v for call in rest)}
        only, found = {**self.only, **shared}, []

        def take(case: Case) -> bool:
            if trial := self._rerun(case):
                found.append(trial)
            return trial is not None

        for dtype in self.dtypes:
            Sampler(self.subject, dtype, only, self.seed + 1).offer(take, tiles=False)
        return found

    def _smallest(self, failed: list[Trial], diagnosis: Diagnosis) -> tuple[str, Shrunk]:
        """The most telling kind of fault, and the smallest trial that has it for the same cause."""

        def shows(trial: Trial, fault: str) -> bool:
            covers = diagnosis.covers if fault in MISMATCHES else None
            return fault in trial.faults and (covers is None or covers(trial))

        by_size = sorted(failed, key=lambda trial: (trial.case.theme == "empty", trial.size))
        fault, first = next((f, t) for f in FAULTS for t in by_size if shows(t, f))

        def still_fails(case: Case) -> Trial | None:
            trial = self._rerun(case, twice=fault == "not-reproducible")
            same = trial and type(trial.error) is type(first.error) and shows(trial, fault)
            return trial if same else None

        return fault, Shrinker(self.subject, first, self.only, still_fails).shrink()

    def _notes(self, trial: Trial, fault: str, shrunk: Shrunk | None = None) -> list[Any]:
        line = blame(self.candidate, trial, fault)
        notes = [trial.faults[fault], *([Code(line)] if line else [])]
        if fault in ("raised", "returned"):
            alike = [t for t in self.trials if fault in t.faults]
            notes.append(conditions(self.subject, self.trials, alike, shrunk))
        return list(filter(None, notes))

    def _other_faults(self, shown: str) -> Iterator[Section]:
        for fault in FAULTS:
            alike = [trial for trial in self.trials if fault in trial.faults]
            if alike and fault != shown and not {fault, shown} <= set(MISMATCHES):
                trial = min(alike, key=lambda trial: (trial.case.theme == "empty", trial.size))
                example = f"For example: {sections.describe(self.subject, trial.case, self.unseen)}"
                heading = f"Also, on {sections.counted(len(alike))}"
                yield Section(heading, [*self._notes(trial, fault), example])
