"""Pooling: one value from each window of each channel. Padding never takes part."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.dtypes import FLOAT, REAL, widen
from kitlib.graph.op import Rule, gradient_of, op
from kitlib.graph.rules import Spec, image_shape, same_dtype
from kitlib.ops.fast import pool as fast
from kitlib.ops.fast.shortcuts import sped_up
from kitlib.ops.pool_windows import Pool
from kitlib.ops.reductions import total
from kitlib.ops.unpool import max_unpool2d
from kitlib.ops.windows import Block, nhwc, window_counts
from kitlib.shapes.attributes import Padding, Pair, flag
from kitlib.shapes.layouts import from_nhwc
from kitlib.shapes.sizes import extent


def _pooled(dtypes: Sequence[str]) -> Rule:
    def rule(
        x: Spec,
        ksize: Pair,
        strides: Pair,
        padding: Padding,
        data_format: str,
        dilations: Pair = (1, 1),
    ) -> Spec:
        batch, rows, columns, channels = image_shape("x", x.shape, data_format)
        sizes = window_counts((rows, columns), ksize, strides, padding, dilations)
        spans = list(map(extent, ksize, dilations))
        if not isinstance(padding, str) and any(max(padding[a]) >= spans[a] for a in (0, 1)):
            raise ValueError(
                f"padding {padding} must be smaller than the window, which spans {spans}: "
                "a window of nothing but padding has no value"
            )
        return Spec(from_nhwc((batch, *sizes, channels), data_format), same_dtype(dtypes, x=x))

    return rule


def _over_taps(windows: Array, pairwise: Rule, at_once: Rule) -> Array:
    """Reduce each window. For a few taps, going tap by tap is several times faster."""
    if math.prod(windows.shape[3:5]) > 16:
        return at_once(windows, (3, 4))
    first, *rest = (windows[:, :, :, i, j] for i, j in np.ndindex(windows.shape[3:5]))
    result = first.copy()
    for tap in rest:
        pairwise(result, tap, out=result)
    return result


@op(_pooled(REAL), "x")
@sped_up(fast.maxima)
def max_pool2d(
    x: Array,
    ksize: Any,
    strides: Any,
    padding: Any = "VALID",
    data_format: str = "NHWC",
    *,
    dilations: Any = 1,
) -> Array:
    """y[n, r, c, k] = maxᵢⱼ x[n, r·stride + i·dilation − top, c·stride + j·dilation − left, k].

    NaN propagates. The first of equal maxima takes the whole gradient.

    >>> max_pool2d([[[[-5], [-2], [-7]]]], (1, 2), (1, 2), "SAME").ravel().tolist()
    [-2, -7]
    """
    xp, pool = array_module(x), Pool(x, ksize, strides, padding, data_format, dilations)
    return pool.each(lambda block: _over_taps(pool.candidates(block), xp.maximum, xp.max))


def _argmax(x: Array, y: Array, with_batch: bool, **geometry: Any) -> Array:
    """The flat index in x of the first cell in each window that equals its maximum, y."""
    xp, pool = array_module(x), Pool(x, **geometry)
    _, rows, columns, channels = pool.images.shape
    cells = xp.arange(rows * columns).reshape(1, rows, columns, 1)
    maxima, nowhere = nhwc(y, pool.data_format), rows * columns

    def first(block: Block) -> Array:
        values = pool.candidates(block)
        wins = (values == widen(maxima[block])[:, :, :, None, None]) | (values != values)
        places = pool.gather(cells, (slice(0, 1), *block[1:]), nowhere)
        cell = _over_taps(xp.where(wins, places, nowhere), xp.minimum, xp.min)
        k = xp.arange(channels)
        index = cell * channels + k if pool.data_format == "NHWC" else k * nowhere + cell
        images = xp.arange(block[0].start, block[0].stop).reshape(-1, 1, 1, 1)
        return index + images * (nowhere * channels) if with_batch else index

    return pool.each(first, "int64")


@gradient_of(max_pool2d)
@sped_up(fast.max_backward)
def _max_pool_backward(upstream: Array, x: Array, **geometry: Any) -> Array:
    indices = _argmax(x, max_pool2d(x, **geometry), False, **geometry)
    return max_unpool2d(upstream, indices, x.shape)


def _argmax_shape(x: Spec, include_batch_in_index: bool, **geometry: Any) -> tuple[Spec, Spec]:
    values = _pooled(REAL)(x, **geometry)
    return values, Spec(values.shape, np.dtype("int64"))


@op(_argmax_shape, "x", include_batch_in_index=flag)
@sped_up(fast.with_argmax)
def max_pool_with_argmax(
    x: Array,
    ksize: Any,
    strides: Any,
    padding: Any = "VALID",
    data_format: str = "NHWC",
    *,
    include_batch_in_index: bool = False,
) -> tuple[Array, Array]:
    """max_pool2d, and where each maximum came from: its flat index in its image, as laid out.

    In NHWC that is (row · columns + column) · channels + channel. The first of equal maxima wins.

    >>> values, indices = max_pool_with_argmax([[[[1], [9], [4], [4]]]], (1, 2), (1, 2))
    >>> values.ravel().tolist(), indices.ravel().tolist()
    ([9, 4], [1, 2])
    """
    geometry = {"ksize": ksize, "strides": strides, "padding": padding, "data_format": data_format}
    values = max_pool2d(x, **geometry)
    return values, _argmax(x, values, include_batch_in_index, **geometry)


@gradient_of(max_pool_with_argmax)
def _argmax_backward(upstream: Any, x: Array, include_batch_in_index: bool, **geometry: Any) -> Any:
    return _max_pool_backward(upstream[0], x, **geometry)


@op(_pooled(FLOAT), "x")
@sped_up(fast.averages)
def avg_pool2d(
    x: Array,
    ksize: Any,
    strides: Any,
    padding: Any = "VALID",
    data_format: str = "NHWC",
    *,
    dilations: Any = 1,
) -> Array:
    """The mean of each window's real cells: padding is not counted.

    >>> avg_pool2d([[[[3.0], [6.0], [9.0]]]], (1, 3), 1, "SAME").ravel().tolist()
    [4.5, 6.0, 7.5]
    """
    xp, pool = array_module(x), Pool(x, ksize, strides, padding, data_format, dilations)
    counts = pool.counts()

    def mean(block: Block) -> Array:
        sums = _over_taps(pool.gather(pool.images, block), xp.add, total)
        return sums / counts[:, block[1], block[2]]

    return pool.each(mean)


@gradient_of(avg_pool2d)
@sped_up(fast.average_backward)
def _avg_pool_backward(upstream: Array, x: Array, **geometry: Any) -> Array:
    xp, pool = array_module(x), Pool(x, **geometry)
    shares = widen(nhwc(upstream, pool.data_format)) / pool.counts()

    def windows(block: Block) -> Array:
        *pixels, channels = shares[block].shape
        return xp.broadcast_to(
            shares[block][:, :, :, None, None], (*pixels, *pool.kernel, channels)
        )

    dx = xp.empty(x.shape, x.dtype)
    pool.fold(nhwc(dx, pool.data_format), shares, windows)
    return dx
