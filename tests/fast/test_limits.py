"""What makes the convolutions fast changes no result, and keeps memory within its bound."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import kitlib as kl
from kitlib.devices import threads
from kitlib.graph import op as op_module
from kitlib.graph import plans
from kitlib.ops import windows
from tests import loops, standin
from tests.helpers import LAYOUTS, assert_same, in_layout, run_on


def three_ops(x, w, dy):
    return [
        ("conv2d", (x, w)),
        ("conv2d_backprop_input", (x.shape, w, dy)),
        ("conv2d_backprop_filter", (x, w.shape, dy)),
    ]


def compare_with_loops(device, layout, x, w, dy, geometry):
    placed = three_ops(in_layout(x, layout), w, in_layout(dy, layout))
    for (op, args), (_, plain) in zip(placed, three_ops(x, w, dy), strict=True):
        with np.errstate(invalid="ignore"):
            expected = getattr(loops, op)(*plain, **geometry).astype(x.dtype)
        if op != "conv2d_backprop_filter":
            expected = in_layout(expected, layout)
        yield op, run_on(device, op, *args, data_format=layout, **geometry), expected


def whole_numbers(x_shape, w_shape, geometry):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-4, 5, shape).astype("float32") for shape in (x_shape, w_shape))
    return x, w, rng.integers(-4, 5, kl.conv2d(x, w, **geometry).shape).astype("float32")


# (x, filters, strides, padding, dilations, groups)
PATHS = {
    "depthwise": ((3, 7, 9, 5), (3, 2, 1, 5), (1, 1), "SAME", (1, 2), 5),
    "depthwise, strided": ((3, 7, 9, 5), (3, 2, 1, 5), (2, 3), "SAME", (1, 1), 5),
    "pointwise": ((3, 4, 5, 6), (1, 1, 6, 7), (1, 1), "VALID", (1, 1), 1),
    "pointwise, padded": ((3, 4, 5, 6), (1, 1, 3, 4), (1, 1), ((2, 0), (0, 1)), (2, 2), 2),
    "pointwise, strided": ((3, 6, 5, 6), (1, 1, 6, 7), (2, 2), "SAME", (1, 1), 1),
    "mirror, cropped": ((2, 4, 5, 4), (2, 3, 2, 6), (1, 1), ((4, 3), (0, 5)), (1, 1), 2),
    "fold by pixels": ((2, 6, 7, 17), (3, 2, 17, 3), (2, 1), "SAME", (1, 1), 1),
    "short runs": ((2, 20, 23, 3), (3, 4, 3, 2), (1, 1), "VALID", (1, 1), 1),
}


@pytest.mark.parametrize("block_bytes", [2**22, 900])
@pytest.mark.parametrize("path", PATHS)
def test_each_path_equals_plain_loops(device, path, block_bytes, monkeypatch):
    monkeypatch.setattr(windows, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(windows, "GPU_BLOCK_BYTES", 4 * block_bytes)
    x_shape, w_shape, *values = PATHS[path]
    geometry = dict(zip(("strides", "padding", "dilations", "groups"), values, strict=True))
    arrays = whole_numbers(x_shape, w_shape, geometry)
    for layout in LAYOUTS:
        for _, got, expected in compare_with_loops(device, layout, *arrays, geometry):
            assert_same(got, expected)


@pytest.mark.parametrize("groups", [1, 3])
def test_an_infinite_weight_spoils_only_the_gradients_that_it_reaches(device, groups):
    geometry = {"padding": "SAME", "groups": groups}
    x, w, dy = whole_numbers((1, 4, 5, 3), (3, 3, 3 // groups, 3), geometry)
    w[0, 0, 0, 0] = np.inf
    _, (_, dx, expected), _ = compare_with_loops(device, "NHWC", x, w, dy, geometry)
    assert np.isfinite(expected[0, -1]).all()
    assert_same(dx, expected)


def test_the_host_never_waits_for_the_gpu(cupy):
    before = standin.waits.copy()
    for groups, strides, kernel in [(1, 1, 3), (1, 2, 3), (4, 1, 3), (2, 1, 1)]:
        geometry = {"strides": strides, "padding": "SAME", "groups": groups}
        x, w = cupy.ones((2, 6, 6, 4)), cupy.ones((kernel, kernel, 4 // groups, 4))
        for op, args in three_ops(x, w, kl.conv2d(x, w, **geometry)):
            getattr(kl, op)(*args, **geometry)
    y = kl.conv2d(x, cupy.ones((3, 3, 4, 4)), algorithm="winograd")
    assert standin.waits == before
    assert y.get().shape == (2, 4, 4, 4)
    assert standin.waits != before


def scratch(call):
    tracemalloc.start()
    try:
        result = call()
        return tracemalloc.get_traced_memory()[1] - result.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "dtype", "geometry"),
    [
        ((48, 64, 64, 16), (3, 3, 16, 1), "float16", {}),
        ((1, 500, 500, 16), (3, 3, 16, 1), "float32", {}),
        ((1, 3, 80_000, 16), (3, 3, 16, 1), "float32", {}),
        ((112, 64, 64, 16), (3, 3, 16, 1), "float32", {"strides": 2}),
        ((48, 64, 64, 16), (3, 3, 1, 16), "float32", {"groups": 16}),
        ((16, 64, 64, 32), (3, 3, 32, 32), "float32", {}),
        ((1, 2, 30_000, 32), (3, 3, 32, 32), "float32", {}),
        ((1, 4, 4, 768), (3, 3, 768, 768), "float32", {}),
    ],
)
def test_scratch_memory_is_bounded(x_shape, w_shape, dtype, geometry, monkeypatch):
    """Each case would need over 64 MB if its windows or Winograd's filters were made at once."""
    x, w = np.ones(x_shape, dtype), np.ones(w_shape, dtype)
    geometry = {"padding": "SAME", **geometry}
    calls = [
        partial(getattr(kl, op), *args, **geometry)
        for op, args in three_ops(x, w, kl.conv2d(x, w, **geometry))
    ]
    # Threads do not all peak together in every run, so measure one and allow for the most.
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    for call in calls:
        assert scratch(call) < 64e6 / threads.MOST_THREADS + w.nbytes
    if len(geometry) == 1:
        assert scratch(partial(calls[0], algorithm="winograd")) < 64e6 / 4 + w.nbytes / 2


