"""Normalisation: across the batch (batch norm) and across the channels (GDN)."""

import functools
import math

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.defining import gradient_of, op
from kitlib.graph.dtypes import FLOAT, accumulator, widen
from kitlib.graph.parameters import Epsilon, Input, Layout, Statistics
from kitlib.graph.rules import Spec, check_shape
from kitlib.ops.channels import along_channels, channel_sums, check_per_channel
from kitlib.shapes.broadcasting import known
from kitlib.shapes.layouts import channel_axis


def _check_rank(x: Spec) -> None:
    if not 2 <= len(x.shape) <= 5:
        raise ValueError(f"x must have rank 2 to 5, with a batch and channels; got shape {x.shape}")


def _batch_norm_shape(
    x: Spec, epsilon: float, is_training: bool | None, data_format: str, **given: Spec | None
) -> tuple[Spec, Spec, Spec]:
    vectors = {name: vector for name, vector in given.items() if vector is not None}
    if ("mean" in vectors) != ("variance" in vectors):
        raise ValueError("give both mean and variance, for inference, or neither, for training")
    if is_training and "mean" in vectors:
        raise ValueError(
            "is_training=True uses the batch's statistics: leave out mean and variance"
        )
    if is_training is False and "mean" not in vectors:
        raise ValueError("is_training=False needs the mean and variance to normalise with")
    _check_rank(x)
    check_per_channel(x, data_format, **vectors)
    wide = accumulator(x.dtype)
    channels = known(x.shape[channel_axis(len(x.shape), data_format)], vectors["scale"].shape[0])
    return Spec(x.shape, x.dtype), Spec((channels,), wide), Spec((channels,), wide)


def values_per_channel(x: Array, data_format: str) -> int:
    channels = channel_axis(x.ndim, data_format)
    return math.prod(n for axis, n in enumerate(x.shape) if axis != channels)


def _statistics(
    x: Array, mean: Array | None, variance: Array | None, data_format: str
) -> tuple[Array, Array]:
    """The mean and the biased variance: the batch's own, unless they are given."""
    if mean is not None and variance is not None:
        return widen(mean).copy(), widen(variance).copy()
    count = values_per_channel(x, data_format)
    average = channel_sums(x, data_format) / count
    # The shorter Σ x² / N − mean² would cancel when the mean is large.
    centred = widen(x) - along_channels(average, x, data_format)
    return average, channel_sums(centred * centred, data_format) / count


@op(_batch_norm_shape, FLOAT, outputs=("y", "mean", "variance"))
def batch_norm(
    x: Input,
    scale: Statistics,
    offset: Statistics,
    mean: Statistics | None = None,
    variance: Statistics | None = None,
    epsilon: Epsilon = 1e-3,
    is_training: bool | None = None,
    data_format: Layout = "NHWC",
) -> tuple[Array, Array, Array]:
    """(y, mean, variance), with y = scale · (x − mean) / √(variance + ε) + offset per channel.

    With no statistics given it trains: it normalises with the batch's mean and its variance over
    N, and returns the variance over N − 1. Beside half-precision x, statistics are float32.

    >>> y, mean, variance = batch_norm([[1.0], [5.0]], [1.0], [0.0], epsilon=0)
    >>> y.tolist(), mean.tolist(), variance.tolist()
    ([[-1.0], [1.0]], [3.0], [8.0])
    """
    spread = functools.partial(along_channels, x=x, data_format=data_format)
    training = mean is None
    mean, variance = _statistics(x, mean, variance, data_format)
    gain = widen(scale) / array_module(x).sqrt(variance + epsilon)
    y = (widen(x) - spread(mean)) * spread(gain) + spread(offset)
    count = values_per_channel(x, data_format)
    return y, mean, variance * (count / max(count - 1, 1)) if training else variance


@gradient_of(batch_norm)
def _batch_norm_backward(
    upstream: tuple[Array, Array, Array],
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array | None,
    variance: Array | None,
    epsilon: float,
    is_training: bool | None,
    data_format: str,
) -> tuple[Array, ...]:
    """x reaches y by three routes: directly, by the mean, and by the variance."""
    spread = functools.partial(along_channels, x=x, data_format=data_format)
    dy, dmean, dvariance = map(widen, upstream)
    used_mean, used_variance = _statistics(x, mean, variance, data_format)
    centred = widen(x) - spread(used_mean)
    inverse = 1 / array_module(x).sqrt(used_variance + epsilon)
    gain = widen(scale) * inverse
    doffset = channel_sums(dy, data_format)
    dscale = channel_sums(dy * centred * spread(inverse), data_format)
    via_mean, via_variance = -gain * doffset, -0.5 * gain * inverse * dscale
    if mean is not None:
        return dy * spread(gain), dscale, doffset, via_mean + dmean, via_variance + dvariance
    # In training, every x also moves the mean and the variance that normalise it.
    count = values_per_channel(x, data_format)
    dx = dy * spread(gain) + spread((via_mean + dmean) / count)
    dx += 2 * centred * spread(via_variance / count + dvariance / max(count - 1, 1))
    return dx, dscale, doffset


def _gdn_shape(x: Spec, beta: Spec, gamma: Spec, inverse: bool, data_format: str) -> Spec:
    _check_rank(x)
    check_per_channel(x, data_format, beta=beta)
    check_shape("gamma", gamma.shape, beta.shape * 2, "[from channel, to channel]")
    return Spec(x.shape, x.dtype)


def _pixels(x: Array, data_format: str) -> Array:
    """x as a matrix with a row per pixel."""
    axis = channel_axis(x.ndim, data_format)
    last = array_module(x).moveaxis(widen(x), axis, -1)
    return last.reshape(values_per_channel(x, data_format), x.shape[axis])


def _images(pixels: Array, like: Array, data_format: str) -> Array:
    """The inverse of `_pixels`."""
    xp, axis = array_module(like), channel_axis(like.ndim, data_format)
    return xp.moveaxis(pixels.reshape(xp.moveaxis(like, axis, -1).shape), -1, axis)


@op(_gdn_shape, FLOAT)
def gdn(
    x: Input, beta: Input, gamma: Input, inverse: bool = False, data_format: Layout = "NHWC"
) -> Array:
    """Generalised divisive normalisation: y[i] = x[i] / √(β[i] + Σⱼ γ[j, i] · x[j]²), per pixel.

    `inverse=True` multiplies by the root instead, which undoes GDN only approximately.

    >>> gdn([[3.0, 4.0]], [11.0, 48.0], [[1.0, 0.0], [1.0, 1.0]]).tolist()
    [[0.5, 0.5]]
    """
    pixels = _pixels(x, data_format)
    root = array_module(x).sqrt(widen(beta) + (pixels * pixels) @ widen(gamma))
    return _images(pixels * root if inverse else pixels / root, x, data_format)


@gradient_of(gdn)
def _gdn_backward(
    upstream: Array, x: Array, beta: Array, gamma: Array, inverse: bool, data_format: str
) -> tuple[Array, ...]:
    pixels, dy = _pixels(x, data_format), _pixels(upstream, data_format)
    power = 0.5 if inverse else -0.5
    norm = widen(beta) + (pixels * pixels) @ widen(gamma)  # y = x · norm ** power
    dnorm = dy * pixels * power * norm ** (power - 1)
    dx = dy * norm**power + 2 * pixels * (dnorm @ widen(gamma).T)
    return _images(dx, x, data_format), channel_sums(dnorm, "NHWC"), (pixels * pixels).T @ dnorm
