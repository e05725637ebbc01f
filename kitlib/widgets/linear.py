"""Write each output of a linear function as a sum, by running it on zeros, ones and serial numbers.

A term is a constant times at most two input cells, which covers convolutions, matrix products,
averages and plain data movement. A sum is shown only after it has reproduced the function.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from kitlib.graph.dtypes import in_double
from kitlib.widgets.probe import Arrays, Links, Probe, at, noise, pick
from kitlib.widgets.window import Cell, Window, indices

Parts = dict[int, tuple[Any, Any]]  # by input: where to put which values


class Term(NamedTuple):
    factor: Any
    cells: tuple[Cell, ...]

    def value(self, arrays: Arrays) -> Any:
        product = self.factor
        for k, index in self.cells:
            product *= arrays[k].item(index)
        return product


class Expansion:
    """The watched outputs as sums over the input windows. `links(k)` probes input `k`."""

    def __init__(
        self,
        probe: Probe,
        windows: Sequence[Window],
        watched: Sequence[Window],
        links: Callable[[int], Links],
    ) -> None:
        self.probe, self.windows, self.watched, self.links = probe, windows, watched, links
        self.cells = [list(indices(window)) for window in windows]
        self.zeros = [np.zeros_like(a) if k in probe.data else a for k, a in enumerate(probe.real)]
        self.tiny = max(map(noise, probe.result))
        self.constant = self.run({})
        self.alone = {k: self.run(self.shown(probe.made_up, k)) - self.constant for k in probe.data}
        self.single = [k for k in probe.data if (np.abs(self.alone[k]) > self.tiny).any()]

    def sums(self) -> list[list[Term]] | None:
        """The terms of each watched output, or None if no such sums fit the function."""
        signed = self.probe.signed
        expected = self.run(self.shown(signed, *self.probe.data))
        pairs = [pair for pair in itertools.combinations(self.probe.data, 2) if self.meet(*pair)]
        singles = list(self.singles())
        # Products seldom have a constant, and assuming none halves the work.
        for scaled in (False, True) if pairs else (False,):
            sums: list[list[Term]] = [[] for _ in expected]
            for o, term in itertools.chain(*(self.products(*p, scaled) for p in pairs), singles):
                sums[o].append(term)
            found = [sum(term.value(signed) for term in terms) for terms in sums]
            if (np.abs(found - expected) <= 8 * self.tiny).all():
                return sums
        return None

    def run(self, parts: Parts) -> np.ndarray:
        """The watched outputs when the inputs are zero but for `parts`."""
        arrays = list(self.zeros)
        for k, (where, values) in parts.items():
            arrays[k] = arrays[k].copy()
            arrays[k][where] = values
        return in_double(pick(self.probe.run(arrays), self.watched))

    def shown(self, arrays: Arrays, *inputs: int) -> Parts:
        return {k: (self.windows[k], arrays[k][self.windows[k]]) for k in inputs}

    def meet(self, a: int, b: int) -> bool:
        """Whether two inputs multiply each other."""
        together = self.run(self.shown(self.probe.made_up, a, b)) - self.constant
        return bool((np.abs(together - self.alone[a] - self.alone[b]) > self.tiny).any())

    def members(self, k: int, group: list[int], effect: np.ndarray) -> Iterator[tuple[int, Cell]]:
        """Each output that a group had an effect on, and the one member that feeds it."""
        hits = self.links(k).feeds[group] & (np.abs(effect) > self.tiny)
        return ((o, (k, self.cells[k][group[row]])) for row, o in np.argwhere(hits).tolist())

    def singles(self) -> Iterator[tuple[int, Term]]:
        for k in self.single:
            for group in self.links(k).groups:
                factors = self.run({k: (at(self.cells[k], group), 1)}) - self.constant
                for o, cell in self.members(k, group, factors):
                    yield o, Term(factors.item(o), (cell,))
        for o in np.flatnonzero(np.abs(self.constant) > self.tiny).tolist():
            yield o, Term(self.constant.item(o), ())

    def products(self, a: int, b: int, scaled: bool) -> Iterator[tuple[int, Term]]:
        """With ones in a group of `b` and serial numbers in `a`, each output names its partner."""
        if len(self.cells[a]) < len(self.cells[b]):
            a, b = b, a
        window, count = self.windows[a], len(self.cells[a])
        serials = np.arange(1, count + 1).reshape(self.zeros[a][window].shape)
        ones: Parts = {a: (window, 1)}
        numbered: Parts = {a: (window, serials)}
        ones_alone, numbered_alone = self.run(ones), self.run(numbered)
        for group in self.links(b).groups:
            chosen: Parts = {b: (at(self.cells[b], group), 1)}
            own = self.run(chosen) - self.constant if b in self.single else 0
            spelt = self.run(numbered | chosen) - numbered_alone - own
            factors = self.run(ones | chosen) - ones_alone - own if scaled else np.ones(len(spelt))
            for o, cell in self.members(b, group, factors if scaled else spelt):
                serial = round((spelt.item(o) / factors.item(o)).real)
                if 1 <= serial <= count:
                    partner = (a, self.cells[a][serial - 1])
                    yield o, Term(factors.item(o), (partner, cell) if a < b else (cell, partner))
