"""Plain loops that say which cells meet, as the reference for the explorer."""

import itertools

import numpy as np


def same(n, kernel, stride, dilation=1):
    total = max(0, (-(-n // stride) - 1) * stride + (kernel - 1) * dilation + 1 - n)
    return total // 2, total - total // 2


def pads(padding, size, kernel, stride=1, dilation=1):
    if padding == "SAME":
        return [same(n, k, stride, dilation) for n, k in zip(size, kernel, strict=True)]
    if padding == "VALID":
        return [(0, 0), (0, 0)]
    return [(padding, padding)] * 2 if isinstance(padding, int) else padding


def conv_pairs(index, filter_shape, stride, dilation, padding):
    """The (x index, filter index) of each product in one NHWC output. Padding is out of range."""
    n, i, j, o = index
    (top, _), (left, _) = padding
    return [
        ((n, i * stride + u * dilation - top, j * stride + v * dilation - left, c), (u, v, c, o))
        for u, v, c in itertools.product(*map(range, filter_shape[:3]))
    ]


def padded_value(x, index):
    return x[index] if all(0 <= i < n for i, n in zip(index, x.shape, strict=True)) else 0


def loop_conv(x, w, stride=1, top=0, bottom=0):
    """A learner's convolution of one plane."""
    x = np.pad(x, ((top, bottom), (0, 0)))
    y = np.zeros([(n - k) // stride + 1 for n, k in zip(x.shape, w.shape, strict=True)])
    for i, j in np.ndindex(y.shape):
        for u, v in np.ndindex(w.shape):
            y[i, j] += x[i * stride + u, j * stride + v] * w[u, v]
    return y


def loop_max_pool(x, ksize=3, stride=2, padding=1):
    """A learner's pooling, whose comparisons ignore NaN. Returns the values and their places."""
    shape = [(n + 2 * padding - ksize) // stride + 1 for n in x.shape]
    y, where = np.full(shape, -np.inf), np.zeros(shape, np.int64)
    for i, j in np.ndindex(y.shape):
        for u, v in np.ndindex(ksize, ksize):
            r, c = i * stride + u - padding, j * stride + v - padding
            if 0 <= r < x.shape[0] and 0 <= c < x.shape[1] and x[r, c] > y[i, j]:
                y[i, j], where[i, j] = x[r, c], r * x.shape[1] + c
    return y, where
