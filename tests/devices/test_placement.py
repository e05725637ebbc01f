from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kitlib as kl
from kitlib.devices.arrays import device_of
from tests.helpers import assert_same

X, BIAS = np.ones((1, 2), "float32"), np.float32([1, 2])


def where_ops_run():
    return device_of(kl.bias_add(X, BIAS))


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("/cpu:0", "cpu"),
        (False, "cpu"),
        (True, "gpu:0"),
        ("GPU", "gpu:0"),
        ("cuda:1", "gpu:1"),
        ("/device:GPU:1", "gpu:1"),
        ("/job:localhost/replica:0/task:0/device:GPU:0", "gpu:0"),
        ("/job:worker/task:0/gpu:1", "gpu:1"),
    ],
)
def test_names(cupy, name, plain):
    assert device_of(kl.to_device(X, name)) == plain


@pytest.mark.parametrize("name", ["tpu", "", "gpu:-1", "gpu:x", 0, None])
def test_bad_names(name):
    with pytest.raises(ValueError, match="not a device name"):
        kl.device(name)


def test_round_trip(device):
    assert_same(kl.to_numpy(kl.to_device(X, device)), X)


def test_contexts_nest_unwind_and_stay_in_their_thread(cupy):
    with kl.force_gpu():
        with pytest.raises(KeyError), kl.device("gpu:1"):
            raise KeyError
        with kl.force_cpu():
            assert where_ops_run() == device_of(kl.to_device(X)) == "cpu"
        assert where_ops_run() == "gpu:0"
        with ThreadPoolExecutor() as pool:
            assert pool.submit(where_ops_run).result() == "cpu"
    assert where_ops_run() == "cpu"


def test_mixed_devices_are_an_error_outside_a_context(cupy):
    x = kl.to_device(X, "gpu")
    with pytest.raises(ValueError, match=r"bias_add: .*x is on gpu:0.*kl.to_device"):
        kl.bias_add(x, BIAS)
    with kl.device("gpu:1"):
        assert device_of(kl.bias_add(x, BIAS)) == "gpu:1"
    assert device_of(kl.bias_add(x, [1, 2])) == "gpu:0"


@pytest.mark.parametrize(
    ("setting", "plain"), [("cpu", "cpu"), ("gpu", "gpu:0"), ("auto", "gpu:0"), ("", "gpu:0")]
)
def test_the_environment_steers_to_device_only(cupy, monkeypatch, setting, plain):
    monkeypatch.setenv("KITLIB_DEVICE", setting)
    assert device_of(kl.to_device(X)) == plain
    assert where_ops_run() == "cpu"


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("KITLIB_DEVICE", "fast")
    with pytest.raises(ValueError, match=r"KITLIB_DEVICE.*'fast'"):
        kl.to_device(X)
