"""A shape worked out while a graph is built is the shape that the run gives."""

import itertools

import numpy as np
import pytest

import kitlib as kl
from kitlib.graph.op import each
from tests.graph.values import value_of
from tests.helpers import assert_same

X = np.random.default_rng(0).normal(size=(3, 4, 6, 4)).astype("float32")
W, V = X[:2, :3, :4, :].copy(), X[0, 0, 0]
GRAPHS = {
    "conv": lambda x: kl.conv2d(x, W, 2, "SAME"),
    "conv NCHW": lambda x: kl.conv2d(x, W, (1, 2), "VALID", "NCHW"),
    "transposed": lambda x: kl.conv2d_transpose(x, W, 2),
    "pool": lambda x: kl.max_pool_with_argmax(x, 3, 2, "SAME"),
    "average": lambda x: kl.avg_pool2d(x, 2, 1),
    "resize": lambda x: kl.resize(x, (5, 3)),
    "batch norm": lambda x: kl.batch_norm(x, V, V),
    "depth": lambda x: [kl.space_to_depth(x, 2), kl.depth_to_space(x, 2)],
    "layout": lambda x: kl.transpose(kl.nhwc_to_nchw(x), (1, 0, 3, 2)),
    "reshape": lambda x: kl.reshape(x, (-1, 8)),
    "join": lambda x: kl.stack(kl.split(kl.concat([x, X], 2), 3, 2), -1),
    "unstack": lambda x: kl.unstack(x, 3),
    "broadcast": lambda x: x * V + kl.reduce_mean(x, (1, 2), keepdims=True),
    "matmul": lambda x: kl.softmax(x @ W[0, 0]),
    "scatter": lambda x: kl.scatter_add(x, [2, 2], 1.0),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_any_sizes_may_be_unknown(name):
    def with_gradient(x):
        ys = each(GRAPHS[name](x))
        return ys + kl.gradients(kl.square(ys[0]), x)

    expected = value_of(with_gradient(kl.constant(X)))
    for shape in [None, *itertools.product(*((n, None) for n in X.shape))]:
        x = kl.placeholder("float32", shape)
        ys = with_gradient(x)
        for y, got, wanted in zip(ys, value_of(ys, {x: X}), expected, strict=True):
            assert_same(got, wanted)
            assert y.dtype == got.dtype
            if shape == X.shape:
                assert y.shape == got.shape
            elif shape is not None:
                assert all(n in (m, None) for n, m in zip(y.shape, got.shape, strict=True))


def test_what_can_be_known_is_known():
    x = kl.placeholder("float32", (None, 3, None, None))
    filters = np.ones((3, 3, 3, 32), "float32")
    assert kl.conv2d(x, filters, data_format="NCHW").shape == (None, 32, None, None)
    assert (x + np.ones((1, 5), "float32")).shape == (None, 3, None, 5)
