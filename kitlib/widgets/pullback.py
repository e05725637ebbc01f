"""The gradient of one input of a call, for any upstream gradient.

A function that is made of kitlib's ops and operators gets their backward rules. Any other, such
as a loop over NumPy arrays, gets central differences.
"""

from collections.abc import Callable, Sequence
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
    x, result = arrays[k], call.run(arrays)
    size = sum(result[o].size for o in outputs)
    if x.size > MOST_NUDGES or x.size * size > MOST_SLOPES:
        raise ValueError(
            f"{call.name} is not made of kitlib ops, so its backward pass takes two calls for each "
            f"of {x.size} cells, and keeps {size} slopes for each. Explore a smaller array."
        )
    precision = min(a.real.dtype.itemsize for a in (x, *(result[o] for o in outputs)))

    def at(index: tuple[int, ...], change: Any) -> tuple[Any, np.ndarray]:
        moved = x.copy()
        moved[index] += change
        ys = call.run([*arrays[:k], moved, *arrays[k + 1 :]])
        return moved.item(index), np.concatenate([in_double(ys[o]).ravel() for o in outputs])

    def slopes(direction: complex) -> np.ndarray:
        """[input cells, output cells]"""
        rows = []
        for index in np.ndindex(x.shape):
            magnitude = 2.0 ** np.frexp(abs(x.item(index)))[1]
            step = STEPS.get(precision, 2.0**-17) * magnitude * direction
            (high, above), (low, below) = at(index, step), at(index, -step)
            with np.errstate(all="ignore"):
                rows.append((above - below) / abs(high - low))
        return np.reshape(rows, (x.size, size))

    jacobians = {d: slopes(d) for d in ([1, 1j] if x.dtype.kind == "c" else [1])}

    def run(upstream: Arrays) -> np.ndarray:
        dy = np.concatenate([in_double(part).ravel() for part in upstream])
        used = dy != 0  # or one NaN among the slopes would spoil every answer
        dx = sum(d * (J[:, used].conj() @ dy[used]).real for d, J in jacobians.items())
        dx = np.reshape(dx, x.shape)
        return np.where(abs(dx) <= 100 * noise(dx), 0, dx)

    return Pullback(run, BY_DIFFERENCES)
