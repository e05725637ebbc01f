import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.validate.written.common import as_asked, channels_last, nhwc_shape, plan, wide


def shortest(x, w):
    kh, kw = w.shape[:2]
    windows = sliding_window_view(wide(x), (kh, kw), axis=(1, 2))
    return np.einsum("nhwcij,ijco->nhwo", windows, wide(w)).astype(x.dtype)


def seven_loops(x, w, strides, padding):
    n, height, width, cin = x.shape
    kh, kw, _, cout = w.shape
    sh, sw = strides
    (top, _, oh), (left, _, ow) = plan((height, width), (kh, kw), (sh, sw), (1, 1), padding)
    y = np.zeros((n, oh, ow, cout), x.dtype)
    x, w = wide(x), wide(w)
    for b in range(n):
        for r in range(oh):
            for c in range(ow):
                for o in range(cout):
                    total = x.dtype.type(0)
                    for i in range(kh):
                        for j in range(kw):
                            for k in range(cin):
                                row, col = r * sh + i - top, c * sw + j - left
                                if 0 <= row < height and 0 <= col < width:
                                    total += x[b, row, col, k] * w[i, j, k, o]
                    y[b, r, c, o] = total
    return y


def patches(x, w, strides=(1, 1), padding="VALID"):
    kh, kw, _, cout = w.shape
    sh, sw = strides
    (top, bottom, oh), (left, right, ow) = plan(x.shape[1:3], (kh, kw), (sh, sw), (1, 1), padding)
    padded = np.pad(wide(x), ((0, 0), (top, bottom), (left, right), (0, 0)))
    y = np.zeros((len(x), oh, ow, cout), dtype=x.dtype)
    for r in range(oh):
        for c in range(ow):
            patch = padded[:, r * sh : r * sh + kh, c * sw : c * sw + kw]
            y[:, r, c] = np.tensordot(patch, wide(w), 3)
    return y


def im2col(x, w, strides, padding, data_format, dilations):
    x = channels_last(x, data_format)
    kh, kw, cin, cout = w.shape
    (sh, sw), (dh, dw) = strides, dilations
    rows, cols = plan(x.shape[1:3], (kh, kw), (sh, sw), (dh, dw), padding)
    padded = np.pad(wide(x), ((0, 0), rows[:2], cols[:2], (0, 0)))
    r = np.arange(rows[2])[:, None, None, None] * sh + np.arange(kh)[:, None] * dh
    c = np.arange(cols[2])[:, None, None] * sw + np.arange(kw) * dw
    matrix = padded[:, r, c].reshape(-1, kh * kw * cin)
    y = matrix @ wide(w).reshape(kh * kw * cin, cout)
    return as_asked(y.reshape(len(x), rows[2], cols[2], cout).astype(x.dtype), data_format)


def taps(kernel, strides, dilations, oh, ow):
    """For each tap, the cells of the padded image that it reads."""
    (sh, sw), (dh, dw) = strides, dilations
    for i, j in itertools.product(range(kernel[0]), range(kernel[1])):
        rows = slice(i * dh, i * dh + oh * sh, sh)
        cols = slice(j * dw, j * dw + ow * sw, sw)
        yield i, j, (slice(None), rows, cols)


def grouped(x, groups):
    return x.reshape(*x.shape[:-1], groups, x.shape[-1] // groups)


def ungrouped(x):
    return x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])


def by_taps(x, w, strides, padding, data_format, dilations, groups):
    x = channels_last(x, data_format)
    rows, cols = plan(x.shape[1:3], w.shape[:2], strides, dilations, padding)
    padded = grouped(np.pad(wide(x), ((0, 0), rows[:2], cols[:2], (0, 0))), groups)
    y = grouped(np.zeros((len(x), rows[2], cols[2], w.shape[3]), padded.dtype), groups)
    for i, j, cells in taps(w.shape, strides, dilations, rows[2], cols[2]):
        y += np.einsum("nhwgc,cgo->nhwgo", padded[cells], grouped(wide(w[i, j]), groups))
    return as_asked(ungrouped(y).astype(x.dtype), data_format)


