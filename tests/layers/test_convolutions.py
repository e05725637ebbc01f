import numpy as np
import pytest
from numpy.testing import assert_allclose

import kitlib as kl
from kitlib.layers import GDN, BatchNorm, Conv2D, Conv2DTranspose
from tests import loops
from tests.graph.values import value_of
from tests.helpers import FLOATS, LAYOUTS, assert_same, in_layout

X = np.random.default_rng(0).normal(size=(2, 5, 4, 3))
BIAS = np.float64([0.5, -0.25])
BOTH = [Conv2D, Conv2DTranspose]
GEOMETRIES = [{}, {"strides": (2, 3)}, {"strides": (4, 1), "padding": "VALID"}]
GEOMETRIES += [{"dilations": (1, 2), "padding": "VALID"}]


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("kind", "loop", "ends"),
    [(Conv2D, loops.conv2d, (3, 2)), (Conv2DTranspose, loops.conv2d_transpose, (2, 3))],
)
def test_same_padding_a_bias_and_relu(device, kitlib_mode, kind, loop, ends, layout, geometry):
    layer = kind(2, (3, 2), data_format=layout, **geometry)
    x = kl.to_device(in_layout(X, layout), device)
    layer(x)
    weights, biases = layer.variables
    assert (weights.shape, weights.device) == ((3, 2, *ends), device)
    assert_same(biases.numpy(), np.zeros(2))
    kl.evaluate(biases.assign(BIAS))
    y = layer(x)
    expected = np.maximum(loop(X, weights.numpy(), **{"padding": "SAME"} | geometry) + BIAS, 0)
    assert y.shape == in_layout(expected, layout).shape
    assert_allclose(value_of(y), in_layout(expected, layout), atol=1e-12)


@pytest.mark.parametrize(
    ("layer", "names"),
    [
        (Conv2D(2, 3), ["Conv/Conv2D", "Conv/BiasAdd", "Conv/Relu"]),
        (Conv2D(2, 3, activation=kl.tanh, use_bias=False), ["Conv/Conv2D", "Conv/Tanh"]),
        (Conv2D(2, 3, activation=lambda x: x), ["Conv/Conv2D", "Conv/BiasAdd"]),
        (Conv2DTranspose(2, 3), ["conv2d_transpose", "BiasAdd", "Relu"]),
        (Conv2DTranspose(2, 3, activation=None), ["conv2d_transpose", "BiasAdd"]),
    ],
)
def test_op_names(kitlib_mode, layer, names):
    names = [name if "/" in name else f"Conv2d_transpose/{name}" for name in names]
    y = layer(X)
    assert (y.name, y.ops_by_device()) == (names[-1], {"cpu": names})
    assert len(layer.variables) == 1 + any("BiasAdd" in name for name in names)


@pytest.mark.parametrize("kind", BOTH)
def test_weights_are_glorot_uniform_and_follow_the_seed(device, kind):
    def weights(seed, where):
        layer = kind(61, (4, 5), seed=seed)
        layer(kl.to_device(X, where))
        return layer.variables[0].numpy()

    found, limit = weights(7, device), (6 / (20 * 3 + 20 * 61)) ** 0.5
    assert_allclose(
        np.quantile(found, [0, 0.25, 0.5, 0.75, 1]) / limit, np.linspace(-1, 1, 5), atol=0.05
    )
    assert np.abs(found).max() <= limit
    assert_same(found, weights(7, "cpu"))
    assert (found != weights(8, "cpu")).all()
    assert (weights(None, "cpu") != weights(None, "cpu")).all()


@pytest.mark.parametrize(("kind", "sizes"), [(Conv2D, (3, 2)), (Conv2DTranspose, (10, 8))])
def test_unknown_sizes(kind, sizes):
    layer, x = kind(32, 3, 2, data_format="NCHW"), kl.placeholder("float64", (None, 3, None, None))
    y = layer(x)
    assert y.shape == (None, 32, None, None)
    got = kl.evaluate(y, {x: in_layout(X, "NCHW")})
    assert got.shape == (2, 32, *sizes)
    assert_same(got, layer(in_layout(X, "NCHW")).numpy())


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"strides": 2, "dilations": (1, 2)}, ValueError, "not both"),
        ({"filters": 0}, ValueError, "filters must be at least 1"),
        ({"padding": "full"}, ValueError, "padding must be"),
        ({"activation": "relu"}, TypeError, "like kl.relu"),
        ({"activation": np.asarray}, TypeError, "must return a tensor"),
        ({"seed": -1}, ValueError, "seed must be"),
        ({"seed": "one"}, ValueError, "seed must be"),
    ],
)
@pytest.mark.parametrize("kind", BOTH)
def test_bad_settings(kind, options, error, message):
    with pytest.raises(error, match=message):
        kind(**{"filters": 2, "kernel_size": 3} | options)(X)


@pytest.fixture(params=[*BOTH, GDN, BatchNorm])
def layer(request):
    return request.param(2, 3, seed=0) if request.param in BOTH else request.param()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("batch", [0, 2])
def test_every_layer_keeps_the_dtype_and_device(device, layer, dtype, batch):
    x = kl.constant(kl.to_device(X[:batch].astype(dtype), device))
    y = layer(x)
    assert (y.dtype, y.device, y.shape[:3]) == (dtype, device, (batch, 5, 4))
    xs = [x, *layer.variables]
    for x, gradient in zip(xs, kl.gradients(y, xs), strict=True):
        assert (gradient.shape, gradient.dtype, gradient.device) == (x.shape, x.dtype, device)
        assert np.isfinite(gradient.numpy()).all()
        assert batch or not gradient.numpy().any()


def test_every_layer_has_the_right_gradient(layer):
    (analytic,), (numeric,) = kl.compute_gradient(layer, [X[:, :2, :2]], delta=1e-6)
    assert analytic.any()
    assert_allclose(analytic, numeric, atol=1e-7)


def test_every_layers_graph_sees_its_variables_change(layer):
    x = kl.placeholder("float64", X.shape)
    y = layer(x)
    before = kl.evaluate(y, {x: X})
    for variable in layer.variables:
        variable.assign(variable + 1)
    assert (layer(X).numpy() != before).any()
    assert_same(kl.evaluate(y, {x: X}), layer(X).numpy())


def test_every_layer_refuses_what_does_not_fit_and_is_none_the_worse(cupy, layer):
    for bad, error, message in [
        (X.astype("int32"), TypeError, "x is int32"),
        (X[0, 0, 0], ValueError, "must have rank"),
        (kl.placeholder("float64", None), ValueError, "must have rank"),
        (kl.placeholder("float64", (2, 5, 4, None)), ValueError, "known number of channels"),
    ]:
        with pytest.raises(error, match=message):
            layer(bad)
    assert layer.variables == []
    expected = layer(X).numpy()
    with pytest.raises(ValueError, match="did you mean data_format='NCHW'"):
        layer(in_layout(X, "NCHW"))
    with pytest.raises(TypeError, match="x is float32, but this layer was built for float64"):
        layer(X.astype("float32"))
    with pytest.raises(ValueError, match="different devices"):
        layer(kl.to_device(X, "gpu"))
    with kl.force_gpu():
        assert_allclose(layer(X).numpy(), expected)
