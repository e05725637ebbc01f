import numpy as np
import pytest

import kitlib as kl
from kitlib.ops import winograd
from tests import loops
from tests.helpers import FLOATS, LAYOUTS, ROUNDOFF, assert_same, in_layout, run_on

pytestmark = pytest.mark.usefixtures("both_paths")


def test_the_three_matrices_make_a_convolution():
    """Output o takes tap t from input o + t, and nothing else."""
    weights = np.einsum("op,pt,pi->oti", winograd.AT, winograd.G, winograd.BT)
    o, t, i = np.indices(weights.shape)
    np.testing.assert_allclose(weights, i == o + t, atol=1e-15)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_agrees_with_plain_loops(device, layout):
    rng = np.random.default_rng(0)
    for case in range(12):
        padding = ["SAME", "VALID", ((0, 5), (3, 1))][case % 3]
        dtype, sizes = FLOATS[case % 4], rng.integers(3 if padding == "VALID" else 1, 14, 2)
        x = rng.standard_normal((2, *sizes, 3)).astype(dtype)
        w = rng.standard_normal((3, 3, 3, 7)).astype(dtype)
        options = {"padding": padding, "data_format": layout, "algorithm": "winograd"}
        got = run_on(device, "conv2d", in_layout(x, layout), w, **options)
        expected = in_layout(loops.conv2d(x, w, padding=padding), layout)
        assert (got.dtype, got.shape) == (dtype, expected.shape)
        # The transforms mix a whole tile, so the error follows the largest value, not each one.
        transforms = 200 * min(ROUNDOFF[dtype], ROUNDOFF["float32"]) * abs(expected).max()
        error = abs(got.astype(float) - expected)
        assert (error <= ROUNDOFF[dtype] * abs(expected) + transforms).all()


def test_only_the_default_is_exact_on_small_integers():
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-4, 5, shape).astype("float32") for shape in [(1, 8, 8, 4), (3, 3, 4, 4)])
    exact = loops.conv2d(x, w).astype("float32")
    assert_same(kl.conv2d(x, w), exact)
    assert 0 < abs(kl.conv2d(x, w, algorithm="winograd") - exact).max() < 1e-3


def test_its_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal((1, 5, 4, 2)), rng.standard_normal((3, 3, 2, 2))]
    jacobians = kl.compute_gradient(lambda x, w: kl.conv2d(x, w, algorithm="winograd"), inputs)
    for analytic, numeric in zip(*jacobians, strict=True):
        np.testing.assert_allclose(analytic, numeric, atol=1e-6)


@pytest.mark.parametrize("shapes", [((0, 4, 4, 2), (3, 3, 2, 3)), ((1, 4, 4, 0), (3, 3, 0, 3))])
def test_empty_arrays(device, shapes):
    y = run_on(device, "conv2d", *map(np.ones, shapes), algorithm="winograd")
    assert_same(y, np.zeros((shapes[0][0], 2, 2, 3)))


X, W = np.zeros((1, 8, 8, 2), "float32"), np.zeros((3, 3, 2, 4), "float32")


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "words"),
    [
        ((X, W[:2]), {}, ValueError, r"3×3 filters; got shape \(2, 3, 2, 4\)"),
        ((X, W), {"strides": (1, 2)}, ValueError, r"strides of 1; got \(1, 2\)"),
        ((X, W), {"dilations": 2}, ValueError, r"dilations of 1; got \(2, 2\)"),
        ((X, W[:, :, :1]), {"groups": 2}, ValueError, "one group; got groups=2"),
        ((X.astype("int32"), W.astype("int32")), {}, TypeError, "needs floats; got int32"),
    ],
)
def test_it_says_where_it_does_not_apply(args, kwargs, error, words):
    with pytest.raises(error, match=f"^conv2d: algorithm='winograd' .*{words}. Use .*'gemm'"):
        kl.conv2d(*args, algorithm="winograd", **kwargs)


def test_an_unknown_algorithm_is_refused():
    with pytest.raises(ValueError, match="'gemm', 'winograd'; got 'fft'"):
        kl.conv2d(X, W, algorithm="fft")
