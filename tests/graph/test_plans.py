"""A call like an earlier one skips the checks, and nothing else."""

import numpy as np
import pytest

import kitlib as kl
from kitlib.graph import calling, plans
from kitlib.graph.op import find_op

X, W = np.ones((1, 5, 5, 1), "float32"), np.ones((3, 3, 1, 1), "float32")


def test_a_repeated_call_is_not_checked_again_but_is_computed_again(device, monkeypatch):
    x, w = kl.to_device(X, device), kl.to_device(W, device)
    other = kl.to_device(2 * X, device)
    assert kl.conv2d(x, strides=[2, 2], filters=w).ravel().tolist() == [9] * 4
    monkeypatch.setattr(calling, "bind", None)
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
    kept = find_op("negative").plans
    assert 0 < len(kept) <= plans.MOST_PLANS
    assert all(plan.attributes == {"x": None} for plan in kept.values())
