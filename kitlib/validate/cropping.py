"""Cut arrays short. A corner of a large call is enough to rule out most explanations of it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.draw import largest
from kitlib.graph.dtypes import in_double, is_inexact
from kitlib.graph.parameters import Arguments
from kitlib.validate.comparing import differs, roundoff
from kitlib.validate.imitating import NO_RESULT, imitate, write
from kitlib.validate.mistakes import Form
from kitlib.validate.subjects import Subject
from kitlib.validate.trials import Trial

Axes: TypeAlias = frozenset[tuple[str, int]]  # each is an array's name and one of its axes

LARGE = 20_000  # values
MOST_WORK = 15_000_000  # values that go into the runs on a whole large call
STRIDES = 12  # a size keeps its remainder by 1, 2, 3 and 4, and so its SAME padding


def shared_axes(subject: Subject, arguments: Arguments) -> Iterator[tuple[Axes, int]]:
    """Sets of axes that may have to be cut together, each with their length."""
    shapes = {name: x.shape for name, x in subject.arrays(arguments).items()}
    axes = [(name, i, n) for name, shape in shapes.items() for i, n in enumerate(shape) if n > 1]
    if subject.op.inputs.sparse:  # a position needs both its row and its column
        axes.remove(("indices", 1, 2))
    groups: dict[tuple[Axes, int], None] = {}
    for name, axis, n in axes:
        alike = [(k, i) for k, i, m in axes if m == n]
        from_end = [(k, i) for k, i in alike if i - len(shapes[k]) == axis - len(shapes[name])]
        from_start = [(k, i) for k, i in alike if i == axis]
        vectors = [(name, axis), *((k, i) for k, i in alike if len(shapes[k]) == 1)]
        for group in (from_end, from_start, alike, vectors, [(name, axis)]):
            groups[frozenset(group), n] = None
    return iter(groups)


def cropped(subject: Subject, arguments: Arguments, axes: Axes, cut: slice) -> Arguments:
    def crop(name: str, x: Array) -> Array:
        at: Any = [cut if (name, i) in axes else slice(None) for i in range(x.ndim)]
        return x[*at, ...]

    return subject.map(crop, arguments)


class Screen:
    """A crop of a large call whose first outputs are those of the whole, found by trying.

    It only ever refutes. What it lets through is tried on the whole call, while the budget lasts.
    """

    def __init__(self, subject: Subject, trial: Trial, tick: Callable[[], Any]) -> None:
        self._subject, self._trial, self._tick, self._work = subject, trial, tick, 0
        self._cuts: list[tuple[Axes, slice]] = []
        self._exact = [expected.exact for expected in trial.expected or []]
        self._scales = [largest(in_double(y)) for y in self._exact]
        self._boxes = [y.shape for y in self._exact]
        arrays = subject.arrays(trial.case.arguments)
        first = max(arrays, key=lambda name: arrays[name].size)
        for axis in range(arrays[first].ndim):
            groups = shared_axes(subject, self.crop(trial.case.arguments))
            any(self._tries(axes, n) for axes, n in groups if (first, axis) in axes)

    def crop(self, arguments: Arguments) -> Arguments:
        for axes, cut in self._cuts:
            arguments = cropped(self._subject, arguments, axes, cut)
        return arguments

    def _tries(self, axes: Axes, n: int) -> bool:
        """Keep two cells of an axis that nothing mixes, or a corner where windows slide."""
        for keep, is_corner in ((2, False), (STRIDES + n % STRIDES, True)):
            self._cuts.append((axes, slice(keep)))
            with suppress(*NO_RESULT):
                small = self._subject.widest(self.crop(self._trial.case.arguments))
                if keep < n and (boxes := self._agreeing(self._subject.run(small), is_corner)):
                    self._boxes = boxes
                    return True
            self._cuts.pop()
        return False

    def _agreeing(self, outputs: list[Array], is_corner: bool) -> list[tuple[int, ...]] | None:
        boxes = []
        for y, whole, box, scale in zip(
            outputs, self._exact, self._boxes, self._scales, strict=True
        ):
            box = tuple(
                b if n >= b else n // (1 + is_corner) for n, b in zip(y.shape, box, strict=True)
            )
            at = tuple(map(slice, box))
            if 0 in box or differs(y[at], whole[at], whole[at], 1e-9 * scale).any():
                return None
            boxes.append(box)
        return boxes if boxes != self._boxes else None

    def serves(self, trial: Trial) -> bool:
        return trial is self._trial

    def refutes(self, trial: Trial, forms: Sequence[Form], allowance: Any) -> bool:
        if not self.serves(trial):
            return False
        self._tick()
        if self._cuts and not any(form.whole or write in form.swaps for form in forms):
            with suppress(*NO_RESULT):
                variants = imitate(self._subject, trial.case.arguments, forms, self.crop)
                if any(self._is_far(i, variants[i], allowance) for i in trial.wrong):
                    return True
        self._work += trial.size
        return self._work > max(MOST_WORK, 6 * trial.size)

    def _is_far(self, i: int, variant: Array | None, allowance: Any) -> bool:
        got, expected = self._trial.pairs()[i]
        if variant is None or not got.ndim == variant.ndim == len(self._boxes[i]):
            return False
        at: Any = (*map(slice, map(min, self._boxes[i], got.shape, variant.shape)), ...)
        part, bound = np.ma.getdata(variant)[at], 0.0
        if is_inexact(part) and is_inexact(got):
            scale = largest(in_double(part))
            bound = 4 * expected.spread * max(scale / (self._scales[i] or 1), 1)
            bound += 4 * roundoff(got.dtype) * scale + (scale / 4 if allowance else 0)
        wrong = differs(got[at], part.astype(expected.value.dtype), part, bound)
        return bool((wrong & ~np.ma.getmaskarray(variant)[at]).any())
