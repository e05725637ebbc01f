import math

import numpy as np

from tests.validate.written.common import as_asked, channels_last, wide


def floats(x):
    return x.astype(np.float32) if x.dtype.kind in "iu" else x


def positions(n, size, coordinates):
    out = np.arange(size, dtype=np.float64)
    if coordinates == "align_corners" and size > 1:
        return out * (n - 1) / (size - 1)
    if coordinates == "half_pixel":
        return (out + 0.5) * n / size - 0.5
    return out * n / size


def nearest(x, size, coordinates):
    for axis in (-3, -2):
        u = positions(x.shape[axis], size[axis + 3], coordinates)
        picks = np.floor(u) if coordinates == "asymmetric" else np.floor(u + 0.5)
        x = np.take(x, picks.astype(int).clip(0, x.shape[axis] - 1), axis)
    return x


def nearest_short(x, size):
    height, width = x.shape[-3:-1]
    rows = (2 * np.arange(size[0]) + 1) * height // (2 * size[0])
    cols = (2 * np.arange(size[1]) + 1) * width // (2 * size[1])
    return x[..., rows[:, None], cols, :]


def bilinear_loops(x, size):
    x = floats(x)
    height, width, channels = x.shape[-3:]
    y = np.zeros((*x.shape[:-3], *size, channels), x.dtype)
    x = wide(x)
    for r in range(size[0]):
        for c in range(size[1]):
            u, v = (r + 0.5) * height / size[0] - 0.5, (c + 0.5) * width / size[1] - 0.5
            u, v = min(max(u, 0), height - 1), min(max(v, 0), width - 1)
            r0, c0 = math.floor(u), math.floor(v)
            r1, c1 = min(r0 + 1, height - 1), min(c0 + 1, width - 1)
            top = x[..., r0, c0, :] + (x[..., r0, c1, :] - x[..., r0, c0, :]) * (v - c0)
            bottom = x[..., r1, c0, :] + (x[..., r1, c1, :] - x[..., r1, c0, :]) * (v - c0)
            y[..., r, c, :] = top + (bottom - top) * (u - r0)
    return y


def bilinear_gather(x, size, coordinates):
    x = floats(x)
    y = wide(x)
    for axis in (-3, -2):
        n = x.shape[axis]
        u = positions(n, size[axis + 3], coordinates).clip(0, n - 1)
        low = u.astype(int)
        t = (u - low).astype(y.dtype).reshape(-1, *[1] * (-1 - axis))
        y = (1 - t) * np.take(y, low, axis) + t * np.take(y, np.minimum(low + 1, n - 1), axis)
    return y.astype(x.dtype)


def keys(t, a):
    t = abs(t)
    if t <= 1:
        return ((a + 2) * t - (a + 3)) * t * t + 1
    return ((a * t - 5 * a) * t + 8 * a) * t - 4 * a if t < 2 else 0


def weights(n, size, method, coordinates, antialias):
    """[size, n]: how much of each input cell goes into each output."""
    matrix = np.zeros((size, n))
    a = -0.5 if coordinates == "half_pixel" else -0.75
    drop = coordinates == "half_pixel"
    stretch = max(n / size, 1) if antialias else 1
    ratio = (n - 1) / (size - 1) if coordinates == "align_corners" and size > 1 else n / size
    for o, u in enumerate(positions(n, size, coordinates)):
        if method == "area":
            for i in range(math.floor(o * ratio), math.ceil((o + 1) * ratio)):
                matrix[o, min(i, n - 1)] += min(i + 1, (o + 1) * ratio) - max(i, o * ratio)
            matrix[o, 0] += ratio == 0
            continue
        for i in range(math.floor(u - 2 * stretch), math.ceil(u + 2 * stretch) + 1):
            t = (i - u) / stretch
            if 0 <= i < n or not drop:
                tap = keys(t, a) if method == "bicubic" else max(1 - abs(t), 0)
                matrix[o, min(max(i, 0), n - 1)] += tap
    return matrix / matrix.sum(axis=1, keepdims=True)


def by_matrices(x, size, method, coordinates, antialias, data_format):
    if x.ndim == 3:
        return by_matrices(x[None], size, method, coordinates, antialias, data_format)[0]
    x = channels_last(x, data_format)
    if method == "nearest":
        return as_asked(nearest(x, size, coordinates), data_format)
    x = floats(x)
    rows, cols = (weights(x.shape[a + 1], size[a], method, coordinates, antialias) for a in (0, 1))
    y = np.einsum("oh,nhwc->nowc", rows.astype(wide(x).dtype), wide(x))
    y = np.einsum("pw,nowc->nopc", cols.astype(y.dtype), y)
    return as_asked(y.astype(x.dtype), data_format)


def bilinear_backward(dy, x, size, coordinates):
    dx = wide(dy)
    for axis in (-3, -2):
        n = x.shape[axis]
        u = positions(n, size[axis + 3], coordinates).clip(0, n - 1)
        low = u.astype(int)
        t = (u - low).astype(dx.dtype)
        moved = np.moveaxis(dx, axis, -1)
        dx = np.zeros((*moved.shape[:-1], n), dx.dtype)
        np.add.at(dx, (..., low), moved * (1 - t))
        np.add.at(dx, (..., np.minimum(low + 1, n - 1)), moved * t)
        dx = np.moveaxis(dx, -1, axis)
    return dx.astype(x.dtype)
