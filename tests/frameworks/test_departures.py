"""Each row of docs/departures.md: what TensorFlow does, and what kitlib does instead."""

import re
from pathlib import Path

import numpy as np
import pytest

import kitlib as kl
from tests.frameworks.cases_arrays import scattered
from tests.helpers import assert_close, assert_same, gradients_on

pytestmark = pytest.mark.frameworks

INF, NAN = float("inf"), float("nan")
SHOWN = []


def shows(topic):
    """Tie a test to its row of the table."""
    SHOWN.append(topic)
    return lambda test: test


def row(*values, dtype="float32"):
    return np.array(values, dtype).reshape(1, 1, -1, 1)


def ones(*shape):
    return np.ones(shape, "float32")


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


def test_every_row_of_the_page_has_a_test():
    page = (Path(__file__).parents[2] / "docs" / "departures.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^\| \*\*(.+?)\*\* \|", page, re.MULTILINE)) == sorted(set(SHOWN))


@shows("Groups")
def test_groups_must_be_asked_for(tf):
    x, w = np.float32(np.arange(24).reshape(1, 2, 2, 6)), ones(1, 1, 3, 4)
    theirs = tf.nn.conv2d(x, w, 1, "VALID").numpy()
    with pytest.raises(ValueError, match="pass groups=2"):
        kl.conv2d(x, w)
    assert_same(kl.conv2d(x, w, groups=2), theirs)


@shows("Max pooling")
def test_max_pooling_keeps_nan_and_minus_infinity(tf):
    x, how = row(1, NAN, NAN, -INF, -INF, -INF), ((1, 3), (1, 3), "VALID")
    assert_same(tf.nn.max_pool2d(x, *how).numpy(), row(1, np.finfo("float32").min))
    assert tf.nn.max_pool_with_argmax(x, *how)[1].numpy().ravel().tolist() == [0, 3]
    assert_same(kl.max_pool2d(x, *how), row(NAN, -INF))
    assert kl.max_pool_with_argmax(x, *how)[1].ravel().tolist() == [1, 3]


@shows("Bad scatter index or label")
def test_a_bad_index_changes_nothing(tf, device):
    theirs = tf.Variable([0.0, 0.0])
    with pytest.raises(tf.errors.InvalidArgumentError):
        theirs.scatter_add(tf.IndexedSlices([5.0, 6.0], [0, 2]))
    assert theirs.numpy().tolist() == [5, 0]
    with kl.device(device):
        ours = kl.Variable([0.0, 0.0])
        with pytest.raises(ValueError, match="out of range"):
            ours.scatter_add([0, 2], [5.0, 6.0])
        assert ours.numpy().tolist() == [0, 0]
        assert ours.scatter_add([0, 2], [5.0, 6.0], "skip").numpy().tolist() == [5, 0]
        with pytest.raises(ValueError, match="labels holds 2"):
            kl.sparse_softmax_cross_entropy(ones(1, 2), [2])


@shows("Bad scatter index or label")
def test_tensorflow_s_compiler_lets_a_bad_label_through(tf):
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits
    with pytest.raises(tf.errors.InvalidArgumentError):
        loss([2], ones(1, 2))
    compiled = tf.function(loss, jit_compile=True, autograph=False)
    assert np.isnan(compiled(tf.constant([2]), ones(1, 2)).numpy()).all()


@shows("`force_gpu()` with no GPU")
def test_nothing_falls_back_to_the_cpu(tf, monkeypatch):
    with tf.device("/GPU:0"):
        assert "CPU" in tf.add(1, 1).device
    monkeypatch.setattr("kitlib.devices.names.gpu_count", lambda: 0)
    with pytest.raises(kl.DeviceError):
        kl.force_gpu()


@shows("Determinism")
def test_the_racing_algorithm_is_refused_on_every_device(tf, device):
    from tensorflow.python.framework import config

    a = [[0, 0], [0, 0]], [1.0, 2.0], (1, 1)
    config.enable_op_determinism()
    try:
        theirs = tf.sparse.sparse_dense_matmul(tf.SparseTensor(*a), ones(1, 1)).numpy()
    finally:
        config.disable_op_determinism()
    with kl.device(device), kl.deterministic():
        assert_same(kl.to_numpy(kl.sparse_dense_matmul(kl.SparseTensor(*a), ones(1, 1))), theirs)
        with pytest.raises(NotImplementedError, match="algorithm='sorted'"):
            kl.sparse_dense_matmul(kl.SparseTensor(*a), ones(1, 1), algorithm="atomic")


@shows("Repeated scatter indices")
def test_updates_are_combined_before_they_are_applied(tf):
    arguments = np.float32([2**24]), np.int32([0, 0]), ones(2)
    assert scattered(tf, "scatter_add")(*arguments).numpy().tolist() == [2**24]
    assert kl.scatter_add(*arguments).tolist() == [2**24 + 2]
    arguments = np.array([1e-300]), np.int32([0, 0]), np.array([1e200, 1e200])
    assert np.isfinite(scattered(tf, "scatter_mul")(*arguments).numpy()).all()
    assert kl.scatter_mul(*arguments).tolist() == [INF]


