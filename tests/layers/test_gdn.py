import numpy as np
import pytest
from numpy.testing import assert_allclose

import kitlib as kl
from kitlib.layers import GDN
from tests.graph.values import value_of
from tests.helpers import LAYOUTS, in_layout

RANDOM = np.random.default_rng(0)
X, PEDESTAL = RANDOM.normal(size=(2, 4, 3)), 2.0**-36


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 4, 3), (2, 2, 2, 3), (1, 2, 1, 4, 3)])
def test_a_new_layer(device, kitlib_mode, shape, layout, inverse):
    x = in_layout(X.reshape(shape), layout).astype("float32")
    root = np.sqrt(1 + 0.1 * x**2)
    y = GDN(inverse, layout)(kl.to_device(x, device))
    assert_allclose(value_of(y), x * root if inverse else x / root, rtol=1e-6, strict=True)


def test_stored_values_are_bounded_then_squared(device):
    layer, x = GDN(), kl.to_device(X, device)
    layer(x)
    stored = np.float64([2, 0, -3]), RANDOM.normal(size=(3, 3))
    for variable, value in zip(layer.variables, stored, strict=True):
        variable.assign(value)
    beta, gamma = [4 - PEDESTAL, 1e-6, 1e-6], np.where(stored[1] > 0, stored[1] ** 2 - PEDESTAL, 0)
    expected = X / np.sqrt(beta + np.einsum("ji,npj->npi", gamma, X**2))
    assert_allclose(layer(x).numpy(), expected, rtol=1e-12)


@pytest.mark.parametrize("sign", [1, -1])
def test_below_the_bound_only_a_gradient_that_lifts_passes(device, sign):
    layer, x = GDN(inverse=True), kl.to_device(np.ones((1, 1, 2)), device)
    layer(x)
    layer.variables[0].assign([2, -1])
    found = kl.gradients(sign * layer(x), layer.variables[0])[0].numpy()
    roots = np.float64([2, (1e-6 + PEDESTAL) ** 0.5])  # y = √(root² + 0.1)
    assert_allclose(found, sign * roots / np.sqrt(roots**2 + 0.1) * [1, sign < 0], rtol=1e-8)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_zeros_of_gamma_can_be_trained(dtype):
    layer = GDN()
    y = layer(X.astype(dtype))
    assert kl.gradients(y * y, layer.variables[1])[0].numpy().all()
