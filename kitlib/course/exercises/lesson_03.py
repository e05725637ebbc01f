"""Convolution."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import kitlib as kl
from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Forward, Function, Predict


def predicted_shape() -> tuple[int, ...]:
    x, filters = np.zeros((2, 9, 12, 3), np.float32), np.zeros((3, 2, 3, 5), np.float32)
    return kl.conv2d(x, filters, strides=2).shape


def convolve(x: np.ndarray, filters: np.ndarray, strides: tuple[int, int] = (1, 1)) -> np.ndarray:
    height, width, _, out_channels = filters.shape
    rows = (x.shape[1] - height) // strides[0] + 1
    columns = (x.shape[2] - width) // strides[1] + 1
    y = np.zeros((len(x), rows, columns, out_channels), x.dtype)
    for i, j in np.ndindex(height, width):
        under_tap = x[:, i :: strides[0], j :: strides[1]][:, :rows, :columns]
        y += under_tap @ filters[i, j]  # mixes the channels, in every window at once
    return y


def two_groups(x: np.ndarray, filters: np.ndarray) -> np.ndarray:
    inputs, outputs = x.shape[3] // 2, filters.shape[3] // 2
    first = kl.conv2d(x[..., :inputs], filters[..., :outputs])
    second = kl.conv2d(x[..., inputs:], filters[..., outputs:])
    return np.concatenate([first, second], axis=3)


def two_groups_with_bug(x: np.ndarray, filters: np.ndarray) -> np.ndarray:
    outputs = filters.shape[3] // 2
    first = kl.conv2d(x[..., 0::2], filters[..., :outputs])
    second = kl.conv2d(x[..., 1::2], filters[..., outputs:])
    return np.concatenate([first, second], axis=3)


def from_pytorch(weights: np.ndarray) -> np.ndarray:
    return weights.transpose(2, 3, 1, 0)


def pytorch_weights(rng: np.random.Generator) -> Iterator[tuple[np.ndarray]]:
    for shape in [(1, 1, 2, 3), (2, 2, 2, 2), (5, 4, 2, 3)]:
        yield (rng.permutation(np.prod(shape)).reshape(shape).astype(np.float32) - 2,)


def grouped_inputs(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for shapes in [
        ((1, 1, 2, 4), (1, 1, 2, 2)),
        ((2, 4, 5, 6), (2, 3, 3, 4)),
        ((1, 3, 2, 4), (2, 1, 2, 6)),
    ]:
        x, filters = (rng.permutation(np.prod(s)).reshape(s).astype(np.float32) for s in shapes)
        yield x - x.size // 2, 2 * filters - filters.size + 1


def grouped_call(name: str, keywords: dict[str, Any]) -> str | None:
    if name == "conv2d" and keywords.get("groups", 1) != 1:
        return "That leaves the groups to kitlib's own `conv2d`.\nTry an ungrouped call for each."
    return None


EXERCISES = [
    Predict(
        "conv/shape",
        "The shape of a convolution",
        predicted_shape,
        traps=[
            (
                (2, 7, 11, 5),
                "That is the shape at stride 1. A stride of 2 keeps every other window.",
            ),
            ((2, 4, 6, 3), "Each filter makes one output channel, however many channels go in."),
            ((2, 3, 5, 5), "That counts the steps between windows. Count the first window too."),
            ((2, 4, 5, 5), "The filter has 3 rows but only 2 columns."),
            ((2, 5, 6, 5), "With no padding, a window may not hang over the edge."),
        ],
        hints=[
            "The batch size is kept, and there is one output channel for each filter.",
            "A window of 3 rows can start on row 0, 2, 4, … of the 9. Where is the last that fits?",
        ],
        explanation="Along each axis, `(size - filter) // stride + 1` windows fit.",
    ),
    Function(
        "conv/port-weights",
        "Bring weights from PyTorch",
        from_pytorch,
        cases=pytorch_weights,
        mistakes=[
            (
                lambda w: w.reshape(w.transpose(2, 3, 1, 0).shape),
                "`reshape` gives the right shape, but moves no weight. Use `transpose`.",
            ),
            (lambda w: w.transpose(2, 3, 0, 1), "The in channels come before the out channels."),
            (lambda w: w.T, "Reversing all four axes also swaps the rows with the columns."),
            (lambda w: w.transpose(3, 2, 0, 1), "That is the way from kitlib to PyTorch."),
        ],
        hints=[
            "Number PyTorch's axes: out is 0, in is 1, rows are 2 and columns are 3.",
            "`transpose` takes those numbers in the order that you want: rows, columns, in, out.",
        ],
    ),
    Function(
        "conv/groups",
        "Fix a grouped convolution",
        two_groups,
        bug=two_groups_with_bug,
        cases=grouped_inputs,
        reference=lambda x, filters: kl.conv2d(x, filters, groups=2),
        mistakes=[
            (two_groups_with_bug, "The input channels are still dealt to the groups in turn."),
        ],
        allow=["conv2d", *PLAIN_OPS],
        refuse=grouped_call,
        hints=[
            "With 4 input channels, which two should the first group see? Which does it see?",
            "A group is a block of consecutive channels, for the input as for the filters.",
        ],
        explanation="With 2 channels, or 1 group, the bug would have passed any test.",
    ),
    Forward(
        "conv/forward",
        "Write a convolution",
        convolve,
        op="conv2d",
        hints=[
            "There are `(x.shape[1] - height) // strides[0] + 1` rows, and likewise columns.",
            "The window of output row `r` starts at input row `r * strides[0]`.",
            "Fewer loops: for the tap `(i, j)`, `x[:, i::strides[0], j::strides[1]]` starts with "
            "the cell under it in every window. Trim it, multiply by `filters[i, j]`, and add.",
        ],
        explanation="A convolution is one matrix product for each tap, added up.",
    ),
]
