"""The walk that `gradients` makes, and `compute_gradient`. Each op's own rule is tested with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kitlib as kl
from tests.graph.values import value_of
from tests.helpers import FLOATS, assert_same

X = np.float64([0.5, -1.5, 2.0])


def test_every_path_adds_and_any_tensor_can_be_asked_about(device, kitlib_mode):
    x, w = kl.constant(kl.to_device(X, device)), kl.Variable(kl.to_device(np.float64(3), device))
    h = x * w
    y = kl.sin(h) * h + x
    found = kl.gradients(y, [x, w, h, y, x])
    assert {gradient.device for gradient in found} == {device}
    dh = np.cos(3 * X) * 3 * X + np.sin(3 * X)
    expected = [3 * dh + 1, dh @ X, dh, np.ones(3), 3 * dh + 1]
    for got, wanted in zip(value_of(found), expected, strict=True):
        assert_allclose(got, wanted, rtol=1e-12, strict=True)


def test_several_ys_and_their_weights(device, kitlib_mode):
    x = kl.constant(kl.to_device(X, device))
    y = x * x
    (dx,) = kl.gradients([y, kl.reduce_sum(y), x], x, [[1, 0, -1], 2, None])
    assert_same(value_of(dx), 2 * X * [3, 2, 1] + 1)
    for weight in (X, [X], X.tolist(), kl.constant(X)):
        assert_same(value_of(kl.gradients(y, x, weight)[0]), 2 * X * X)
    assert_same(value_of(kl.gradients(y, x, [None])[0]), 2 * X)


def test_unconnected_is_none_and_flat_is_zero(kitlib_mode):
    x, other, count = kl.constant(X), kl.constant(X), kl.constant(2)
    assert kl.gradients(x * kl.cast(count, "float64"), [other, count]) == [None, None]
    for y in (kl.floor(x), x // 2, kl.cast(x > 0, "float64"), kl.cast(x, "int32")):
        assert kl.gradients(y, x) == [None]
    assert_same(value_of(kl.gradients(kl.floor(x) + x * 0, x)[0]), 0 * X)


def test_outputs_that_are_not_used(kitlib_mode):
    x = kl.constant(X)
    first, _, last = kl.unstack(x)
    assert_same(value_of(kl.gradients(first * last, x)[0]), np.float64([2, 0, 0.5]))


def test_a_gradient_comes_back_to_its_tensors_device(cupy, kitlib_mode):
    x = kl.Variable(X)
    with kl.device("gpu:1"):
        y = x * x
    (dx,) = kl.gradients(kl.to_device(y, "gpu:0") + kl.to_device(x, "gpu:0"), x)
    assert dx.device == "cpu"
    assert_same(kl.evaluate(dx), 2 * X + 1)


def test_many_half_precision_parts_do_not_stall():
    x = kl.constant(np.float16(1))
    assert float(kl.gradients(kl.stack([x] * 2100), x)[0]) == 2100


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (kl.square, 2 - 4j),
        (kl.abs, (1 + 2j) / 5**0.5),
        (kl.real, 1),
        (kl.imag, 1j),
        (lambda z: kl.conj(z) * 1j, 1j),
        (lambda z: kl.real(z * kl.conj(z)), 2 + 4j),
    ],
)
def test_complex_gradients_are_conjugated(device, kitlib_mode, f, expected):
    z = kl.constant(kl.to_device(1 + 2j, device))
    assert_allclose(value_of(kl.gradients(f(z), z)[0]), np.complex128(expected), strict=True)


def test_a_missing_rule_raises_only_when_it_is_on_the_path(kitlib_mode):
    x, w = kl.constant(X), kl.constant(X)
    y = kl.py_func(np.cumsum, [x], "float64", (3,)) * w
    assert_same(value_of(kl.gradients(y, w)[0]), np.cumsum(X))
    with pytest.raises(NotImplementedError, match="py_func has no gradient rule"):
        kl.gradients(y, x)
    with pytest.raises(NotImplementedError, match="first order only"):
        kl.gradients(kl.gradients(x * x * x, x), x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: kl.gradients(x * x, X), TypeError, "xs must be tensors.*kl.constant"),
        (lambda x: kl.gradients(X, x), TypeError, "ys must be tensors"),
        (lambda x: kl.gradients(x * x, x, X[:2]), ValueError, r"grad_ys must have shape \(3,\)"),
        (lambda x: kl.gradients(x * x, x, X.astype("float32")), TypeError, "grad_ys is float32"),
        (lambda x: kl.gradients([x, x], x, [X]), ValueError, "2 ys need as many"),
        (lambda x: kl.compute_gradient(kl.exp, X), TypeError, "must be a list"),
        (lambda x: kl.compute_gradient(kl.abs, [[1]]), TypeError, r"inputs\[0\] is int32"),
        (lambda x: kl.compute_gradient(np.asarray, [X]), TypeError, "must return tensors"),
        (lambda x: kl.compute_gradient(kl.exp, [X], 1e-20), ValueError, "too small"),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call(kl.constant(X))


@pytest.mark.parametrize("dtype", FLOATS)
def test_jacobians_are_outputs_by_inputs(device, kitlib_mode, dtype):
    a, b = np.array([[1, 2, -1]], dtype), np.array([[1, 0], [2, -1], [0, 3]], dtype)
    expected = [b.astype(float).T, np.kron(a.astype(float), np.eye(2))]
    for jacobians in kl.compute_gradient(kl.matmul, [kl.to_device(x, device) for x in (a, b)]):
        for got, wanted in zip(jacobians, expected, strict=True):
            assert_same(got, wanted)


def test_a_complex_element_takes_two_slots():
    for (jacobian,) in kl.compute_gradient(kl.square, [np.array([1 + 2j])]):
        assert_allclose(jacobian, [[2, -4], [4, 2]])


def test_jacobians_of_several_outputs_and_an_unused_input():
    found = kl.compute_gradient(lambda x, unused: (2 * x, x > 0, kl.reduce_sum(x)), [X, X[:2]])
    for dx, dunused in found:
        assert_allclose(dx, np.vstack([2 * np.eye(3), np.ones(3)]))
        assert_same(dunused, np.zeros((4, 2)))


def test_a_wrong_rule_shows_and_delta_is_the_step():
    def cube(x):
        return kl.py_func(lambda x: x**3, [x], "float64", gradient=lambda dy, x: dy * x)

    (analytic,), (numeric,) = kl.compute_gradient(cube, [X], delta=0.5)
    assert_same(analytic, np.diag(X))
    assert_allclose(numeric, np.diag(3 * X**2 + 0.5**2))
