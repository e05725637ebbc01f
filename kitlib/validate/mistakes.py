"""A known mistake is one record: its id, its words, and the functions that make it.

A family's model of its ops is written as `@step`s, each a decision that code can get wrong. A
mistake gives a function to run `instead` of a step. That function gets the right step first, so it
can lean on it, and two mistakes in one step combine:

    @step
    def same_amounts(n, k, s, d): ...

    Mistake("same-extra-first", "SAME's odd cell is put first", "When SAME needs ...",
            [instead(same_amounts, lambda right, *sizes: right(*sizes)[::-1])])
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar

from kitlib.graph.parameters import Arguments

P = ParamSpec("P")
R = TypeVar("R")
Step: TypeAlias = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Form:
    """One way to make a mistake.

    swaps   for each step that goes wrong, the function that runs in its place
    when    whether it can make a difference to a call with these arguments
    joint   whether it is one choice that decides all the outputs together
    whole   whether it mixes up distant cells, so that a crop of a call says nothing about it
    """

    swaps: Mapping[Step, Callable[..., Any]]
    when: Callable[[Arguments], bool] = lambda arguments: True
    joint: bool = False
    whole: bool = False

    def __add__(self, other: "Form") -> "Form":
        return replace(self, swaps={**self.swaps, **other.swaps})


def instead(right: Step, wrong: Callable[..., Any], **options: Any) -> Form:
    """Run `wrong(right, <the step's arguments>)` in place of a step."""
    return Form({right: wrong}, **options)


def always(right: Step, value: Any, **options: Any) -> Form:
    """Make a step give one value, whatever its arguments."""
    return instead(right, lambda *_: value, **options)


_made: ContextVar[Sequence[Form]] = ContextVar("mistakes", default=())


def step(right: Callable[P, R]) -> Callable[P, R]:
    """Let mistakes replace the function below."""

    @functools.wraps(right)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        function = right
        for form in _made.get():
            if run in form.swaps:
                function = functools.partial(form.swaps[run], function)
        return function(*args, **kwargs)

    return run


@contextmanager
def making(forms: Sequence[Form]) -> Iterator[None]:
    """Inside this block, steps go wrong in these ways."""
    token = _made.set(forms)
    try:
        yield
    finally:
        _made.reset(token)


class Trace(NamedTuple):
    """How to know a mistake of rounding, which has no single output to compare with.

    allowance(trial, expected)  the error that it could cause
    control(subject, case)      the same case, with values on which it does no harm
    shows(trials)               whether the errors have its mark
    needs_control               False if the mark alone is proof enough for one recorded call
    """

    allowance: Callable[..., Any]
    control: Callable[..., Any]
    shows: Callable[..., bool] = lambda trials: True
    needs_control: bool = True


@dataclass(frozen=True, eq=False)
class Mistake:
    """A mistake with no forms and no trace is one that a check sees directly."""

    id: str
    title: str
    words: str
    forms: Sequence[Form] = ()
    trace: Trace | None = None
    by_memory_order: bool = False  # whether its result can depend on the arrays' strides
    fit: Callable[..., Sequence[Form]] | None = None  # more forms, guessed from the trials

    def __post_init__(self) -> None:
        if MISTAKES.setdefault(self.id, self).words != self.words:
            raise ValueError(f"there is already a mistake with the id {self.id!r}")

    @property
    def text(self) -> str:
        return " ".join(self.words.split())

    def made_by(self, *forms: Form) -> "Mistake":
        """The same mistake, as another op makes it."""
        return replace(self, forms=forms)


MISTAKES: dict[str, Mistake] = {}  # by id, which never changes
