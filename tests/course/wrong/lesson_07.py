import numpy as np


def shared(upstream, x, y):
    half = (x == y) * upstream / 2
    return (x > y) * upstream + half, (y > x) * upstream + half


def leading_axes_only(upstream, x, y):
    pairs = (upstream * y, x), (upstream * x, y)
    return [gradient.sum(tuple(range(gradient.ndim - a.ndim))) for gradient, a in pairs]


WRONG = {
    "gradients/by-hand": [
        ([4, 6], "upstream of ones"),
        (np.array([[1, 0], [6, -4]]), "Sum over the repeats"),
        ([7, 4], "entry 2"),
    ],
    "gradients/maximum": [
        (shared, "tie-gradient-shared"),
        (lambda upstream, x, y: (upstream * (x >= y), upstream * (y >= x)), "tie-gradient-copied"),
    ],
    "gradients/complex": [
        (lambda upstream, x: -upstream / x**2, "gradient-not-conjugated"),
        (lambda upstream, x: np.conj(-1 / x**2), "upstream"),
    ],
    "gradients/multiply": [
        (lambda upstream, x, y: (upstream * y, upstream * x), "gradient-not-unbroadcast"),
        (leading_axes_only, "gradient-not-unbroadcast"),
    ],
}
