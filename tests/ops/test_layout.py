import numpy as np
import pytest

import kitlib as kl
from tests.helpers import FLOATS, assert_same, run_on


@pytest.mark.parametrize("dtype", [*FLOATS, "int8"])
def test_layout_conversions_move_the_values(device, dtype):
    x = np.arange(120).reshape(2, 3, 4, 5).astype(dtype)
    y = run_on(device, "nhwc_to_nchw", x)
    assert all(y[n, k, r, c] == x[n, r, c, k] for n, r, c, k in np.ndindex(x.shape))
    assert y.flags.c_contiguous
    assert_same(run_on(device, "nchw_to_nhwc", y), x)


def test_layout_conversions_take_shapes():
    assert kl.nhwc_to_nchw([1, 2, 3, 4]) == [1, 4, 2, 3]
    assert kl.nchw_to_nhwc((None, 2, 3, 4)) == (None, 3, 4, 2)
    with pytest.raises(ValueError, match=r"nhwc_to_nchw.*rank 4"):
        kl.nhwc_to_nchw((2, 3, 4))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", range(-3, 3))
def test_stack_inverts_unstack(device, axis, dtype):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype)
    parts = run_on(device, "unstack", x, axis=axis)
    assert len(parts) == x.shape[axis]
    for i, part in enumerate(parts):
        assert_same(part, x.take(i, axis))
    assert_same(run_on(device, "stack", parts, axis), x)


def test_unstack_of_an_empty_axis_is_an_empty_list():
    assert kl.unstack(np.zeros((0, 3))) == []


@pytest.mark.parametrize("dtype", FLOATS)
def test_bias_goes_on_the_channel_axis(device, dtype):
    x, bias = np.zeros((1, 2, 2), dtype), np.array([1, 2], dtype)
    assert_same(run_on(device, "bias_add", x, bias), np.array([[[1, 2], [1, 2]]], dtype))
    assert_same(run_on(device, "bias_add", x, bias, "NCHW"), np.array([[[1, 1], [2, 2]]], dtype))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: kl.stack([]), "at least one"),
        (lambda: kl.stack([np.zeros(2), np.zeros(3)]), r"values\[1\] must have shape \(2,\)"),
        (lambda: kl.stack([np.zeros(2)], axis=2), "use -2 to 1"),
        (lambda: kl.unstack(np.zeros(3), num=2), "num=2.*has 3"),
        (lambda: kl.unstack(np.float32(1)), "a scalar has no axes"),
        (lambda: kl.bias_add(np.zeros((1, 3, 2, 2)), np.zeros(3)), "data_format='NCHW'"),
    ],
)
def test_bad_shapes(call, words):
    with pytest.raises(ValueError, match=words):
        call()
