"""No false alarm on correct code, however it is written."""

import numpy as np
import pytest

import kitlib as kl
from tests.validate import right as r
from tests.validate.right import backward, forward, quick

FLOATS = ["float16", "bfloat16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]


@pytest.mark.parametrize("code", r.WRITTEN + r.REWRITTEN, ids=str)
def test_two_float_types(code, seed):
    report = code.check(dtypes=FLOATS[seed % 2 :: 2], seed=seed)
    assert report.passed, report


@pytest.mark.exhaustive
@pytest.mark.parametrize("code", [c for c in r.WRITTEN + r.REWRITTEN if c not in r.SLOW], ids=str)
def test_a_full_check(code, seed):
    report = code.check(dtypes=FLOATS[(seed + 1) % 4], seed=seed, effort="full")
    assert report.passed, report


LOOPS = [r.seven_loops, r.average_by_window, r.loss_rows]
OTHER_ORDERS = [r.shortest, r.rank_one, r.welford]
OTHER_BOUNDS = [r.bilinear_gather, r.norm_in_steps, r.sigmoid_backward]


@pytest.mark.exhaustive
@pytest.mark.parametrize("code", LOOPS + OTHER_ORDERS + OTHER_BOUNDS, ids=str)
def test_twenty_seeds(code):
    for seed in range(20):
        report = code.check(dtypes=FLOATS[seed % 4], seed=seed)
        assert report.passed, report


OTHER_TYPES = [
    (r.im2col, ["int32"]),
    (r.max_by_slices, ["uint8", "int32"]),
    (r.nearest, ["uint8", "int64"]),
    (r.bilinear_gather, ["uint8", "int32"]),
    (r.space_to_depth, ["int8", "bool", "complex64"]),
    (r.scatter_add, ["int32", "int64", *COMPLEX]),
    (r.scatter_loop, ["int32", "complex64"]),
    (r.sparse_loop, ["int32", *COMPLEX]),
    (r.rank_one, ["int32", *COMPLEX]),
    (r.running_sum, ["complex64"]),
    (r.multiply_backward, COMPLEX),
    (r.tanh_backward, COMPLEX),
    (r.sigmoid, COMPLEX),
    (forward("mod", lambda x, y: x - x // y * y), ["int8", "int32", "int64"]),
    (forward("floordiv", lambda x, y: x // y), ["uint8", "int32", "int64"]),
    (forward("square", lambda x: x * x), ["int32", *FLOATS, *COMPLEX]),
    (forward("abs", lambda x: np.sqrt(x.real**2 + x.imag**2)), COMPLEX),
    (forward("truediv", lambda x, y: x * y.conj() / abs(y) ** 2), COMPLEX),
    (forward("rsqrt", lambda x: np.sqrt(x) ** x.dtype.type(-1)), [*FLOATS, *COMPLEX]),
    (forward("tanh", lambda x: 2 / (1 + np.exp(-2 * x)) - 1), ["float32", "float64"]),
    (forward("relu", lambda x: np.where(x < 0, x.dtype.type(0), x)), [*FLOATS, "int32"]),
    (forward("round", lambda x: np.rint(x)), FLOATS),
    (backward("sqrt", lambda dy, x: dy / np.conj(np.sqrt(x) + np.sqrt(x))), [*FLOATS, *COMPLEX]),
    (backward("relu", lambda dy, x: dy * (x > 0)), FLOATS),
]


@pytest.mark.parametrize(("code", "dtypes"), OTHER_TYPES, ids=[str(c) for c, _ in OTHER_TYPES])
def test_other_types_and_formulas(code, dtypes, seed):
    report = code.check(dtypes=dtypes, seed=seed)
    assert report.passed, report


def by_fft(x, w):
    size = x.shape[1:3]
    image, kernel = np.fft.rfft2(x, size, (1, 2)), np.fft.rfft2(w, size, (0, 1))
    y = np.fft.irfft2(np.einsum("nhwc,hwco->nhwo", image, kernel.conj()), size, (1, 2))
    return y[:, : size[0] - len(w) + 1, : size[1] - w.shape[1] + 1]


def by_winograd(x, w, padding):
    if w.shape[:2] != (3, 3):
        raise NotImplementedError
    return kl.conv2d(x, w, padding=padding, algorithm="winograd")


@pytest.mark.parametrize("conv", [by_fft, by_winograd])
def test_a_fast_convolution_needs_only_a_little_more_room(conv, seed):
    report = kl.check(conv, "conv2d", seed=seed, accuracy=20)
    assert report.passed, report
    assert quick(conv, "conv2d", seed=seed).causes == []


def test_that_room_does_not_hide_a_small_error_of_scale(seed):
    report = quick(lambda x, w: by_fft(x, w) * 1.0005, "conv2d", seed=seed, accuracy=20)
    assert (report.passed, report.causes) == (False, [])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nearest_may_divide_by_the_outputs_size_first(dtype, seed):
    def nearest(x, size):
        for axis, m in zip((-3, -2), size, strict=True):
            x = x.take(((np.arange(m, dtype=dtype) + 0.5) / m * x.shape[axis]).astype(int), axis)
        return x

    report = quick(nearest, "resize", only={"method": ["nearest"]}, seed=seed)
    assert report.passed, report
