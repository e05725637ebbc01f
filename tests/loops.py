"""The ops as plain loops over NHWC arrays, written without any of kitlib's code."""

import math

import numpy as np


def window_positions(sizes, kernel, strides, padding, dilations):
    """The output's size, and every (output row, column, tap row, column, input row, column)."""
    outputs, axes = [], []
    for axis in range(2):
        n, k, s, d = sizes[axis], kernel[axis], strides[axis], dilations[axis]
        span = (k - 1) * d + 1
        if padding == "SAME":
            count = math.ceil(n / s)
            before = max((count - 1) * s + span - n, 0) // 2
        else:
            before, after = (0, 0) if padding == "VALID" else padding[axis]
            count = len(range(0, n + before + after - span + 1, s))
        outputs.append(count)
        cells = [(o, t, o * s + t * d - before) for o in range(count) for t in range(k)]
        axes.append([(o, t, i) for o, t, i in cells if 0 <= i < n])
    return outputs, [(r, c, i, j, y, x) for r, i, y in axes[0] for c, j, x in axes[1]]


def _products(x_shape, w_shape, strides=(1, 1), padding="VALID", dilations=(1, 1), groups=1):
    """The output's shape, and the (output, input, filter) indices of each block of products."""
    outputs, positions = window_positions(x_shape[1:3], w_shape[:2], strides, padding, dilations)
    ins, outs = w_shape[2], w_shape[3] // groups
    products = []
    for g in range(groups):
        k, o = slice(g * ins, (g + 1) * ins), slice(g * outs, (g + 1) * outs)
        for r, c, i, j, y, x in positions:
            products.append((np.s_[:, r, c, o], np.s_[:, y, x, k], np.s_[i, j, :, o]))
    return (x_shape[0], *outputs, w_shape[3]), products


def conv2d(x, w, **geometry):
    shape, products = _products(x.shape, w.shape, **geometry)
    x, w, y = x.astype(float), w.astype(float), np.zeros(shape)
    for out, cell, tap in products:
        y[out] += x[cell] @ w[tap]
    return y


def conv2d_backprop_input(sizes, w, dy, **geometry):
    w, dy, dx = w.astype(float), dy.astype(float), np.zeros(sizes)
    for out, cell, tap in _products(sizes, w.shape, **geometry)[1]:
        dx[cell] += dy[out] @ w[tap].T
    return dx


def conv2d_backprop_filter(x, sizes, dy, **geometry):
    x, dy, dw = x.astype(float), dy.astype(float), np.zeros(sizes)
    for out, cell, tap in _products(x.shape, sizes, **geometry)[1]:
        dw[tap] += x[cell].T @ dy[out]
    return dw


def conv2d_transpose(x, w, strides=(1, 1), padding="VALID", dilations=(1, 1), groups=1):
    """Stamp the filters on a large canvas, then crop it."""
    x, w = x.astype(float), w.astype(float)
    crops = []
    for axis in range(2):
        n, s = x.shape[1 + axis], strides[axis]
        span = (w.shape[axis] - 1) * dilations[axis] + 1
        if padding == "SAME":
            start = max(span - s, 0) // 2
            crops.append(slice(start, start + n * s))
        elif padding == "VALID":
            crops.append(slice(0, n * s + max(span - s, 0)))
        else:
            crops.append(slice(padding[axis][0], (n - 1) * s + span - padding[axis][1]))
    outs, ins = w.shape[2], w.shape[3] // groups
    room = [x.shape[1 + a] * strides[a] + w.shape[a] * dilations[a] for a in range(2)]
    canvas = np.zeros((len(x), *room, outs * groups))
    for r, c, i, j, g in np.ndindex(*x.shape[1:3], *w.shape[:2], groups):
        k, o = slice(g * ins, (g + 1) * ins), slice(g * outs, (g + 1) * outs)
        row, column = r * strides[0] + i * dilations[0], c * strides[1] + j * dilations[1]
        canvas[:, row, column, o] += x[:, r, c, k] @ w[i, j, :, k].T
    return canvas[:, crops[0], crops[1]]
