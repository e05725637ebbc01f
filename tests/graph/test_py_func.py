import numpy as np
import pytest

import kitlib as kl
from tests.graph.values import value_of
from tests.helpers import FLOATS, assert_same

X = np.float32([1, 2, 3])


@pytest.mark.parametrize("dtype", [*FLOATS, "int64", "complex64"])
def test_f_gets_numpy_copies_of_the_same_dtype(device, kitlib_mode, dtype):
    def f(x, shift):
        assert (type(x), x.dtype, shift.dtype) == (np.ndarray, dtype, "int32")
        x += x
        return np.roll(x, shift)

    x = kl.constant(kl.to_device(X.astype(dtype), device))
    y = kl.py_func(f, [x, 1], dtype, (None,))
    assert (y.dtype, y.device) == (dtype, device)
    assert y.shape == ((None,) if kitlib_mode == "graph" else (3,))
    assert_same(value_of(y), np.array([6, 2, 4], dtype))
    assert_same(x.numpy(), X.astype(dtype))


def test_a_result_that_f_keeps_is_copied():
    kept = X.copy()
    y = kl.py_func(lambda x: kept, [kl.constant(X)], "float32")
    kept[...] = 0
    assert_same(y.numpy(), X)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_the_gradient_goes_to_the_float_inputs(device, kitlib_mode, dtype):
    x = kl.constant(kl.to_device(X.astype(dtype), device))
    y = kl.py_func(
        lambda n, x: x ** int(n),
        [3, x],
        dtype,
        gradient=lambda dy, n, x: dy * int(n) * x ** int(n - 1),
    )
    assert_same(value_of(kl.gradients(2 * y, x)[0]), (6 * X**2).astype(dtype))


@pytest.mark.parametrize("shape", [None, [(None,), (None,)], [(3,), (2,)]])
def test_an_unused_result_sends_back_zeros(device, kitlib_mode, shape):
    def gradient(upstream, x):
        assert_same(upstream[1], np.zeros(2, "float32"))
        return 2 * upstream[0]

    x = kl.constant(kl.to_device(X, device))
    twice, _ = kl.py_func(lambda x: (2 * x, x[:2]), [x], ["float32"] * 2, shape, gradient)
    assert_same(value_of(kl.gradients(twice, x)[0]), np.float32([2, 2, 2]))


@pytest.mark.parametrize(
    ("f", "options", "error", "message"),
    [
        (np.float64, {}, TypeError, "what f returned is float64, but must be float32"),
        (lambda x: None, {}, TypeError, "what f returned must be an array"),
        (lambda x: x[:2], {"shape": (3,)}, ValueError, r"must have shape \(3,\), as declared"),
        (lambda x: x, {"dtype": ["float32"] * 2}, ValueError, "f must return 2 arrays"),
        (lambda x: x, {"dtype": "float128"}, TypeError, "not a dtype"),
        (lambda x: {}["mine"], {}, KeyError, "mine"),
        ("f", {}, TypeError, "must be functions"),
        (lambda x: x, {"gradient": lambda dy, x: dy[:1]}, ValueError, "what gradient returned"),
        (lambda x: x, {"gradient": None}, NotImplementedError, "py_func has no gradient rule"),
    ],
)
def test_faults_are_named(kitlib_mode, f, options, error, message):
    x = kl.constant(X)
    options = {"dtype": "float32", "gradient": lambda dy, x: dy} | options
    with pytest.raises(error, match=message):
        kl.evaluate(kl.gradients(kl.py_func(f, [x], **options), x))