def input_gradient(input_sizes, w, dy, strides, padding, data_format, dilations, groups):
    n, height, width, cin = nhwc_shape(input_sizes, data_format)
    dy = grouped(wide(channels_last(dy, data_format)), groups)
    rows, cols = plan((height, width), w.shape[:2], strides, dilations, padding)
    dx = np.zeros((n, height + sum(rows[:2]), width + sum(cols[:2]), cin), dy.dtype)
    for i, j, cells in taps(w.shape, strides, dilations, *dy.shape[1:3]):
        dx[cells] += ungrouped(np.einsum("nhwgo,cgo->nhwgc", dy, grouped(wide(w[i, j]), groups)))
    dx = dx[:, rows[0] : rows[0] + height, cols[0] : cols[0] + width]
    return as_asked(dx.astype(w.dtype), data_format)


def filter_gradient(x, filter_sizes, dy, strides, padding, data_format, dilations, groups):
    x, dy = channels_last(x, data_format), grouped(wide(channels_last(dy, data_format)), groups)
    rows, cols = plan(x.shape[1:3], filter_sizes[:2], strides, dilations, padding)
    padded = grouped(np.pad(wide(x), ((0, 0), rows[:2], cols[:2], (0, 0))), groups)
    dw = np.zeros(filter_sizes, x.dtype)
    for i, j, cells in taps(filter_sizes, strides, dilations, *dy.shape[1:3]):
        dw[i, j] = ungrouped(np.einsum("nhwgc,nhwgo->cgo", padded[cells], dy))
    return dw


def backward(dy, x, w, strides, padding, data_format, dilations, groups):
    how = strides, padding, data_format, dilations, groups
    return input_gradient(x.shape, w, dy, *how), filter_gradient(x, w.shape, dy, *how)


def backward_by_pixel(dy, x, w, strides, padding):
    kh, kw = w.shape[:2]
    sh, sw = strides
    (top, bottom, oh), (left, right, ow) = plan(x.shape[1:3], (kh, kw), (sh, sw), (1, 1), padding)
    padded = np.pad(wide(x), ((0, 0), (top, bottom), (left, right), (0, 0)))
    dx, dw = np.zeros_like(padded), np.zeros_like(wide(w))
    for r in range(oh):
        for c in range(ow):
            window = np.s_[:, r * sh : r * sh + kh, c * sw : c * sw + kw]
            dx[window] += np.einsum("no,ijco->nijc", wide(dy[:, r, c]), wide(w))
            dw += np.einsum("nijc,no->ijco", padded[window], wide(dy[:, r, c]))
    dx = dx[:, top : top + x.shape[1], left : left + x.shape[2]]
    return dx.astype(x.dtype), dw.astype(w.dtype)


def kept(n, k, s, padding, axis):
    """(first cell, cells) of a transposed convolution's canvas."""
    if padding == "SAME":
        return max(k - s, 0) // 2, n * s
    if padding == "VALID":
        return 0, n * s + max(k - s, 0)
    return padding[axis][0], (n - 1) * s + k - sum(padding[axis])


def stamps(x, w, strides, padding):
    n, height, width, _ = x.shape
    kh, kw, cout, _ = w.shape
    sh, sw = strides
    canvas = np.zeros((n, height * sh + kh, width * sw + kw, cout), wide(x).dtype)
    for r in range(height):
        for c in range(width):
            stamp = np.einsum("nc,ijoc->nijo", wide(x[:, r, c]), wide(w))
            canvas[:, r * sh : r * sh + kh, c * sw : c * sw + kw] += stamp
    (top, oh), (left, ow) = kept(height, kh, sh, padding, 0), kept(width, kw, sw, padding, 1)
    return canvas[:, top : top + oh, left : left + ow].astype(x.dtype)


def zero_stuffed(x, w, strides, padding, data_format):
    """A transposed convolution as a convolution of the input with zeros between its cells."""
    x = channels_last(x, data_format)
    n, height, width, cin = x.shape
    kh, kw = w.shape[:2]
    sh, sw = strides
    spread = np.zeros((n, height * sh, width * sw, cin), x.dtype)
    spread[:, ::sh, ::sw] = x
    spread = np.pad(spread, ((0, 0), (kh - 1, kh - 1), (kw - 1, kw - 1), (0, 0)))
    full = shortest(spread, w[::-1, ::-1].transpose(0, 1, 3, 2))
    (top, oh), (left, ow) = kept(height, kh, sh, padding, 0), kept(width, kw, sw, padding, 1)
    return as_asked(full[:, top : top + oh, left : left + ow], data_format)
