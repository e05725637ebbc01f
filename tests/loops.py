"""The ops as plain loops over NHWC arrays, written without any of kitlib's code."""

import itertools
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


def pooling_windows(x, ksize, strides, padding, dilations=(1, 1)):
    """The output's shape, and for each of its cells the cells of x in its window, in order."""
    outputs, positions = window_positions(x.shape[1:3], ksize, strides, padding, dilations)
    windows = {}
    for n, k in np.ndindex(len(x), x.shape[3]):
        for r, c, _, _, row, column in positions:
            windows.setdefault((n, r, c, k), []).append((n, row, column, k))
    return (len(x), *outputs, x.shape[3]), windows


def max_pool2d(x, **geometry):
    """The maxima, and the cell that each came from: the first NaN, or else the first maximum."""
    shape, windows = pooling_windows(x, **geometry)
    y, sources = np.zeros(shape, x.dtype), {}
    for out, cells in windows.items():
        nans = [cell for cell in cells if x[cell] != x[cell]]
        sources[out] = nans[0] if nans else max(cells, key=x.__getitem__)
        y[out] = x[sources[out]]
    return y, sources


def avg_pool2d(x, **geometry):
    shape, windows = pooling_windows(x, **geometry)
    y = np.zeros(shape)
    for out, cells in windows.items():
        y[out] = sum(float(x[cell]) for cell in cells) / len(cells)
    return y


def _cubic(t, a):
    if t <= 1:
        return (a + 2) * t**3 - (a + 3) * t**2 + 1
    return a * t**3 - 5 * a * t**2 + 8 * a * t - 4 * a if t < 2 else 0


def resize_matrix(n, outputs, method, coordinates, antialias):
    """[outputs, n]: the weight of each input cell in each output cell, along one axis."""
    step = np.float32(n) / np.float32(outputs)
    if coordinates == "align_corners" and n > 1 and outputs > 1:
        step = np.float32(n - 1) / np.float32(outputs - 1)
    modern = coordinates == "half_pixel"
    width = max(float(step), 1) if antialias else 1
    matrix = np.zeros((outputs, n))
    for o in range(outputs):
        u = float(np.float32(o + 0.5) * step) - 0.5 if modern else float(np.float32(o) * step)
        for i in range(-2, 2 * n + 2):
            if method == "nearest":
                weight = i == math.floor(u if coordinates == "asymmetric" else u + 0.5)
            elif method == "area":
                start, stop = float(np.float32(o) * step), float(np.float32(o + 1) * step)
                weight = max(min(i + 1, stop) - max(i, start), 0)
            elif modern and not 0 <= i < n:
                weight = 0
            elif method == "bilinear":
                weight = max(1 - abs(i - u) / width, 0)
            else:
                weight = _cubic(abs(i - u) / width, -0.5 if modern else -0.75)
            matrix[o, min(max(i, 0), n - 1)] += weight
    return matrix / matrix.sum(1, keepdims=True)


def batch_norm(x, scale, offset, mean=None, variance=None, epsilon=1e-3):
    y, means, variances = np.zeros(x.shape), [], []
    for k in range(x.shape[-1]):
        values = x[..., k].astype(float).ravel().tolist()
        if mean is None:
            m = math.fsum(values) / len(values)
            squares = math.fsum((value - m) ** 2 for value in values)
            used, returned = squares / len(values), squares / max(len(values) - 1, 1)
        else:
            m, used, returned = float(mean[k]), float(variance[k]), float(variance[k])
        for pixel in np.ndindex(x.shape[:-1]):
            normal = (float(x[pixel][k]) - m) / math.sqrt(used + epsilon)
            y[pixel][k] = float(scale[k]) * normal + float(offset[k])
        means.append(m)
        variances.append(returned)
    return y, np.array(means), np.array(variances)


def gdn(x, beta, gamma, inverse):
    x, beta, gamma, y = x.astype(float), beta.astype(float), gamma.astype(float), np.zeros(x.shape)
    for *pixel, i in np.ndindex(x.shape):
        values = x[tuple(pixel)]
        root = math.sqrt(beta[i] + sum(gamma[j, i] * v * v for j, v in enumerate(values)))
        y[(*pixel, i)] = values[i] * root if inverse else values[i] / root
    return y


def space_to_depth(x, b):
    batch, rows, columns, channels = x.shape
    y = np.zeros((batch, rows // b, columns // b, channels * b * b), x.dtype)
    for n, r, c, k in np.ndindex(x.shape):
        y[n, r // b, c // b, (r % b * b + c % b) * channels + k] = x[n, r, c, k]
    return y


def _divide(a, b):
    if isinstance(a, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return a / b


SCATTER_RULES = {
    "scatter_update": lambda a, b: b,
    "scatter_add": lambda a, b: a + b,
    "scatter_sub": lambda a, b: a - b,
    "scatter_mul": lambda a, b: a * b,
    "scatter_div": _divide,
    "scatter_min": lambda a, b: b if b < a else a,
    "scatter_max": lambda a, b: b if b > a else a,
}


def wrapped(n, dtype):
    """A Python integer, wrapped round into an integer dtype's range."""
    limits = np.iinfo(dtype)
    return (n - limits.min) % 2**limits.bits + limits.min


def scatter(name, params, indices, updates):
    """One update at a time, in Python's numbers. Indices outside params are left out."""
    wide = {"f": float, "V": float, "c": complex}.get(params.dtype.kind, params.dtype)
    y = params.astype(wide)
    updates = np.broadcast_to(updates.astype(wide), indices.shape + params.shape[1:])
    for k, rest in itertools.product(np.ndindex(indices.shape), np.ndindex(params.shape[1:])):
        if 0 <= indices[k] < len(params):
            cell = (indices[k], *rest)
            value = SCATTER_RULES[name](y[cell].item(), updates[k + rest].item())
            y[cell] = wrapped(value, y.dtype) if y.dtype.kind in "iu" else value
    return y


def sparse_dense_matmul(indices, values, shape, b, adjoint_a, adjoint_b):
    b = b.astype(complex).T.conj() if adjoint_b else b.astype(complex)
    y = np.zeros((shape[adjoint_a], b.shape[1]), complex)
    for (i, k), value in zip(indices, values.astype(complex), strict=True):
        if adjoint_a:
            i, k, value = k, i, value.conjugate()
        y[i] += value * b[k]
    return y if values.dtype.kind == "c" else y.real


def cross_entropy(logits, labels):
    losses = np.zeros(labels.shape)
    for row in np.ndindex(labels.shape):
        z = logits[row].astype(float).tolist()
        z = [v - max(z) for v in z]
        losses[row] = math.log(math.fsum(map(math.exp, z))) - z[labels[row]]
    return losses
