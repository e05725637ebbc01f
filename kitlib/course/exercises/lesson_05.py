"""Transposed convolution."""

from collections.abc import Iterator

import numpy as np

import kitlib as kl
from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Forward, Function, Predict


def predicted_row() -> list[float]:
    x, w = np.array([2.0, 1]).reshape(1, 1, 2, 1), np.array([1.0, 3, 5]).reshape(1, 3, 1, 1)
    return kl.conv2d_transpose(x, w, strides=(1, 2)).ravel().tolist()


def predicted_shape() -> tuple[int, ...]:
    x, filters = np.zeros((1, 4, 6, 8), np.float32), np.zeros((3, 5, 2, 8), np.float32)
    return kl.conv2d_transpose(x, filters, strides=2, padding=1).shape


def stamp_all(x: np.ndarray, filters: np.ndarray, strides: tuple[int, int] = (1, 1)) -> np.ndarray:
    height, width, out_channels, _ = filters.shape
    rows = (x.shape[1] - 1) * strides[0] + max(height, strides[0])
    columns = (x.shape[2] - 1) * strides[1] + max(width, strides[1])
    y = np.zeros((len(x), rows, columns, out_channels), x.dtype)
    for i, j in np.ndindex(height, width):
        under_tap = y[:, i :: strides[0], j :: strides[1]]  # a view: changing it changes y
        under_tap[:, : x.shape[1], : x.shape[2]] += x @ filters[i, j].T
    return y


def stamp_all_with_bug(
    x: np.ndarray, filters: np.ndarray, strides: tuple[int, int] = (1, 1)
) -> np.ndarray:
    height, width, out_channels, _ = filters.shape
    rows = (x.shape[1] - 1) * strides[0] + max(height, strides[0])
    columns = (x.shape[2] - 1) * strides[1] + max(width, strides[1])
    y = np.zeros((len(x), rows, columns, out_channels), x.dtype)
    for i, j in np.ndindex(height, width):
        under_tap = y[:, i :: strides[0], j :: strides[1]]
        under_tap[:, : x.shape[1], : x.shape[2]] = x @ filters[i, j].T
    return y


def by_dots(x: np.ndarray, filters: np.ndarray) -> np.ndarray:
    pictures, rows, columns, channels = x.shape
    dotted = np.zeros((pictures, 2 * rows - 1, 2 * columns - 1, channels), x.dtype)
    dotted[:, ::2, ::2] = x
    turned = filters[::-1, ::-1].transpose(0, 1, 3, 2)
    return kl.conv2d(dotted, turned, padding=(filters.shape[0] - 1, filters.shape[1] - 1))


def inputs_and_stamps(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for shapes in [
        ((1, 1, 2, 1), (2, 2, 1, 1)),
        ((1, 2, 2, 2), (3, 3, 2, 2)),
        ((2, 3, 4, 5), (2, 3, 4, 5)),
    ]:
        x, filters = (rng.permutation(np.prod(s)).reshape(s).astype(np.float32) for s in shapes)
        yield 2 * x - 1, 2 * filters - 3


EXERCISES = [
    Predict(
        "transposed/stamp",
        "Stamp by hand",
        predicted_row,
        traps=[
            ([2, 6, 1, 3, 5], "Where two stamps overlap, they add."),
            ([2, 6, 10, 1, 3, 5], "That is a stride of 3. The second stamp starts on cell 2."),
            ([2, 7, 13, 5], "That is a stride of 1. The second stamp starts on cell 2."),
            ([10, 6, 7, 3, 1], "The stamp is pressed as it is, with no flip."),
        ],
        hints=[
            "The first stamp is 2 × [1, 3, 5], and the second is 1 × [1, 3, 5].",
            "The second starts two cells after the first, so they share one cell.",
        ],
    ),
    Predict(
        "transposed/shape",
        "The shape after cropping",
        predicted_shape,
        traps=[
            ((1, 9, 15, 2), "That is what the stamps cover. The padding changes it."),
            ((1, 11, 17, 2), "Here padding crops, since the convolution being reversed added it."),
            ((1, 8, 14, 2), "`padding=1` crops one cell from each side, so two from each axis."),
            ((1, 7, 13, 8), "These filters are `[rows, columns, out, in]`."),
        ],
        hints=[
            "Along each axis the stamps cover `(n - 1) * stride + k` cells.",
            "Take the padding off both ends. The out channels are the filters' third axis.",
        ],
    ),
    Forward(
        "transposed/overlap",
        "Fix the stamping",
        stamp_all,
        op="conv2d_transpose",
        bug=stamp_all_with_bug,
        allow=PLAIN_OPS,
        hints=[
            "What is special about a 2×2 filter at stride 2? Try a 3×3 one in the explorer.",
            "When two stamps land on one cell, what does this code keep?",
        ],
        explanation="A test whose windows never overlap cannot tell `=` from `+=`.",
    ),
    Function(
        "transposed/by-convolving",
        "Enlarge, then convolve",
        by_dots,
        allow=["conv2d"],
        cases=inputs_and_stamps,
        reference=lambda x, filters: kl.conv2d_transpose(x, filters, strides=2),
        mistakes=[
            (
                lambda x, filters: kl.conv2d_transpose(x, filters[::-1, ::-1], strides=2),
                "Each stamp is upside down. `conv2d` leaves a turned copy of its filter round a "
                "lone dot, so turn the filter first.",
            ),
        ],
        hints=[
            "Put `x` into the even rows and columns of an array of zeros, `2n - 1` cells a side.",
            "A stamp's last cell must have a window of its own, so pad each axis by `k - 1`.",
            "Reverse the filters' rows and columns, and swap their last two axes.",
        ],
        explanation="It is right, but about three quarters of its products are with zeros.",
    ),
]
