"""The gradient of one input of a call, for any upstream gradient.

A function that is made of kitlib's ops and operators gets their backward rules. Any other, such
as a loop over NumPy arrays, gets central differences.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from kitlib.devices.contexts import force_cpu
from kitlib.graph.dtypes import in_double, is_inexact
from kitlib.graph.evaluation import evaluate
from kitlib.graph.gradients import gradients
from kitlib.graph.op import each
from kitlib.graph.sources import placeholder
from kitlib.graph.tensor import Tensor
from kitlib.widgets.call import Call
from kitlib.widgets.probe import Arrays, noise

MOST_NUDGES, MOST_SLOPES = 2048, 20_000_000
STEPS = {2: 2.0**-3, 4: 2.0**-8}  # by the bytes in a float; a smaller one would drown in rounding
BY_RULES = "Backward by the ops' own rules."
BY_DIFFERENCES = (
    "Backward by finite differences: each cell is nudged up and down. "
    "At a tie or a kink that gives the mean of the two slopes."
)


class TooLarge(Exception):
    """There are too many cells to nudge them all. It holds the arrays that the function takes."""


class Pullback(NamedTuple):
    run: Callable[[Arrays], np.ndarray]  # from a gradient for each chosen output
    method: str


def pullback(call: Call, k: int, outputs: Sequence[int]) -> Pullback:
    """For input `k`, from the outputs with the given numbers."""
    given = [operand.array for operand in call.inputs]
    wide = [in_double(array) if is_inexact(array) else array for array in given]
    for arrays in (given, wide):  # a list of numbers fits in only beside wide arrays
        with suppress(Exception):  # it is not made of ops, which is no fault
            return _by_rules(call, arrays, k, outputs)
    with suppress(TypeError):  # it may insist on its own dtypes
        return _by_differences(call, wide, k, outputs)
    return _by_differences(call, given, k, outputs)


def _by_rules(call: Call, arrays: Arrays, k: int, outputs: Sequence[int]) -> Pullback:
    # A placeholder has no value, so a function that slips into NumPy fails here and now. With a
    # constant it would run, and that part of its gradient would be missing.
    with force_cpu():
        x = placeholder(arrays[k].dtype, arrays[k].shape)
        results = each(call.invoke([*arrays[:k], x, *arrays[k + 1 :]]))
        live = {n: results[o] for n, o in enumerate(outputs) if isinstance(results[o], Tensor)}
        seeds = {n: placeholder(y.dtype, y.shape) for n, y in live.items()}
        (gradient,) = gradients(list(live.values()), x, list(seeds.values()))
    if not live:
        raise TypeError("no output is a tensor")
    if gradient is None:
        return Pullback(lambda _: np.zeros_like(arrays[k]), "No gradient reaches this input.")

    def run(upstream: Arrays) -> np.ndarray:
        feed = {seed: upstream[n].astype(seed.dtype) for n, seed in seeds.items()}
        return evaluate(gradient, {x: arrays[k], **feed})

    return Pullback(run, BY_RULES)


def _by_differences(call: Call, arrays: Arrays, k: int, outputs: Sequence[int]) -> Pullback:
    x, nudges = arrays[k], Nudges(call, arrays, k, outputs)
    if x.size > MOST_NUDGES or x.size * nudges.size > MOST_SLOPES:
        raise TooLarge(arrays)
    jacobians = {
        d: np.reshape([nudges.slopes(i, d) for i in np.ndindex(x.shape)], (x.size, nudges.size))
        for d in nudges.directions
    }

    def run(upstream: Arrays) -> np.ndarray:
        return rounded(pulled_back(jacobians, flat(upstream)).reshape(x.shape))

    return Pullback(run, BY_DIFFERENCES)


class Nudges:
    """Central differences of the chosen outputs, as one vector, in input `k`."""

    def __init__(self, call: Call, arrays: Arrays, k: int, outputs: Sequence[int]) -> None:
        self.call, self.arrays, self.k, self.outputs = call, arrays, k, outputs
        result = call.run(arrays)
        self.size = sum(result[o].size for o in outputs)
        precision = min(a.real.dtype.itemsize for a in (arrays[k], *(result[o] for o in outputs)))
        self.step = STEPS.get(precision, 2.0**-17)
        self.directions = [1, 1j] if arrays[k].dtype.kind == "c" else [1]

    def at(self, where: Any, change: Any) -> tuple[Any, np.ndarray]:
        moved = self.arrays[self.k].copy()
        moved[where] += change
        ys = self.call.run([*self.arrays[: self.k], moved, *self.arrays[self.k + 1 :]])
        return in_double(np.asarray(moved[where])), flat([ys[o] for o in self.outputs])

    def slopes(self, index: tuple[int, ...], direction: complex) -> np.ndarray:
        magnitude = 2.0 ** np.frexp(abs(self.arrays[self.k].item(index)))[1]
        step = self.step * magnitude * direction
        (high, above), (low, below) = self.at(index, step), self.at(index, -step)
        with np.errstate(all="ignore"):
            return (above - below) / abs(high - low)


def flat(arrays: Arrays) -> np.ndarray:
    return np.concatenate([in_double(array).ravel() for array in arrays])


def pulled_back(jacobians: Mapping[Any, np.ndarray], dy: np.ndarray) -> np.ndarray:
    """Each Jacobian is [input cells, output cells], for nudges in the direction that is its key."""
    used = dy != 0  # or one NaN among the slopes would spoil every answer
    return np.asarray(sum(d * (J[..., used].conj() @ dy[used]).real for d, J in jacobians.items()))


def rounded(dx: np.ndarray) -> np.ndarray:
    return np.where(abs(dx) <= 100 * noise(dx), 0, dx)
