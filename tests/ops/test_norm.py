import numpy as np
import pytest

from tests import loops
from tests.helpers import (
    FLOATS,
    LAYOUTS,
    assert_close,
    assert_rounded,
    in_layout,
    random_array,
    random_sizes,
    run_on,
)

pytestmark = pytest.mark.usefixtures("both_paths")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("training", [True, False])
def test_batch_norm(device, layout, dtype, training):
    rng, wide = np.random.default_rng(0), "float64" if dtype == "float64" else "float32"
    for rank in range(2, 6):
        x = random_array(rng, (4, *random_sizes(rng, rank - 1, most=3)), dtype)
        scale, offset, mean, root = random_array(rng, (4, x.shape[-1]), wide)
        vectors = [scale, offset] + ([] if training else [mean, root**2])
        y, *statistics = loops.batch_norm(x, *vectors, epsilon=0.1)
        found, *found_statistics = run_on(
            device, "batch_norm", in_layout(x, layout), *vectors, epsilon=0.1, data_format=layout
        )
        assert_rounded(found, in_layout(y, layout), dtype)
        for got, expected in zip(found_statistics, statistics, strict=True):
            assert_rounded(got, expected, wide)


def test_a_large_mean_does_not_swamp_the_variance(device):
    x = np.float32(10_000 + np.random.default_rng(0).standard_normal((100_000, 2)))
    _, mean, variance = run_on(device, "batch_norm", x, [1, 1], [0, 0])
    assert_rounded(mean, x.mean(0, float), "float32", roundings=2)
    assert_close(variance, x.var(0, float, ddof=1), 1e-5)


def test_float16_squares_do_not_overflow(device):
    x = np.float16([[60_000], [-60_000]])
    y, _, variance = run_on(device, "batch_norm", x, [1], [0])
    assert y.tolist() == [[1], [-1]]
    assert_close(variance, [2 * 60_000.0**2], 1e-6)
    assert run_on(device, "gdn", x, [0], [[1]]).tolist() == [[1], [-1]]


def test_one_value_has_no_variance_and_none_has_no_mean(device):
    found = run_on(device, "batch_norm", [[5.0]], [2.0], [3.0])
    assert [array.tolist() for array in found] == [[[3]], [5], [0]]
    y, *statistics = run_on(device, "batch_norm", np.zeros((0, 1)), [2.0], [3.0])
    assert y.shape == (0, 1)
    assert np.isnan(statistics).all()


def test_nan_stays_in_its_channel(device):
    y = run_on(device, "batch_norm", [[np.nan, 1], [0, 3]], [1, 1], [0, 0], epsilon=0)[0]
    assert_close(y, [[np.nan, -1], [np.nan, 1]], 0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("inverse", [False, True])
def test_gdn(device, layout, dtype, inverse):
    rng = np.random.default_rng(1)
    for rank in range(2, 6):
        x = random_array(rng, (*random_sizes(rng, rank - 1, most=3), 3), dtype)
        beta, gamma = rng.uniform(0.5, 2, 3).astype(dtype), rng.random((3, 3)).astype(dtype)
        found = run_on(device, "gdn", in_layout(x, layout), beta, gamma, inverse, layout)
        assert_rounded(found, in_layout(loops.gdn(x, beta, gamma, inverse), layout), dtype)
