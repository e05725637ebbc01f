"""Windows, and the three sums that convolution is made of, along one to three spatial axes."""

import itertools

import numpy as np
import pytest

import kitlib as kl
from kitlib.devices.arrays import current
from kitlib.ops.conv import convolve, correlate, stamp
from kitlib.ops.windows import add_back, windows
from kitlib.shapes.windows import window_axes
from tests.helpers import assert_same, pick, random_sizes


def meetings(size, kernel, stride, dilation, padding):
    """The number of windows along an axis, and each (window, tap, cell) that is not padding."""
    span = (kernel - 1) * dilation + 1
    if padding == "SAME":
        needed = max((size - 1) // stride * stride + span - size, 0)
        padding = needed // 2, needed - needed // 2
    before, after = (0, 0) if padding == "VALID" else padding
    starts = range(-before, size + after - span + 1, stride)
    met = [(o, t, start + t * dilation) for o, start in enumerate(starts) for t in range(kernel)]
    return len(starts), [m for m in met if 0 <= m[2] < size]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_they_equal_plain_loops(device, rank):
    rng = np.random.default_rng(rank)

    def run(function, *args):
        with current(device):
            placed = [kl.to_device(a, device) if isinstance(a, np.ndarray) else a for a in args]
            return kl.to_numpy(function(*placed))

    for _ in range(12):
        kernel, strides, dilations = (random_sizes(rng, rank, most=most) for most in (3, 3, 2))
        sizes, groups = random_sizes(rng, rank, 5, 7), pick(rng, 1, 2)
        padding = pick(rng, "SAME", "VALID", tuple(random_sizes(rng, 2, 0, 3) for _ in range(rank)))
        pads = [padding] * rank if isinstance(padding, str) else padding
        counts, met = zip(*map(meetings, sizes, kernel, strides, dilations, pads), strict=True)
        shapes = (2, *sizes, 2 * groups), (*kernel, 2, 3 * groups), (2, *counts, 3 * groups)
        shapes += ((2, *counts, *kernel, 2 * groups),)
        x, w, dy, given = (rng.integers(-4, 5, shape).astype(float) for shape in shapes)
        dx, dw, y, added = (np.zeros_like(a) for a in (x, w, dy, x))
        patches = np.full(given.shape, 9.0)
        for meeting in itertools.product(*met):
            out, tap, cell = zip(*meeting, strict=True)
            patches[:, *out, *tap] = x[:, *cell]
            added[:, *cell] += given[:, *out, *tap]
            for g in range(groups):
                k, o = slice(2 * g, 2 * g + 2), slice(3 * g, 3 * g + 3)
                y[:, *out, o] += x[:, *cell, k] @ w[*tap, :, o]
                dx[:, *cell, k] += dy[:, *out, o] @ w[*tap, :, o].T
                dw[*tap, :, o] += x[:, *cell, k].T @ dy[:, *out, o]

        axes = window_axes(sizes, kernel, strides, padding, dilations)
        assert_same(run(windows, x, axes, 9), patches)
        assert_same(run(add_back, given, axes), added)
        assert_same(run(convolve, x, w, axes, groups), y)
        assert_same(run(stamp, dy, w, axes, groups), dx)
        assert_same(run(correlate, x, dy, axes, groups), dw)
