"""A fault with no name is caught, nothing is blamed for it, and the report says where it lies."""

import functools
import re

import numpy as np
import pytest

import kitlib as kl
from tests.validate import right as r
from tests.validate.right import quick, quick_gradient


def spoilt(code, spoil, **options):
    """The code, with `spoil` done in place to its first output."""
    function = code.build()

    @functools.wraps(function)
    def candidate(*args, **kwargs):
        found = function(*args, **kwargs)
        first, *rest = found if isinstance(found, tuple | list) else [found]
        first = np.array(first)
        if first.size:
            spoil(first)
        return [first, *rest] if rest else first

    return r.Code(code.op, candidate, code.options | options, code.gradient)


def times(where, factor):
    def spoil(y):
        y[where] *= y.dtype.type(factor)

    return spoil


def tail_of_channels(y):
    y[..., y.shape[-1] // 4 * 4 :] = 0


def border(y):
    inside = y[:, 1:-1, 1:-1].copy()
    y *= y.dtype.type(0.9)
    y[:, 1:-1, 1:-1] = inside


def first_image_repeated(y):
    y[1:] = y[0]


PLACES = [
    (r.shortest, tail_of_channels, "channels left over after a multiple of 4"),
    (r.max_by_window, tail_of_channels, "channels left over after a multiple of 4"),
    (r.patches, times(np.s_[..., 16:], 0), "channels from 16 up"),
    (r.by_channel, times(np.s_[..., 32:], 0), "channels from 32 up"),
    (r.patches, times(np.s_[:, -1], 0), "the last row"),
    (r.average_by_window, times(np.s_[:, -1], 0.5), "the last row"),
    (r.by_pixel, times(np.s_[:, :, 0], 0), "the first column"),
    (r.bilinear_gather, times(np.s_[..., -1, :, :], 0), "the last row"),
    (r.matmul, times(np.s_[..., -1, :], 0), "the last row"),
    (r.patches, border, "the border"),
    (r.average_by_window, border, "the border"),
    (r.patches, first_image_repeated, "x is always read at the start of its images"),
    (r.argmax_loops, first_image_repeated, "x is always read at the start of its images"),
    (r.depth_by_slices, first_image_repeated, "x is always read at the start of its images"),
]


def assert_unnamed(report, clue=""):
    assert not report.passed
    assert report.causes == [], report
    assert clue in " ".join(str(report).split())


@pytest.mark.parametrize(("code", "spoil", "place"), PLACES, ids=lambda x: getattr(x, "op", None))
def test_the_report_says_where(code, spoil, place, seed):
    assert_unnamed(spoilt(code, spoil).check(seed=seed), place)


def test_a_tail_of_input_channels_is_traced_to_their_number(seed):
    def conv(x, w):
        return r.conv.shortest(x[..., :16], w[:, :, :16])

    assert_unnamed(quick(conv, "conv2d", seed=seed), "Right up to 16 input channels, wrong from 17")


def test_a_fault_that_needs_an_attribute_is_traced_to_it(seed):
    code = r.patches.bug(None, ("    return y", '    return y + (padding == "SAME")'))
    assert_unnamed(code.check(seed=seed), "padding='SAME'")


@pytest.mark.parametrize("count", [24, 100])
@pytest.mark.parametrize("raises", [False, True])
def test_what_every_case_has_is_true_of_the_smallest(count, raises):
    def relu(x):
        assert not (raises and x.size >= count)
        return np.maximum(x, 0) + (x.size >= count)

    for seed in range(4):
        report = quick(relu, "relu", seed=seed)
        text, shape = " ".join(str(report).split()), report.smallest["x"].shape
        claims = "".join(re.findall(r"Every wrong case has (.*?)\.", text))
        for axis, least in re.findall(r"axis (\d) ≥ (\d+)", claims):
            assert int(axis) < len(shape), report
            assert shape[int(axis)] >= int(least), report
        assert "tile edges" not in claims or {7, 9, 17, 33, 65} & set(shape), report


SCALED = [r.im2col, r.stamps, r.average_by_slices, r.bilinear_gather, r.batch_norm, r.gdn]
SCALED += [r.norm_backward, r.moving, r.matmul, r.softmax, r.loss, r.sigmoid, r.sparse_loop]
SCALED += [r.multiply_backward, r.scatter_add]


@pytest.mark.parametrize(("dtype", "factor"), [("float32", 1.0005), ("float16", 1.01)])
@pytest.mark.parametrize("code", SCALED, ids=str)
def test_a_small_error_of_scale(code, dtype, factor, seed):
    report = spoilt(code, times(..., factor)).check(dtypes=dtype, seed=seed)
    assert_unnamed(report, f"about {factor}" if dtype == "float32" else "about 1.0")


def one_cell(y):
    y.flat[y.size * 2 // 3] += y.dtype.type(1)


def noise(y):
    y *= np.random.default_rng(0).normal(1, 0.03, y.shape).astype(y.dtype)


def rolled(y):
    y[...] = np.roll(y, 1)


def only_when_large(y):
    y.flat[30:] = 1


SPOILS = [one_cell, noise, rolled, only_when_large, times(..., -1), times(..., 0)]
CHEAP = [code for code in r.WRITTEN if code not in (r.seven_loops, r.running_sum)]


@pytest.mark.parametrize("code", CHEAP, ids=str)
def test_an_arbitrary_perturbation(code, seed):
    spoil = SPOILS[seed % len(SPOILS)]
    assert_unnamed(spoilt(code, spoil).check(seed=seed))


def test_a_known_mistake_is_not_blamed_for_more_than_it_explains(seed):
    flipped = r.shortest.bug(None, ("wide(w))", "wide(w)[::-1, ::-1])"))
    assert_unnamed(spoilt(flipped, times(np.s_[..., 16:], 0)).check(seed=seed))


def test_half_of_a_mistake_at_ties_is_not_named():
    def backward(dy, x, y):  # x's gradient is that of a shared tie, and y's is not
        return dy * ((x > y) + (x == y) / 2).astype(dy.dtype), dy * (x < y)

    report = quick_gradient(backward, "maximum", where=lambda x, y: x.shape == y.shape)
    assert (report.passed, report.causes) == (False, [])


@pytest.mark.parametrize("cap", [6, 255])
def test_a_capped_relu_is_caught_on_finite_values(cap, seed):
    options = {"seed": seed, "where": lambda x: np.isfinite(x).all()}
    assert not quick(lambda x: np.clip(x, 0, cap), "relu", **options)
    assert not quick_gradient(lambda dy, x: dy * ((x > 0) & (x < cap)), "relu", **options)


def recorded_convolution():
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(shape, np.float32) for shape in [(1, 5, 6, 2), (2, 2, 2, 3)])
    return {"x": x, "filters": w}, kl.conv2d(x, w)


def test_one_wrong_cell_is_located_and_not_put_down_to_rounding():
    arguments, y = recorded_convolution()
    y[0, 1, 2, 1] += 0.002
    report = kl.diagnose("conv2d", arguments, y)
    assert (report.causes, report.alternatives) == ([], [])
    assert "only in row 1, and only in column 2, and only in channel 1." in str(report)


def test_right_values_on_the_wrong_axes_are_recognised():
    arguments, y = recorded_convolution()
    moved = y.transpose(0, 3, 1, 2)
    assert "expected.transpose(0, 3, 1, 2)" in str(kl.diagnose("conv2d", arguments, moved))
    assert "transpose" not in str(kl.diagnose("conv2d", arguments, moved + 1))
