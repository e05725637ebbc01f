"""Resizing."""

from collections.abc import Iterator

import numpy as np

import kitlib as kl
from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Backward, Forward, Predict


def predicted_row() -> list[float]:
    return kl.resize(np.array([20.0, 60]).reshape(1, 2, 1), (1, 4)).ravel().tolist()


def resize_nearest(x: np.ndarray, size: tuple[int, int], method: str = "nearest") -> np.ndarray:
    for axis, outputs in zip((1, 2), size, strict=True):
        cells = np.floor((np.arange(outputs) + 0.5) * x.shape[axis] / outputs)
        x = x.take(cells.astype(int), axis)
    return x


def resize_nearest_with_bug(
    x: np.ndarray, size: tuple[int, int], method: str = "nearest"
) -> np.ndarray:
    for axis, outputs in zip((1, 2), size, strict=True):
        cells = np.floor(np.arange(outputs) * x.shape[axis] / outputs)
        x = x.take(cells.astype(int), axis)
    return x


def doubling_backward(upstream: np.ndarray, x: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    batch, rows, columns, channels = x.shape
    return upstream.reshape(batch, rows, 2, columns, 2, channels).sum(axis=(2, 4))


def resize_bilinear(x: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    for axis, outputs in zip((1, 2), size, strict=True):
        n = x.shape[axis]
        positions = ((np.arange(outputs) + 0.5) * n / outputs - 0.5).clip(0, n - 1)
        before = positions.astype(int)
        after = np.minimum(before + 1, n - 1)
        fraction = (positions - before).astype(x.dtype)
        fraction = fraction[:, None, None] if axis == 1 else fraction[:, None]
        x = (1 - fraction) * x.take(before, axis) + fraction * x.take(after, axis)
    return x


def doublings() -> Iterator[dict[str, object]]:
    rng = np.random.default_rng(10)
    for shape in [(1, 1, 1, 1), (1, 2, 3, 1), (2, 3, 3, 3), (3, 5, 4, 2)]:
        size = (2 * shape[1], 2 * shape[2])
        x = rng.integers(-9, 10, shape).astype(np.float32)
        upstream = rng.integers(-9, 10, (shape[0], *size, shape[3])).astype(np.float32)
        yield {"upstream": upstream, "x": x, "size": size, "method": "nearest"}


EXERCISES = [
    Predict(
        "resize/by-hand",
        "Resize by hand",
        predicted_row,
        traps=[
            ([20, 40, 60, 60], "That is `asymmetric`. Under `half_pixel` the samples are centred."),
            ([20, 100 / 3, 140 / 3, 60], "That is `align_corners`. Line up the outer edges."),
            ([20, 33, 47, 60], "That is `align_corners`, rounded. Line up the outer edges."),
            ([10, 30, 50, 70], "The positions are right. Beyond the ends, use the end pixel."),
            ([20, 20, 60, 60], "That is `nearest`. Bilinear mixes the two neighbours."),
        ],
        hints=[
            "Output `o` looks at `(o + 0.5) * 2 / 4 - 0.5`.",
            "The positions are −0.25, 0.25, 0.75 and 1.25, and the pixels are at 0 and 1.",
        ],
    ),
    Forward(
        "resize/nearest",
        "Fix a nearest resize",
        resize_nearest,
        op="resize",
        bug=resize_nearest_with_bug,
        only={"method": ["nearest"]},
        where=lambda x: x.ndim == 4,
        allow=PLAIN_OPS,
        hints=[
            "When 9 pixels shrink to 3, which three should be kept? Which does this keep?",
            "Measured from the picture's edge, the centre of output `o` is at `o + 0.5`.",
        ],
        explanation="The code as given is what PyTorch and OpenCV call nearest.",
    ),
    Backward(
        "resize/doubling-backward",
        "The gradient of a doubling",
        doubling_backward,
        op="resize",
        only={"method": ["nearest"]},
        where=lambda x, size: x.ndim == 4 and size == (2 * x.shape[1], 2 * x.shape[2]),
        cases=list(doublings()),
        allow=["ops"],
        hints=[
            "Each pixel of `x` was used four times, so it gets four gradients.",
            "`upstream[:, 0::2, 0::2]` holds one of the four for every pixel. Add the other three.",
        ],
        explanation="Copying forwards is summing backwards, as it was for broadcasting.",
    ),
    Forward(
        "resize/bilinear",
        "Write a bilinear resize",
        resize_bilinear,
        op="resize",
        where=lambda x: x.ndim == 4,
        hints=[
            "For one axis, compute all the positions at once, and clip them to `0 … n - 1`.",
            "Round them down to get the pixel before. The one after is the next, or else the last.",
            "`x.take(before, axis)` fetches the pixels. Give the fractions axes of size 1 on the "
            "right, so that they broadcast along the axis that you are resizing.",
        ],
        explanation="Two passes with two weights each give the four weights of a bilinear sample.",
    ),
]
