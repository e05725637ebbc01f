import numpy as np
import pytest

from tests import loops
from tests.helpers import FLOATS, assert_close, assert_rounded, gradients_on, random_array, run_on

pytestmark = pytest.mark.usefixtures("both_paths")

LOSS = "sparse_softmax_cross_entropy"


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(5,), (4, 1), (3, 7), (2, 3, 4)])
@pytest.mark.parametrize(("spread", "shift"), [(1, 0), (1, 1000), (1000, 0)])
def test_the_loss_softmax_and_their_link(device, dtype, shape, spread, shift):
    rng = np.random.default_rng(0)
    logits = (random_array(rng, shape) * spread + shift).astype(dtype)
    labels = np.asarray(rng.integers(shape[-1], size=shape[:-1]))
    assert_rounded(run_on(device, LOSS, logits, labels), loops.cross_entropy(logits, labels), dtype)

    centred = logits.astype(float) - logits.astype(float).max(-1, keepdims=True)
    losses = [loops.cross_entropy(centred, np.full(shape[:-1], k)) for k in range(shape[-1])]
    probabilities = np.exp(-np.stack(losses, -1))
    assert_rounded(run_on(device, "softmax", logits), probabilities, dtype)
    assert_rounded(run_on(device, "softmax", logits.T, 0), probabilities.T, dtype)
    (found,) = gradients_on(device, LOSS, np.ones(labels.shape, dtype), logits, labels)
    assert_rounded(found, probabilities - np.eye(shape[-1])[labels], dtype)


def test_a_masked_class_costs_nothing_unless_it_is_the_label(device):
    logits = np.float32([[-np.inf, 0], [-np.inf, 0], [np.nan, 0], [0, 0]])
    found = run_on(device, LOSS, logits, [1, 0, 1, 1])
    assert_close(found, [0, np.inf, np.nan, np.log(2)], 1e-7)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_many_classes_do_not_stall_a_half_sum(device, dtype):
    found = run_on(device, LOSS, np.zeros((1, 100_000), dtype), [7])
    assert_rounded(found, [np.log(100_000)], dtype)


def test_softmax_down_a_long_leading_axis_sums_to_one(device):
    logits = random_array(np.random.default_rng(0), (300_000, 2), "float32") / 100
    assert_close(run_on(device, "softmax", logits, 0).sum(0, float), [1, 1], 1e-6)
