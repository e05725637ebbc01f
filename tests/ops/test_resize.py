import numpy as np
import pytest

from kitlib.ops.resize import COORDINATES, METHODS
from tests import loops
from tests.helpers import (
    FLOATS,
    LAYOUTS,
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

KINDS = [
    {"method": method, "coordinates": coordinates, "antialias": antialias}
    for method in METHODS
    for coordinates, antialias in [*((c, False) for c in COORDINATES), ("half_pixel", True)]
]
every_kind = pytest.mark.parametrize("how", KINDS, ids=lambda how: "-".join(map(str, how.values())))


@every_kind
def test_resizing_and_its_gradient_are_two_matrix_products(device, how):
    rng = np.random.default_rng(KINDS.index(how))
    for dtype in [*FLOATS, *FLOATS, "uint8", "int64"]:
        sizes, size = random_sizes(rng, 2, most=12), random_sizes(rng, 2, most=15)
        rows, columns = (loops.resize_matrix(*n, **how) for n in zip(sizes, size, strict=True))
        layout, batch = pick(rng, *LAYOUTS), pick(rng, (), (2,))
        ins, outs = ("...rck", "...RCk") if layout == "NHWC" else ("...krc", "...kRC")
        x = random_array(rng, batch + ((*sizes, 3) if layout == "NHWC" else (3, *sizes)), dtype)
        y = np.einsum(f"Rr,Cc,{ins}->{outs}", rows, columns, x.astype(float))
        kept = dtype in FLOATS or how["method"] == "nearest"
        found = run_on(device, "resize", x, size, **how, data_format=layout)
        assert_rounded(found, y, dtype if kept else "float32")
        if dtype in FLOATS:
            dy = random_array(rng, y.shape, dtype)
            dx = np.einsum(f"Rr,Cc,{outs}->{ins}", rows, columns, dy.astype(float))
            (found,) = gradients_on(device, "resize", dy, x, size, **how, data_format=layout)
            assert_rounded(found, dx, dtype, roundings=64)


@every_kind
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_wild_pixel_reaches_only_the_outputs_that_weigh_it(device, how, value):
    # A clamped cubic reads an edge pixel with weights of both signs, and ∞ − ∞ is NaN.
    cancels = how["method"] == "bicubic" and how["coordinates"] != "half_pixel" and value == np.inf
    for outputs in (3, 7, 14, 19):
        for cell in (3,) if cancels else (0, 3, 6):
            x = np.zeros((1, 7, 1))
            x[0, cell] = value
            weights = loops.resize_matrix(7, outputs, **how)[:, cell]
            expected = [weight * value if abs(weight) > 1e-12 else 0 for weight in weights]
            assert_close(run_on(device, "resize", x, (1, outputs), **how).ravel(), expected, 0)


@pytest.mark.parametrize("dtype", ["bool", "int64", "complex64", "bfloat16"])
def test_nearest_moves_any_dtype_exactly(device, dtype):
    x = np.array([[[0], [2**62 + 1]]]).astype(dtype)
    assert_same(run_on(device, "resize", x, (2, 4), "nearest"), x.repeat(2, 0).repeat(2, 1))
