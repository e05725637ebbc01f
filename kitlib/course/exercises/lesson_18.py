"""Fast convolution."""

from collections.abc import Iterator

import numpy as np

import kitlib as kl
from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Backward, Forward, Function, Predict
from kitlib.devices.arrays import Array


def predicted_shape() -> tuple[int, int]:
    x, filters = np.zeros((2, 10, 12, 3), np.float32), np.zeros((5, 3, 3, 8), np.float32)
    return kl.conv2d(x, filters)[..., 0].size, filters[..., 0].size


def fast_conv(x: Array, filters: Array) -> Array:
    height, width, in_channels, out_channels = filters.shape
    windows = np.lib.stride_tricks.sliding_window_view(x, (height, width), axis=(1, 2))
    patches = windows.transpose(0, 1, 2, 4, 5, 3).reshape(-1, height * width * in_channels)
    y = patches @ filters.reshape(-1, out_channels)
    return y.reshape(*windows.shape[:3], out_channels)


def fast_conv_with_bug(x: Array, filters: Array) -> Array:
    height, width, in_channels, out_channels = filters.shape
    windows = np.lib.stride_tricks.sliding_window_view(x, (height, width), axis=(1, 2))
    patches = windows.reshape(-1, height * width * in_channels)
    y = patches @ filters.reshape(-1, out_channels)
    return y.reshape(*windows.shape[:3], out_channels)


def winograd_tile(d: Array, g: Array) -> tuple[Array, Array]:
    for_d = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
    for_g = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
    for_y = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])
    products = (for_d @ d @ for_d.T) * (for_g @ g @ for_g.T)
    return products, for_y @ products @ for_y.T


def tiles(rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    for _ in range(3):
        yield rng.permutation(16).reshape(4, 4) - 5.0, rng.permutation(9).reshape(3, 3) - 3.0


def products_and_convolution(d: Array, g: Array) -> tuple[Array, Array]:
    outputs = kl.conv2d(d[None, :, :, None], g[:, :, None, None])[0, :, :, 0]
    return winograd_tile(d, g)[0], outputs


def fast_conv_backward(upstream: Array, x: Array, filters: Array) -> tuple[Array, Array]:
    height, width, _, out_channels = filters.shape
    windows = np.lib.stride_tricks.sliding_window_view(x, (height, width), axis=(1, 2))
    windows = windows.transpose(0, 1, 2, 4, 5, 3)
    weights, dy = filters.reshape(-1, out_channels), upstream.reshape(-1, out_channels)
    dfilters = windows.reshape(len(dy), len(weights)).T @ dy
    dwindows, dx = (dy @ weights.T).reshape(windows.shape), np.zeros_like(x)
    rows, columns = upstream.shape[1:3]
    for i, j in np.ndindex(height, width):  # col2im, a tap at a time
        dx[:, i : i + rows, j : j + columns] += dwindows[:, :, :, i, j]
    return dx, dfilters.reshape(filters.shape)


EXERCISES = [
    Predict(
        "fast/patch-shape",
        "The size of the patches",
        predicted_shape,
        traps=[
            ((60, 45), "Both pictures' windows go in the one matrix."),
            ((120, 15), "A window is as deep as the input, so a row holds all of its channels."),
            ((240, 45), "With no padding, there are fewer windows than pixels."),
            ((120, 8), "That is the product's shape. The patches do not depend on the 8 filters."),
        ],
        hints=[
            "There is a row for each output pixel, in each picture.",
            "A row is as long as one filter has weights.",
        ],
    ),
    Forward(
        "fast/im2col",
        "Fix im2col without loops",
        fast_conv,
        op="conv2d",
        bug=fast_conv_with_bug,
        allow=PLAIN_OPS,
        hints=[
            "Print `windows.shape`. Where are the window's two axes, and where the channels?",
            "Transpose `windows` so that its last three axes are in the filters' order.",
        ],
        explanation="The view is free. It is the `reshape` that makes the copies.",
    ),
    Function(
        "fast/winograd",
        "Winograd in two dimensions",
        winograd_tile,
        cases=tiles,
        reference=products_and_convolution,
        mistakes=[
            (
                lambda d, g: winograd_tile(d, g[::-1, ::-1]),
                "The filter is flipped. The transform takes it as it is.",
            ),
            (
                lambda d, g: winograd_tile(d.T, g.T),
                "Rows and columns are swapped. Transform both ways with `M @ d @ M.T`.",
            ),
        ],
        allow=PLAIN_OPS,
        hints=[
            "`new_d` is a 4×4 matrix times `d`, whose first row is `[1, 0, -1, 0]`. The matrix "
            "for `g` is 4×3, and the one for the outputs is 2×4.",
            "`M @ d` transforms each column of `d`, and `M @ d @ M.T` then each row too.",
            "Multiply the two transformed 4×4 arrays cell by cell, with `*`.",
        ],
        explanation="That is 16 products, where four windows of nine would take 36.",
    ),
    Backward(
        "fast/backward",
        "The backward pass as matrix products",
        fast_conv_backward,
        op="conv2d",
        allow=PLAIN_OPS,
        hints=[
            "Reshape `upstream` into `dy`: a row for each window, and a column for each filter.",
            "The weights' gradient is `patches.T @ dy`, and the patches' is `dy @ weights.T`.",
            "Put each row of that back where its window lay. The windows overlap, so add.",
        ],
        explanation="Each of the two products is as much work as the whole forward pass.",
    ),
]
