import numpy as np
import pytest
from numpy.testing import assert_allclose

import kitlib as kl
from kitlib.layers import BatchNorm
from tests.graph.values import value_of
from tests.helpers import LAYOUTS, ROUNDOFF, assert_same, in_layout

BATCHES = np.random.default_rng(0).normal([1, -2, 5], [1, 2, 3], size=(3, 8, 3))
X = BATCHES[0]
SHAPES = {2: (8, 3), 3: (2, 4, 3), 4: (2, 1, 4, 3), 5: (2, 2, 1, 2, 3)}


def normalised(x, mean, variance, epsilon=1e-3):
    return (x - mean) / np.sqrt(variance + epsilon)


def assert_moved_by(bn, batches, decay=0.9, ddof=1, rtol=1e-12):
    mean, variance = np.zeros(3), np.ones(3)
    for x in batches:
        mean = decay * mean + (1 - decay) * x.mean(0)
        variance = decay * variance + (1 - decay) * x.var(0, ddof=ddof)
    assert_allclose(bn.moving_mean.numpy(), mean, rtol=rtol)
    assert_allclose(bn.moving_variance.numpy(), variance, rtol=rtol)
    return mean, variance


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rank", SHAPES)
def test_training_then_inference(device, kitlib_mode, rank, layout):
    def shaped(x):
        return in_layout(x.reshape(SHAPES[rank]), layout)

    bn = BatchNorm(0.9, 0.01, data_format=layout)
    for x in BATCHES:
        y = bn(kl.to_device(shaped(x), device))
        assert_allclose(value_of(y), shaped(normalised(x, x.mean(0), x.var(0), 0.01)))
    y = value_of(bn(kl.to_device(shaped(X), device), is_training=False))
    moving = assert_moved_by(bn, BATCHES, ddof=rank in (2, 4))
    assert_allclose(y, shaped(normalised(X, *moving, 0.01)))
    assert bn.moving_mean.device == device


def test_the_defaults():
    bn = BatchNorm()
    assert (bn.variables, bn.moving_mean, bn.apply_updates()) == ([], None, None)
    assert_allclose(bn(X).numpy(), normalised(X, X.mean(0), X.var(0)))
    assert_moved_by(bn, [X], decay=0.999)


@pytest.mark.parametrize(
    ("options", "unbiased_ranks"),
    [
        ({}, [2, 4]),
        ({"fused": False}, []),
        ({"fused": False, "delay_updates": True}, []),
        ({"delay_updates": True}, [2, 4, 5]),
        ({"delay_updates": True, "zero_debias_moving_mean": True}, [2, 4]),
    ],
)
def test_which_variance_is_fed_in(options, unbiased_ranks):
    for rank, shape in SHAPES.items():
        bn = BatchNorm(decay=0, **options)
        bn(X.reshape(shape))
        bn.apply_updates()
        assert_moved_by(bn, [X], decay=0, ddof=rank in unbiased_ranks)


def test_one_value_a_channel_has_no_variance():
    bn = BatchNorm(decay=0.5)
    assert not bn(X[:1]).numpy().any()
    assert_same(bn.moving_variance.numpy(), np.full(3, 0.5))


@pytest.mark.parametrize("is_training", [True, False])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("scale", [True, False])
def test_gamma_and_beta_are_the_variables(kitlib_mode, scale, center, is_training):
    bn = BatchNorm(decay=1, center=center, scale=scale)
    bn(X)
    for variable, value in zip(bn.variables, [2.0] * scale + [5.0] * center, strict=True):
        kl.evaluate(variable.assign([value] * 3))
    y = bn(X, is_training)
    unit = normalised(X, X.mean(0), X.var(0)) if is_training else normalised(X, 0, 1)
    assert_allclose(value_of(y), unit * (1 + scale) + 5 * center)
    expected = [(X * unit).sum(0)] * scale + [X.sum(0)] * center
    assert_allclose(value_of(kl.gradients(y, bn.variables, X)), expected)


@pytest.mark.parametrize("delay", [False, True])
def test_a_debiased_mean_is_a_weighted_mean_of_the_batches(device, kitlib_mode, delay):
    bn = BatchNorm(0.9, zero_debias_moving_mean=True, delay_updates=delay)
    for count, x in enumerate(BATCHES, 1):
        kl.evaluate([bn(kl.to_device(x, device)), bn.apply_updates()])
        weights = 0.9 ** np.arange(count)[::-1]
        assert_allclose(bn.moving_mean.numpy(), np.average(BATCHES[:count].mean(1), 0, weights))
    variance = 0.9**3 + 0.1 * weights @ BATCHES.var(1, ddof=1)
    assert_allclose(bn.moving_variance.numpy(), variance)


