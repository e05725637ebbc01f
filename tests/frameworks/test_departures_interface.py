"""The gradients and the interface in docs/departures.md: TensorFlow's, and kitlib's."""

import numpy as np
import pytest

import kitlib as kl
from tests.frameworks.cases_arrays import scattered
from tests.frameworks.departures import ones, row, shows
from tests.helpers import assert_same, gradients_on

pytestmark = pytest.mark.frameworks


def their_gradient(tf, function, x):
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    dx = tape.gradient(y, x)
    return None if dx is None else dx.numpy()


def our_gradient(function, x):
    x = kl.constant(x)
    return kl.gradients(function(x), x)[0].numpy()


@shows("`imag` of a real array")
def test_gradient_of_imag(tf):
    assert their_gradient(tf, tf.math.imag, ones(1)) is None
    assert_same(our_gradient(kl.imag, ones(1)), np.float32([0]))


@shows("Batch norm's statistics")
def test_gradients_of_batch_norm_s_statistics(tf):
    x, one, fused = row(1, 3), ones(1), tf.compat.v1.nn.fused_batch_norm
    for output, slopes in [(1, row(0.5, 0.5)), (2, row(-2, 2))]:
        theirs = their_gradient(tf, lambda x, i=output: fused(x, one, one)[i], x)
        assert theirs is None or not theirs.any()
        assert_same(our_gradient(lambda x, i=output: kl.batch_norm(x, one, one)[i], x), slopes)
    theirs = their_gradient(tf, lambda m: fused(x, one, one, m, one, is_training=False)[0], one)
    assert theirs is None
    ours = our_gradient(lambda m: kl.batch_norm(x, one, one, m, one, epsilon=0)[0], one)
    assert_same(ours, np.float32([-2]))


@shows("Resize")
@pytest.mark.parametrize(
    ("method", "antialias", "dtype"),
    [("area", False, "float32"), ("bicubic", False, "float16"), ("bilinear", True, "float64")],
)
def test_gradient_of_resize(tf, method, antialias, dtype):
    x, how = row(1, 2, dtype=dtype), {"size": (1, 1), "method": method, "antialias": antialias}
    try:
        theirs = their_gradient(tf, lambda x: tf.image.resize(x, **how), x)
    except (LookupError, tf.errors.InvalidArgumentError):  # no rule, or none for this dtype
        theirs = None
    assert theirs is None
    assert_same(our_gradient(lambda x: kl.resize(x, **how), x), row(0.5, 0.5, dtype=dtype))


@shows("Scatters")
def test_gradient_of_a_scatter(tf):
    params, indices, updates = np.float32([3]), np.int32([0]), np.float32([2])
    scatter = scattered(tf, "scatter_mul")
    assert their_gradient(tf, lambda u: scatter(params, indices, u), updates) is None
    assert gradients_on("cpu", "scatter_mul", ones(1), params, indices, updates) == [[2], [3]]


@shows("Errors")
def test_errors_are_python_s(tf):
    x, huge = ones(1, 1, 1, 1), (2**24, 2**24)
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tf.image.resize(x, huge)
    with pytest.raises(MemoryError, match="GB"):
        kl.resize(x, huge)
    for y, error in [([0], ZeroDivisionError), ([1, 1, 1], ValueError), ([1.0], TypeError)]:
        arguments = np.array([1, 1]), np.array(y)
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.math.floordiv(*map(tf.constant, arguments))
        with pytest.raises(error):
            kl.floordiv(*arguments)


@shows("Device names")
def test_device_names_are_short(tf, cupy):
    assert tf.DeviceSpec.from_string("gpu:0").to_string() == "/device:GPU:0"
    assert tf.constant(1).device.endswith("/device:CPU:0")
    with kl.device("/device:GPU:0"):
        assert kl.constant(1).device == "gpu:0"


