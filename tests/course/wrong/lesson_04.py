import kitlib as kl


def padded_by(amounts):
    def conv(x, w, strides, dilations):
        axes = zip(x.shape[1:3], w.shape[:2], strides, dilations, strict=True)
        return kl.conv2d(x, w, strides, [amounts(*axis) for axis in axes], dilations=dilations)

    return conv


WRONG = {
    "padding/same-amounts": [((2, 2), "k // 2"), ([2, 1], "odd cell goes last")],
    "padding/output-size": [
        (lambda n, k, s, d, a, b: (n + a + b - k * d) // s + 1, "gaps"),
        (lambda n, k, s, d, a, b: 1 + (n + a + b - 1 - d * (k - 1)) / s, "Round down"),
    ],
    "padding/receptive-field": [
        (lambda kernels, strides: sum(kernels) - len(kernels) + 1, "strides do matter"),
        (lambda kernels, strides: sum(kernels), "gives `6`, and should give `5`"),
    ],
    "padding/same": [
        (padded_by(lambda *axis: kl.shapes.same_padding(*axis)[::-1]), "same-extra-first"),
        (padded_by(lambda n, k, s, d: (((k - 1) * d + 1) // 2,) * 2), "same-symmetric"),
    ],
}
