import numpy as np
import pytest

from tests import loops
from tests.helpers import (
    FLOATS,
    LAYOUTS,
    assert_close,
    assert_rounded,
    assert_same,
    gradients_on,
    in_layout,
    pick,
    random_array,
    random_sizes,
    run_on,
)

pytestmark = pytest.mark.usefixtures("both_paths")

INF, NAN = float("inf"), float("nan")


@pytest.fixture(params=[5, pytest.param(15, marks=pytest.mark.exhaustive)])
def cases(request):
    """Seeded (rng, NHWC shape, layout, geometry), in which every window holds a real cell."""
    rng, found = np.random.default_rng(request.param), []
    for _ in range(25):
        ksize, strides = random_sizes(rng, 2, most=5), random_sizes(rng, 2, most=pick(rng, 2, 7))
        dilations = pick(rng, (1, 1), random_sizes(rng, 2, most=3))
        spans = [(k - 1) * d + 1 for k, d in zip(ksize, dilations, strict=True)]
        amounts = tuple(random_sizes(rng, 2, 0, span - 1) for span in spans)
        padding = pick(rng, "SAME", "VALID", amounts)
        least = spans if padding != "SAME" else dilations
        shape = (pick(rng, 1, 3), *(n + int(rng.integers(5)) for n in least), pick(rng, 1, 2))
        geometry = {"ksize": ksize, "strides": strides, "padding": padding, "dilations": dilations}
        found.append((rng, shape, pick(rng, *LAYOUTS), geometry))
    return found


def awkward(rng, shape):
    """Values with ties, and with those that padding or a starting value could be taken for."""
    dtype = pick(rng, *FLOATS, "int8", "uint8", "int64", "uint64")
    if dtype in FLOATS:
        values = np.array(pick(rng, [-1, -2, -3], [-INF, -INF, -INF, -5], [1, 2, 3, INF, NAN]))
    else:
        limits = np.iinfo(dtype)
        values = np.array([limits.min] * 3 + [limits.max - 1, limits.max], dtype)
    return values[rng.integers(len(values), size=shape)].astype(dtype)


def same_values(got, expected):
    assert got.dtype == expected.dtype
    assert_close(got, expected, 0)


def test_max_pooling_and_its_gradient(device, cases):
    for rng, shape, layout, geometry in cases:
        x = awkward(rng, shape)
        y, sources = loops.max_pool2d(x, **geometry)
        how = {"x": in_layout(x, layout), "data_format": layout, **geometry}
        same_values(run_on(device, "max_pool2d", **how), in_layout(y, layout))
        if x.dtype.name in FLOATS:
            dy, dx = random_array(rng, y.shape, x.dtype), np.zeros(shape)
            for out, cell in sources.items():
                dx[cell] += float(dy[out])
            (found,) = gradients_on(device, "max_pool2d", in_layout(dy, layout), **how)
            assert_rounded(found, in_layout(dx, layout), x.dtype)


def test_argmax_and_unpooling(device, cases):
    for rng, shape, layout, geometry in cases:
        geometry = {key: value for key, value in geometry.items() if key != "dilations"}
        if not isinstance(geometry["padding"], str):
            pairs = zip(geometry["padding"], geometry["ksize"], strict=True)
            geometry["padding"] = tuple((a % k, b % k) for (a, b), k in pairs)
        x, with_batch = awkward(rng, shape), pick(rng, False, True)
        y, sources = loops.max_pool2d(x, **geometry)
        laid_out = in_layout(x, layout)
        values, indices = run_on(
            device,
            "max_pool_with_argmax",
            laid_out,
            **geometry,
            data_format=layout,
            include_batch_in_index=with_batch,
        )
        same_values(values, in_layout(y, layout))

        expected, sent = np.zeros(y.shape, "int64"), random_array(rng, y.shape, x.dtype)
        unpooled = np.zeros(shape, float if x.dtype.name in FLOATS else x.dtype)
        for out, (n, r, c, k) in sources.items():
            cell = (n * with_batch, *((r, c, k) if layout == "NHWC" else (k, r, c)))
            expected[out] = np.ravel_multi_index(cell, laid_out.shape)
            unpooled[n, r, c, k : k + 1] += sent[out].astype(unpooled.dtype)
        assert_same(indices, in_layout(expected, layout))
        found = run_on(
            device, "max_unpool2d", in_layout(sent, layout), indices, laid_out.shape, with_batch
        )
        assert_rounded(found, in_layout(unpooled, layout), x.dtype)


def test_average_pooling_and_its_gradient(device, cases):
    for rng, shape, layout, geometry in cases:
        x = random_array(rng, shape, pick(rng, *FLOATS))
        y, how = loops.avg_pool2d(x, **geometry), {"data_format": layout, **geometry}
        found = run_on(device, "avg_pool2d", in_layout(x, layout), **how)
        assert_rounded(found, in_layout(y, layout), x.dtype)
        dy, dx = random_array(rng, y.shape, x.dtype), np.zeros(shape)
        for out, cells in loops.pooling_windows(x, **geometry)[1].items():
            for cell in cells:
                dx[cell] += float(dy[out]) / len(cells)
        (found,) = gradients_on(
            device, "avg_pool2d", in_layout(dy, layout), in_layout(x, layout), **how
        )
        assert_rounded(found, in_layout(dx, layout), x.dtype)


def test_nan_reaches_only_the_windows_that_hold_it(device):
    x = np.float32([1, NAN, 3, 5, INF, -INF]).reshape(1, 1, 6, 1)
    assert_close(run_on(device, "avg_pool2d", x, (1, 2), (1, 2)).ravel(), [NAN, 4, NAN], 0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_the_average_of_a_large_window_does_not_drift(device, dtype):
    x = np.full((1, 300, 300, 2), 0.1, dtype)
    assert_rounded(run_on(device, "avg_pool2d", x, 300, 1), x[:, :1, :1], dtype, roundings=2)
