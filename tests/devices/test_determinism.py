from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kitlib as kl
from tests.graph.values import value_of
from tests.helpers import assert_same


def product(device, algorithm="atomic"):
    a = kl.to_device(kl.SparseTensor([[0, 0], [0, 0]], [1.0, 2.0], (1, 1)), device)
    b = kl.constant(kl.to_device(np.float32([[5]]), device))
    return kl.sparse_dense_matmul(a, b, algorithm=algorithm)


def test_atomic_is_refused_inside_the_block_and_only_there(device, kitlib_mode):
    with kl.deterministic():
        with kl.deterministic():
            assert value_of(product(device, "sorted")) == 15
        with pytest.raises(NotImplementedError, match="atomic"):
            kl.evaluate(product(device))
        with ThreadPoolExecutor() as pool:
            assert value_of(pool.submit(product, device).result()) == 15
    assert value_of(product(device)) == 15


def test_a_graph_built_outside_is_refused_when_it_runs_inside(device):
    with kl.graph_mode():
        y = product(device)
    with kl.deterministic(), pytest.raises(NotImplementedError, match="atomic"):
        kl.evaluate(y)


def test_the_default_paths_repeat_bit_for_bit_with_or_without_it(device):
    def train_step():
        random = np.random.default_rng(0)
        x = kl.constant(kl.to_device(random.normal(size=(3, 7, 7, 2)).astype("float32"), device))
        conv = kl.layers.Conv2D(4, 3, seed=0)
        y = kl.resize(kl.max_pool2d(kl.layers.BatchNorm()(conv(x)), 3, 1), (8, 9))
        logits = kl.scatter_add(kl.reduce_mean(y, (1, 2)), [0, 0, 0], kl.reduce_sum(y, (1, 2)))
        loss = kl.sparse_softmax_cross_entropy(logits, [0, 3, 1])
        return value_of([loss, *kl.gradients(loss, [x, *conv.variables])])

    with kl.deterministic():
        first = train_step()
    for a, b in zip(first, train_step(), strict=True):
        assert_same(a, b)
