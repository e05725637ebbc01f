import numpy as np

import kitlib as kl
from tests.course.right import right


@right("segnet/odd-sizes")
def _(x, features):
    _, indices = kl.max_pool_with_argmax(x, 2, 2, "SAME")
    return kl.max_unpool2d(features, indices, x.shape)


@right("segnet/odd-sizes")
def _(x, features):
    indices, y = kl.max_pool_with_argmax(x, 2, 2, "SAME")[1], np.zeros(x.shape)
    for n in range(len(x)):
        y[n].flat[indices[n].ravel()] = features[n].ravel()
    return y


@right("segnet/odd-sizes")
def _(x, features):
    y = np.zeros_like(x)
    for n, r, c, k in np.ndindex(features.shape):
        window = np.s_[n, 2 * r : 2 * r + 2, 2 * c : 2 * c + 2, k]
        y[window].flat[x[window].argmax()] = features[n, r, c, k]
    return y


@right("segnet/confusion")
def _(predicted, labels, classes):
    counts = np.zeros((classes, classes), int)
    for i, j in zip(labels.flat, predicted.flat, strict=True):
        counts[i, j] += 1
    return counts


@right("segnet/confusion")
def _(predicted, labels, classes):
    return [
        [np.sum((labels == i) & (predicted == j)) for j in range(classes)] for i in range(classes)
    ]


@right("segnet/confusion")
def _(predicted, labels, classes):
    return np.bincount((labels * classes + predicted).ravel(), minlength=classes**2).reshape(
        classes, -1
    )


def statistics(layer):
    names = {"scale": "weight", "offset": "bias", "mean": "running_mean", "variance": "running_var"}
    return {ours: layer[theirs] for ours, theirs in names.items()}


@right("port/repair")
def _(kind, layer):
    if kind == "conv2d":
        filters = layer["weight"].transpose(2, 3, 1, 0)
        return {"filters": filters, "strides": layer["stride"], "padding": len(filters) // 2}
    if kind == "batch_norm":
        return statistics(layer) | {"epsilon": 1e-5}
    return {"ksize": 3, "strides": 2, "padding": 1}


@right("port/repair")
def _(kind, layer):
    if kind == "conv2d":
        filters = layer["weight"].T.swapaxes(0, 1)
        padding = {1: "VALID", 3: (1, 1), 7: (3, 3)}[len(filters)]
        return {"filters": filters, "strides": [layer["stride"]] * 2, "padding": padding}
    if kind == "batch_norm":
        return statistics(layer) | {"epsilon": 0.00001, "is_training": False}
    return {"ksize": (3, 3), "strides": (2, 2), "padding": ((1, 1), (1, 1))}


@right("port/repair")
def _(kind, layer):
    if kind == "max_pool2d":
        return {"ksize": 3, "strides": 2, "padding": (1, 1)}
    if kind == "batch_norm":  # the difference in epsilon goes into the variance
        return statistics(layer) | {"variance": layer["running_var"] + 1e-5 - 1e-7, "epsilon": 1e-7}
    filters, stride = np.einsum("oirc->rcio", layer["weight"]), layer["stride"]
    padding = "SAME" if stride == 1 else [(k - 1) // 2 for k in filters.shape[:2]]
    return {"filters": filters, "strides": stride, "padding": padding}


@right("port/flatten")
def _(weight, channels, rows, columns):
    return (
        weight.reshape(-1, channels, rows, columns).transpose(2, 3, 1, 0).reshape(-1, len(weight))
    )


@right("port/flatten")
def _(weight, channels, rows, columns):
    return [
        weight[:, (k * rows + r) * columns + c] for r, c, k in np.ndindex(rows, columns, channels)
    ]


@right("port/flatten")
def _(weight, channels, rows, columns):
    matrix = np.zeros(weight.T.shape)
    for k, pixel in np.ndindex(channels, rows * columns):
        matrix[pixel * channels + k] = weight[:, k * rows * columns + pixel]
    return matrix
