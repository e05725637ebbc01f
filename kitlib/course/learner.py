"""Exercises as a learner meets them in a notebook."""

from dataclasses import dataclass, replace
from typing import Any

from kitlib.course import catalogue
from kitlib.course.kinds import Exercise
from kitlib.course.messages import BLUE, GREY, NOT_ATTEMPTED, PASSED, STYLES, Message, Verdict

STUCK = "Stuck? Add `ex.hint()` or `ex.solution()` to this cell. You can also go on without it."


@dataclass(repr=False)
class Attempt:
    """One learner's work on one exercise, since the kernel started."""

    _exercise: Exercise
    _state: str = NOT_ATTEMPTED
    _hints_seen: int = 0

    def check(self, answer: Any) -> Verdict:
        """Mark an answer, and show how it did. The result has `.passed`."""
        verdict = self._exercise.mark(answer)
        self._state = verdict.state
        gap = "\n" if "\n" in verdict.body else " "
        body = f"{verdict.body}{gap}{STUCK}" if verdict.state == NOT_ATTEMPTED else verdict.body
        replace(verdict, body=body).message(self._exercise.title).show()
        return verdict

    def hint(self, number: int | None = None) -> None:
        """Show the next hint and those before it, or the one with this number, from 1."""
        hints = self._exercise.hints
        if number is None:
            self._hints_seen = min(self._hints_seen + 1, len(hints))
        elif number not in range(1, len(hints) + 1):
            raise ValueError(f"this exercise has hints 1 to {len(hints)}; got {number!r}")
        for n in [int(number)] if number else range(1, self._hints_seen + 1):
            Message(f"Hint {n} of {len(hints)}", hints[n - 1]).show()

    def solution(self) -> None:
        """Show one right answer."""
        exercise = self._exercise
        heading = f"A solution: {exercise.title}"
        Message(heading, exercise.explanation, exercise.shown_solution()).show()

    def __repr__(self) -> str:
        return f"Exercise {self._exercise.id}: {self._exercise.title} ({self._state})"


_attempts: dict[str, Attempt] = {}  # the one opened last comes last


def exercise(id: str) -> Attempt:
    """Open an exercise of the course. It has `check(answer)`, `hint()` and `solution()`."""
    found = catalogue.find(id)
    _attempts[id] = _attempts.pop(id, Attempt(found))
    return _attempts[id]


def progress() -> None:
    """Show how each exercise of this lesson did at its latest check."""
    if not _attempts:
        Message("No exercises yet", "Run an exercise's cell, and then this one.").show()
        return
    listed = catalogue.lessons()[catalogue.lesson_of(catalogue.find(next(reversed(_attempts))))]
    states = [_attempts.get(e.id, Attempt(e))._state for e in listed]
    lines = [f"{STYLES[s][0]} {e.title}: {s}" for e, s in zip(listed, states, strict=True)]
    heading = f"{states.count(PASSED)} of {len(listed)} exercises passed"
    Message(heading, "\n".join(lines), colour=BLUE if set(states) == {PASSED} else GREY).show()
