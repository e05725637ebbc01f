"""ResNet-18's forward pass with random weights, written once for every library."""

import math

import numpy as np

STAGES = ((64, 1), (128, 2), (256, 2), (512, 2))  # channels, and the first block's stride


def inputs(a):
    """The images, then (filters, scale, offset, mean, variance) for each convolution in turn."""
    x, layers, flops = a.images(224, 3), [], 0

    def add(kernel, ins, outs, size):
        nonlocal flops
        filters = a.normal(kernel, kernel, ins, outs) / math.sqrt(kernel * kernel * ins)
        scale, offset, mean, spread = a.normal(4, outs) / 10
        layers.append((filters, 1 + scale, offset, mean, 1 + np.abs(spread)))
        flops += 2 * len(x) * size * size * filters.size

    ins, size = a.size(64), x.shape[1] // 4
    add(7, 3, ins, 2 * size)
    for channels, stride in STAGES:
        outs, size = a.size(channels), size // stride
        add(3, ins, outs, size)
        add(3, outs, outs, size)
        if stride > 1:
            add(1, ins, outs, size)
        add(3, outs, outs, size)
        add(3, outs, outs, size)
        ins = outs
    return (x, layers, a.normal(ins, 1000) / math.sqrt(ins)), {}, flops


def forward(x, layers, dense, *, normalised_conv, relu, pool, mean):
    """The logits. The keywords are a library's own ops, and `layers` holds its own arrays."""
    remaining = iter(layers)

    def conv(x, kernel, stride):
        return normalised_conv(x, stride, kernel // 2, *next(remaining))

    x = pool(relu(conv(x, 7, 2)))
    for _, stride in STAGES:
        y = conv(relu(conv(x, 3, stride)), 3, 1)
        x = relu(y + (conv(x, 1, stride) if stride > 1 else x))
        x = relu(conv(relu(conv(x, 3, 1)), 3, 1) + x)
    return mean(x) @ dense
