"""Capstone: repair a broken port."""

import copy
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import kitlib as kl
from kitlib.course.compare import same
from kitlib.course.kinds import Function, Judged, Predict
from kitlib.course.messages import WRONG, Verdict, prose
from kitlib.course.wording import brief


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
    layer = {"weight": values(4), "bias": values(4), **statistics, "stride": 1}
    yield "Batch norm", "batch_norm", layer
    yield "The max pooling", "max_pool2d", {"stride": 1}  # the lesson gives every layer one


def _agree(kind: str, x: np.ndarray, arguments: dict[str, Any], right: dict[str, Any]) -> bool:
    try:
        ported, original = (getattr(kl, kind)(x, **given) for given in (arguments, right))
    except (TypeError, ValueError):
        return False
    if kind == "batch_norm":
        ported, original = ported[0], original[0]
    return same(ported, original, 1e-4)


def _how(name: str, given: Any, right: Any) -> tuple[str, str]:
    """What is wrong with one argument, and the mistake's id if it has one."""
    if name == "filters" and same(given, right.swapaxes(0, 1), 1e-6):
        return "its filters have their rows and columns swapped", "kernel-transposed"
    if name == "filters":
        return "its filters are not PyTorch's weights as `[rows, columns, in, out]`", ""
    if isinstance(right, np.ndarray):
        return f"its `{name}` is not the layer's", ""
    if name == "padding" and same(given, "SAME", 0):
        how = f'`"SAME"` puts less before than after, where PyTorch pads {right} on every side'
        return how, "same-symmetric"
    cause = "epsilon-ignored" if name == "epsilon" else ""
    return f"its `{name}` is `{brief(given)}`, and PyTorch's is `{brief(right)}`", cause


def _faults(
    kind: str, x: np.ndarray, arguments: dict[str, Any], right: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    """Each argument that spoils the right port by itself."""
    for name, parameter in inspect.signature(getattr(kl, kind)).parameters.items():
        given = arguments.get(name, parameter.default)
        if name != "x" and not _agree(kind, x, right | {name: given}, right):
            yield _how(name, given, right.get(name, parameter.default))


def judge_port(answer: Callable[..., Any], rng: np.random.Generator) -> str | Verdict | None:
    """Run each kind of layer, on made-up weights."""
    x, lines = rng.standard_normal((2, 10, 12, 4)).astype(np.float32), []
    causes: dict[str, None] = {}
    for title, kind, layer in _layers(rng):
        arguments, right = answer(kind, copy.deepcopy(layer)), translate(kind, layer)
        if not isinstance(arguments, dict):
            return f"For `{kind}`, return a dict of the op's arguments, all but `x`."
        try:
            getattr(kl, kind)(x, **arguments)
        except (TypeError, ValueError) as error:
            return f"{title} cannot run: {error}"
        if not _agree(kind, x, arguments, right):
            faults = dict(_faults(kind, x, arguments, right))
            how = "; ".join(faults) or "its values are others"
            lines.append(f"{title} still differs from PyTorch's: {how}.")
            causes |= dict.fromkeys(filter(None, faults.values()))
    if not lines:
        return None
    advice = (
        "Try fixing that first: the details list the others."
        if lines[1:]
        else "Try fixing that: it is the last."
    )
    others = "\n".join(lines[1:])
    return Verdict(WRONG, f"{lines[0]}\n{advice}", others, prose(others), tuple(causes))


def sizes_where_same_agrees() -> list[int]:
    return [n for n in (7, 8, 9, 10) if kl.shapes.same_padding(n, 3, 2) == (1, 1)]


def port_dense(weight: np.ndarray, channels: int, rows: int, columns: int) -> np.ndarray:
    by_cell = weight.reshape(len(weight), channels, rows, columns)
    return by_cell.transpose(2, 3, 1, 0).reshape(-1, len(weight))


def dense_layers(rng: np.random.Generator) -> Iterator[tuple[Any, ...]]:
    for outputs, *shape in [(1, 2, 1, 3), (2, 3, 2, 4), (5, 4, 3, 2)]:
        size = outputs * np.prod(shape)
        yield rng.permutation(size).reshape(outputs, -1).astype(np.float32) - 2, *shape


EXERCISES = [
    Judged(
        "port/repair",
        "Repair the port",
        translate,
        bug=translate_with_bugs,
        judge=judge_port,
        allow=["shapes", "ops"],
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
        "port/flatten",
        "A dense layer after flattening",
        port_dense,
        cases=dense_layers,
        mistakes=[
            (
                lambda weight, *shape: weight.T,
                "The shape is right, but the rows are still in NCHW's order.",
            ),
            (
                lambda weight, *shape: weight.reshape(-1, *shape).T.reshape(-1, len(weight)),
                "`.T` reverses every axis, so the columns come before the rows.",
            ),
        ],
        allow=["ops"],
        hints=[
            "Each row of `weight` is a flattened `[channels, rows, columns]`. Unflatten it.",
            "Transpose to `[rows, columns, channels, outputs]`, and flatten the first three axes.",
        ],
        explanation="ResNet escapes this: it averages each channel to 1×1, where the orders agree.",
    ),
]
