"""Softmax cross entropy and precision."""

from collections.abc import Iterator

import numpy as np

from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Backward, Forward, Predict
from kitlib.devices.arrays import Array


def predicted_total() -> int:
    total = np.float16(0)
    for _ in range(10_000):
        total += np.float16(0.25)
    return int(total)


def half_matmul(a: Array, b: Array) -> Array:
    y = np.zeros((len(a), b.shape[1]), np.float32)
    for k in range(len(b)):
        y += np.outer(a[:, k].astype(np.float32), b[k].astype(np.float32))
    return y.astype(a.dtype)


def half_matmul_with_bug(a: Array, b: Array) -> Array:
    y = np.zeros((len(a), b.shape[1]), a.dtype)
    for k in range(len(b)):
        y += np.outer(a[:, k], b[k])
    return y


def products_round_little(a: Array, b: Array) -> bool:
    """The task is about the running total, so products in float16 must do no harm."""
    return a.ndim == b.ndim == 2 and all(((x == x.round()) & (abs(x) <= 32)).all() for x in (a, b))


def long_rows() -> Iterator[dict[str, Array]]:
    """With terms of one sign, rounding each product costs no more than rounding their sum."""
    rng = np.random.default_rng(14)
    for length in (3, 40, 300, 3000):
        a, b = (
            rng.uniform(0.5, 2, shape).astype(np.float16) for shape in [(2, length), (length, 3)]
        )
        yield {"a": a, "b": b}


def safe_softmax(logits: Array, axis: int = -1) -> Array:
    weights = np.exp(logits - logits.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def cross_entropy_backward(upstream: Array, logits: Array, labels: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    slopes = weights / weights.sum(axis=1, keepdims=True)
    slopes[np.arange(len(labels)), labels] -= 1
    return upstream[:, None] * slopes


EXERCISES = [
    Predict(
        "precision/stall",
        "Where does it stall?",
        predicted_total,
        traps=[
            (2500, "That is the true sum. Can float16 still add 0.25 to a total that large?"),
            (2048, "That is where adding 1 stalls. A smaller term is lost sooner."),
            (1024, "It stalls as soon as the term is only half of the gap between neighbours."),
            (256, "From 256 up the gap is 0.25, so each addition is still exact."),
        ],
        hints=[
            "Adding 1 stalled at 2,048, where float16 numbers become 2 apart.",
            "Halve the total, and the gap halves. Where does the gap become 0.5?",
        ],
        explanation="A float16 total stalls after about 2,048 equal terms, whatever their size.",
    ),
    Forward(
        "precision/accumulate",
        "Fix a half-precision product",
        half_matmul,
        op="matmul",
        bug=half_matmul_with_bug,
        dtypes=["float16"],
        where=products_round_little,
        cases=list(long_rows()),
        strict=["dtype"],
        allow=PLAIN_OPS,
        hints=[
            "What is the dtype of the running total? And of each product?",
            "Convert to float32 before you multiply, and back to float16 once, at the end.",
        ],
        explanation="The product of two float16 numbers is exact in float32.",
    ),
    Forward(
        "loss/softmax",
        "Write a safe softmax",
        safe_softmax,
        op="softmax",
        cases=[{"logits": np.array([[1000, 1001], [-1000, -1002]], np.float32)}],
        hints=[
            "Subtract the maximum before `np.exp`: each row's own, and not the whole array's.",
            "Give `max` and `sum` both `axis` and `keepdims=True`, so that the result broadcasts.",
        ],
    ),
    Backward(
        "loss/backward",
        "The backward pass of the loss",
        cross_entropy_backward,
        op="sparse_softmax_cross_entropy",
        allow=["softmax", *PLAIN_OPS],
        where=lambda logits: logits.ndim == 2,
        hints=[
            "The loss is log Σ exp(z) − z[label]. The slope of the first part is softmax(z).",
            "The second part takes 1 from the slope at the label, and nothing elsewhere.",
            "Multiply each row by its own `upstream`. Nothing is divided by the batch size.",
        ],
        explanation="The slope is the probabilities minus the truth, so it lies between −1 and 1.",
    ),
]
