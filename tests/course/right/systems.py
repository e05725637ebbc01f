import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import kitlib as kl
from tests.course.right import right


@right("graph/frozen")
def _(log_scale):
    with kl.graph_mode():
        x = kl.placeholder("float32", (None,))
        return x, x * kl.exp(log_scale)


@right("graph/frozen")
def _(log_scale):
    x = kl.placeholder("float32", (None,))
    with kl.graph_mode():
        scale = kl.exp(log_scale)
    return [x, kl.multiply(scale, x)]


@right("graph/frozen")
def _(log_scale):
    x = kl.placeholder("float32", (None,))
    return x, x * kl.exp(0 * x + log_scale)


@right("graph/py-func")
def _(x):
    def rule(upstream, x):
        return np.cumsum(upstream[::-1])[::-1]

    return kl.py_func(np.cumsum, [x], x.dtype, shape=x.shape, gradient=rule)


@right("graph/py-func")
def _(x):
    def rule(upstream, v):
        return np.array([sum(upstream[i:]) for i in range(len(v))])

    return kl.py_func(lambda v: np.cumsum(v), [x], x.dtype, shape=x.shape, gradient=rule)


@right("graph/py-func")
def _(x):
    def rule(upstream, v):
        return upstream @ np.tri(len(v), dtype=v.dtype)

    return kl.py_func(np.cumsum, [x], x.dtype, shape=x.shape, gradient=rule)


