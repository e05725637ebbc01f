"""What rounding can do to each output, worked out from the Op record's `rounding`."""

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import is_inexact
from kitlib.graph.op import Rounding, each
from kitlib.graph.parameters import Arguments
from kitlib.validate.subjects import Subject, Terms

NUDGE = 2.0**-26


def finite(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0)


def terms_of(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms | None]:
    """Each output's Terms, or None where it must be exact."""
    if subject.is_exact or not any(map(is_inexact, outputs)):
        return [None] * len(outputs)
    if subject.family.terms:
        return list(subject.family.terms(subject, a, outputs))
    if subject.op.rounding is Rounding.PRODUCTS:
        return list(sums_of_products(subject, a, outputs))
    return list(by_nudging(subject, a, outputs))


def sums_of_products(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms]:
    """The terms of an op that is linear in each input: run it on ones, and on magnitudes."""
    counts = subject.run(subject.map_floats(np.ones_like, a))
    sizes = subject.run(subject.map_floats(lambda x: abs(finite(x)).astype(x.dtype), a))
    return [Terms(abs(count), abs(size)) for count, size in zip(counts, sizes, strict=True)]


def by_nudging(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms]:
    """The terms of any op: how far each output moves when every input is rounded another way.

    Its formula is unknown, so it may also add and take away numbers near 1, as log(1 + eˣ) does.
    """
    rng, moves = np.random.default_rng(0), []
    for _ in range(4):
        nudged = subject.map_floats(lambda x: x * (1 + NUDGE * rng.uniform(-1, 1, x.shape)), a)
        moves.append(subject.run(nudged))
    stepwise = subject.op.rounding is Rounding.STEPWISE
    count = 1 if stepwise else max(x.size for x in subject.arrays(a).values())
    one = max((abs(finite(dy)).max(initial=0) for dy in each(a.get("upstream", []))), default=1)
    found = []
    for y, *moved in zip(outputs, *moves, strict=True):
        slope = np.max([finite(abs(1.0 * other - y)) for other in moved], axis=0) / NUDGE
        shared = max(x.size for x in subject.arrays(a).values()) / max(y.size, 1)
        found.append(Terms(max(count, shared), 2 * abs(y) + 4 * slope + one, stepwise))
    return found
