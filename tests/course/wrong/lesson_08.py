import numpy as np

import kitlib as kl


def turned(how):
    def answer(input_sizes, filters, dy):
        padding = (filters.shape[0] - 1, filters.shape[1] - 1)
        return kl.conv2d(dy, how(filters).swapaxes(2, 3), padding=padding)

    return answer


def by_windows(overwrite=False, stepping=True):
    def answer(upstream, x, filters, strides):
        dx, dw = np.zeros_like(x), np.zeros_like(filters)
        for r, c in np.ndindex(upstream.shape[1:3]):
            top, left = (r * strides[0], c * strides[1]) if stepping else (r, c)
            window = np.s_[:, top : top + filters.shape[0], left : left + filters.shape[1]]
            stamp = np.einsum("no,ijko->nijk", upstream[:, r, c], filters)
            dx[window] = stamp if overwrite else dx[window] + stamp
            dw += np.einsum("nijk,no->ijko", x[window], upstream[:, r, c])
        return dx, dw

    return answer


WRONG = {
    "conv-backward/by-hand": [
        ([10, 20, 1, 2, 3], "two gradients add"),
        ([10, 21, 32, 3, 0], "stride of 1"),
    ],
    "conv-backward/bias": [
        (lambda upstream, x, bias: (upstream, upstream.sum(0)), "shape"),
        (lambda upstream, x, bias: (upstream, upstream.mean(tuple(range(x.ndim - 1)))), "bias"),
    ],
    "conv-backward/as-convolution": [
        (turned(lambda filters: filters), "kernel-flipped"),
        (turned(lambda filters: filters[::-1]), "filters"),
    ],
    "conv-backward/both": [
        (by_windows(overwrite=True), "overlap-overwritten"),
        (by_windows(stepping=False), "backprop-ignores-stride"),
    ],
}
