"""Write each output of a linear function as a sum, by running it on zeros, ones and serial numbers.

A term is a constant times at most two input cells, which covers convolutions, matrix products,
averages and plain data movement. A sum is shown only after it has reproduced the function.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kitlib.widgets.probe import Arrays, Links, Probe, at, noise, pick, widen
from kitlib.widgets.window import Cell, Window, indices


class Term(NamedTuple):
    factor: Any
    cells: tuple[Cell, ...]


def total(terms: Sequence[Term], arrays: Arrays) -> Any:
    return sum(t.factor * math.prod(arrays[k].item(i) for k, i in t.cells) for t in terms)


def find_sums(
    probe: Probe, windows: Sequence[Window], watched: Sequence[Window], links: Sequence[Links]
) -> list[list[Term]] | None:
    """The terms on show of each watched output, or None if no such sums fit the function."""
    cells = [list(indices(window)) for window in windows]
    zeros = [np.zeros_like(a) if k in probe.data else a for k, a in enumerate(probe.made_up)]

    def run(parts: dict[int, tuple[Any, Any]]) -> np.ndarray:
        """The watched outputs when the inputs are zero but for {input: (where, values)}."""
        arrays = list(zeros)
        for k, (where, values) in parts.items():
            arrays[k] = zeros[k].copy()
            arrays[k][where] = values
        return widen(pick(probe.run(arrays), watched))

    def shown(k: int, arrays: Arrays = probe.made_up) -> dict[int, tuple[Any, Any]]:
        return {k: (windows[k], arrays[k][windows[k]])}

    def members(k: int, group: list[int], factors: np.ndarray) -> list[tuple[int, Cell]]:
        """Each output with a term from this group, and the one member that feeds it."""
        rows, outputs = np.nonzero(links[k].feeds[group] & (np.abs(factors) > tiny))
        return [
            (o, (k, cells[k][group[r]]))
            for r, o in zip(rows.tolist(), outputs.tolist(), strict=True)
        ]

    tiny = max(map(noise, probe.result))
    constant = run({})
    sums: list[list[Term]] = [[] for _ in constant]
    alone = {k: run(shown(k)) - constant for k in probe.data}
    single = [k for k in probe.data if (np.abs(alone[k]) > tiny).any()]

    for a, b in itertools.combinations(probe.data, 2):
        if (np.abs(run(shown(a) | shown(b)) - alone[a] - alone[b] - constant) <= tiny).all():
            continue
        if len(links[a].groups) < len(links[b].groups):
            a, b = b, a
        # With ones in a group of b and serial numbers in a, each output spells out its partner.
        serials = np.arange(1, len(cells[a]) + 1).reshape(zeros[a][windows[a]].shape)
        ones, numbered = {a: (windows[a], 1)}, {a: (windows[a], serials)}
        ones_alone, numbered_alone = run(ones) - constant, run(numbered) - constant
        for group in links[b].groups:
            chosen = {b: (at(cells[b], group), 1)}
            base = run(chosen) if b in single else constant
            factors = run(ones | chosen) - ones_alone - base
            spelt = run(numbered | chosen) - numbered_alone - base
            for o, cell in members(b, group, factors):
                serial = round((spelt[o] / factors[o]).real)
                if not 1 <= serial <= len(cells[a]):
                    return None
                sums[o].append(
                    Term(factors[o].item(), tuple(sorted([(a, cells[a][serial - 1]), cell])))
                )

    for k in single:
        for group in links[k].groups:
            factors = run({k: (at(cells[k], group), 1)}) - constant
            for o, cell in members(k, group, factors):
                sums[o].append(Term(factors[o].item(), (cell,)))
    for o in np.flatnonzero(np.abs(constant) > tiny):
        sums[o].append(Term(constant[o].item(), ()))

    expected = run({k: shown(k, probe.signed)[k] for k in probe.data})
    found = np.array([total(terms, probe.signed) for terms in sums])
    return sums if (np.abs(found - expected) <= 8 * tiny).all() else None
