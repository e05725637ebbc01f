"""Long graphs and long training runs. Work is counted, not timed."""

import gc
import itertools
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kitlib as kl


def chain(x, length):
    for _ in range(length):
        x = -x
    return x


@pytest.fixture
def no_collector():
    """Whatever is freed is then freed at once, by its count of references."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("length", [10_000, pytest.param(100_000, marks=pytest.mark.exhaustive)])
def test_a_long_chain_of_ops_needs_no_deep_stack(no_collector, length):
    def whole_life():
        x = kl.placeholder("float32", ())
        y = chain(x, length)
        assert len(y.ops_by_device()["cpu"]) == length
        assert kl.evaluate([y, kl.gradients(y, x)], {x: 3}) == [3, [1]]
        start = weakref.ref(x)
        del x, y
        assert start() is None

    # At 42 bytes an op, not even C code can recurse. Python 3.13 needs 2 MB to free any deep nest.
    usual = threading.stack_size(2**22)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(whole_life).result()
    finally:
        threading.stack_size(usual)


def lines_run(work):
    count = itertools.count()

    def trace(frame, event, argument):
        next(count)
        return trace

    usual = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(usual)
    return next(count)


@pytest.mark.parametrize(
    "step",
    [lambda y, x: -y, lambda y, x: y + y, lambda y, x: y * x],
    ids=["chain", "diamonds", "shared input"],
)
def test_ten_times_the_ops_is_ten_times_the_work(kitlib_mode, step):
    def work(length):
        x = y = kl.Variable(1.0)
        for _ in range(length):
            y = step(y, x)
        kl.evaluate([y, kl.gradients(y, x)])
        y.ops_by_device()

    work(2)  # fill any caches
    assert lines_run(lambda: work(200)) < 10.2 * lines_run(lambda: work(20))


def test_a_run_holds_only_the_arrays_that_it_still_needs():
    x, fed = kl.placeholder("float64", (None,)), np.ones(100_000)
    y = chain(x, 50)
    tracemalloc.start()
    try:
        kl.evaluate(y, {x: fed})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * fed.nbytes


@pytest.mark.parametrize("delay_updates", [False, True])
def test_a_training_loop_learns_and_holds_no_old_steps(no_collector, kitlib_mode, delay_updates):
    conv = kl.layers.Conv2D(2, 1, activation=None, seed=0)
    bn, gdn = kl.layers.BatchNorm(scale=True, delay_updates=delay_updates), kl.layers.GDN()
    images = np.random.default_rng(0).normal(size=(2, 3, 3, 2)).astype("float32")
    losses, steps = [], []

    def step():
        x = kl.constant(images)
        y = gdn(bn(conv(x)))
        loss = kl.reduce_mean(kl.square(y - images))
        variables = conv.variables + bn.variables + gdn.variables
        found = kl.gradients(loss, variables)
        changes = [v.assign_sub(0.2 * g) for v, g in zip(variables, found, strict=True)]
        losses.append(kl.evaluate([loss, changes, bn.apply_updates()])[0])
        steps.append([weakref.ref(tensor) for tensor in (x, y, loss, *found)])

    for _ in range(15):
        step()
    assert losses[-1] < losses[0] / 2
    assert not any(ref() is not None for refs in steps[:-1] for ref in refs)