X, W = np.ones((1, 5, 5, 1), "float32"), np.ones((3, 3, 1, 1), "float32")


def test_a_repeated_call_is_not_checked_again_but_is_computed_again(device, monkeypatch):
    x, w = kl.to_device(X, device), kl.to_device(W, device)
    other = kl.to_device(2 * X, device)
    assert kl.conv2d(x, strides=[2, 2], filters=w).ravel().tolist() == [9] * 4
    monkeypatch.setattr(op_module.Op, "bind", None)
    assert kl.conv2d(other, strides=[2, 2], filters=w).ravel().tolist() == [18] * 4


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ({"strides": 1}, {"strides": True}),
        ({"strides": 1}, {"strides": 1.0}),
        ({"strides": (1, 1)}, {"strides": (1, 1.0)}),
        ({"strides": 3}, {"dilations": 3}),
        ({"strides": np.array([1, 1])}, {"strides": np.array([1, 0])}),
        ({"filters": W}, {"filters": W.astype("float64")}),
        ({"filters": W}, {"filters": W.reshape(3, 1, 3, 1)}),
    ],
)
def test_a_good_call_does_not_let_a_similar_bad_one_through(good, bad):
    kl.conv2d(X, **{"filters": W, **good})
    with pytest.raises((ValueError, TypeError), match=r"^conv2d: "):
        kl.conv2d(X, **{"filters": W, **bad})


def test_a_repeated_call_still_converts_and_moves_its_inputs(cupy):
    for n in (1.0, 2.0):
        assert kl.add(X, n).max() == kl.add(X, [n]).max() == 1 + n
        assert kl.conv2d((n * X).astype(">f4"), W).max() == 9 * n
        assert isinstance(kl.conv2d(X, W), np.ndarray)
        for name in ("gpu:0", "gpu:1"):
            with kl.device(name):
                assert kl.conv2d(X, W).device.id == int(name[-1])
        with pytest.raises(ValueError, match="different devices"):
            kl.conv2d(kl.to_device(X, "gpu:0"), kl.to_device(W, "gpu:1"))


def test_plans_are_few_and_keep_no_array_alive():
    for n in range(plans.MOST_PLANS + 1):
        kl.negative(np.ones(n))
    kept = op_module.find_op("negative")._plans
    assert 0 < len(kept) <= plans.MOST_PLANS
    assert all(plan.attributes == {"x": None} for plan in kept.values())
