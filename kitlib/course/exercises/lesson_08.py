"""The backward pass of a convolution."""

import numpy as np

import kitlib as kl
from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Backward, Forward, Predict


def predicted_dx() -> list[float]:
    w, dy = np.array([1.0, 2, 3]).reshape(1, 3, 1, 1), np.array([10.0, 1]).reshape(1, 1, 2, 1)
    return kl.conv2d_backprop_input((1, 1, 5, 1), w, dy, strides=2).ravel().tolist()


def bias_backward(
    upstream: np.ndarray, x: np.ndarray, bias: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    all_but_channels = tuple(range(x.ndim - 1))
    return upstream, upstream.sum(axis=all_but_channels)


def input_gradient(input_sizes: tuple[int, ...], filters: np.ndarray, dy: np.ndarray) -> np.ndarray:
    height, width, _, _ = filters.shape
    backwards = filters[::-1, ::-1].transpose(0, 1, 3, 2)  # from out channels to in channels
    return kl.conv2d(dy, backwards, padding=(height - 1, width - 1))


def input_gradient_with_bug(
    input_sizes: tuple[int, ...], filters: np.ndarray, dy: np.ndarray
) -> np.ndarray:
    height, width, _, _ = filters.shape
    backwards = filters.transpose(0, 1, 3, 2)  # from out channels to in channels
    return kl.conv2d(dy, backwards, padding=(height - 1, width - 1))


def conv_backward(
    upstream: np.ndarray, x: np.ndarray, filters: np.ndarray, strides: tuple[int, int] = (1, 1)
) -> tuple[np.ndarray, np.ndarray]:
    dx, dw = np.zeros_like(x), np.zeros_like(filters)
    _, rows, columns, _ = upstream.shape
    for i, j in np.ndindex(filters.shape[:2]):
        down = slice(i, i + rows * strides[0], strides[0])  # the cells under this tap
        across = slice(j, j + columns * strides[1], strides[1])
        dx[:, down, across] += upstream @ filters[i, j].T
        dw[i, j] = np.einsum("nrck,nrco->ko", x[:, down, across], upstream)
    return dx, dw


EXERCISES = [
    Predict(
        "conv-backward/by-hand",
        "An input gradient by hand",
        predicted_dx,
        traps=[
            ([10, 20, 1, 2, 3], "The middle cell is in both windows, so its two gradients add."),
            ([10, 20, 30, 2, 3], "The middle cell is in the second window too. Add that in."),
            ([30, 20, 13, 2, 1], "Each cell is multiplied by the weight that lay on it: no flip."),
            ([10, 21, 32, 3, 0], "That is a stride of 1. The second window starts on cell 2."),
        ],
        hints=[
            "The first window covers cells 0 to 2, and the second covers cells 2 to 4.",
            "Each window sends back the filter times its own upstream value.",
        ],
    ),
    Backward(
        "conv-backward/bias",
        "The gradient of a bias",
        bias_backward,
        op="bias_add",
        allow=PLAIN_OPS,
        where=lambda x: x.ndim >= 2,
        hints=[
            "The slope of a sum is 1 for both of its terms, so `x` gets the upstream unchanged.",
            "`bias[k]` is used at every position of every picture. Sum over all axes but the last.",
        ],
        explanation="It is a sum and not a mean. Any averaging is the loss's business.",
    ),
    Forward(
        "conv-backward/as-convolution",
        "Fix an input gradient",
        input_gradient,
        op="conv2d_backprop_input",
        bug=input_gradient_with_bug,
        allow=["conv2d", *PLAIN_OPS],
        hints=[
            "With a single 1 in `dy`, `dx` should be a copy of the filter. What does this give?",
            "`conv2d` leaves a copy turned by half a turn, so turn the filter first.",
        ],
        explanation="A pixel lies under the first tap of the last window that covers it.",
    ),
    Backward(
        "conv-backward/both",
        "Write both gradients",
        conv_backward,
        op="conv2d",
        hints=[
            "Start from zeros in the shapes of `x` and `filters`, and only ever add to them.",
            "For output `(r, c)` and tap `(i, j)`, the pixel is in row `r * strides[0] + i` and "
            "column `c * strides[1] + j`. Call it `x[:, row, column]`: it is `[batch, in]`.",
            "With `dy = upstream[:, r, c]`, that pixel gets `dy @ filters[i, j].T`, and the tap "
            "gets `x[:, row, column].T @ dy`.",
        ],
        explanation="Each tap is one matrix product forwards, and two backwards.",
    ),
]