@shows("Resize dtypes")
def test_resize_dtypes(tf):
    x = row(0, 1, dtype="float64")
    assert tf.image.resize(x, (1, 3)).dtype == tf.float32
    assert kl.resize(x, (1, 3)).dtype == "float64"
    x = row(0, 1, dtype="uint8")
    assert tf.compat.v1.image.resize(x, (1, 2)).dtype == tf.uint8
    assert kl.resize(x, (1, 2), coordinates="asymmetric").dtype == "float32"


@shows("Bicubic weights")
def test_bicubic_has_no_table(tf):
    """This cubic reproduces a straight line, away from its ends."""
    x, line = row(*range(12)), (np.arange(35) + 0.5) * 12 / 35 - 0.5
    theirs = tf.image.resize(x, (1, 35), "bicubic").numpy()
    assert 1e-4 < abs(theirs.ravel() - line)[6:-6].max() < 1e-3
    assert abs(kl.resize(x, (1, 35), "bicubic").ravel() - line)[6:-6].max() < 1e-5


@shows("Resizing an infinity")
def test_resize_keeps_an_infinity(tf):
    x = row(INF, 1, 2)
    assert_same(tf.image.resize(x, (1, 6)).numpy(), row(NAN, NAN, NAN, 1.25, 1.75, 2))
    assert_same(kl.resize(x, (1, 6)), row(INF, INF, INF, 1.25, 1.75, 2))


@shows("Kernel larger than the padded input")
def test_an_oversized_kernel_raises(tf):
    x, w = ones(1, 2, 2, 1), ones(3, 3, 1, 1)
    assert tf.nn.conv2d(x, w, 1, "VALID").shape == (1, 0, 0, 1)
    assert tf.nn.avg_pool2d(x, 3, 1, "VALID").shape == (1, 0, 0, 1)
    for call in (lambda: kl.conv2d(x, w), lambda: kl.avg_pool2d(x, 3, 1)):
        with pytest.raises(ValueError, match="larger than an input"):
            call()


@shows("Mixed dtypes")
def test_arrays_never_convert_and_scalars_do(tf):
    assert (tf.constant([1]) + np.array([1.5])).numpy().tolist() == [2]
    with pytest.raises(TypeError, match="never convert"):
        kl.constant([1]) + np.array([1.5])
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.add(1, tf.constant([1.0]))
    assert_same(kl.add(1, ones(1)), np.float32([2]))
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.constant([1]) + 2.0
    assert_same((kl.constant([1]) + 2.0).numpy(), np.int32([3]))


@shows("Subnormals")
def test_subnormals_are_kept_on_the_cpu(tf):
    x = np.float32([1e-20])
    assert tf.multiply(x, x).numpy() == 0
    assert 0 < kl.multiply(x, x) < np.finfo("float32").tiny


@shows("Rank limits")
def test_any_rank_broadcasts(tf):
    x, y = ones(2, 1, 2, 1, 2, 1), ones(1, 2, 1, 2, 1, 2)
    with pytest.raises(tf.errors.UnimplementedError):
        tf.add(x, y)
    assert_same(kl.add(x, y), 2 * ones(*[2] * 6))


@shows("Complex poles and signed zeros")
def test_complex_poles_and_signed_zeros_are_numpy_s(tf):
    zero = np.complex64([0])
    assert np.isnan(tf.pow(zero, zero).numpy())
    assert kl.pow(zero, zero) == 1
    minus_zero = np.float16([-0.0])
    assert np.signbit(tf.nn.relu(minus_zero).numpy())
    assert np.signbit(kl.relu(minus_zero)) == np.signbit(np.maximum(np.float32([-0.0]), 0))


@shows("`prefetch_to_devices`")
def test_an_uneven_tail_is_a_shorter_step(tf):
    """TensorFlow 2 has lost this function. Its successor is the nearest thing."""
    from tensorflow.python.data.ops.multi_device_iterator_ops import OwnedMultiDeviceIterator

    theirs = OwnedMultiDeviceIterator(tf.data.Dataset.range(5), ["/cpu:0"] * 2)
    assert [list(map(int, step)) for step in theirs] == [[0, 1], [2, 3]]
    ours = kl.prefetch_to_devices(range(5), ["cpu"] * 2)
    assert [list(map(int, step)) for step in ours] == [[0, 1], [2, 3], [4]]


@shows("Empty batch in training")
def test_an_empty_batch_leaves_the_moving_statistics(tf):
    x, moving = ones(0, 2, 2, 1), {"mean": ones(1), "variance": ones(1)}
    _, *theirs = tf.compat.v1.nn.fused_batch_norm(
        x, ones(1), ones(1), **moving, exponential_avg_factor=0.1
    )
    assert np.isnan(theirs).all()
    assert np.isnan(kl.batch_norm(x, ones(1), ones(1))[1:]).all()
    layer = kl.layers.BatchNorm(decay=0.9)
    layer(x)
    assert [float(layer.moving_mean), float(layer.moving_variance)] == [0, 1]


@shows("Batch norm given statistics")
def test_statistics_that_are_given_are_used(tf):
    arguments = row(1, 3), ones(1), 0 * ones(1), 0 * ones(1), ones(1)
    theirs = tf.compat.v1.nn.fused_batch_norm(*arguments, epsilon=0)[0]
    assert_close(theirs.numpy(), row(-1, 1), 1e-4)
    assert_same(kl.batch_norm(*arguments, epsilon=0)[0], row(1, 3))
    with pytest.raises(ValueError, match="leave out mean and variance"):
        kl.batch_norm(*arguments, is_training=True)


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
