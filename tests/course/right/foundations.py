import math

import numpy as np

import kitlib as kl
from tests.course.right import right


@right("setup/edges")
def _(x):
    w = np.array([-1, 1], np.float32).reshape(2, 1, 1, 1)
    return kl.to_numpy(kl.conv2d(kl.to_device(x), kl.to_device(w)))


@right("setup/edges")
def _(x):
    return kl.conv2d(x.astype(float), np.array([-1.0, 1.0]).reshape(2, 1, 1, 1))


@right("setup/edges")
def _(x):
    return np.array([[p[r + 1] - p[r] for r in range(len(p) - 1)] for p in x])


@right("layout/bias")
def _(x, bias):
    return x + bias.reshape(1, -1, 1, 1)


@right("layout/bias")
def _(x, bias):
    y = np.zeros(x.shape)
    for n, c, r, k in np.ndindex(x.shape):
        y[n, c, r, k] = x[n, c, r, k] + bias[c]
    return y


@right("layout/bias")
def _(x, bias):
    return np.stack([[plane + b for plane, b in zip(p, bias, strict=True)] for p in x])


@right("layout/memory-strides")
def _(shape):
    return [math.prod(shape[i + 1 :]) for i in range(len(shape))]


@right("layout/memory-strides")
def _(shape):
    steps = [1]
    for size in reversed(shape[1:]):
        steps.insert(0, steps[0] * size)
    return tuple(steps)


@right("layout/memory-strides")
def _(shape):
    return np.prod(shape) / np.cumprod(shape)


@right("layout/contact-sheet")
def _(batch):
    return batch.transpose(2, 0, 3, 1).reshape(batch.shape[2], -1, batch.shape[1])


@right("layout/contact-sheet")
def _(batch):
    return np.hstack([np.dstack(list(picture)) for picture in batch])


@right("layout/contact-sheet")
def _(batch):
    pictures, channels, rows, columns = batch.shape
    sheet = np.zeros((rows, pictures * columns, channels))
    for p, k, r, c in np.ndindex(batch.shape):
        sheet[r, p * columns + c, k] = batch[p, k, r, c]
    return sheet


@right("conv/port-weights")
def _(weights):
    return np.einsum("oirc->rcio", weights)


@right("conv/port-weights")
def _(w):
    rows, columns = range(w.shape[2]), range(w.shape[3])
    return [[w[:, :, r, c].T for c in columns] for r in rows]


@right("conv/port-weights")
def _(weights):
    filters = np.empty(weights.shape[2:] + weights.shape[1::-1])
    for o, i, r, c in np.ndindex(weights.shape):
        filters[r, c, i, o] = weights[o, i, r, c]
    return filters


@right("conv/groups")
def _(x, filters):
    half, outputs = x.shape[3] // 2, filters.shape[3] // 2
    first = kl.conv2d(x[..., :half], filters[..., :outputs])
    second = kl.conv2d(x[..., half:], filters[..., outputs:], groups=1)
    return np.concatenate([first, second], axis=3)


@right("conv/groups")
def _(x, filters):
    pairs = zip(np.split(x, 2, 3), np.split(filters, 2, 3), strict=True)
    return np.concatenate([kl.conv2d(*pair) for pair in pairs], -1)


