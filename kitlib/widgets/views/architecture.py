"""A network as a row of layers with their shapes, read from the graph that it built."""

import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Any

from kitlib.draw.canvas import PALETTE
from kitlib.graph.tensor import Tensor, calls_behind
from kitlib.widgets.views.figure import Figure, sheet

MOST_LAYERS = 40
ARROW: Any = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0, "mutation_scale": 9}


@dataclass(eq=False)
class Layer:
    """An op, with those after it that only change its values."""

    names: list[str]
    shape: Any
    sources: list["Layer"]
    depth: int = 0  # the layers on the longest path to it


def network(x: Tensor, y: Tensor, *, alt: str = "") -> Figure:
    """Draw the layers that lead from the tensor `x` to the tensor `y`, with their results' shapes.

    The longest path runs from left to right, and every other path is an arc over it.

    >>> import kitlib as kl
    >>> x = kl.placeholder("float32", (None, 8, 8, 3))
    >>> network(x, kl.max_pool2d(x + kl.relu(x), 2, 2))
    A network: input, relu, add (?×8×8×3); max_pool2d (?×4×4×3). Arcs: layer 0 to 2
    """
    if not isinstance(x, Tensor) or not isinstance(y, Tensor):
        raise TypeError(
            f"network: expected two tensors; got {type(x).__name__} and {type(y).__name__}. An"
            " array does not remember how it was made: start from kl.placeholder or kl.constant."
        )
    trunk = _longest_path(_last_layer(x, y), [])
    if len(trunk) > MOST_LAYERS:
        raise ValueError(
            f"network: {len(trunk)} layers are too many: draw a part with {MOST_LAYERS} or fewer"
        )
    arcs = _arcs(trunk)
    stages = [list(run) for _, run in itertools.groupby(trunk, lambda layer: layer.shape)]
    told = [
        f"{', '.join(' + '.join(layer.names) for layer in stage)} ({_shape(stage[0].shape)})"
        for stage in stages
    ]
    summary = "A network: " + "; ".join(told)
    if arcs:
        ways = (f"layer {a} to {b}{f' through {label}' * bool(label)}" for a, b, label in arcs)
        summary += ". Arcs: " + "; ".join(ways)
    with sheet(min(9.6, 0.75 * len(trunk) + 1), 4.5) as drawn:
        ax = drawn.add_subplot(xlim=(-0.8, len(trunk) - 0.2), ylim=(-1.2, 1.7))
        ax.set_axis_off()
        _draw(ax, stages, arcs)
        return Figure(drawn, summary, f"{alt} {summary}.".strip())


def _last_layer(x: Tensor, y: Tensor) -> Layer:
    calls = calls_behind([y])
    readers = Counter(source._call or source for call in calls for source in call.inputs)
    layers: dict[Any, Layer] = {x._call or x: Layer(["input"], x.shape, [])}
    for call in calls:
        feeding = [key for key in (t._call or t for t in call.inputs) if key in layers]
        if not feeding or call in layers:  # it makes weights, or comes before x
            continue
        sources, first = [layers[key] for key in feeding], layers[feeding[0]]
        shape = call.outputs[0].shape if call.outputs else None
        follows = len(feeding) == readers[feeding[0]] == 1 and first.sources
        weights = [t for t in call.inputs if (t._call or t) not in layers]
        has_matrix = any((t.ndim or 0) > 1 for t in weights)
        name = call.op.name.rpartition("/")[2]
        if not call.op.listed:  # bookkeeping, such as a copy between devices
            layers[call] = first
            readers[call] += readers[feeding[0]] - 1
        elif follows and shape == first.shape and not has_matrix and len(first.names) < 3:
            first.names.append(name)
            layers[call] = first
        else:
            layers[call] = Layer([name], shape, sources, 1 + max(s.depth for s in sources))
    if (y._call or y) not in layers:
        raise ValueError("network: y was not computed from x. Give the input first.")
    return layers[y._call or y]


def _longest_path(last: Layer, stops: list[Layer]) -> list[Layer]:
    """The path to a layer from the input, or from the first of `stops` that it meets."""
    path = [last]
    while path[-1].sources and path[-1] not in stops:
        path.append(max(path[-1].sources, key=lambda layer: layer.depth))
    return path[::-1]


def _arcs(trunk: list[Layer]) -> list[tuple[int, int, str]]:
    """Where each other path leaves the trunk, where it joins it, and its ops."""
    arcs = []
    for end, layer in enumerate(trunk):
        others = [source for source in dict.fromkeys(layer.sources) if source is not trunk[end - 1]]
        for source in others:
            start, *between = _longest_path(source, trunk)
            label = " + ".join(name for step in between for name in step.names)
            arcs.append((trunk.index(start), end, label))
    return arcs


def _shape(shape: Any) -> str:
    if shape is None:
        return "?"
    return "×".join("?" if size is None else str(size) for size in shape) or "scalar"


def _draw(ax: Any, stages: list[list[Layer]], arcs: list[tuple[int, int, str]]) -> None:
    from matplotlib.patches import FancyArrowPatch, Rectangle
    from matplotlib.path import Path

    left = 0
    for k, stage in enumerate(stages):
        ink = PALETTE["blue" if k % 2 else "muted"]
        for i, layer in enumerate(stage, left):
            box = Rectangle((i - 0.31, -1), 0.62, 2, fc=PALETTE["well"], ec=ink, linewidth=1.3)
            ax.add_patch(box)
            label = " + ".join(layer.names)
            ax.text(i, 0, label, rotation=90, ha="center", va="center", size=9.5)
            if i:
                ends = (i - 0.69, 0), (i - 0.31, 0)
                ax.add_patch(FancyArrowPatch(*ends, color=PALETTE["muted"], **ARROW))
        right = left + len(stage) - 1
        ax.plot([left - 0.31, right + 0.31], [-1.08, -1.08], color=ink, linewidth=2)
        slant = {"rotation": 30, "rotation_mode": "anchor", "ha": "right", "va": "top"}
        ax.text((left + right) / 2, -1.13, _shape(stage[0].shape), color=ink, size=9.5, **slant)
        left = right + 1
    longest = max((end - start for start, end, _ in arcs), default=1)
    for start, end, label in arcs:
        top, a, b = 1.15 + 0.5 * (end - start) / longest, start + 0.12, end - 0.12
        curve = Path([(a, 1), (a, top), (b, top), (b, 1)], [Path.MOVETO, *[Path.CURVE4] * 3])
        ax.add_patch(FancyArrowPatch(path=curve, color=PALETTE["orange"], lw=1.4, **ARROW))
        ax.text((a + b) / 2, 0.3 + 0.75 * top, label, ha="center", color=PALETTE["orange"], size=9)
