"""Capstone: train a SegNet."""

from collections.abc import Iterator

import numpy as np

import kitlib as kl
from kitlib.course.kinds import Function, Predict


def weight_count() -> int:
    conv = kl.layers.Conv2D(24, 3, use_bias=False)
    norm = kl.layers.BatchNorm(scale=True)
    norm(conv(np.zeros((1, 4, 4, 12), np.float32)))
    return sum(v.numpy().size for v in conv.variables + norm.variables)


def decode(x: np.ndarray, features: np.ndarray) -> np.ndarray:
    _, indices = kl.max_pool_with_argmax(x, 2, 2, "SAME")
    return kl.max_unpool2d(features, indices, x.shape)


def decode_with_bug(x: np.ndarray, features: np.ndarray) -> np.ndarray:
    _, indices = kl.max_pool_with_argmax(x, 2, 2, "SAME")
    batch, rows, columns, channels = features.shape
    return kl.max_unpool2d(features, indices, (batch, 2 * rows, 2 * columns, channels))


def pooled_pairs(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for batch, rows, columns, channels in [(1, 2, 4, 1), (1, 2, 3, 1), (3, 5, 7, 2)]:
        x = rng.standard_normal((batch, rows, columns, channels)).astype(np.float32)
        pooled = batch, -(-rows // 2), -(-columns // 2), channels
        yield x, 2 * rng.integers(-4, 5, pooled).astype(np.float32) + 1


def confusion(predicted: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    counts = np.zeros((classes, classes), np.int64)
    np.add.at(counts, (labels, predicted), 1)  # a pair that repeats must count each time
    return counts


def label_maps(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    yield np.array([[0, 1, 1]]), np.array([[0, 0, 0]]), 2
    yield np.array([[0, 2, 0]]), np.array([[2, 2, 0]]), 4  # a picture need not show every class
    for shape, classes in [((2, 3), 3), ((3, 5, 4), 4), ((2, 24, 24), 2)]:
        yield rng.integers(0, classes, shape), rng.integers(0, classes, shape), classes


EXERCISES = [
    Predict(
        "segnet/weights",
        "Count a block's weights",
        weight_count,
        traps=[
            (2592, "That is the filters alone. Batch norm trains a scale and an offset as well."),
            (2688, "The moving mean and variance are kept, but no gradient trains them."),
            (2664, "This convolution has no bias: batch norm would subtract it again."),
            (264, "Each filter is as deep as its input, which has 12 channels."),
        ],
        hints=[
            "The filters have shape `[3, 3, 12, 24]`.",
            "Batch norm trains two numbers for each channel.",
        ],
    ),
    Function(
        "segnet/odd-sizes",
        "Fix the decoder for odd sizes",
        decode,
        bug=decode_with_bug,
        allow=["ops"],
        cases=pooled_pairs,
        mistakes=[(decode_with_bug, "Doubling the pooled size does not give an odd size back.")],
        hints=[
            "Images with 5 columns and with 6 both pool to 3.",
            "An index is `(row * columns + column) * channels + channel`. Whose `columns`?",
        ],
        explanation="Pooling forgets whether a size was odd, so the decoder must be told.",
    ),
    Function(
        "segnet/confusion",
        "Count the confusions",
        confusion,
        cases=label_maps,
        mistakes=[
            (
                lambda p, y, n: confusion(y, p, n),
                "Rows are the labels, and columns the predictions.",
            ),
            (
                lambda p, y, n: confusion(p, y, max(p.max(), y.max()) + 1),
                "A class may be missing from the data. Take the matrix's size from `classes`.",
            ),
            (
                lambda p, y, n: confusion(p, y, n).clip(0, 1),
                "`counts[labels, predicted] += 1` counts a repeated pair once. Use `np.add.at`.",
            ),
        ],
        allow=["ops"],
        hints=[
            "Start from zeros, and add 1 at `[label, prediction]` for each pixel.",
            "That is a scatter with many repeated indices: use a loop, or `np.add.at`.",
        ],
        explanation="Every score in this lesson can be read off this one matrix.",
    ),
]
