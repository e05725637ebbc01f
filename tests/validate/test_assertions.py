import itertools

import numpy as np
import pytest

import kitlib as kl


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1.0, 1 + 1.9e-6),
        ([np.nan, np.inf, 0], np.float16([np.nan, np.inf, 0])),
        (np.int8([1, 2]), [1.0, 2.0]),
        ([1j], np.complex64([1j])),
        ([True], [True]),
        (np.zeros((0, 2)), np.zeros((0, 2))),
        ({"y": (np.ones(2), np.ones(3))}, {"y": [[1, 1], [1, 1, 1]]}),
        (kl.constant([1.5]), kl.cast(np.array([1.5]), "bfloat16")),
    ],
)
def test_close(a, b):
    assert kl.assert_all_close(a, b) is None


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (1.0, 1 + 2.1e-6, "1 of 1 values differ"),
        ([1, np.nan], [1, 2], r"the first is at \[1\]: nan and 2"),
        ([1e30], [np.inf], "1e30 and inf"),
        ([-np.inf], [np.inf], "-inf and inf"),
        (np.uint8([0]), np.uint8([255]), "0 and 255"),
        (np.ones((2, 1)), np.ones(2), r"shapes differ: \(2, 1\) and \(2,\)"),
        ((np.ones(2), np.ones(3)), (np.ones(2), np.zeros(3)), r"in item \[1\], 3 of 3"),
        ({"a": np.ones(1)}, {"b": np.ones(1)}, "different items"),
        (None, np.ones(1), "not an array: None"),
    ],
)
def test_not_close(a, b, message):
    with pytest.raises(AssertionError, match=message):
        kl.assert_all_close(a, b)


def test_large_integers_are_compared_exactly():
    with pytest.raises(AssertionError):
        kl.assert_all_close([2**60], [2**60 + 1], rtol=0, atol=0)


def test_arrays_on_any_device(device):
    kl.assert_all_close(kl.to_device(np.ones(3), device), np.ones(3))
    with pytest.raises(AssertionError):
        kl.assert_all_close(kl.to_device(np.ones(3), device), np.zeros(3))


def test_reproducible_means_the_same_bits():
    kl.assert_reproducible(lambda: {"y": np.array([np.nan, 1]), "n": 3})
    values = itertools.chain([1.0] * 3, itertools.repeat(np.nextafter(1, 2)))
    with pytest.raises(AssertionError, match="run 4 differs from run 1: 1 of 1 values changed"):
        kl.assert_reproducible(lambda: np.array([next(values)]))


def test_a_reused_buffer_does_not_hide_a_change():
    buffer = np.zeros(2)
    with pytest.raises(AssertionError, match="run 2"):
        kl.assert_reproducible(lambda: (np.add(buffer, 1, out=buffer),))


def test_misuse():
    with pytest.raises(TypeError, match="function with no arguments"):
        kl.assert_reproducible(np.ones(2))
    with pytest.raises(ValueError, match="rtol"):
        kl.assert_all_close(1, 1, rtol=-1)
