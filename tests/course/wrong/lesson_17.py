import numpy as np

import kitlib as kl


def checking(**options):
    pointwise = {"where": lambda filters: filters.shape[:2] == (1, 1)}
    return lambda kernel: kl.check(kernel, "conv2d", **pointwise, **options)


def whole_tiles_only(upstream, a, b):
    rows = len(a) // 32 * 32 or len(a)
    return upstream @ b.T, a[:rows].T @ upstream[:rows]


def trying(shape, low, compare=np.array_equal):
    x = np.random.default_rng(0).uniform(low, 1, shape).astype(np.float32)
    return lambda pool: compare(pool(x), kl.max_pool2d(x, 2, 2))


WRONG = {
    "validate/bound": [(10, "magnitudes"), (274, "√K")],
    "validate/options": [
        (checking(only={"data_format": ["NCHW"]}), "never tried in float16"),
        (checking(), "given NHWC"),
    ],
    "validate/unnamed": [
        (whole_tiles_only, "33"),
        (lambda dy, a, b: (dy @ b.T, dy.T @ a), "shape"),
    ],
    "validate/own-test": [
        (trying((3, 7, 10, 2), 0), "starts its maximum at 0"),
        (trying((3, 8, 10, 2), -9), "last partial window"),
        (trying((1, 7, 10, 2), -9), "first picture"),
        (trying((3, 7, 10, 2), -9, np.allclose), "wrong shape too"),
    ],
}
