import numpy as np

import kitlib as kl


def winograd_tile(d, g):
    for _ in ("columns", "rows"):
        d = np.transpose([d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]])
        g = np.transpose([g[0], (g[0] + g[1] + g[2]) / 2, (g[0] - g[1] + g[2]) / 2, g[2]])
    y = d * g
    for _ in ("columns", "rows"):
        y = np.transpose([y[0] + y[1] + y[2], y[1] - y[2] - y[3]])
    return d * g, y


def taps_swapped(x, filters):
    """As if the windows were transposed to (columns, rows, channels)."""
    height, width, *channels = filters.shape
    return kl.conv2d(x, filters.reshape(width, height, *channels).swapaxes(0, 1))


def overwrites(upstream, x, filters):
    dx, (rows, columns) = np.zeros_like(x), upstream.shape[1:3]
    for i, j in np.ndindex(filters.shape[:2]):
        dx[:, i : i + rows, j : j + columns] = upstream @ filters[i, j].T
    return dx, kl.conv2d_backprop_filter(x, filters.shape, upstream)


def flat_filters(upstream, x, filters):
    dx = kl.conv2d_backprop_input(x.shape, filters, upstream)
    dfilters = kl.conv2d_backprop_filter(x, filters.shape, upstream)
    return dx, dfilters.reshape(-1, filters.shape[3])


WRONG = {
    "fast/patch-shape": [((60, 45), "Both pictures"), ([120, 15], "as deep as the input")],
    "fast/im2col": [
        (taps_swapped, "kernel-transposed"),
        (lambda x, filters: kl.conv2d(x, filters[::-1, ::-1]), "kernel-flipped"),
    ],
    "fast/winograd": [
        (lambda d, g: [part.T for part in winograd_tile(d, g)], "Rows and columns are swapped"),
        (lambda d, g: winograd_tile(d, np.flip(g)), "flipped"),
    ],
    "fast/backward": [(overwrites, "overlap-overwritten"), (flat_filters, "shape")],
}
