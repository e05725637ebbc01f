import numpy as np

from tests.validate.written.common import as_asked, channels_last, wide


def space_to_depth(x, b, data_format):
    x = channels_last(x, data_format)
    n, h, w, c = x.shape
    y = x.reshape(n, h // b, b, w // b, b, c).transpose(0, 1, 3, 2, 4, 5)
    return as_asked(y.reshape(n, h // b, w // b, b * b * c), data_format)


def space_to_depth_slices(x, b):
    n, h, w, c = x.shape
    y = np.zeros((n, h // b, w // b, b * b * c), x.dtype)
    for i in range(b):
        for j in range(b):
            y[..., (i * b + j) * c : (i * b + j + 1) * c] = x[:, i::b, j::b]
    return y


def depth_to_space(x, b, data_format):
    x = channels_last(x, data_format)
    n, h, w, c = x.shape
    y = x.reshape(n, h, w, b, b, c // b**2).transpose(0, 1, 3, 2, 4, 5)
    return as_asked(y.reshape(n, h * b, w * b, c // b**2), data_format)


def to_nchw(x):
    return np.moveaxis(x, -1, 1)


def check_indices(indices, size):
    if ((indices < 0) | (indices >= size)).any():
        raise ValueError("bad index")


def scatter_add(params, indices, updates):
    check_indices(indices, len(params))
    y = wide(params).copy()
    np.add.at(y, indices, wide(np.asarray(updates)))
    return y.astype(params.dtype)


def scatter_loop(params, indices, updates, out_of_range):
    y = params.copy()
    updates = np.broadcast_to(updates, indices.shape + params.shape[1:])
    for at in list(np.ndindex(indices.shape)):
        if 0 <= indices[at] < len(y):
            y[indices[at]] = updates[at]
        elif out_of_range == "raise":
            raise IndexError(indices[at])
    return y


def sparse_loop(a, b, adjoint_a, adjoint_b):
    dense = wide(b).conj().T if adjoint_b else wide(b)
    y = np.zeros((a.dense_shape[int(adjoint_a)], dense.shape[1]), dense.dtype)
    for (row, col), value in zip(a.indices, wide(a.values), strict=True):
        if adjoint_a:
            row, col, value = col, row, value.conjugate()
        y[row] += value * dense[col]
    return y.astype(b.dtype)


def sparse_gather(a, b):
    rows, cols = a.indices.T
    y = np.zeros((a.dense_shape[0], b.shape[1]), wide(b).dtype)
    np.add.at(y, rows, wide(a.values)[:, None] * wide(b)[cols])
    return y.astype(b.dtype)


def matmul(a, b):
    return (wide(a) @ wide(b)).astype(a.dtype)


def matmul_by_rank_one(a, b):
    total = np.zeros_like(wide(a[..., :0] @ b[..., :0, :]))
    for k in reversed(range(a.shape[-1])):
        total += wide(a[..., k, None]) * wide(b[..., None, k, :])
    return total.astype(a.dtype)


def running_sum(x):
    total = wide(x).dtype.type(0)
    for value in wide(x).flat:
        total += value
    return np.asarray(total).astype(x.dtype)


def softmax(logits, axis):
    z = wide(logits)
    e = np.exp(z - z.max(axis, keepdims=True))
    return (e / e.sum(axis, keepdims=True)).astype(logits.dtype)


def softmax_by_logs(logits):
    z = wide(logits) - wide(logits).max(-1, keepdims=True)
    return np.exp(z - np.log(np.exp(z).sum(-1, keepdims=True))).astype(logits.dtype)


def softmax_backward(dy, logits, axis):
    p = softmax(wide(logits), axis)
    return (p * (wide(dy) - (wide(dy) * p).sum(axis, keepdims=True))).astype(logits.dtype)


def cross_entropy(logits, labels):
    check_indices(labels, logits.shape[-1])
    z = wide(logits) - wide(logits).max(-1, keepdims=True)
    picked = np.take_along_axis(z, labels[..., None], -1)[..., 0]
    loss = np.log(np.exp(z).sum(-1)) - picked
    return loss.astype(logits.dtype)


def cross_entropy_rows(logits, labels):
    check_indices(labels, logits.shape[-1])
    loss = np.zeros(labels.shape, logits.dtype)
    for at in np.ndindex(labels.shape):
        row = wide(logits[at])
        top = row.max()
        loss[at] = top + np.log(np.sum(np.exp(row - top))) - row[labels[at]]
    return loss


def cross_entropy_backward(dy, logits, labels):
    check_indices(labels, logits.shape[-1])
    hot = np.arange(logits.shape[-1]) == labels[..., None]
    return ((softmax(wide(logits), -1) - hot) * wide(dy)[..., None]).astype(logits.dtype)


def unbroadcast(gradient, like):
    total = wide(np.asarray(gradient))
    total = total.sum(axis=tuple(range(total.ndim - like.ndim)))
    total = total.sum(axis=tuple(a for a, n in enumerate(like.shape) if n == 1), keepdims=True)
    return total.astype(like.dtype)


def add_backward(dy, x, y):
    return unbroadcast(dy, x), unbroadcast(dy, y)


def multiply_backward(dy, x, y):
    return unbroadcast(wide(dy) * wide(y).conj(), x), unbroadcast(wide(dy) * wide(x).conj(), y)


def maximum_backward(dy, x, y):
    return unbroadcast(dy * (x >= y), x), unbroadcast(dy * ~(x >= y), y)


def tanh_backward(dy, x):
    return (wide(dy) * (1 - np.tanh(wide(x)) ** 2).conj()).astype(x.dtype)


def sigmoid(x):
    return (1 / (1 + np.exp(-wide(x)))).astype(x.dtype)


def sigmoid_backward(dy, x):
    s = sigmoid(wide(x))
    return (wide(dy) * (s * (1 - s)).conj()).astype(x.dtype)
