import numpy as np

import kitlib as kl


def both_interleaved(x, filters):
    return np.concatenate([kl.conv2d(x[..., g::2], filters[..., g::2]) for g in (0, 1)], axis=3)


def still_interleaved(x, filters):
    halves = np.split(filters, 2, axis=3)
    return np.concatenate([kl.conv2d(x[..., g::2], halves[g]) for g in (0, 1)], axis=3)


WRONG = {
    "conv/shape": [
        ((2, 7, 11, 5), "stride 1"),
        ([2, 4, 6, 3], "one output channel"),
        ((2, 4, 7, 5), "entry 3"),
    ],
    "conv/port-weights": [
        (lambda w: w.reshape(*w.shape[2:], w.shape[1], w.shape[0]), "moves no weight"),
        (lambda w: np.transpose(w), "swaps the rows with the columns"),
    ],
    "conv/groups": [
        (still_interleaved, "dealt to the groups in turn"),
        (both_interleaved, "values in [brackets]"),
    ],
    "conv/forward": [
        (lambda x, w, strides: kl.conv2d(x, w[::-1, ::-1], strides), "kernel-flipped"),
        (lambda x, w, strides: kl.conv2d(x, w, strides[::-1]), "strides-swapped"),
        (lambda x, w, stride=1: x, "Keep the parameters"),
    ],
}
