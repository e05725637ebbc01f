"""The layers beside Keras's and PyTorch's, where those have them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kitlib as kl

pytestmark = pytest.mark.frameworks

BATCHES = np.random.default_rng(0).normal(2, 3, size=(3, 2, 5, 4, 3)).astype("float32")
X, BIAS = BATCHES[0], np.float32([0.5, -0.25])


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow")


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("strides", [1, (2, 3), 4])
@pytest.mark.parametrize("name", ["Conv2D", "Conv2DTranspose"])
def test_convolutions_and_their_gradients_match_keras(tf, name, strides, padding):
    ours, x = getattr(kl.layers, name)(2, (3, 2), strides, padding, seed=0), kl.constant(X)
    ours(x)
    ours.variables[1].assign(BIAS)
    y = ours(x)
    theirs = getattr(tf.keras.layers, name)(2, (3, 2), strides, padding, activation="relu")
    theirs.build(X.shape)
    theirs.set_weights([variable.numpy() for variable in ours.variables])
    with tf.GradientTape() as tape:
        expected = theirs(given := tf.Variable(X))
        loss = expected * expected
    wanted = [expected, *tape.gradient(loss, [given, *theirs.weights])]
    for a, b in zip([y, *kl.gradients(y * y, [x, *ours.variables])], wanted, strict=True):
        assert_allclose(a.numpy(), b.numpy(), atol=1e-5 * np.abs(b).max(), strict=True)


def test_unfused_batch_norm_is_keras(tf):
    ours = kl.layers.BatchNorm(0.9, scale=True, fused=False)
    theirs = tf.keras.layers.BatchNormalization(momentum=0.9)
    for x, training in zip(BATCHES, [True, True, False], strict=True):
        assert_allclose(ours(x, training).numpy(), theirs(x, training=training), atol=1e-5)
    assert_allclose(ours.moving_mean.numpy(), theirs.moving_mean.numpy(), rtol=1e-5)
    assert_allclose(ours.moving_variance.numpy(), theirs.moving_variance.numpy(), rtol=1e-5)


def test_fused_batch_norm_is_pytorch():
    torch = pytest.importorskip("torch")
    ours = kl.layers.BatchNorm(0.9, 1e-5, scale=True, data_format="NCHW")
    theirs = torch.nn.BatchNorm2d(5, momentum=0.1)
    for batch, training in zip(BATCHES, [True, True, False], strict=True):
        x, given = kl.constant(batch), torch.tensor(batch, requires_grad=True)
        y, expected = ours(x, training), theirs.train(training)(given)
        found = kl.gradients(y, [x, *ours.variables], BATCHES[2])
        wanted = torch.autograd.grad(
            expected, [given, *theirs.parameters()], torch.tensor(BATCHES[2])
        )
        for a, b in zip([y, *found], [expected.detach(), *wanted], strict=True):
            assert_allclose(a.numpy(), b.numpy(), rtol=1e-5, atol=1e-5)
    assert_allclose(ours.moving_mean.numpy(), theirs.running_mean, rtol=1e-5)
    assert_allclose(ours.moving_variance.numpy(), theirs.running_var, rtol=1e-5)
