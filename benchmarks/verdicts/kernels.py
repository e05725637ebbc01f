"""The record of a labelled kernel, and the decorators that register one."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Kernel:
    body: Callable  # if its first parameter is `state`, that is a dict kept between calls
    op: str
    gradient: bool  # whether it is for `check_gradient`
    options: dict  # further keywords for the check
    is_right: bool
    findings: tuple[str, ...] = ()  # every kind that would be true and useful
    causes: tuple[str, ...] = ()  # every id of docs/mistakes.md that would be true
    make_witness: Callable | None = None

    @property
    def name(self):
        return f"{self.op}{'.gradient' * self.gradient}.{self.body.__name__}"

    @property
    def witness(self):
        """Arguments by name on which it is wrong; for a fault of state, a list of such calls.

        A gradient's include `upstream`. None includes `out`. Each use gives new, equal arrays.
        """
        return self.make_witness and self.make_witness(np.random.default_rng(0))

    @functools.cached_property
    def function(self):
        """The candidate. It keeps its state for good: `fresh` gives one that has none yet."""
        return self.fresh()

    def fresh(self):
        body = self.body
        if "state" in inspect.signature(body).parameters:
            body = functools.partial(body, {})

        def function(*arguments, **keywords):
            with np.errstate(all="ignore"):
                return body(*arguments, **keywords)

        function.__signature__ = inspect.signature(body)
        function.__name__ = function.__qualname__ = self.body.__name__
        return function


KERNELS: list[Kernel] = []


def _register(*fields):
    def decorate(body):
        KERNELS.append(Kernel(body, *fields))
        return body

    return decorate


def right(op, *, gradient=False, **options):
    return _register(op, gradient, options, True)


def wrong(op, findings=(), witness=None, *, causes=(), gradient=False, **options):
    return _register(op, gradient, options, False, tuple(findings), tuple(causes), witness)
