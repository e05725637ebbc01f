"""The refusals and the values in docs/departures.md: TensorFlow's, and kitlib's."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

import kitlib as kl
from tests.frameworks.cases_arrays import scattered
from tests.frameworks.departures import SHOWN, ones, row, shows
from tests.helpers import assert_close, assert_same

pytestmark = pytest.mark.frameworks

INF, NAN = float("inf"), float("nan")


def test_every_row_of_the_page_has_a_test():
    importlib.import_module("tests.frameworks.test_departures_interface")
    page = (Path(__file__).parents[2] / "docs" / "departures.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^\| \*\*(.+?)\*\* \|", page, re.MULTILINE)) == sorted(SHOWN)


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
