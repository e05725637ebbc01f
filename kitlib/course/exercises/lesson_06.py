"""Elementwise ops, dtypes and broadcasting."""

from collections.abc import Iterator

import numpy as np

import kitlib as kl
from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Forward, Function, Predict


def predicted_values() -> list[int]:
    return [int(kl.floordiv(-11, 4)), int(kl.mod(-11, 4)), int(kl.round(-4.5))]


def how_far_apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    difference = a.astype(np.int32) - b.astype(np.int32)
    return np.abs(difference)


def how_far_apart_with_bug(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    difference = (a - b).astype(np.int32)
    return np.abs(difference)


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    differences = a[:, None, :] - b[None, :, :]  # [n, 1, d] - [1, m, d] gives [n, m, d]
    return (differences**2).sum(axis=2)


def choose(condition: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    ones = (1,) * (x.ndim - condition.ndim)  # on the right, where broadcasting would not put them
    return np.where(condition.reshape(condition.shape + ones), x, y)


def pairs_of_pictures(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    yield np.array([30, 10, 0, 255], np.uint8), np.array([10, 30, 255, 0], np.uint8)
    yield rng.integers(0, 256, (4, 5, 3), np.uint8), rng.integers(0, 256, (4, 5, 3), np.uint8)


def sets_of_points(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for n, m, d in [(2, 3, 2), (3, 3, 3), (1, 4, 2), (5, 2, 1)]:
        a, b = (rng.integers(-5, 6, (count, d)).astype(np.float32) for count in (n, m))
        yield a, b


EXERCISES = [
    Predict(
        "elementwise/negative",
        "Divide and round below zero",
        predicted_values,
        traps=[
            ([-2, -3, -5], "Those are C's answers. Here quotients round down, and halves to even."),
            ([-2, -3, -4], "That quotient was rounded towards zero, as in C. Round it down."),
            ([-3, 1, -5], "The division is right. A half goes to the even neighbour."),
            ([-3, 3, -4], "The quotient times 4, plus the remainder, must give −11."),
        ],
        hints=[
            "−11 / 4 is −2.75. Which whole number lies below that?",
            "The remainder is `x - quotient * y`. Of −4 and −5, which is even?",
        ],
    ),
    Function(
        "elementwise/wrap",
        "Fix a difference of pictures",
        how_far_apart,
        bug=how_far_apart_with_bug,
        cases=pairs_of_pictures,
        mistakes=[
            (how_far_apart_with_bug, "The subtraction is still done in `uint8`, so it wraps."),
            (
                lambda a, b: np.abs((a - b).astype(np.int8)),
                "`int8` stops at 127, and a difference can reach 255. Use a wider dtype.",
            ),
        ],
        allow=PLAIN_OPS,
        hints=[
            "What is 10 − 30 in `uint8`?",
            "The cast is to the right dtype, but it comes too late.",
        ],
        explanation="`np.maximum(a, b) - np.minimum(a, b)` also works, and never leaves `uint8`.",
    ),
    Function(
        "elementwise/all-pairs",
        "Every point against every point",
        squared_distances,
        cases=sets_of_points,
        mistakes=[
            (lambda a, b: squared_distances(b, a), "The rows belong to `a`, the columns to `b`."),
            (
                lambda a, b: np.sqrt(squared_distances(a, b)),
                "Those are the distances. Leave them squared.",
            ),
            (
                lambda a, b: (a[:, None] - b).sum(axis=2) ** 2,
                "Square each coordinate's difference first, and then add them up.",
            ),
        ],
        allow=PLAIN_OPS,
        hints=[
            "Aim for an array of differences of shape `(n, m, d)`.",
            "`a[:, None, :]` has shape `(n, 1, d)`. Subtract `b`, square, and sum the last axis.",
        ],
    ),
    Forward(
        "elementwise/select",
        "Write select",
        choose,
        op="select",
        where=lambda x: x.ndim > 0,
        strict=["scalar"],
        hints=[
            "`np.where` lines a vector up with the last axis. You want it on the first.",
            "Reshape the condition: add axes of size 1 on its right until it has `x.ndim` axes.",
        ],
        explanation="Broadcasting adds axes on the left. Any that you want on the right, you add.",
    ),
]
