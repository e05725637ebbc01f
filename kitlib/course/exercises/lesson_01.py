"""Set-up and devices."""

from collections.abc import Iterator

import numpy as np

import kitlib as kl
from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Function, Predict


def predicted_changes() -> list[float]:
    row, weights = np.array([2.0, 2, 7, 4]), np.array([-1.0, 1])
    return kl.conv2d(row.reshape(1, 1, 4, 1), weights.reshape(1, 2, 1, 1)).ravel().tolist()


def downward_edges(x: np.ndarray) -> np.ndarray:
    w = np.array([-1.0, 1.0], np.float32).reshape(2, 1, 1, 1)
    y = kl.conv2d(kl.to_device(x), kl.to_device(w))
    return kl.to_numpy(y)


def downward_edges_with_bugs(x: np.ndarray) -> np.ndarray:
    w = np.array([-1.0, 1.0]).reshape(1, 2, 1, 1)
    y = kl.conv2d(kl.to_device(x), kl.to_device(w))
    return kl.to_numpy(y)


def grey_pictures(rng: np.random.Generator) -> Iterator[tuple[np.ndarray]]:
    for shape in [(1, 2, 3, 1), (2, 5, 4, 1)]:
        yield (rng.permutation(np.prod(shape)).reshape(shape).astype(np.float32) - 2,)


EXERCISES = [
    Predict(
        "setup/slide",
        "Slide a filter by hand",
        predicted_changes,
        traps=[
            ([0, -5, 3], "The signs are reversed. The weight −1 lies on the left pixel of a pair."),
            ([0, 5, 3], "Going from bright to dark gives a negative number."),
            ([0, -3], "The filter moves one pixel at a time, so its places overlap."),
            ([0, 5, -3, -4], "The filter stops when it reaches the end: it does not hang over."),
        ],
        hints=[
            "Each result is the right pixel of a pair minus the left one.",
            "The pairs are (2, 2), (2, 7) and (7, 4).",
        ],
        explanation="Four pixels have three neighbouring pairs, so the result is one shorter.",
    ),
    Function(
        "setup/edges",
        "Fix an edge finder",
        downward_edges,
        bug=downward_edges_with_bugs,
        diagnose_bug=True,
        cases=grey_pictures,
        reference=lambda x: np.diff(x, axis=1),
        mistakes=[
            (lambda x: np.diff(x, axis=2), "It runs now, but compares left with right."),
            (lambda x: -np.diff(x, axis=1), "That is above minus below. Swap the weights."),
        ],
        allow=["conv2d", *PLAIN_OPS],
        hints=[
            "`x` is `float32`. What type does `np.array` choose for `[-1.0, 1.0]`?",
            "A filter's shape starts with its rows and its columns. An upright one has two rows.",
        ],
        explanation="One bug raised an error. The other was silent, and those are worse.",
    ),
]