@shows("`select`")
def test_select_is_the_first_version_of_where(tf):
    condition, x, y = np.array([True, False]), ones(2, 2), 0 * ones(2, 2)
    assert tf.where(condition, x, y).numpy().tolist() == [[1, 0], [1, 0]]
    assert kl.select(condition, x, y).tolist() == [[1, 1], [0, 0]]
    assert_same(kl.select(condition, x, y), tf.compat.v1.where(condition, x, y).numpy())
    assert tf.where(condition, x, y[0]).shape == (2, 2)
    with pytest.raises(ValueError, match="does not broadcast"):
        kl.select(condition, x, y[0])


@shows("`==` on tensors")
def test_equality_is_identity(tf):
    assert (tf.constant([1, 2]) == tf.constant([1, 3])).numpy().tolist() == [True, False]
    with pytest.raises(TypeError, match="unhashable"):
        hash(tf.constant(1))
    x = kl.constant([1, 2])
    assert (x == kl.constant([1, 2])) is False
    assert {x: "fed"}[x] == "fed"


@shows("More is taken")
def test_kitlib_takes_more(tf):
    x, refusals = row(1, 2, 3), (tf.errors.OpError, ValueError, TypeError)
    left = [[0, 0], [0, 0], [1, 0], [0, 0]]
    for theirs, ours, expected in [
        (
            lambda: tf.nn.max_pool2d(x, (1, 1), 1, "VALID", "NCHW"),
            lambda: kl.max_pool2d(x, (1, 1), 1, "VALID", "NCHW"),
            x,
        ),
        (
            lambda: tf.nn.avg_pool2d(x, (1, 2), 1, left),
            lambda: kl.avg_pool2d(x, (1, 2), 1, left),
            row(1, 1.5, 2.5),
        ),
        (
            lambda: tf.nn.pool(x, (1, 2), "MAX", padding="SAME", dilations=(1, 2)),
            lambda: kl.max_pool2d(x, (1, 2), 1, "SAME", dilations=(1, 2)),
            row(2, 3, 2),
        ),
        (
            lambda: tf.nn.conv2d(x[..., :0], ones(1, 1, 0, 1), 1, "VALID"),
            lambda: kl.conv2d(x[..., :0], ones(1, 1, 0, 1)),
            0 * x,
        ),
        (
            lambda: tf.compat.v1.nn.fused_batch_norm(ones(2, 1), ones(1), ones(1)),
            lambda: kl.batch_norm(ones(2, 1), ones(1), ones(1))[0],
            ones(2, 1),
        ),
    ]:
        with pytest.raises(refusals):
            theirs()
        assert_same(ours(), expected)


@shows("Less is taken")
def test_kitlib_takes_less(tf):
    assert tf.nn.max_pool2d(ones(1, 1, 1, 2), [1, 1, 1, 2], [1, 1, 1, 2], "VALID").shape[3] == 1
    with pytest.raises(ValueError, match="batch and channel axes"):
        kl.max_pool2d(ones(1, 1, 1, 2), [1, 1, 1, 2], [1, 1, 1, 2])
    assert tf.nn.conv2d(ones(1, 1, 1, 1, 1), ones(1, 1, 1, 1), 1, "VALID").ndim == 5
    with pytest.raises(ValueError, match="rank 4"):
        kl.conv2d(ones(1, 1, 1, 1, 1), ones(1, 1, 1, 1))
    assert scattered(tf, "scatter_add")(ones(), 0, ones()).numpy() == 2
    with pytest.raises(ValueError, match="params is a scalar"):
        kl.scatter_add(ones(), 0, ones())


def test_antialiasing_has_half_pixel_coordinates_on_both_sides(tf):
    with pytest.raises(TypeError, match="antialias"):
        tf.compat.v1.image.resize(row(1, 2), (1, 1), antialias=True)
    with pytest.raises(ValueError, match="needs coordinates='half_pixel'"):
        kl.resize(row(1, 2), (1, 1), coordinates="asymmetric", antialias=True)
