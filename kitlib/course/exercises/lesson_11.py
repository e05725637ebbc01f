"""Space to depth, and back."""

from collections.abc import Iterator

import numpy as np

import kitlib as kl
from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Backward, Forward, Function, Predict


def predicted_place() -> tuple[int, ...]:
    x = np.zeros((1, 6, 9, 2), np.float32)
    x[0, 4, 2, 1] = 1
    return tuple(np.argwhere(kl.space_to_depth(x, 3)[0])[0].tolist())


def to_depth(x: np.ndarray, block_size: int) -> np.ndarray:
    batch, rows, columns, channels = x.shape
    b = block_size
    blocks = x.reshape(batch, rows // b, b, columns // b, b, channels)
    blocks = blocks.transpose(0, 1, 3, 2, 4, 5)  # which block first, then where in it
    return blocks.reshape(batch, rows // b, columns // b, b * b * channels)


def to_depth_with_bug(x: np.ndarray, block_size: int) -> np.ndarray:
    batch, rows, columns, channels = x.shape
    b = block_size
    blocks = x.reshape(batch, rows // b, b, columns // b, b, channels)
    return blocks.reshape(batch, rows // b, columns // b, b * b * channels)


def to_depth_backward(upstream: np.ndarray, x: np.ndarray, block_size: int) -> np.ndarray:
    dx, channels = np.zeros_like(x), x.shape[3]
    for i, j in np.ndindex(block_size, block_size):
        first = (i * block_size + j) * channels
        dx[:, i::block_size, j::block_size] = upstream[..., first : first + channels]
    return dx


def reorder_filters(filters: np.ndarray, block: int) -> np.ndarray:
    by_colour = filters.reshape(*filters.shape[:3], -1, block * block)
    return by_colour.swapaxes(3, 4).reshape(filters.shape)


def filters_and_blocks(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, int]]:
    yield np.arange(8, dtype=np.float32).reshape(1, 1, 1, 8), 2
    for shape, block in [((3, 2, 4, 12), 2), ((1, 3, 2, 18), 3), ((2, 2, 3, 4), 2)]:
        yield rng.permutation(np.prod(shape)).reshape(shape).astype(np.float32) - 9, block


EXERCISES = [
    Predict(
        "depth/place",
        "Follow one value",
        predicted_place,
        traps=[
            ((1, 0, 14), "That is PyTorch's order. Here each pixel's channels stay together."),
            ((1, 0, 15), "The pixels of a block are counted along its rows, not down its columns."),
            ((1, 0, 6), "Five pixels of the block come before it, and each takes 2 channels."),
            ((1, 0, 10), "That is where its pixel starts. Add its own channel."),
        ],
        hints=[
            "Divide the row and the column by 3. The quotients say which block it is in.",
            "The remainders are `i` and `j`, and the channel is `(i * 3 + j) * 2 + k`.",
        ],
    ),
    Forward(
        "depth/forward",
        "Fix space to depth",
        to_depth,
        op="space_to_depth",
        bug=to_depth_with_bug,
        allow=PLAIN_OPS,
        hints=[
            "`reshape` never moves a value, and two of them in a row do no more than one.",
            "The six axes are batch, block row, `i`, block column, `j`, channel. The last three "
            "must be `i`, `j`, channel before you merge them.",
        ],
        explanation="Split, transpose, merge: most rearrangements are these three steps.",
    ),
    Backward(
        "depth/backward",
        "Send the gradients home",
        to_depth_backward,
        op="space_to_depth",
        hints=[
            "`upstream` has the shape of the output, and your result must have the shape of `x`.",
            "Take the lesson's loop, and swap the two sides of its assignment.",
        ],
        explanation="You have written `depth_to_space`. Nothing overlaps, so `=` is safe here.",
    ),
    Function(
        "depth/port-filters",
        "Port a pixel shuffle",
        reorder_filters,
        cases=filters_and_blocks,
        mistakes=[
            (lambda w, block: w, "The out channels are still in PyTorch's order."),
            (
                lambda w, block: (
                    w.reshape(*w.shape[:3], block**2, -1).swapaxes(3, 4).reshape(w.shape)
                ),
                "That is the way from kitlib to PyTorch. What you are given has the colour first.",
            ),
        ],
        allow=["ops"],
        hints=[
            "With 3 colours and blocks of 2, you have R0 R1 R2 R3 G0 … and want R0 G0 B0 R1 ….",
            "Split the last axis into `(colours, block * block)`, swap those two, and merge them.",
        ],
        explanation="If the convolution has a bias, reorder that in the same way.",
    ),
]
