"""Gradients, and how to check them."""

import numpy as np

import kitlib as kl
from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Backward, Predict


def predicted_gradient() -> list[float]:
    x, scale = kl.constant([[1.0, 2], [3, 4]]), kl.constant([5.0, 6])
    (gradient,) = kl.gradients(x * scale, scale, np.array([[1, 0], [2, -1]], np.float32))
    return kl.to_numpy(gradient).tolist()


def maximum_backward(
    upstream: np.ndarray, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    dx = np.where(x >= y, upstream, 0)
    dy = np.where(x >= y, 0, upstream)
    return dx, dy


def maximum_backward_with_bug(
    upstream: np.ndarray, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    dx = np.where(x >= y, upstream, 0)
    dy = np.where(y >= x, upstream, 0)
    return dx, dy


def reciprocal_backward(upstream: np.ndarray, x: np.ndarray) -> np.ndarray:
    return upstream * np.conj(-1 / x**2)


def sum_to(gradient: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    added = tuple(range(gradient.ndim - len(shape)))
    stretched = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return gradient.sum(axis=added).sum(axis=stretched, keepdims=True)


def multiply_backward(
    upstream: np.ndarray, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return sum_to(upstream * y, x.shape), sum_to(upstream * x, y.shape)


EXERCISES = [
    Predict(
        "gradients/by-hand",
        "A gradient by hand",
        predicted_gradient,
        traps=[
            ([4, 6], "That is the gradient for an upstream of ones. Multiply by the upstream."),
            ([3, -1], "That would be right for `x + scale`. In a product, the slope is `x`."),
            ([1, 2], "That sums along each row. Each scale is used down a column."),
            ([15, -6], "The slope of `x * scale` with respect to `scale` is `x`, not `scale`."),
            ([[1, 0], [6, -4]], "A gradient has its input's shape. Sum over the repeats."),
        ],
        hints=[
            "`scale[0]` is used twice: it multiplies 1 and it multiplies 3.",
            "Multiply the upstream by `x`, cell by cell, and add up each column.",
        ],
    ),
    Backward(
        "gradients/maximum",
        "Fix the gradient of a maximum",
        maximum_backward,
        op="maximum",
        bug=maximum_backward_with_bug,
        where=lambda x, y: x.shape == y.shape,
        allow=PLAIN_OPS,
        hints=[
            "Which of the two conditions hold where `x` equals `y`?",
            "In a tie, the first argument takes the whole gradient and the second gets none.",
        ],
        explanation="Random floats hardly ever tie. Real ones do: after a ReLU, many are 0.",
    ),
    Backward(
        "gradients/complex",
        "A rule for complex numbers too",
        reciprocal_backward,
        op="reciprocal",
        dtypes=("float64", "complex128"),
        allow=PLAIN_OPS,
        hints=[
            "Multiply the upstream by the derivative. That is enough for real numbers.",
            "Apply `np.conj` to the derivative, and not to the upstream.",
        ],
    ),
    Backward(
        "gradients/multiply",
        "Unbroadcast a product",
        multiply_backward,
        op="multiply",
        allow=PLAIN_OPS,
        strict=["scalar"],
        hints=[
            "Before any summing, the gradients are `upstream * y` and `upstream * x`.",
            "Write a helper that sums a gradient down to a shape. First sum away the leading axes "
            "that the input never had.",
            "Then sum over each axis where the input has size 1, with `keepdims=True`.",
        ],
        explanation="That one helper serves every op that broadcasts.",
    ),
]
