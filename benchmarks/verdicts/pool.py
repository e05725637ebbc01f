"""Pooling, its indices and its gradients."""

import math

import numpy as np

from .blocks import (
    F16,
    FLOATS,
    HALVES,
    I32,
    I64,
    INF,
    NAN,
    ONE,
    THREE,
    TWO,
    Windows,
    from_last,
    given,
    holding,
    in_turn,
    lowest,
    memory,
    spread,
    to_last,
    twice,
    whole,
    wide,
)
from .kernels import right, wrong

X = [2, 6, 7, 2]
HALVING = {"ksize": TWO, "strides": TWO}
PADDED = {"ksize": THREE, "strides": ONE, "padding": "SAME"}


def maxima(x, *attributes):
    return Windows(x.shape, *attributes).stack(wide(x), lowest(x)).max(0).astype(x.dtype)


def counts(windows):
    return windows.stack(np.ones((1, *windows.image, 1), "float32")).sum(0)


def means(x, *attributes):
    windows = Windows(x.shape, *attributes)
    return (windows.stack(x.astype(float)).sum(0) / counts(windows)).astype(x.dtype)


def winners(x, windows):
    """The maxima, and the flat index within its image of the first real cell that has each."""
    values = windows.stack(wide(x), lowest(x))
    cells = windows.stack(np.arange(math.prod(x.shape[1:])).reshape(1, *x.shape[1:]), -1)
    best = values.max(0)
    first = (((values == best) | np.isnan(values)) & (cells >= 0)).argmax(0)
    return best.astype(x.dtype), np.take_along_axis(cells, first[None], 0)[0]


def image_starts(shape):
    return np.arange(shape[0]).reshape(-1, 1, 1, 1) * math.prod(shape[1:])


def unpool(values, indices, shape):
    y = np.zeros(math.prod(shape), wide(values).dtype)
    np.add.at(y, indices + image_starts(shape), wide(values))
    return y.reshape(shape).astype(values.dtype)


@right("max_pool2d", dtypes=FLOATS + I32 + I64)
def stacked_taps(x, ksize, strides, padding="VALID", data_format="NHWC", dilations=ONE):
    return from_last(
        maxima(to_last(x, data_format), ksize, strides, padding, dilations), data_format
    )


@right("max_pool2d")
def separable(x, ksize, strides, padding="VALID"):
    x = Windows(x.shape, ksize, strides, padding).pad(x, -INF)
    return maxima(maxima(x, (1, ksize[1]), (1, strides[1])), (ksize[0], 1), (strides[0], 1))


@right("max_pool2d", only={"padding": ["VALID"]})
def sliding_view(x, ksize, strides, padding="VALID", *, out):
    view = np.lib.stride_tricks.sliding_window_view(x, ksize, (1, 2))
    return view[:, :: strides[0], :: strides[1]].max((4, 5), out=out)


@right("avg_pool2d", dtypes=("float32", *HALVES))
def sums_in_double(x, ksize, strides, padding="VALID", dilations=ONE):
    return means(x, ksize, strides, padding, dilations)


@right("avg_pool2d")
def times_reciprocal(x, ksize, strides, padding="VALID"):
    windows = Windows(x.shape, ksize, strides, padding)
    return (windows.stack(x) * (1 / counts(windows)))[::-1].sum(0)


@right("max_pool_with_argmax", dtypes=("float32", *I32))
def first_winner(x, ksize, strides, padding="VALID", include_batch_in_index=False):
    values, indices = winners(x, Windows(x.shape, ksize, strides, padding))
    return values, indices + include_batch_in_index * image_starts(x.shape)


@right("max_pool2d", gradient=True)
def routed_by_index(upstream, x, ksize, strides, padding="VALID"):
    return unpool(upstream, winners(x, Windows(x.shape, ksize, strides, padding))[1], x.shape)


@right("avg_pool2d", gradient=True)
def shared_out(upstream, x, ksize, strides, padding="VALID"):
    windows = Windows(x.shape, ksize, strides, padding)
    share = upstream / counts(windows)
    return windows.scatter(x.shape, x.dtype, lambda _: share)


@wrong(
    "max_pool2d",
    ["value", "output"],
    given(x=spread(*X, mean=-3e4), **HALVING),
    causes=["max-starts-finite"],
)
def starts_at_minus_10000(x, ksize, strides, padding="VALID"):
    """The running maximum starts at −10,000."""
    return np.maximum(maxima(x, ksize, strides, padding), -1e4)


@wrong(
    "max_pool2d",
    ["value"],
    given(x=holding(NAN, (0, 0, 0, 0), *X), **HALVING),
    causes=["nan-dropped"],
)
def nan_forgotten(x, ksize, strides, padding="VALID"):
    """`best > v ? best : v` keeps a NaN only if it comes last."""
    best, *rest = Windows(x.shape, ksize, strides, padding).stack(x, -INF)
    for values in rest:
        best = np.where(best > values, best, values)
    return best


