"""Padding arithmetic."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import kitlib as kl
from kitlib.course.kinds import Forward, Function, Predict


def predicted_padding() -> tuple[Any, ...]:
    return kl.shapes.same_padding(10, kernel=5, stride=4)


def count_outputs(n: int, k: int, stride: int, dilation: int, before: int, after: int) -> int:
    span = (k - 1) * dilation + 1
    return (n + before + after - span) // stride + 1


def field_size(kernels: list[int], strides: list[int]) -> int:
    size, step = 1, 1
    for k, stride in zip(kernels, strides, strict=True):
        size += (k - 1) * step
        step *= stride
    return size


def field_with_bug(kernels: list[int], strides: list[int]) -> int:
    size, step = 1, 1
    for k, stride in zip(kernels, strides, strict=True):
        step *= stride
        size += (k - 1) * step
    return size


def conv_same(
    x: np.ndarray,
    filters: np.ndarray,
    strides: tuple[int, int] = (1, 1),
    dilations: tuple[int, int] = (1, 1),
) -> np.ndarray:
    def zeros(n: int, k: int, stride: int, dilation: int) -> tuple[int, int]:
        outputs = (n + stride - 1) // stride  # rounded up
        total = max((outputs - 1) * stride + (k - 1) * dilation + 1 - n, 0)
        return total // 2, total - total // 2

    rows, columns = map(zeros, x.shape[1:3], filters.shape[:2], strides, dilations)
    padded = np.pad(x, [(0, 0), rows, columns, (0, 0)])
    spans = (np.array(filters.shape[:2]) - 1) * dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, axis=(1, 2))
    windows = windows[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]
    return np.einsum("nrckij,ijko->nrco", windows, filters)


def geometries(rng: np.random.Generator) -> Iterator[tuple[int, ...]]:
    yield from [(6, 3, 1, 1, 0, 0), (6, 3, 2, 1, 0, 0), (6, 3, 1, 1, 2, 0), (7, 3, 1, 2, 0, 0)]
    for _ in range(40):
        yield tuple(rng.integers([13, 1, 1, 1, 0, 0], [40, 6, 5, 4, 4, 4]).tolist())


def stacks(rng: np.random.Generator) -> Iterator[tuple[list[int], list[int]]]:
    yield from [([3, 3], [1, 1]), ([3], [2]), ([3, 3], [2, 1])]
    for layers in (2, 3, 3, 4, 5):
        yield rng.integers(2, 6, layers).tolist(), rng.integers(2, 4, layers).tolist()


EXERCISES = [
    Predict(
        "padding/same-amounts",
        "What SAME adds",
        predicted_padding,
        traps=[
            (
                (2, 2),
                "That is `k // 2` on each side. `SAME` adds only as much as its windows need.",
            ),
            ((2, 1), "The total is right, but the odd cell goes last."),
            ((0, 0), "Two windows fit with no padding, but `SAME` rounds 10 / 4 up."),
            ((0, 3), "The total is right. Share it between the sides as evenly as you can."),
        ],
        hints=[
            "First the number of outputs: 10 / 4, rounded up.",
            "Three windows of 5, starting 4 apart, cover 13 cells.",
        ],
        explanation="Three windows need 13 cells, so 3 are added, with the odd one last.",
    ),
    Function(
        "padding/output-size",
        "Count the outputs",
        count_outputs,
        cases=geometries,
        reference=lambda n, k, s, d, *padding: kl.shapes.output_size(n, k, s, padding, d),
        mistakes=[
            (lambda n, k, s, d, a, b: (n + a + b - k) // s + 1, "The dilation widens the window."),
            (
                lambda n, k, s, d, a, b: (n + a + b - k * d) // s + 1,
                "`k` taps have only `k - 1` gaps, so they span less than `k * dilation`.",
            ),
            (
                lambda n, k, s, d, a, b: (n + a + b - (k - 1) * d - 1) / s + 1,
                "Part of a window does not count. Round down, with `//`.",
            ),
            (
                lambda n, k, s, d, a, b: (n + a + b - (k - 1) * d - 1) // s,
                "That counts the steps between windows. Count the first window too.",
            ),
        ],
        hints=[
            "A dilated filter spans `(k - 1) * dilation + 1` cells.",
            "The first window uses that many of the padded cells, and each further one `stride`.",
        ],
    ),
    Function(
        "padding/receptive-field",
        "Fix a receptive field",
        field_size,
        bug=field_with_bug,
        cases=stacks,
        reference=kl.shapes.receptive_field,
        mistakes=[
            (field_with_bug, "A layer's own stride still widens its window."),
            (
                lambda kernels, strides: 1 + sum(k - 1 for k in kernels),
                "The strides do matter: each spreads out the cells that later layers read.",
            ),
        ],
        hints=[
            "One layer with 3 taps sees 3 cells, whatever its stride. What does this code say?",
            "A stride counts only for the layers after it. Look at the order of the two lines.",
        ],
    ),
    Forward(
        "padding/same",
        "Write SAME padding",
        conv_same,
        op="conv2d",
        only={"padding": ["SAME"]},
        allow_shapes=False,
        hints=[
            "Start from the number of outputs that `SAME` wants. How many cells do they need?",
            "`total = max((outputs - 1) * stride + span - n, 0)`, where `outputs` is `n / stride` "
            "rounded up, and `span` is the size of the dilated filter.",
            "`total // 2` cells go before, and the rest after.",
        ],
        explanation="Those few lines port a `SAME` layer to any framework, for any input size.",
    ),
]
