"""Central differences for an array that is too large to nudge whole: only the cells on show."""

from collections.abc import Mapping

import numpy as np

from kitlib.draw import largest
from kitlib.widgets.probe import Arrays, pick
from kitlib.widgets.pullback import BY_DIFFERENCES, Nudges, Pullback, flat, pulled_back, rounded
from kitlib.widgets.trace import Trace
from kitlib.widgets.window import everything, indices, shifted


class Region:
    """The function on the same part of each array: the one with these origins and shapes."""

    def __init__(
        self,
        forward: Trace,
        arrays: Arrays,
        k: int,
        upstream: Mapping[int, np.ndarray],
        origins: list[list[int]],
        shapes: list[tuple[int, ...]],
    ) -> None:
        parts = [shifted(everything(s), origin) for s, origin in zip(shapes, origins, strict=True)]
        windows = [
            shifted(window, [-i for i in origin])
            for window, origin in zip(forward.windows, origins, strict=True)
        ]
        inputs = [np.asarray(array[part]) for array, part in zip(arrays, parts, strict=False)]
        self.nudges, self.window = Nudges(forward.call, inputs, k, list(upstream)), windows[k]
        self.dy = flat([np.asarray(dy[parts[forward.count + n]]) for n, dy in upstream.items()])
        shown = [np.zeros(shapes[forward.count + n], bool) for n in upstream]
        for n, mask in zip(upstream, shown, strict=True):
            mask[windows[forward.count + n]] = True
        self.shown = np.concatenate(shown, axis=None)

    def response(self) -> float:
        """What one nudge of the whole window does to the loss."""
        x = self.nudges.arrays[self.nudges.k][self.window]
        step = (
            self.nudges.step * (largest(x) or 1) * np.random.default_rng(0).uniform(1, 2, x.shape)
        )
        (_, above), (_, below) = (self.nudges.at(self.window, sign * step) for sign in (1, -1))
        return float(pulled_back({1: above - below}, self.dy))


def nearby(
    forward: Trace, arrays: Arrays, k: int, upstream: Mapping[int, np.ndarray]
) -> tuple[np.ndarray, Pullback]:
    """The gradient in the window on input `k`, and a pullback for the outputs on show."""
    shapes = [operand.array.shape for operand in forward.operands]
    region = Region(forward, arrays, k, upstream, [[0] * len(s) for s in shapes], shapes)
    if forward.piece and forward.piece.probe.real[k].shape != shapes[k]:
        probe, origins = forward.piece
        cut = [array.shape for array in [*probe.real, *probe.result]]
        piece = Region(forward, arrays, k, upstream, origins, cut)
        # The window may feed outputs beyond the piece, or ones that its edge has changed.
        if piece.dy.size == piece.nudges.size and np.isclose(
            piece.response(), region.response(), rtol=piece.nudges.step, atol=0
        ):
            region = piece

    cells, directions = list(indices(region.window)), region.nudges.directions
    totals, rows = [], []
    for index in cells:
        slopes = {d: region.nudges.slopes(index, d) for d in directions}
        totals.append(pulled_back(slopes, region.dy))
        rows.append([slopes[d][region.shown] for d in directions])
    jacobians = dict(zip(directions, np.swapaxes(rows, 0, 1), strict=True))

    def in_place(values: np.ndarray) -> np.ndarray:
        dx = np.zeros(shapes[k], values.dtype)
        dx[forward.windows[k]] = rounded(values).reshape(dx[forward.windows[k]].shape)
        return dx

    def run(dys: Arrays) -> np.ndarray:
        windows = [forward.windows[forward.count + n] for n in upstream]
        return in_place(pulled_back(jacobians, pick(dys, windows)))

    method = BY_DIFFERENCES.replace("each cell", "each cell on show")
    return in_place(np.array(totals)), Pullback(run, method)
