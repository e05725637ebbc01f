"""Shapes and layouts."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import kitlib as kl
from kitlib.course.kinds import Function, Predict


def predicted_shape() -> tuple[int, ...]:
    return kl.stack(kl.unstack(np.zeros((2, 5, 7, 3)), axis=3), axis=1).shape


def add_bias_nchw(x: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return x + bias[:, None, None]


def add_bias_with_bug(x: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return x + bias


def memory_strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def side_by_side(batch: np.ndarray) -> np.ndarray:
    pictures, channels, rows, columns = batch.shape
    # Within one row of the sheet come the pictures, then their columns, then the channels.
    return batch.transpose(2, 0, 3, 1).reshape(rows, pictures * columns, channels)


def distinct(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.permutation(math.prod(shape)).reshape(shape).astype(np.float32)


def biased(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for shape in [(1, 2, 2, 2), (3, 3, 3, 3), (2, 3, 4, 5)]:
        yield distinct(rng, *shape) - 3, 200 * distinct(rng, shape[1]) - 100


def some_shapes(rng: np.random.Generator) -> Iterator[tuple[Any, ...]]:
    for rank in (3, 4, 4, 2, 1, 5):
        yield (tuple((rng.permutation(6)[:rank] + 2).tolist()),)


def batches(rng: np.random.Generator) -> Iterator[tuple[np.ndarray]]:
    for shape in [(2, 1, 2, 3), (2, 3, 4, 5), (4, 2, 5, 3)]:
        yield (distinct(rng, *shape) - 3,)


def cut_as_sheet(batch: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
    return batch.transpose(order).reshape(batch.shape[2], -1, batch.shape[1])


EXERCISES = [
    Predict(
        "layout/restack",
        "Unstack, then stack",
        predicted_shape,
        traps=[
            ((2, 3, 7, 5), "Only one axis moves. Rows and columns keep their order."),
            ((2, 15, 7), "That is `concatenate`. `stack` adds a new axis."),
            ((2, 5, 3, 7), "`axis=1` is where the new axis stands in the result, counting from 0."),
            ((3, 2, 5, 7), "That is `axis=0`. Axes are counted from 0."),
        ],
        hints=[
            "`unstack` gives a list of 3 arrays. What is the shape of each?",
            "Each is `(2, 5, 7)`, and `stack` inserts the length of the list at position 1.",
        ],
        explanation="That was a conversion from NHWC to NCHW.",
    ),
    Function(
        "layout/bias",
        "Fix a bias for NCHW",
        add_bias_nchw,
        bug=add_bias_with_bug,
        cases=biased,
        reference=lambda x, bias: kl.bias_add(x, bias, "NCHW"),
        mistakes=[
            (lambda x, bias: x + bias[:, None], "Now the bias runs down the rows."),
            (lambda x, bias: x + bias[:, None, None, None], "Now each picture gets one bias."),
        ],
        hints=[
            "NumPy lines shapes up from the right. Which axis of `x` does `bias` meet?",
            "Give `bias` the shape `(channels, 1, 1)`.",
        ],
        explanation="In NHWC, `x + bias` is right, which is how it gets into NCHW code.",
    ),
    Function(
        "layout/memory-strides",
        "Steps through memory",
        memory_strides,
        cases=some_shapes,
        reference=lambda shape: list(np.empty(shape, np.uint8).strides),
        mistakes=[
            (
                lambda shape: np.cumprod([1, *shape[:-1]]).tolist(),
                "That has the first axis changing fastest, as in Fortran. Here it is the last.",
            ),
            (
                lambda shape: np.cumprod(shape[::-1])[::-1].tolist(),
                "A step jumps over the axes after its own, and not over its own too.",
            ),
            (
                lambda shape: [*shape[1:], 1],
                "A step jumps over all the axes after it, and not only over the next.",
            ),
        ],
        hints=[
            "The last axis has a step of 1, whatever the shape.",
            "The step of any axis is the product of all the sizes to its right.",
        ],
    ),
    Function(
        "layout/contact-sheet",
        "A contact sheet",
        side_by_side,
        cases=batches,
        reference=lambda batch: np.concatenate(list(kl.nchw_to_nhwc(batch)), axis=1),
        mistakes=[
            (
                lambda batch: cut_as_sheet(batch, (0, 1, 2, 3)),
                "`reshape` alone moves nothing. Put the axes in their new order first.",
            ),
            (
                lambda batch: cut_as_sheet(batch, (0, 2, 3, 1)),
                "In NHWC the pictures are not next to the columns, so `reshape` cannot merge them.",
            ),
            (
                lambda batch: cut_as_sheet(batch, (2, 3, 0, 1)),
                "The pictures are woven together. Of two merged axes, the second changes fastest.",
            ),
        ],
        hints=[
            "`reshape` can merge two axes only if they are neighbours. Which two must merge?",
            "Transpose to rows, pictures, columns, channels. Then merge the middle two.",
        ],
        explanation="Transpose, then reshape: most ops that move data about are made this way.",
    ),
]
