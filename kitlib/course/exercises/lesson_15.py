"""Graph and eager mode."""

from collections.abc import Callable
from typing import Any

import numpy as np

import kitlib as kl
from kitlib.course.compare import brief, same
from kitlib.course.kinds import Judged, Predict
from kitlib.devices.arrays import Array
from kitlib.graph.tensor import Tensor


def predicted_shape() -> tuple[int | None, ...]:
    x, filters = kl.placeholder("float32", (None, 3, 25, None)), np.ones((3, 3, 3, 16), "float32")
    return kl.conv2d(x, filters, strides=2, padding="SAME", data_format="NCHW").shape


def predicted_values() -> tuple[int, int]:
    v = kl.Variable(1)
    with kl.graph_mode():
        grow = v.assign(v * 3)
        v.assign(0)
        total = grow + v
    kl.evaluate(total)
    return int(kl.evaluate(total)), int(v)


def build_model(log_scale: Tensor) -> tuple[Tensor, Tensor]:
    with kl.graph_mode():
        x = kl.placeholder("float32", (None,))
        y = x * kl.exp(log_scale)
    return x, y


def build_model_with_bug(log_scale: Tensor) -> tuple[Tensor, Tensor]:
    x = kl.placeholder("float32", (None,))
    y = x * kl.exp(log_scale)
    return x, y


def judge_model(build: Callable[..., Any], rng: np.random.Generator) -> str | None:
    log_scale = kl.Variable(0.5)
    built = build(log_scale)
    if not (
        isinstance(built, tuple | list) and [isinstance(t, Tensor) for t in built] == [True] * 2
    ):
        return "Return two tensors: the placeholder `x`, and `y`."
    x, y = built
    for value, size in [(0.5, 2), (-1.0, 3)]:
        fed = (rng.uniform(1, 2, size) * (-1) ** np.arange(size)).astype(np.float32)
        log_scale.assign(value)
        got = kl.evaluate(y, {x: fed})
        if not same(got, fed * np.exp(value), 1e-5):
            if same(got, fed * np.exp(0.5), 1e-5):
                return "`y` still uses the value that `log_scale` had when the graph was built."
            return f"With `log_scale` = {value}, `y` is not `x` times exp({value})."
    return None


def running_total(x: Tensor) -> Tensor:
    def gradient(upstream: Array, x: Array) -> Array:
        return np.cumsum(upstream[::-1])[::-1]

    return kl.py_func(np.cumsum, [x], x.dtype, shape=x.shape, gradient=gradient)


def judge_running_total(answer: Callable[..., Any], rng: np.random.Generator) -> str | None:
    for dtype, size in [("float32", 3), ("float64", 6)]:
        x = kl.placeholder(dtype, (size,))
        y = answer(x)
        if not isinstance(y, Tensor):
            return "Return the tensor that `kl.py_func` gives."
        if y.dtype != x.dtype:
            return f"For a {dtype} `x`, the result is declared as {y.dtype}."
        if y.shape != x.shape:
            return f"The static shape is `{y.shape}`, and should be `{x.shape}`."
        fed, upstream = (2 * rng.permutation(size).astype(dtype) - 1 for _ in range(2))
        if not same(got := kl.evaluate(y, {x: fed}), np.cumsum(fed), 1e-5):
            return f"The running total of `{brief(fed)}` is not `{brief(got)}`."
        got = kl.evaluate(kl.gradients(y, x, upstream)[0], {x: fed})
        if not same(got, want := np.tri(size).T @ upstream, 1e-5):
            return (
                f"With `upstream` = `{brief(upstream)}`, the gradient is `{brief(got)}`, and "
                f"should be `{brief(want)}`. Which outputs does each input reach?"
            )
    return None


EXERCISES = [
    Predict(
        "graph/static-shape",
        "A static shape",
        predicted_shape,
        traps=[
            ((None, 16, 12, None), "SAME rounds up: it gives ceil(size / stride) outputs."),
            ((None, 13, None, 16), "The result keeps the layout, so its channels come second."),
            ((None, 16, None, None), "The height is known, whatever the width turns out to be."),
            ((None, 3, 13, None), "There is one output channel for each filter."),
        ],
        hints=[
            "The axes are batch, channels, rows and columns. Take each by itself.",
            "An output size is unknown only if the input size on that same axis is.",
        ],
    ),
    Predict(
        "graph/reads",
        "What does a run see?",
        predicted_values,
        traps=[
            ((18, 9), "A read of `v` sees its value from the start of that run."),
            ((4, 3), "That is after one run. The variable keeps its value for the second."),
            ((0, 0), "Nothing that is evaluated needs `reset`, so it never runs."),
            ((36, 27), "Building `grow` does not run it. Only the two `evaluate`s do."),
        ],
        hints=[
            "Which of `grow` and `reset` does `total` need?",
            "In the first run `grow` gives 3, while `v` still reads as 1.",
        ],
        explanation="The second run starts with 3. `grow` gives 9, and the read still gives 3.",
    ),
    Judged(
        "graph/frozen",
        "Fix a model that ignores its training",
        build_model,
        bug=build_model_with_bug,
        allow=["graph", "ops"],
        judge=judge_model,
        hints=[
            "Print `kl.exp(log_scale)` inside the function. Does it hold a value already?",
            "That op needs no placeholder, so it ran at once. Which block makes every op wait?",
        ],
        explanation="Build a graph that uses variables inside `kl.graph_mode()`.",
    ),
    Judged(
        "graph/py-func",
        "An op of your own, with its backward pass",
        running_total,
        allow=["py_func", "Tensor"],
        judge=judge_running_total,
        hints=[
            "Call `kl.py_func(np.cumsum, [x], x.dtype, shape=..., gradient=...)`.",
            "`x[i]` is part of `y[i]` and of every later output, each with a slope of 1.",
            "So its gradient is the sum of `upstream[i:]`: a running total from the other end.",
        ],
    ),
]
