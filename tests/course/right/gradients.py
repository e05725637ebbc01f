import numpy as np

import kitlib as kl
from tests.course.right import right


@right("elementwise/wrap")
def _(a, b):
    return np.abs(a.astype(np.int32) - b)


@right("elementwise/wrap")
def _(a, b):
    return np.maximum(a, b) - np.minimum(a, b)


@right("elementwise/wrap")
def _(a, b):
    return np.reshape(
        [abs(float(p) - float(q)) for p, q in zip(a.flat, b.flat, strict=True)], a.shape
    )


@right("elementwise/all-pairs")
def _(a, b):
    return (a**2).sum(1)[:, None] - 2 * a @ b.T + (b**2).sum(1)


@right("elementwise/all-pairs")
def _(a, b):
    return [[np.linalg.norm(p - q) ** 2 for q in b] for p in a]


@right("elementwise/all-pairs")
def _(a, b):
    y = np.zeros((len(a), len(b)))
    for i, j, k in np.ndindex(len(a), *b.shape):
        y[i, j] += (a[i, k] - b[j, k]) ** 2
    return y


@right("elementwise/select")
def _(condition, x, y):
    return np.where(condition.T, x.T, y.T).T


@right("elementwise/select")
def _(condition, x, y):
    if condition.ndim == 1:
        condition = condition.reshape([-1] + [1] * (x.ndim - 1))
    return np.where(condition, x, y)


@right("elementwise/select")
def _(condition, x, y):
    if np.ndim(condition) == 0:
        return x if condition else y
    return np.stack([np.where(*row) for row in zip(condition, x, y, strict=True)])


@right("gradients/maximum")
def _(upstream, x, y):
    return np.where(x >= y, upstream, 0), np.where(y > x, upstream, 0)


@right("gradients/maximum")
def _(upstream, x, y):
    dx, dy = np.zeros(x.shape), np.zeros(y.shape)
    for i in np.ndindex(x.shape):
        (dy if y[i] > x[i] else dx)[i] = upstream[i]
    return dx, dy


@right("gradients/maximum")
def _(upstream, x, y):
    first = (x >= y).astype(int)
    return [upstream * share for share in (first, 1 - first)]


@right("gradients/complex")
def _(upstream, x):
    return upstream * np.conj(-1 / x**2)


@right("gradients/complex")
def _(upstream, x):
    dx = np.zeros(x.shape, complex if np.iscomplexobj(x) else float)
    for i in np.ndindex(x.shape):
        dx[i] = -upstream[i] / x[i].conjugate() / x[i].conjugate()
    return dx


@right("gradients/complex")
def _(upstream, x):
    pairs = zip(upstream.ravel().tolist(), x.ravel().tolist(), strict=True)
    return np.array([-u * (v**-2).conjugate() for u, v in pairs]).reshape(x.shape)


@right("gradients/multiply")
def _(upstream, x, y):
    def back(g, shape):
        while g.ndim > len(shape):
            g = g.sum(0)
        return g.sum(tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True)

    return back(upstream * y, x.shape), back(upstream * x, y.shape)


@right("gradients/multiply")
def _(upstream, x, y):
    dx, dy = np.zeros(x.shape), np.zeros(y.shape)
    for at in np.ndindex(upstream.shape):
        i, j = (tuple(np.mod(at[len(at) - v.ndim :], v.shape)) for v in (x, y))
        dx[i] += upstream[at] * y[j]
        dy[j] += upstream[at] * x[i]
    return dx, dy


@right("gradients/multiply")
def _(upstream, x, y):
    cells = [np.broadcast_to(np.arange(v.size).reshape(v.shape), upstream.shape) for v in (x, y)]
    return [
        np.bincount(at.ravel(), np.ravel(upstream * other)).reshape(v.shape)
        for at, v, other in zip(cells, (x, y), (y, x), strict=True)
    ]


@right("conv-backward/bias")
def _(upstream, x, bias):
    return upstream, upstream.reshape(-1, len(bias)).sum(0)


@right("conv-backward/bias")
def _(upstream, x, bias):
    return upstream.copy(), [upstream[..., k].sum() for k in range(len(bias))]


@right("conv-backward/bias")
def _(upstream, x, bias):
    dbias = np.zeros(len(bias))
    for at in np.ndindex(x.shape):
        dbias[at[-1]] += upstream[at]
    return upstream * np.ones(x.shape), dbias


@right("conv-backward/as-convolution")
def _(input_sizes, filters, dy):
    height, width, _, _ = filters.shape
    return kl.conv2d(dy, filters[::-1, ::-1].transpose(0, 1, 3, 2), padding=(height - 1, width - 1))


@right("conv-backward/as-convolution")
def _(input_sizes, filters, dy):
    pads = [(0, 0), *[(k - 1, k - 1) for k in filters.shape[:2]], (0, 0)]
    return kl.conv2d(np.pad(dy, pads), np.rot90(filters, 2).swapaxes(2, 3))


@right("conv-backward/as-convolution")
def _(input_sizes, filters, dy):
    height, width, inputs, outputs = filters.shape
    turned = np.zeros((height, width, outputs, inputs))
    for i, j in np.ndindex(height, width):
        turned[-1 - i, -1 - j] = filters[i, j].T
    return kl.conv2d(dy.astype(float), turned, padding=(height - 1, width - 1))


@right("conv-backward/both")
def _(upstream, x, filters, strides=(1, 1)):
    dx, dw, (h, w) = np.zeros(x.shape), np.zeros(filters.shape), filters.shape[:2]
    for n, r, c, o in np.ndindex(upstream.shape):
        top, left = r * strides[0], c * strides[1]
        dx[n, top : top + h, left : left + w] += upstream[n, r, c, o] * filters[..., o]
        dw[..., o] += upstream[n, r, c, o] * x[n, top : top + h, left : left + w]
    return dx, dw


@right("conv-backward/both")
def _(upstream, x, filters, strides=(1, 1)):
    dx, dw, (_, rows, columns, _) = np.zeros_like(x), np.zeros_like(filters), upstream.shape
    for i, j in np.ndindex(filters.shape[:2]):
        at = np.s_[:, i :: strides[0], j :: strides[1]]
        dx[at][:, :rows, :columns] += upstream @ filters[i, j].T
        dw[i, j] = np.einsum("nrck,nrco->ko", x[at][:, :rows, :columns], upstream)
    return dx, dw


@right("conv-backward/both")
def _(upstream, x, filters, strides=(1, 1)):
    r, c, i, j = np.indices(upstream.shape[1:3] + filters.shape[:2])
    at, dx = (r * strides[0] + i, c * strides[1] + j), [np.zeros(p.shape) for p in x]
    for picture, u in zip(dx, upstream, strict=True):
        np.add.at(picture, at, np.einsum("rco,ijko->rcijk", u, filters))
    dw = sum(np.einsum("rcijk,rco->ijko", p[at], u) for p, u in zip(x, upstream, strict=True))
    return [np.stack(dx), dw]
