import itertools

import numpy as np

from tests.validate.written.common import as_asked, channels_last, plan, wide


def lowest(x):
    return np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf


def windows(x, ksize, strides, padding):
    """Each output's row and column, and the cells of x that it covers."""
    (kh, kw), (sh, sw) = ksize, strides
    (top, _, oh), (left, _, ow) = plan(x.shape[1:3], (kh, kw), (sh, sw), (1, 1), padding)
    cells = []
    for r, c in itertools.product(range(oh), range(ow)):
        r0, c0 = r * sh - top, c * sw - left
        cells.append((r, c, np.s_[:, max(r0, 0) : r0 + kh, max(c0, 0) : c0 + kw]))
    return (len(x), oh, ow, x.shape[3]), cells


def max_by_window(x, ksize, strides, padding):
    shape, cells = windows(x, ksize, strides, padding)
    y = np.empty(shape, x.dtype)
    for r, c, window in cells:
        y[:, r, c] = np.max(x[window], axis=(1, 2))
    return y


def average_by_window(x, ksize, strides, padding):
    shape, cells = windows(x, ksize, strides, padding)
    y = np.empty(shape, x.dtype)
    for r, c, window in cells:
        y[:, r, c] = wide(x[window]).mean(axis=(1, 2))
    return y


def shifted(x, ksize, strides, padding, dilations, fill):
    """[taps, n, rows, columns, channels]: what each cell of the window sees."""
    (sh, sw), (dh, dw) = strides, dilations
    rows, cols = plan(x.shape[1:3], ksize, (sh, sw), (dh, dw), padding)
    padded = np.pad(x, ((0, 0), rows[:2], cols[:2], (0, 0)), constant_values=fill)
    offsets = itertools.product(range(ksize[0]), range(ksize[1]))
    views = [padded[:, i * dh :: sh, j * dw :: sw] for i, j in offsets]
    return np.stack([view[:, : rows[2], : cols[2]] for view in views])


def max_by_slices(x, ksize, strides, padding, data_format, dilations):
    x = channels_last(x, data_format)
    y = shifted(x, ksize, strides, padding, dilations, lowest(x)).max(axis=0)
    return as_asked(y, data_format)


def average_by_slices(x, ksize, strides, padding, data_format, dilations):
    x = channels_last(x, data_format)
    total = shifted(wide(x), ksize, strides, padding, dilations, 0).sum(axis=0)
    count = shifted(np.ones_like(wide(x)), ksize, strides, padding, dilations, 0).sum(axis=0)
    return as_asked((total / count).astype(x.dtype), data_format)


def argmax_loops(x, ksize, strides, padding, include_batch_in_index=False):
    n, height, width, channels = x.shape
    rows, cols = plan((height, width), ksize, strides, (1, 1), padding)
    (top, _, oh), (left, _, ow) = rows, cols
    y = np.zeros((n, oh, ow, channels), x.dtype)
    indices = np.zeros(y.shape, np.int64)
    for b, r, c, k in np.ndindex(y.shape):
        best, at = -np.inf, None
        for i in range(ksize[0]):
            for j in range(ksize[1]):
                row, col = r * strides[0] + i - top, c * strides[1] + j - left
                if 0 <= row < height and 0 <= col < width:
                    value = x[b, row, col, k]
                    if at is None or value > best or (value != value and best == best):
                        best, at = value, (row * width + col) * channels + k
        if include_batch_in_index:
            at += b * height * width * channels
        y[b, r, c, k], indices[b, r, c, k] = best, at
    return y, indices


def max_loops(x, ksize, strides):
    n, height, width, channels = x.shape
    oh, ow = (height - ksize[0]) // strides[0] + 1, (width - ksize[1]) // strides[1] + 1
    y = np.zeros((n, oh, ow, channels), x.dtype)
    for b, r, c, k in np.ndindex(y.shape):
        best = -np.inf
        for row in range(r * strides[0], min(r * strides[0] + ksize[0], height)):
            for col in range(c * strides[1], min(c * strides[1] + ksize[1], width)):
                value = x[b, row, col, k]
                if value > best or value != value:
                    best = value
        y[b, r, c, k] = best
    return y


def argmax_by_window(x, ksize, strides, padding, data_format):
    numbers = np.arange(np.prod(x.shape[1:])).reshape(1, *x.shape[1:])
    numbers = channels_last(np.broadcast_to(numbers, x.shape), data_format)
    x = channels_last(x, data_format)
    shape, cells = windows(x, ksize, strides, padding)
    y, indices = np.empty(shape, x.dtype), np.empty(shape, np.int64)
    for r, c, window in cells:
        flat = (len(x), x[window].shape[1] * x[window].shape[2], x.shape[3])
        winner = x[window].reshape(flat).argmax(axis=1)[:, None]
        y[:, r, c] = np.take_along_axis(x[window].reshape(flat), winner, 1)[:, 0]
        indices[:, r, c] = np.take_along_axis(numbers[window].reshape(flat), winner, 1)[:, 0]
    return as_asked(y, data_format), as_asked(indices, data_format)


def unpool(values, indices, output_shape, include_batch_in_index):
    y = np.zeros(np.prod(output_shape), wide(values).dtype)
    if not include_batch_in_index:
        indices = indices + np.arange(len(values)).reshape(-1, 1, 1, 1) * np.prod(output_shape[1:])
    np.add.at(y, indices, wide(values))
    return y.reshape(output_shape).astype(values.dtype)


def max_backward(dy, x, ksize, strides, padding):
    dx = np.zeros_like(wide(x))
    for r, c, window in windows(x, ksize, strides, padding)[1]:
        mask = x[window] == x[window].max(axis=(1, 2), keepdims=True)
        mask |= np.isnan(x[window])
        flat = mask.reshape(len(x), mask.shape[1] * mask.shape[2], x.shape[3])
        mask = mask & (flat.cumsum(axis=1) == 1).reshape(mask.shape)
        dx[window] += mask * wide(dy)[:, r, c, None, None]
    return dx.astype(x.dtype)


def max_backward_by_index(dy, x, ksize, strides, padding, data_format):
    _, indices = argmax_by_window(x, ksize, strides, padding, data_format)
    return unpool(dy, indices, x.shape, False)


def average_backward(dy, x, ksize, strides, padding):
    dx = np.zeros_like(wide(x))
    for r, c, window in windows(x, ksize, strides, padding)[1]:
        count = dx[window].shape[1] * dx[window].shape[2]
        dx[window] += wide(dy)[:, r, c, None, None] / count
    return dx.astype(x.dtype)
