"""Capstone: repair a broken port."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import kitlib as kl
from kitlib.course.kinds import Function, Judged, Predict
from kitlib.validate.mistakes import MISTAKES


def translate(kind: str, layer: dict[str, Any]) -> dict[str, Any]:
    if kind == "conv2d":
        filters = layer["weight"].transpose(2, 3, 1, 0)
        return {"filters": filters, "strides": layer["stride"], "padding": len(filters) // 2}
    if kind == "batch_norm":
        statistics = {"mean": layer["running_mean"], "variance": layer["running_var"]}
        return {"scale": layer["weight"], "offset": layer["bias"], **statistics, "epsilon": 1e-5}
    return {"ksize": 3, "strides": 2, "padding": 1}


def translate_with_bugs(kind: str, layer: dict[str, Any]) -> dict[str, Any]:
    if kind == "conv2d":
        filters = layer["weight"].T
        return {"filters": filters, "strides": layer["stride"], "padding": "SAME"}
    if kind == "batch_norm":
        statistics = {"mean": layer["running_mean"], "variance": layer["running_var"]}
        return {"scale": layer["weight"], "offset": layer["bias"], **statistics}
    return {"ksize": 3, "strides": 2, "padding": "SAME"}


def _layers(rng: np.random.Generator) -> Iterator[tuple[str, str, dict[str, Any]]]:
    def values(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape).astype(np.float32)

    for k, stride in [(3, 1), (7, 2), (3, 2), (1, 2)]:
        layer = {"weight": values(5, 4, k, k), "stride": stride}
        yield f"A {k}×{k} convolution with stride {stride}", "conv2d", layer
    statistics = {"running_mean": values(4), "running_var": values(4) ** 2 / 100}
    yield "Batch norm", "batch_norm", {"weight": values(4), "bias": values(4), **statistics}
    yield "The max pooling", "max_pool2d", {}


def judge_port(answer: Callable[..., Any], rng: np.random.Generator) -> str | None:
    """Diagnose each kind of layer as the lesson does, on made-up weights."""
    x, faults = rng.standard_normal((2, 10, 12, 4)).astype(np.float32), []
    for title, kind, layer in _layers(rng):
        arguments = answer(kind, dict(layer))
        if not isinstance(arguments, dict):
            return f"For `{kind}`, return a dict of the op's arguments, all but `x`."
        original = getattr(kl, kind)(x, **translate(kind, layer))
        try:
            ported = getattr(kl, kind)(x, **arguments)
        except (TypeError, ValueError) as error:
            return f"{title} cannot run: {error}"
        # Compare y alone: in training mode, batch norm's other outputs would differ too.
        original = (original[0], *ported[1:]) if kind == "batch_norm" else original
        if not (report := kl.diagnose(kind, {"x": x, **arguments}, original)):
            causes = [f"{MISTAKES[name].title} (`{name}`)" for name in report.causes]
            why = f" Seen from your call, in the original {' and '.join(causes)}." * bool(causes)
            faults.append(f"{title} still differs from PyTorch's.{why}")
    others = " Other layers differ too: `examine` them." * (len(faults) > 1)
    return faults[0] + others if faults else None


def sizes_where_same_agrees() -> list[int]:
    return [n for n in (7, 8, 9, 10) if kl.shapes.same_padding(n, 3, 2) == (1, 1)]


def fold(
    filters: np.ndarray,
    scale: np.ndarray,
    offset: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    epsilon: float,
) -> tuple[np.ndarray, np.ndarray]:
    gain = scale / np.sqrt(variance + epsilon)
    return filters * gain, offset - mean * gain  # the out channels are the filters' last axis


def conv_and_norm(rng: np.random.Generator) -> Iterator[tuple[Any, ...]]:
    for shape in [(1, 1, 2, 2), (2, 3, 4, 5)]:
        scale, offset, mean, spread = rng.uniform(0.5, 2, (4, shape[3])).astype(np.float32)
        yield rng.standard_normal(shape).astype(np.float32), scale, offset, mean, spread, 0.1


EXERCISES = [
    Judged(
        "port/repair",
        "Repair the port",
        translate,
        bug=translate_with_bugs,
        judge=judge_port,
        allow=["shapes"],
        hints=[
            "Start with `examine('layer1.0.conv1')`. Its stride is 1, so its padding is right.",
            "PyTorch's weights are `[out, in, rows, columns]`. In what order does `.T` leave them?",
            "The original pads `k // 2` on each side of a k×k window, in the pooling too.",
            "The port leaves one argument of `kl.batch_norm` at its default. PyTorch's is 1e-5.",
        ],
        explanation="All three errors kept every shape right, so only values could show them.",
    ),
    Predict(
        "port/same-agrees",
        "Where SAME would have passed",
        sizes_where_same_agrees,
        traps=[
            (
                [8, 10],
                "On an even size the last window needs only one more cell, which goes after.",
            ),
            ([7, 8, 9, 10], "The output sizes agree on all four. The windows' places do not."),
            ([], "Work out SAME's total for 7: `(4 - 1) * 2 + 3 - 7`."),
        ],
        hints=[
            "SAME pads `(outputs - 1) * stride + k - n` in all, with `outputs = ceil(n / stride)`.",
            "They agree when that total is 2.",
        ],
        explanation="A test on a 225×225 picture would have passed the first layer; 224 does not.",
    ),
    Function(
        "port/fold-batch-norm",
        "Fold batch norm into its convolution",
        fold,
        cases=conv_and_norm,
        mistakes=[
            (
                lambda w, s, o, m, v, e: (fold(w, s, o, m, v, e)[0], o - m),
                "The mean is subtracted before the scaling, so it is scaled too.",
            ),
            (lambda w, s, o, m, v, e: fold(w, s, o, m, v, 0), "Add `epsilon` under the root."),
        ],
        hints=[
            "In inference, batch norm is `gain * y + shift`, with one of each for each channel.",
            "Scaling an output channel is scaling its filter. `gain = scale / sqrt(variance + ε)`.",
        ],
        explanation="Inference engines do this, so their dumps have no batch norm to compare with.",
    ),
]