@wrong(
    "max_pool2d",
    ["value", "region"],
    given(x=whole(-(2**40), -(2**35), *X, dtype="i8"), **PADDED),
    dtypes=I64,
)
def pads_with_int32_min(x, ksize, strides, padding="VALID"):
    """int64 is padded with the lowest int32."""
    return Windows(x.shape, ksize, strides, padding).stack(x, -(2**31)).max(0)


@wrong("max_pool2d", ["value"], given(x=whole(2**25, 2**30, *X), **HALVING), dtypes=I32)
def compared_as_floats(x, ksize, strides, padding="VALID"):
    """The running maximum is a float32."""
    return maxima(x.astype("float32"), ksize, strides, padding).astype(x.dtype)


@wrong("max_pool2d", ["size"], given(x=[1, 3, 20, 4], ksize=(1, 10), strides=ONE))
def unrolled_to_eight(x, ksize, strides, padding="VALID"):
    """The loop across a window is unrolled to 8 columns, with nothing after it."""
    taps = Windows(x.shape, ksize, strides, padding).stack(x, -INF)
    return taps[np.arange(len(taps)) % ksize[1] < 8].max(0)


@wrong("max_pool2d", ["argument"], given(x=X, ksize=(2, 3), strides=ONE, padding="SAME"))
def ksize_as_width_height(x, ksize, strides, padding="VALID"):
    """The window is read as (columns, rows)."""
    return maxima(x, ksize[::-1], strides, padding)


@wrong("max_pool2d", ["region"], given(x=X, **HALVING))
def halving_assumes_even_width(x, ksize, strides, padding="VALID"):
    """The 2×2 path takes a row to be twice as long as the output's."""
    if (ksize, strides, padding) == (TWO, TWO, "VALID"):
        n, h, w, c = x.shape
        x = x.reshape(n, h * w, c)[:, : h * (w - w % 2)].reshape(n, h, w - w % 2, c)
    return maxima(x, ksize, strides, padding)


@wrong(
    "max_pool2d", ["size", "memory", "region"], given(x=[33000, 1, 1, 2], ksize=ONE, strides=ONE)
)
def planes_beyond_the_grid(x, ksize, strides, padding="VALID", *, out):
    """There is a block for each image and channel, in a grid that stops at 65,535."""
    n, c = x.shape[::3]
    np.copyto(
        out, maxima(x, ksize, strides, padding), where=np.arange(n * c).reshape(n, 1, 1, c) < 65535
    )


@wrong("max_pool2d", ["memory", "region"], given(x=[1, 6, 7, 2], **PADDED))
def reads_the_row_below(x, ksize, strides, padding="VALID"):
    """One cell of the bottom padding is read from memory: past the end, for the last image."""
    windows, (n, h, w, c) = Windows(x.shape, ksize, strides, padding), x.shape
    padded, ((top, bottom), (left, _)) = windows.pad(x, -INF), windows.pads
    if bottom and x.size:
        padded[:, top + h, left, 0] = memory(x, after=1)[np.arange(1, n + 1) * h * w * c]
    return maxima(padded, ksize, strides)


@wrong("avg_pool2d", ["region"], given(x=X, **PADDED))
def count_clipped_at_the_start_only(x, ksize, strides, padding="VALID"):
    """The divisor leaves out the top and left padding, but counts the bottom and right."""
    windows = Windows(x.shape, ksize, strides, padding)
    (top, bottom), (left, after) = windows.pads
    shape = (1, x.shape[1] + bottom, x.shape[2] + after, 1)
    return windows.stack(x).sum(0) / counts(Windows(shape, ksize, strides, ((top, 0), (left, 0))))


@wrong("avg_pool2d", ["value"], given(x=holding(INF, (0, 0, 0, 0), *X), **HALVING))
def summed_area_table(x, ksize, strides, padding="VALID"):
    """Sums are differences of running totals, so an infinity spoils later windows."""
    windows, (h, w) = Windows(x.shape, ksize, strides, padding), ksize
    t = np.pad(windows.pad(x.astype(float)).cumsum(1).cumsum(2), [(0, 0), (1, 0), (1, 0), (0, 0)])
    sums = t[:, h:, w:] - t[:, :-h, w:] - t[:, h:, :-w] + t[:, :-h, :-w]
    return (sums[:, :: strides[0], :: strides[1]] / counts(windows)).astype(x.dtype)


@wrong("avg_pool2d", ["value"], given(x=np.full(X, 3e4, "f2"), **HALVING), dtypes=F16)
def narrowed_before_dividing(x, ksize, strides, padding="VALID"):
    """The float32 sum is stored as float16 before it is divided."""
    windows = Windows(x.shape, ksize, strides, padding)
    return (windows.stack(wide(x)).sum(0).astype(x.dtype) / counts(windows)).astype(x.dtype)


