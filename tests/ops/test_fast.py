"""Each of the CPU's shortcuts is taken, equals its op's plain body, and ignores the threads.

The sizes from which shortcuts apply, and their pieces, are shrunk so that small arrays reach
every branch. The GPU's shortcuts are compared with the CPU in tests/kernels.
"""

import math
import sys
from functools import partial

import numpy as np
import pytest

import kitlib as kl
from kitlib.devices import threads
from kitlib.fast import (
    conv,
    losses,
    norm,
    pool,
    products,
    resize,
    scatter,
    segments,
    shortcuts,
    sums,
    unpool,
)
from kitlib.graph.op import each
from kitlib.ops import windows
from kitlib.ops.resize import COORDINATES, METHODS
from tests.helpers import (
    FLOATS,
    LAYOUTS,
    assert_close,
    assert_same,
    gradients_on,
    in_layout,
    pick,
    random_array,
    random_sizes,
    roundoff,
)

REALS = [*FLOATS, "uint8", "int64"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def answered(shortcut, call):
    """The call's outputs, and whether the shortcut gave an answer on the way."""
    answers = []

    def watch(frame, event, result):
        if event == "return" and frame.f_code is shortcut.__code__:
            answers.append(result is not None)

    sys.setprofile(watch)
    try:
        return each(call()), any(answers)
    finally:
        sys.setprofile(None)


@pytest.fixture
def compare(monkeypatch, rng):
    def compare(shortcut, call, roundings=0, taken=True):
        monkeypatch.setattr(shortcuts, "LARGE", math.inf)
        plain, used = answered(shortcut, call)
        assert not used
        monkeypatch.setattr(shortcuts, "LARGE", 1)
        monkeypatch.setattr(shortcuts, "PIECE", pick(rng, 40, 400, 2**17))
        monkeypatch.setattr(threads, "thread_count", lambda: 1)
        fast, used = answered(shortcut, call)
        assert used == taken
        monkeypatch.setattr(threads, "thread_count", lambda: 2)
        for got, shared, expected in zip(fast, each(call()), plain, strict=True):
            assert got.dtype == expected.dtype
            assert got.tobytes() == shared.tobytes()
            own = roundoff(got.dtype)
            tolerance = 2 * own + roundings * min(own, roundoff("float32"))
            assert_close(got, expected, tolerance if roundings else 0)

    return compare


def awkward(rng, x, wild=True):
    """x, read-only, perhaps not contiguous, and perhaps with NaNs and infinities."""
    if wild and roundoff(x.dtype) and rng.random() < 0.5:
        special = rng.choice([np.nan, np.inf, -np.inf], x.shape).astype(x.dtype)
        x = np.where(rng.random(x.shape) < 3 / x.size, special, x)
    x = pick(rng, x.copy(), np.asfortranarray(x), np.repeat(x, 2, -1)[..., ::-2])
    x.flags.writeable = False
    return x


def tied(rng, shape, dtype):
    return rng.integers(0 if dtype == "uint8" else -2, 3, shape).astype(dtype)


def some_windows(rng):
    for _ in range(12):
        ksize = random_sizes(rng, 2, most=4)
        amounts = tuple(random_sizes(rng, 2, 0, k - 1) for k in ksize)
        shape = pick(rng, 1, 3), *random_sizes(rng, 2, 4, 11), pick(rng, 1, 5)
        yield shape, (ksize, random_sizes(rng, 2, most=3), pick(rng, "SAME", "VALID", amounts))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", REALS)
def test_pooling(compare, rng, dtype, layout, monkeypatch):
    for shape, geometry in some_windows(rng):
        monkeypatch.setattr(pool, "LONG_RUN", pick(rng, 1, 20, 1024))
        x = in_layout(tied(rng, shape, dtype), layout)
        if rng.random() < 0.3:  # the value that padding has
            x[0] = -np.inf if dtype in FLOATS else np.iinfo(dtype).min
        arguments = awkward(rng, x), *geometry, layout
        compare(pool.maxima, partial(kl.max_pool2d, *arguments))
        argmax = partial(kl.max_pool_with_argmax, include_batch_in_index=pick(rng, False, True))
        compare(pool.with_argmax, partial(argmax, *arguments))
        if dtype in FLOATS:
            compare(pool.averages, partial(kl.avg_pool2d, *arguments), 4)
            dy = tied(rng, kl.max_pool2d(*arguments).shape, dtype)
            compare(pool.max_backward, partial(gradients_on, "cpu", "max_pool2d", dy, *arguments))


def test_an_average_whose_sum_overflows_is_left_to_the_plain_body(compare):
    x = np.full((1, 6, 6, 2), 1e38, "float32")
    x[0, :, 3:] *= -1
    compare(pool.averages, partial(kl.avg_pool2d, x, 6, 1), taken=False)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("with_batch", [False, True])
def test_unpooling(compare, rng, dtype, with_batch):
    for ksize in (2, 2, 2, 3, 3, 3):  # windows of 3 overlap, so indices repeat
        x = random_array(rng, (3, 7, 9, 4), dtype)
        _, indices = kl.max_pool_with_argmax(x, ksize, 2, include_batch_in_index=with_batch)
        values = awkward(rng, tied(rng, indices.shape, dtype))
        indices = awkward(rng, indices.astype(pick(rng, "int32", "int64")))
        compare(unpool.unpooled, partial(kl.max_unpool2d, values, indices, x.shape, with_batch))
    for bad in (-1, x.size if with_batch else x[0].size):
        with pytest.raises(ValueError, match="out of range"):
            kl.max_unpool2d(values, np.full(values.shape, bad), x.shape, with_batch)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("method", METHODS)
def test_resizing(compare, rng, method, layout):
    for dtype in 2 * REALS:
        shape = 2, *random_sizes(rng, 2, 17, 40), pick(rng, 1, 3, 8)
        x = awkward(rng, in_layout(random_array(rng, shape, dtype), layout), wild=False)
        size = pick(rng, shape[1], 17, 50), pick(rng, 16, 41, 70)
        coordinates = pick(rng, *COORDINATES)
        how = size, method, coordinates, coordinates == "half_pixel" and pick(rng, 0, 1) > 0, layout
        x = pick(rng, x, x, x[0]) if min(size) > 17 else x
        if method != "nearest":
            compare(resize.forward, partial(kl.resize, x, *how), 16)
        else:
            taken = layout == "NHWC" and shape[3] == 8
            compare(resize.forward, partial(kl.resize, x, *how), taken=taken)
        if dtype in FLOATS:
            dy = random_array(rng, kl.resize(x, *how).shape, dtype)
            compare(resize.backward, partial(gradients_on, "cpu", "resize", dy, x, *how), 16)


@pytest.mark.parametrize("wild", [np.nan, np.inf])
def test_resizing_leaves_a_wild_pixel_to_the_plain_body(compare, rng, wild):
    x = random_array(rng, (2, 20, 20, 3), "float32")
    x[1, 19, 7, 2] = wild
    compare(resize.forward, partial(kl.resize, x, (33, 18)), taken=False)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_normalisation(compare, rng, dtype, layout, monkeypatch):
    for shape in [(3, 5, 7, 4), (70, 3), (37, 17, 2), (2, 3, 4, 5, 6), (1, 40, 30, 1)]:
        monkeypatch.setattr(norm, "WIDTH", pick(rng, 1, 20, 8192))
        monkeypatch.setattr(norm, "LONG_PLANE", pick(rng, 16, 512))
        x = in_layout(random_array(rng, shape, dtype), layout)
        tame, x = awkward(rng, x, wild=False), awkward(rng, x)
        scale, offset, mean, variance = np.abs(random_array(rng, (4, shape[-1]), dtype))
        run = partial(kl.batch_norm, data_format=layout)
        compare(norm.sums, partial(run, tame, scale, offset), 16)
        compare(norm.squares, partial(run, tame, scale, offset), 16)
        compare(norm.normalised, partial(run, x, scale, offset), 16)
        compare(norm.normalised, partial(run, x, scale, offset, mean, variance))
        gamma = np.abs(random_array(rng, shape[-1:] * 2, dtype))
        compare(norm.gdn, partial(kl.gdn, x, scale, gamma, pick(rng, False, True), layout), 16)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_large_mean_does_not_spoil_the_variance(rng, layout):
    x = (1e4 + random_array(rng, (8, 50, 50, 3))).astype("float32")
    ones = np.ones(3, "float32")
    call = partial(kl.batch_norm, in_layout(x, layout), ones, ones, data_format=layout)
    (_, mean, variance), taken = answered(norm.squares, call)
    assert taken
    assert_close(mean, x.mean((0, 1, 2), "float64"), 2 * roundoff("float32"))
    assert_close(variance, x.var((0, 1, 2), "float64", ddof=1), 1e-5)


def some_indices(rng, count, size):
    """Indices that hardly repeat, or that repeat more often than a chunk is long."""
    below = pick(rng, count, count, 2)
    return awkward(rng, rng.integers(below, size=size).astype(pick(rng, "int32", "int64")))


@pytest.mark.parametrize("dtype", [*REALS, "complex64"])
def test_scattering(compare, rng, dtype):
    for row in 3 * [(8,), (3, 4)]:
        indices = some_indices(rng, 90, pick(rng, (5,), (200,), (20, 15)))
        params = awkward(rng, tied(rng, (90, *row), dtype))
        updates = awkward(rng, tied(rng, indices.shape + row, dtype))
        for given, rule in ((indices, "raise"), (indices - 1, "skip"), (indices + 90, "skip")):
            compare(scatter.update, partial(kl.scatter_update, params, given, updates, rule))
            add = partial(kl.scatter_add, params, given, pick(rng, updates, updates, 2), rule)
            compare(scatter.add, add, taken=dtype in segments.DTYPES)
    for op in (kl.scatter_add, kl.scatter_update):
        with pytest.raises(ValueError, match="out of range"):
            op(params, np.full_like(indices, -1), updates)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_sparse_product(compare, rng, dtype):
    for adjoint_a, adjoint_b in 3 * [(False, False), (True, False), (False, True), (True, True)]:
        count = pick(rng, 20, 300)
        entries = np.stack([some_indices(rng, 30, count) for _ in range(2)], 1).astype("int64")
        a = kl.SparseTensor(entries, awkward(rng, tied(rng, count, dtype)), (30, 30))
        b = awkward(rng, tied(rng, (9, 30) if adjoint_b else (30, 9), dtype))
        arguments = a, b, adjoint_a, adjoint_b
        compare(segments.weighted_sums, partial(kl.sparse_dense_matmul, *arguments))
        backward = partial(gradients_on, "cpu", "sparse_dense_matmul", tied(rng, (30, 9), dtype))
        compare(segments.weighted_sums, partial(backward, *arguments))


def test_a_long_run_of_rows_does_not_drift():
    rows, indices = np.full((70_000, 8), 0.1, "float32"), np.zeros(70_000, "int64")
    (y,), taken = answered(scatter.add, partial(kl.scatter_add, 0 * rows[:1], indices, rows))
    assert taken
    assert_close(y, 70_000 * rows[:1].astype(float), 32 * roundoff("float32"))


@pytest.mark.parametrize("largest", [5, 2**40, 2**62])
def test_sorting_keeps_equal_indices_in_order(rng, largest):
    indices = largest - rng.integers(6, size=5000)
    assert segments.sorting_order(indices).tolist() == sorted(range(5000), key=indices.__getitem__)


@pytest.mark.parametrize("dtype", FLOATS)
def test_softmax_and_cross_entropy(compare, rng, dtype):
    for shape in 2 * [(50, 7), (3, 4, 33), (9, 1), (600,)]:
        logits = awkward(rng, random_array(rng, shape, dtype) * pick(rng, 1, 100))
        logits, labels = logits.astype(dtype), rng.integers(shape[-1], size=shape[:-1])
        compare(losses.softmax, partial(kl.softmax, logits), 8)
        compare(losses.cross_entropy, partial(kl.sparse_softmax_cross_entropy, logits, labels), 8)
    with pytest.raises(ValueError, match="out of range"):
        kl.sparse_softmax_cross_entropy(logits, -1)
    assert_same(kl.softmax(np.zeros((4, 2), dtype), 0), np.full((4, 2), 0.25, dtype))


def test_sums_down_the_leading_axes(compare, rng):
    for shape, axis in [((50, 70), 0), ((16, 64), 0), ((5, 7, 8, 9), (1, 0))]:
        x = random_array(rng, shape, "float32")
        for keepdims in (False, True):
            compare(sums.total, partial(kl.reduce_sum, x, axis, keepdims), 8)
    compare(sums.total, partial(kl.reduce_sum, x, (0, 2)), taken=False)
    x = np.repeat(np.float32([3e38, -3e38]), 32 * 64).reshape(64, 64)
    compare(sums.total, partial(kl.reduce_sum, x, 0), taken=False)


# (filters, strides, dilations, and which of convolve, correlate and spread are for them)
CONVOLUTIONS = {
    "strips": ((3, 3, 32, 96), (1, 1), (1, 1), "yes yes no"),
    "dilated strips": ((2, 4, 32, 64), (1, 2), (3, 2), "yes yes no"),
    "whole windows": ((3, 2, 3, 128), (2, 1), (1, 2), "NHWC no no"),
    "pointwise": ((1, 1, 5, 32), (1, 1), (1, 1), "NHWC no no"),
    "phases": ((4, 7, 32, 48), (2, 3), (1, 1), "NHWC no yes"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_convolutions(compare, rng, kind, layout, monkeypatch):
    monkeypatch.setattr(products, "small_products_pay", lambda: True)
    monkeypatch.setattr(conv, "FEWEST_PIXELS", 1)
    sizes, strides, dilations, expected = CONVOLUTIONS[kind]
    forward, for_filters, for_input = (word in ("yes", layout) for word in expected.split())
    for dtype, padding in zip(
        ["float32", "float32", "float16", "bfloat16"],
        ["SAME", ((5, 0), (1, 8)), "VALID", "SAME"],
        strict=True,
    ):
        monkeypatch.setattr(windows, "BLOCK_BYTES", pick(rng, 2**17, 2**22))
        monkeypatch.setattr(conv, "WIDEST", pick(rng, 4, 128))
        x = awkward(rng, in_layout(tied(rng, (3, 8, 11, sizes[2]), dtype), layout))
        w = awkward(rng, tied(rng, sizes, dtype), wild=False)
        how = {
            "strides": strides,
            "padding": padding,
            "dilations": dilations,
            "data_format": layout,
        }
        dy = awkward(rng, tied(rng, kl.conv2d(x, w, **how).shape, dtype))
        # Whole windows are taken only where the channels lie together in memory.
        x = x if for_filters else np.ascontiguousarray(x)
        compare(conv.convolve, partial(kl.conv2d, x, w, **how), taken=forward)
        backward = partial(kl.conv2d_backprop_filter, x, sizes, dy, **how)
        compare(conv.correlate, backward, taken=for_filters)
        backward = partial(kl.conv2d_backprop_input, x.shape, w, dy, **how)
        compare(conv.spread, backward, taken=for_input)
    w = np.where(w > 1, np.inf, w).astype(dtype)
    compare(conv.spread, partial(kl.conv2d_backprop_input, x.shape, w, dy, **how), taken=False)