@right("conv/groups")
def _(x, filters):
    height, width, half, outputs = filters.shape
    full = np.zeros((height, width, 2 * half, outputs))
    for o in range(outputs):
        start = half * (o >= outputs // 2)
        full[:, :, start : start + half, o] = filters[..., o]
    return kl.conv2d(x.astype(float), full)


@right("conv/forward")
def _(x, filters, strides=(1, 1)):
    h, w = filters.shape[:2]
    rows, columns = (
        range(0, x.shape[1] - h + 1, strides[0]),
        range(0, x.shape[2] - w + 1, strides[1]),
    )
    return np.stack(
        [
            [[np.tensordot(p[r : r + h, c : c + w], filters, 3) for c in columns] for r in rows]
            for p in x
        ]
    )


@right("conv/forward")
def _(x, filters, strides=(1, 1)):
    (h, w, _, outputs), (down, across) = filters.shape, strides
    y = np.zeros((len(x), (x.shape[1] - h) // down + 1, (x.shape[2] - w) // across + 1, outputs))
    for n, r, c, o in np.ndindex(y.shape):
        window = x[n, r * down : r * down + h, c * across : c * across + w]
        y[n, r, c, o] = np.sum(window * filters[..., o])
    return y


@right("conv/forward")
def _(x, filters, strides=(1, 1)):
    windows = np.lib.stride_tricks.sliding_window_view(x, filters.shape[:2], (1, 2))
    windows = windows[:, :: strides[0], :: strides[1]].transpose(0, 1, 2, 4, 5, 3)
    return windows.reshape(*windows.shape[:3], -1) @ filters.reshape(-1, filters.shape[3])


@right("padding/output-size")
def _(n, k, stride, dilation, before, after):
    return (n + before + after - dilation * (k - 1) - 1) // stride + 1


@right("padding/output-size")
def _(n, k, stride, dilation, before, after):
    return len([i for i in range(-before, n + after, stride) if i + (k - 1) * dilation < n + after])


@right("padding/output-size")
def _(n, k, stride, dilation, before, after):
    return np.ceil((n + before + after - dilation * (k - 1)) / stride)


@right("padding/receptive-field")
def _(kernels, strides):
    size = 1
    for k, stride in zip(kernels[::-1], strides[::-1], strict=True):
        size = (size - 1) * stride + k
    return size


@right("padding/receptive-field")
def _(kernels, strides):
    return 1 + sum((k - 1) * math.prod(strides[:i]) for i, k in enumerate(kernels))


@right("padding/receptive-field")
def _(kernels, strides):
    return 1 + np.dot(np.array(kernels) - 1, np.cumprod([1, *strides[:-1]]))


def same(zeros):
    """The task's own code, round a learner's `zeros`."""

    def conv_same(x, filters, strides=(1, 1), dilations=(1, 1)):
        rows, columns = map(zeros, x.shape[1:3], filters.shape[:2], strides, dilations)
        padded = np.pad(x, [(0, 0), rows, columns, (0, 0)])
        spans = (np.array(filters.shape[:2]) - 1) * dilations + 1
        windows = np.lib.stride_tricks.sliding_window_view(padded, spans, axis=(1, 2))
        windows = windows[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]
        return np.einsum("nrckij,ijko->nrco", windows, filters)

    return conv_same


@right("padding/same")
@same
def _(n, k, stride, dilation):
    total = max((math.ceil(n / stride) - 1) * stride + (k - 1) * dilation + 1 - n, 0)
    return total // 2, total - total // 2


@right("padding/same")
@same
def _(n, k, stride, dilation):
    pads = [0, 0]
    while n + sum(pads) <= range(0, n, stride)[-1] + (k - 1) * dilation:
        pads[pads[0] == pads[1]] += 1
    return pads


@right("padding/same")
@same
def _(n, k, stride, dilation):
    return (np.maximum((k - 1) * dilation - (n - 1) % stride, 0) + np.arange(2)) // 2


def canvas(x, filters, strides):
    sizes = [(x.shape[i + 1] - 1) * s + max(filters.shape[i], s) for i, s in enumerate(strides)]
    return np.zeros((len(x), *sizes, filters.shape[2]))


@right("transposed/overlap")
def _(x, filters, strides=(1, 1)):
    y = canvas(x, filters, strides).astype(x.dtype)
    for i, j in np.ndindex(filters.shape[:2]):
        y[:, i :: strides[0], j :: strides[1]][:, : x.shape[1], : x.shape[2]] += x @ filters[i, j].T
    return y


@right("transposed/overlap")
def _(x, filters, strides=(1, 1)):
    y, (h, w) = canvas(x, filters, strides), filters.shape[:2]
    for n, r, c in np.ndindex(x.shape[:3]):
        y[n, r * strides[0] :, c * strides[1] :][:h, :w] += filters @ x[n, r, c]
    return y


@right("transposed/overlap")
def _(x, filters, strides=(1, 1)):
    y = canvas(x, filters, strides)
    r, c, i, j = np.indices(x.shape[1:3] + filters.shape[:2])
    for picture, out in zip(x, y, strict=True):
        stamps = np.einsum("rck,ijok->rcijo", picture, filters)
        np.add.at(out, (r * strides[0] + i, c * strides[1] + j), stamps)
    return np.stack(list(y))


@right("transposed/by-convolving")
def _(x, filters):
    dots = np.zeros((len(x), 2 * x.shape[1] - 1, 2 * x.shape[2] - 1, x.shape[3]), x.dtype)
    dots[:, ::2, ::2] = x
    padding = filters.shape[0] - 1, filters.shape[1] - 1
    return kl.conv2d(dots, filters[::-1, ::-1].swapaxes(2, 3), padding=padding)


@right("transposed/by-convolving")
def _(x, filters):
    (h, w), (batch, rows, columns, channels) = filters.shape[:2], x.shape
    dots = np.zeros((batch, 2 * (rows + h) - 3, 2 * (columns + w) - 3, channels))
    for r, c in np.ndindex(rows, columns):
        dots[:, h - 1 + 2 * r, w - 1 + 2 * c] = x[:, r, c]
    return kl.conv2d(dots, np.flip(filters, (0, 1)).transpose(0, 1, 3, 2).astype(float))


@right("transposed/by-convolving")
def _(x, filters):
    for axis in (1, 2):
        x = np.insert(x, range(1, x.shape[axis]), 0, axis)
    pads = [(k - 1, k - 1) for k in filters.shape[:2]]
    pictures = np.stack([np.pad(picture, [*pads, (0, 0)]) for picture in x])
    return kl.conv2d(pictures, np.array([[tap.T for tap in row[::-1]] for row in filters[::-1]]))