@wrong(
    "avg_pool2d",
    ["state"],
    in_turn(given(x=X, **PADDED), given(x=[2, 8, 9, 2], ksize=THREE, strides=ONE)),
)
def divisors_cached_without_padding(state, x, ksize, strides, padding="VALID"):
    """The divisors are cached by the window and the output's size, but not the padding."""
    windows = Windows(x.shape, ksize, strides, padding)
    return windows.stack(x).sum(0) / state.setdefault(
        (ksize, strides, windows.size), counts(windows)
    )


@wrong("avg_pool2d", [], given(x=[1, 3, 3, 2], **PADDED))
def global_path_with_padding(x, ksize, strides, padding="VALID"):
    """A window of the image's size is taken for a global mean, even with padding."""
    y = means(x, ksize, strides, padding)
    return np.zeros_like(y) + x.mean((1, 2), keepdims=True) if ksize == x.shape[1:3] else y


@wrong("max_pool_with_argmax", ["size", "region"], given(x=[1, 110, 110, 3], **HALVING))
def indices_in_int16(x, ksize, strides, padding="VALID"):
    """Indices pass through int16."""
    values, indices = winners(x, Windows(x.shape, ksize, strides, padding))
    return values, indices.astype("int16").astype("int64")


@wrong("max_pool_with_argmax", ["size"], given("float16", x=[1, 50, 50, 1], **HALVING), dtypes=F16)
def indices_in_the_values_type(x, ksize, strides, padding="VALID"):
    """Each index is kept beside its value, as a float16."""
    values, indices = winners(x, Windows(x.shape, ksize, strides, padding))
    return values, np.minimum(indices, 65504).astype(x.dtype).astype("int64")


@wrong("max_pool_with_argmax", ["value"], given(x=holding(-INF, 1, *X), **HALVING))
def index_unset_for_minus_infinity(x, ksize, strides, padding="VALID"):
    """In a window of −inf nothing beats the start, so the index stays −1."""
    values, indices = winners(x, Windows(x.shape, ksize, strides, padding))
    return values, np.where(values == -INF, -1, indices)


@wrong("max_pool_with_argmax", ["region"], given(x=X, include_batch_in_index=True, **HALVING))
def batch_offset_of_the_output(x, ksize, strides, padding="VALID", include_batch_in_index=False):
    """The batch's offset is counted in output images."""
    values, indices = winners(x, Windows(x.shape, ksize, strides, padding))
    return values, indices + include_batch_in_index * image_starts(values.shape)


@wrong(
    "max_pool2d",
    [],
    given(upstream=X, x=X, **PADDED),
    gradient=True,
    causes=["overlap-overwritten", "duplicates-overwritten"],
)
def gradient_stored(upstream, x, ksize, strides, padding="VALID"):
    """A cell that wins several windows keeps one of their gradients."""
    dx = np.zeros(x.size, x.dtype)
    dx[winners(x, Windows(x.shape, ksize, strides, padding))[1] + image_starts(x.shape)] = upstream
    return dx.reshape(x.shape)


@wrong("max_pool2d", ["state"], twice(upstream=[2, 3, 3, 2], x=X, **HALVING), gradient=True)
def winners_of_an_earlier_call(state, upstream, x, ksize, strides, padding="VALID"):
    """The winners are saved under the shapes and attributes."""
    key = x.shape, ksize, strides, padding
    return unpool(upstream, state.setdefault(key, winners(x, Windows(*key))[1]), x.shape)


@wrong(
    "max_pool2d",
    ["value"],
    given(upstream=[2, 3, 3, 2], x=spread(*X, by=1e-8), **HALVING),
    gradient=True,
)
def winner_found_with_a_tolerance(upstream, x, ksize, strides, padding="VALID"):
    """The first cell within 1e-6 of the maximum takes the gradient."""
    windows = Windows(x.shape, ksize, strides, padding)
    values = windows.stack(x, -INF)
    first = ((values >= values.max(0) - 1e-6) | np.isnan(values)).argmax(0)
    return windows.scatter(
        x.shape, x.dtype, lambda t: np.where(first == t[0] * ksize[1] + t[1], upstream, 0)
    )


@wrong(
    "avg_pool2d",
    ["output"],
    given(upstream=[2, 4, 5, 2], x=X, ksize=THREE, strides=ONE),
    gradient=True,
)
def divided_by_the_strides(upstream, x, ksize, strides, padding="VALID"):
    """The gradient is divided by the strides' product, not the window's."""
    return shared_out(upstream, x, ksize, strides, padding) * (
        math.prod(ksize) / math.prod(strides)
    )
