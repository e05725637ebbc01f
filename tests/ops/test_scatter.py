import numpy as np
import pytest

import kitlib as kl
from tests import loops
from tests.helpers import (
    FLOATS,
    assert_close,
    assert_rounded,
    assert_same,
    gradients_on,
    pick,
    random_array,
    random_sizes,
    run_on,
)

pytestmark = pytest.mark.usefixtures("both_paths")

every_scatter = pytest.mark.parametrize("name", loops.SCATTER_RULES)


@every_scatter
def test_scatters_equal_one_update_at_a_time(device, name):
    rng = np.random.default_rng(0)
    dtypes = [*FLOATS, "int8", "uint8", "int32", "int64", "uint64"]
    dtypes += [] if name in ("scatter_min", "scatter_max") else ["complex64", "complex128"]
    for dtype in dtypes * 4:
        params = random_array(rng, random_sizes(rng, rng.integers(1, 4)), dtype)
        if dtype in ("int64", "uint64"):
            params = params * np.array(2**58 + 1, dtype)
        out_of_range = pick(rng, "raise", "skip")
        beyond = 2 * (out_of_range == "skip")
        shape = random_sizes(rng, rng.integers(3), least=0, most=3)
        indices = rng.integers(-beyond, len(params) + beyond, shape, pick(rng, "int32", "int64"))
        updates = random_array(rng, pick(rng, (), *[shape + params.shape[1:]] * 3), dtype)
        if name == "scatter_div":
            updates = np.where(abs(updates) < 0.5, np.ones_like(updates), updates)
        found = run_on(device, name, params, indices, updates, out_of_range)
        assert_rounded(found, loops.scatter(name, params, indices, updates), dtype)


@every_scatter
def test_every_length_of_a_run_of_equal_indices(device, name):
    rng = np.random.default_rng(1)
    indices = rng.permutation(np.repeat(np.arange(35), np.arange(35)))
    params, updates = rng.uniform(0.5, 2, 35), rng.uniform(0.5, 2, len(indices))
    expected = loops.scatter(name, params, indices, updates)
    np.testing.assert_allclose(run_on(device, name, params, indices, updates), expected, 1e-13)


@pytest.mark.parametrize(
    ("dtype", "stored", "divisors"),
    [
        ("int8", 100, [16, 16]),  # their product wraps to 0 in int8
        ("int8", -128, [2, -3]),
        ("int64", -(2**63), [2**31, -(2**32)]),
        ("int64", 2**63 - 1, [2**32, 2**32, 1]),
        ("int64", 2**63 - 1, [2**32 + 1, 2**32 + 1]),  # wraps, but not to 0
        ("uint64", 2**64 - 1, [2**32 - 1, 2**32 + 1]),
    ],
)
def test_integer_divisors_whose_product_overflows(device, dtype, stored, divisors):
    arguments = np.array([stored], dtype), np.zeros(len(divisors), int), np.array(divisors, dtype)
    assert_same(run_on(device, "scatter_div", *arguments), loops.scatter("scatter_div", *arguments))


@pytest.mark.parametrize(("name", "stored"), [("scatter_mul", 1e-30), ("scatter_div", 1e30)])
def test_float32_factors_whose_product_overflows(device, name, stored):
    found = run_on(device, name, np.float32([stored]), [0, 0], [1e30, 1e30])
    np.testing.assert_allclose(found, [1 / stored], 1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_sums_do_not_stall(device, dtype):
    assert run_on(device, "scatter_add", np.zeros(1, dtype), np.zeros(4096, int), 1) == 4096


@pytest.mark.parametrize("name", ["scatter_min", "scatter_max"])
def test_a_nan_update_is_ignored_and_a_stored_nan_stays(device, name):
    stored, *updates = (x.ravel() for x in np.meshgrid(*[[1, 2, np.inf, -np.inf, np.nan]] * 3))
    arguments = stored, np.tile(np.arange(len(stored)), 2), np.concatenate(updates)
    assert_same(run_on(device, name, *arguments), loops.scatter(name, *arguments))


@pytest.mark.parametrize(
    ("updates", "dparams", "dupdates"),
    [
        ([2, 3, 4], 24, [60, 40, 30]),
        ([2, 0, 4], 0, [0, 40, 0]),
        ([0, 0, 4], 0, [0, 0, 0]),
        ([1e-30, 1e-30, 1e30], 1e-30, [5, 5, 0]),
    ],
)
def test_the_gradient_of_a_product_with_zeros_or_tiny_factors(device, updates, dparams, dupdates):
    found = gradients_on(device, "scatter_mul", np.float32([1]), [5.0], [0, 0, 0], updates)
    np.testing.assert_allclose(found[0], [dparams], 1e-6)
    np.testing.assert_allclose(found[1], dupdates, 1e-6)


@every_scatter
def test_a_skipped_update_has_no_gradient(device, name):
    params, upstream = np.array([3.0, 4.0]), np.array([10.0, 100.0])
    kept = gradients_on(device, name, upstream, params, [1, 0], [2.0, 5.0])
    found = gradients_on(device, name, upstream, params, [2, 1, -1, 0], [0, 2.0, 9, 5], "skip")
    assert_same(found[0], kept[0])
    assert_close(found[1], [0, kept[1][0], 0, kept[1][1]], 0)


@every_scatter
@pytest.mark.parametrize("index", [-1, 3, 2**32, -(2**63)])
def test_a_bad_index_raises_before_anything_changes(device, name, index):
    with kl.device(device):
        variable = kl.Variable([1.0, 2.0, 3.0])
        with pytest.raises(ValueError, match=f"holds {index} at flat position 1.*0 to 2.*skip"):
            getattr(variable, name)([0, index], [5.0, 6.0])
    assert variable.numpy().tolist() == [1, 2, 3]