def test_delayed_updates_wait_and_apply_once(device, kitlib_mode):
    bn = BatchNorm(0.9, delay_updates=True)
    kl.evaluate([bn(kl.to_device(x, device)) for x in BATCHES])
    assert_moved_by(bn, [])
    update = bn.apply_updates()
    assert isinstance(update, kl.Tensor) == (kitlib_mode == "graph")
    kl.evaluate([update, bn.apply_updates()])
    assert_moved_by(bn, BATCHES)


def test_a_graphs_update_needs_only_the_training_pass():
    bn = BatchNorm(0.9, delay_updates=True)
    train, test = (kl.placeholder("float64", (None, 3)) for _ in range(2))
    with kl.graph_mode():
        y, _ = bn(train), bn(test, is_training=False)
        update = bn.apply_updates()
    kl.evaluate(y, {train: 100 * X})  # with no update, this run is forgotten
    for x in BATCHES:
        kl.evaluate(update, {train: x})
    assert_moved_by(bn, BATCHES)


def test_a_pass_moves_the_statistics_once_however_it_is_used(kitlib_mode):
    bn, x = BatchNorm(0.9), kl.constant(X)
    y = bn(x)
    kl.evaluate([y, y * y, kl.gradients(y * y, x)])
    assert_moved_by(bn, [X])


@pytest.mark.parametrize("delay", [False, True])
def test_a_variable_is_training_is_read_at_every_run(device, delay):
    with kl.device(device), kl.graph_mode():
        bn, training = BatchNorm(0.9, delay_updates=delay), kl.Variable(True)
        x = kl.constant(X)
        y = bn(x, training)
        update, dx = bn.apply_updates(), kl.gradients(y, x)[0]
    got = value_of([y, dx, update])
    assert_allclose(got[0], normalised(X, X.mean(0), X.var(0)))
    assert_allclose(got[1], 0, atol=1e-12)
    if delay:
        kl.evaluate(y)  # leaves statistics that the inference pass below must not apply
    training.assign(False)
    got = value_of([y, dx, update])
    mean, variance = assert_moved_by(bn, [X])
    assert_allclose(got[0], normalised(X, mean, variance))
    assert_allclose(got[1], normalised(np.ones_like(X), 0, variance))


def test_is_training_can_be_fed():
    bn, training = BatchNorm(0.9), kl.placeholder("bool", ())
    y = bn(X, training)
    for flag in (True, False, True):
        kl.evaluate(y, {training: flag})
    assert_moved_by(bn, [X, X])


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_keeps_float32_statistics(device, dtype, fused):
    bn, half = BatchNorm(0.9, scale=True, fused=fused), (100 * X).astype(dtype)
    y, x = bn(kl.to_device(half, device)).numpy(), half.astype(float)
    assert y.dtype == dtype
    assert {v.dtype.name for v in [*bn.variables, bn.moving_mean]} == {"float32"}
    assert_allclose(y.astype(float), normalised(x, x.mean(0), x.var(0)), rtol=2 * ROUNDOFF[dtype])
    assert_moved_by(bn, [x], ddof=fused, rtol=1e-5)  # the variance is past float16's 65,504


@pytest.mark.parametrize("delay", [False, True])
def test_an_empty_batch_moves_nothing(device, kitlib_mode, delay):
    bn = BatchNorm(0.9, zero_debias_moving_mean=True, delay_updates=delay)
    assert value_of([bn(kl.to_device(X[:0], device)), bn.apply_updates()])[0].shape == (0, 3)
    assert_moved_by(bn, [])
    kl.evaluate([bn(kl.to_device(X, device)), bn.apply_updates()])
    assert_allclose(bn.moving_mean.numpy(), X.mean(0))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: BatchNorm(decay=1.5), ValueError, "decay must be a number from 0 to 1"),
        (lambda: BatchNorm(epsilon=-1), ValueError, "epsilon must be"),
        (lambda: BatchNorm()(X, "yes"), ValueError, "is_training must be True or False"),
        (lambda: BatchNorm()(X, kl.Variable(1.0)), TypeError, "is_training is float32"),
        (lambda: BatchNorm()(X, kl.Variable([True])), ValueError, "one True or False"),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call()
