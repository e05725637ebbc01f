import numpy as np

import kitlib as kl
from kitlib.course.exercises.lesson_13 import keep_largest_with_bugs


def still_wraps(params, indices, updates):
    y = params.copy()
    np.maximum.at(y, indices, updates)
    return y


def still_overwrites(params, indices, updates):
    if (indices < 0).any():
        raise ValueError("an index is out of range")
    return keep_largest_with_bugs(params, indices, updates)


def overwrites_db(upstream, a, b):
    db = np.zeros_like(b)
    db[a.indices[:, 1]] += a.values[:, None] * upstream[a.indices[:, 0]]
    return (upstream[a.indices[:, 0]] * b[a.indices[:, 1]]).sum(axis=1), db


def dense_gradient(upstream, a, b):
    return upstream @ b.T, kl.sparse_dense_matmul(a, upstream, adjoint_a=True)


WRONG = {
    "scatter/predict": [([10, 20, 5, 4], "Both updates"), ((10, 60, 5, 1), "last update")],
    "scatter/max": [(still_wraps, "index-wraps"), (still_overwrites, "duplicates-overwritten")],
    "scatter/backward": [
        (lambda dy, params, indices, updates: (dy, dy[indices]), "negated"),
        (lambda dy, params, indices, updates: (dy, -dy), "gradient of updates"),
    ],
    "sparse/backward": [(overwrites_db, "gradient of b"), (dense_gradient, "shape")],
}
