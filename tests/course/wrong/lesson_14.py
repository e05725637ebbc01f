import numpy as np

import kitlib as kl
from kitlib.course.exercises.lesson_14 import half_matmul_with_bug


def unshifted(logits, axis=-1):
    return np.exp(logits) / np.exp(logits).sum(axis, keepdims=True)


def one_maximum(logits, axis):
    return unshifted(logits - logits.max(initial=-np.inf), axis)


def averaged(upstream, logits, labels):
    slopes = kl.softmax(logits) - np.eye(logits.shape[1], dtype="f")[labels]
    return upstream[:, None] * slopes / max(len(labels), 1)


def overflows(upstream, logits, labels):
    return upstream[:, None] * (unshifted(logits) - np.eye(logits.shape[1], dtype="f")[labels])


WRONG = {
    "precision/stall": [(2500, "true sum"), (2048.0, "lost sooner")],
    "precision/accumulate": [
        (lambda a, b: half_matmul_with_bug(a, b), "half-accumulation"),
        (lambda a, b: a.astype(np.float32) @ b.astype(np.float32), "wrong-dtype"),
    ],
    "loss/softmax": [
        (unshifted, "softmax-overflow"),
        (one_maximum, "nan"),
        (lambda logits, axis: kl.softmax(logits), "axis"),
    ],
    "loss/backward": [(averaged, "loss-averaged"), (overflows, "softmax-overflow")],
}