@right("gpu/kernel")
def _(thread, threads, x, bias, y, pixels):
    for i in range(thread, len(x), threads):
        y[i] = x[i] + bias[i // pixels % len(bias)]


@right("gpu/kernel")
def _(thread, threads, x, bias, y, pixels):
    i = thread
    while i < y.size:
        y[i] = x[i]
        y[i] += bias[i % (pixels * bias.shape[0]) // pixels]
        i += threads


@right("gpu/kernel")
def _(thread, threads, x, bias, y, pixels):
    mine = np.arange(thread, len(x), threads)
    y[mine] = x[mine] + bias[mine // pixels % len(bias)]


@right("gpu/race")
def _(thread, threads, upstream, dbias):
    for k in range(thread, len(dbias), threads):
        for i in range(k, len(upstream), len(dbias)):
            dbias[k] += upstream[i]


@right("gpu/race")
def _(thread, threads, upstream, dbias):
    for k in [k for k in range(len(dbias)) if k * threads // len(dbias) == thread]:
        dbias[k] = 0
        dbias[k] += sum(upstream[k :: len(dbias)])


@right("gpu/race")
def _(thread, threads, upstream, dbias):
    dbias[thread::threads] = upstream.reshape(-1, len(dbias))[:, thread::threads].sum(0)


@right("validate/options")
def _(kernel):
    return kl.check(
        kernel,
        "conv2d",
        dtypes=["float32", "float16"],
        only={"data_format": ["NCHW"]},
        where=lambda filters: filters.shape[:2] == (1, 1),
    )


@right("validate/options")
def _(kernel):
    def claimed(filters, data_format):
        return filters.shape[0] == filters.shape[1] == 1 and data_format == "NCHW"

    return kl.check(kernel, kl.conv2d, dtypes=(np.float16, np.float32), where=claimed, seed=3)


@right("validate/options")
def _(kernel):
    def pointwise(filters):
        return max(filters.shape[:2]) == 1

    for dtype in ("float16", "float32"):
        report = kl.check(
            kernel, "conv2d", dtypes=[dtype], only={"data_format": "NCHW"}, where=pointwise
        )
        if not report:
            break
    return report


@right("validate/unnamed")
def _(upstream, a, b):
    da, db = np.zeros_like(a), np.zeros_like(b)
    for start in range(0, len(a), 32):
        rows = slice(start, start + 32)
        da[rows] = upstream[rows] @ b.T
        db += a[rows].T @ upstream[rows]
    return da, db


@right("validate/unnamed")
def _(upstream, a, b):
    return np.stack([b @ u for u in upstream]), sum(map(np.outer, a, upstream))


@right("validate/unnamed")
def _(upstream, a, b):
    return upstream @ b.T, np.einsum("mk,mn->kn", a, upstream, dtype=float)


@right("validate/own-test")
def _(pool):
    rng = np.random.default_rng(0)
    for _ in range(30):
        x = rng.standard_normal(rng.integers([1, 2, 2, 1], [4, 12, 12, 5]), np.float32)
        want, got = kl.max_pool2d(x, 2, 2), pool(x)
        if got.shape != want.shape or not np.allclose(got, want):
            return False
    return True


@right("validate/own-test")
def _(pool):
    shapes = [(2, 4, 6, 3), (1, 5, 7, 2), (3, 9, 8, 1)]
    arrays = [np.random.default_rng(1).normal(size=shape).astype("float32") for shape in shapes]
    return all(np.array_equal(pool(x), kl.max_pool2d(x, 2, 2)) for x in arrays)


@right("validate/own-test")
def _(pool):
    x = np.float32(np.random.default_rng(2).uniform(-9, 5, (3, 7, 11, 4)))
    want = x[:, :6, :10].reshape(3, 3, 2, 5, 2, 4).max((2, 4))
    try:
        return (pool(x) == want).all()
    except ValueError:
        return False


@right("fast/im2col")
def _(x, filters):
    windows = sliding_window_view(x, filters.shape[:2], axis=(1, 2))
    weights = filters.transpose(2, 0, 1, 3).reshape(-1, filters.shape[3])
    return (windows.reshape(-1, len(weights)) @ weights).reshape(*windows.shape[:3], -1)


@right("fast/im2col")
def _(x, filters):
    h, w, _, outputs = filters.shape
    shape = len(x), x.shape[1] - h + 1, x.shape[2] - w + 1
    patches = np.stack([x[n, r : r + h, c : c + w].ravel() for n, r, c in np.ndindex(shape)])
    return (patches @ filters.reshape(-1, outputs)).reshape(*shape, outputs)


@right("fast/im2col")
def _(x, filters):
    windows = sliding_window_view(x, filters.shape[:2], axis=(1, 2))
    y = np.zeros((*windows.shape[:3], filters.shape[3]))
    for i, j in np.ndindex(filters.shape[:2]):
        y += windows[..., i, j] @ filters[i, j]
    return y


@right("fast/winograd")
def _(d, g):
    b = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
    w = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
    a = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])
    products = (b @ d @ b.T) * (w @ g @ w.T)
    return products, a @ products @ a.T


def both_ways(transform, rows):
    return [transform(row) for row in zip(*map(transform, zip(*rows, strict=True)), strict=True)]


@right("fast/winograd")
def _(d, g):
    d = both_ways(lambda d: [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]], d)
    g = both_ways(lambda g: [g[0], sum(g) / 2, (g[0] - g[1] + g[2]) / 2, g[2]], g)
    products = [[d[r][c] * g[r][c] for c in range(4)] for r in range(4)]
    return products, both_ways(lambda m: [m[0] + m[1] + m[2], m[1] - m[2] - m[3]], products)


@right("fast/winograd")
def _(d, g):
    for _ in range(2):
        d = np.float32([d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]).T
        g = np.float32([g[0], (g[0] + g[1] + g[2]) / 2, (g[0] - g[1] + g[2]) / 2, g[2]]).T
    m = d * g
    for _ in range(2):
        m = np.array([m[0] + m[1] + m[2], m[1] - m[2] - m[3]]).T
    return [d * g, m]


@right("fast/backward")
def _(upstream, x, filters):
    (h, w, _, outputs), places = filters.shape, list(np.ndindex(upstream.shape[:3]))
    patches = np.stack([x[n, r : r + h, c : c + w].ravel() for n, r, c in places])
    dy, dx = upstream.reshape(-1, outputs), np.zeros(x.shape)
    for (n, r, c), row in zip(places, dy @ filters.reshape(-1, outputs).T, strict=True):
        dx[n, r : r + h, c : c + w] += row.reshape(h, w, -1)
    return dx, (patches.T @ dy).reshape(filters.shape)


@right("fast/backward")
def _(upstream, x, filters):
    (h, w), dx = filters.shape[:2], np.zeros_like(x)
    for i, j in np.ndindex(h, w):
        dx[:, i : i + upstream.shape[1], j : j + upstream.shape[2]] += upstream @ filters[i, j].T
    return dx, np.einsum("nrckij,nrco->ijko", sliding_window_view(x, (h, w), (1, 2)), upstream)


@right("fast/backward")
def _(upstream, x, filters):
    (h, w), dx, dw = filters.shape[:2], np.zeros(x.shape), np.zeros(filters.shape)
    for n, r, c in np.ndindex(upstream.shape[:3]):
        dx[n, r : r + h, c : c + w] += filters @ upstream[n, r, c]
        dw += x[n, r : r + h, c : c + w, :, None] * upstream[n, r, c]
    return dx, dw
