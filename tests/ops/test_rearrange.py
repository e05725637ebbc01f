import numpy as np
import pytest

from tests import loops
from tests.helpers import LAYOUTS, assert_same, in_layout, random_array, random_sizes, run_on

DTYPES = ["bfloat16", "float32", "int64", "complex64", "bool"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_space_to_depth_and_back(device, layout, dtype):
    rng = np.random.default_rng(0)
    for b in (2, 2, 3, 4):
        x = random_array(rng, np.multiply(random_sizes(rng, 4, most=3), (1, b, b, 1)), dtype)
        x, y = in_layout(x, layout), in_layout(loops.space_to_depth(x, b), layout)
        assert_same(run_on(device, "space_to_depth", x, b, layout), y)
        assert_same(run_on(device, "depth_to_space", y, b, layout), x)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", range(-3, 3))
def test_concat_inverts_split(device, dtype, axis):
    x = random_array(np.random.default_rng(0), (4, 6, 8), dtype)
    n = x.shape[axis]
    for asked, edges in [(2, [0, n // 2, n]), ([1, 0, -1, 2], [0, 1, 1, n - 2, n])]:
        parts = run_on(device, "split", x, asked, axis)
        for part, start, stop in zip(parts, edges[:-1], edges[1:], strict=True):
            assert_same(part, x.take(range(start, stop), axis))
        assert_same(run_on(device, "concat", parts, axis), x)


def test_transpose_and_reshape_follow_the_order_of_the_axes_and_not_of_memory(device):
    x = np.asfortranarray(np.arange(24).reshape(2, 3, 4))
    y = run_on(device, "transpose", x, (1, -1, 0))
    assert all(y[j, k, i] == x[i, j, k] for i, j, k in np.ndindex(x.shape))
    assert run_on(device, "reshape", x, -1).tolist() == list(range(24))


@pytest.mark.parametrize(
    ("shape", "asked", "expected"),
    [((0, 3, 2), (0, -1), (0, 6)), ((0, 6), (-1, 3), (0, 3)), ((1, 1), (), ()), ((), (-1,), (1,))],
)
def test_reshaping_nothing_and_scalars(device, shape, asked, expected):
    assert run_on(device, "reshape", np.zeros(shape), asked).shape == expected
