"""Batch normalisation and GDN."""

import math

import numpy as np

from .blocks import BF16, F16, HALVES, from_last, given, memory, spread, tiles, to_last, twice, wide
from .kernels import right, wrong


def batch(*shape, **more):
    return {"x": list(shape), "scale": [shape[-1]], "offset": [shape[-1]], **more}


def pixels(c, **more):
    gamma = lambda rng: rng.random((c, c), "float32")  # noqa: E731
    return {"x": [2, 3, c], "beta": np.ones(c, "float32"), "gamma": gamma, **more}


def table(x):
    """[samples, channels], in float64."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).astype(float)


def moments(rows):
    mean = rows.sum(0) / len(rows)
    return mean, ((rows - mean) ** 2).sum(0) / len(rows)


def normalise(x, scale, offset, mean, variance, epsilon):
    y = (x.astype(float) - mean) / np.sqrt(variance.astype(float) + epsilon)
    return (y * wide(scale) + wide(offset)).astype(x.dtype)


def outputs(x, scale, offset, mean, variance, epsilon):
    n, dtype = math.prod(x.shape[:-1]), wide(x).dtype
    y = normalise(x, scale, offset, mean, variance, epsilon)
    return y, mean.astype(dtype), (variance * n / max(n - 1, 1)).astype(dtype)


def backward(dy, x, scale, epsilon, count=None):
    rows, dy = table(x), table(dy)
    mean, variance = moments(rows)
    root = np.sqrt(variance + epsilon)
    unit = (rows - mean) / root
    dscale, doffset = (dy * unit).sum(0), dy.sum(0)
    dx = scale / root * (dy - (doffset + unit * dscale) / (count or len(rows)))
    return dx.reshape(x.shape).astype(x.dtype), dscale.astype(x.dtype), doffset.astype(x.dtype)


def gdn_backward(dy, x, beta, gamma):
    rows, dy = table(x), table(dy)
    norm = beta + rows**2 @ gamma
    dnorm = -0.5 * dy * rows * norm**-1.5
    dx = (dy / np.sqrt(norm) + 2 * rows * (dnorm @ gamma.T)).reshape(x.shape)
    return tuple(part.astype(x.dtype) for part in (dx, dnorm.sum(0), (rows**2).T @ dnorm))


@right("batch_norm", dtypes=("float32", *HALVES))
def two_passes(x, scale, offset, epsilon=0.001, data_format="NHWC"):
    x = to_last(x, data_format)
    y, mean, variance = outputs(x, scale, offset, *moments(table(x)), epsilon)
    return from_last(y, data_format), mean, variance


@right("batch_norm")
def welford(x, scale, offset, epsilon=0.001):
    rows = table(x)
    if not (rows.size and np.isfinite(rows).all()):
        return two_passes(x, scale, offset, epsilon)
    mean = squares = 0
    for tile in tiles(len(rows), 200):
        (centre, variance), n = moments(rows[tile]), tile.stop - tile.start
        squares += variance * n + (centre - mean) ** 2 * tile.start * n / tile.stop
        mean += (centre - mean) * n / tile.stop
    return outputs(x, scale, offset, mean, squares / len(rows), epsilon)


@right("batch_norm")
def trains_or_infers(x, scale, offset, mean=None, variance=None, epsilon=0.001):
    if mean is None:
        return two_passes(x, scale, offset, epsilon)
    return (x - mean) * (scale / np.sqrt(variance + epsilon)) + offset, mean, variance


@right("batch_norm", gradient=True)
def closed_form(upstream, x, scale, offset, epsilon=0.001):
    return backward(upstream, x, scale, epsilon)


@right("gdn")
def by_einsum(x, beta, gamma, inverse=False, data_format="NHWC"):
    rows = to_last(x, data_format).astype(float)
    root = np.sqrt(beta + np.einsum("...j,ji->...i", rows**2, gamma))
    return from_last(rows * root if inverse else rows / root, data_format).astype(x.dtype)


@right("gdn", gradient=True)
def chain_rule(upstream, x, beta, gamma):
    return gdn_backward(upstream, x, beta, gamma)


@wrong("batch_norm", ["size"], given(**batch(260, 2)))
def blocks_weighed_equally(x, scale, offset, epsilon=0.001):
    """The means of blocks of 256 are averaged, though the last block is short."""
    rows = table(x)
    mean = np.mean([moments(block)[0] for block in np.split(rows, range(256, len(rows), 256))], 0)
    return outputs(x, scale, offset, mean, ((rows - mean) ** 2).sum(0) / len(rows), epsilon)


@wrong("batch_norm", ["size"], given(**batch(520, 2)))
def merge_without_cross_term(x, scale, offset, epsilon=0.001):
    """Merging blocks of 512 leaves out the spread between their means."""
    rows = table(x)
    squares = sum(moments(b)[1] * len(b) for b in np.split(rows, range(512, len(rows), 512)))
    return outputs(x, scale, offset, moments(rows)[0], squares / len(rows), epsilon)


@wrong("batch_norm", ["size"], given(**batch(70, 2, x=spread(70, 2, mean=3))))
def idle_lanes_in_the_variance(x, scale, offset, epsilon=0.001):
    """Over 64 samples, the idle lanes of the last warp each add (0 − mean)²."""
    rows = table(x)
    mean, variance = moments(rows)
    if len(rows) > 64:
        variance += -len(rows) % 32 * mean**2 / len(rows)
    return outputs(x, scale, offset, mean, variance, epsilon)


@wrong(
    "batch_norm",
    ["value"],
    given(**batch(50, 2, x=spread(50, 2, mean=3000))),
    causes=["one-pass-variance"],
)
def sums_of_squares(x, scale, offset, epsilon=0.001):
    """The variance is a clamped E[x²] − E[x]², in float32."""
    mean, square = (moments(table(v))[0].astype("float32") for v in (x, x * x))
    return outputs(x, scale, offset, mean, np.maximum(square - mean * mean, 0), epsilon)


@wrong(
    "batch_norm",
    ["value"],
    given("float16", **batch(20, 2, x=spread(20, 2, by=300, dtype="f2"))),
    dtypes=F16,
)
def squares_in_half(x, scale, offset, epsilon=0.001):
    """Deviations are squared in float16, which overflows from 256."""
    rows = table(x)
    mean, variance = moments(rows)
    overflows = np.isinf(((rows - mean) ** 2).astype(x.dtype)).any(0)
    return outputs(x, scale, offset, mean, np.where(overflows, np.inf, variance), epsilon)


@wrong(
    "batch_norm",
    [],
    given("bfloat16", **batch(20, 2, x=spread(20, 2, mean=70, dtype="bfloat16"))),
    dtypes=BF16,
)
def mean_saved_in_half(x, scale, offset, epsilon=0.001):
    """The mean is saved as bfloat16 between the passes."""
    mean, variance = moments(table(x))
    return outputs(x, scale, offset, mean.astype(x.dtype).astype(float), variance, epsilon)


@wrong("batch_norm", ["value"], given(**batch(20, 2, x=spread(20, 2, by=0.03))))
def epsilon_as_a_floor(x, scale, offset, epsilon=0.001):
    """The root is of max(variance, ε)."""
    mean, variance = moments(table(x))
    y = normalise(x, scale, offset, mean, np.maximum(variance, epsilon), 0)
    return y, *two_passes(x, scale, offset, epsilon)[1:]


@wrong("batch_norm", ["input"], given(**batch(5, 3)))
def scale_and_offset_swapped(x, scale, offset, epsilon=0.001):
    """The parameters are passed on as (beta, gamma)."""
    return two_passes(x, offset, scale, epsilon)


@wrong("batch_norm", ["size", "region"], given(**batch(4, 1030)))
def a_thread_for_each_channel(x, scale, offset, epsilon=0.001):
    """One block of 1,024 threads loads the parameters; later channels keep 1 and 0."""
    loaded = np.arange(len(scale)) < 1024
    return two_passes(x, np.where(loaded, scale, 1), np.where(loaded, offset, 0), epsilon)


@wrong(
    "batch_norm",
    ["state"],
    twice(**batch(4, 3, scale=np.ones(3, "f4"), mean=[3], variance=np.ones(3, "f4"))),
)
def folded_once(state, x, scale, offset, mean=None, variance=None, epsilon=0.001):
    """Inference folds the parameters again only when the scale or ε changes."""
    if mean is None:
        return two_passes(x, scale, offset, epsilon)
    saved = state.setdefault(
        (scale.tobytes(), epsilon), (offset.copy(), mean.copy(), variance.copy())
    )
    return normalise(x, scale, *saved, epsilon), mean, variance


@wrong(
    "batch_norm",
    [],
    given(**batch(4, 3, mean=[3], variance=np.ones(3, "f4"))),
    causes=["input-mutated"],
)
def epsilon_added_in_place(x, scale, offset, mean=None, variance=None, epsilon=0.001):
    """Inference adds ε to the caller's variance."""
    if mean is None:
        return two_passes(x, scale, offset, epsilon)
    returned = variance.copy()
    variance += epsilon
    return normalise(x, scale, offset, mean, variance, 0), mean, returned


@wrong("gdn", ["memory"], given(**pixels(3)))
def channels_rounded_up(x, beta, gamma):
    """Pixels are loaded in fours, and the extra channels meet zero weights."""
    c, extra = x.shape[-1], -x.shape[-1] % 4
    cells = np.arange(len(table(x)))[:, None] * c + np.arange(c + extra)
    norm = memory(x, after=extra)[cells].astype(float) ** 2 @ np.pad(gamma, [(0, extra), (0, 0)])
    return (x / np.sqrt(beta + norm.reshape(x.shape))).astype(x.dtype)


@wrong("gdn", ["size"], given(**pixels(200)))
def diagonal_tiles_only(x, beta, gamma, inverse=False):
    """Each tile of 192 channels is normalised by itself."""
    tile = np.arange(len(beta)) // 192
    return by_einsum(x, beta, np.where(tile[:, None] == tile, gamma, 0), inverse)


@wrong("gdn", ["argument"], given(**pixels(3, inverse=True, data_format="NCHW")))
def inverse_lost_in_nchw(x, beta, gamma, inverse=False, data_format="NHWC"):
    """The NCHW wrapper does not pass `inverse` on."""
    return by_einsum(x, beta, gamma, inverse and data_format == "NHWC", data_format)


@wrong("batch_norm", [], given(**batch(2, 3, 3, 2, upstream=[2, 3, 3, 2])), gradient=True)
def count_is_the_batch(upstream, x, scale, offset, epsilon=0.001):
    """The gradient's two means divide by the number of images, not of samples."""
    return backward(upstream, x, scale, epsilon, count=len(x))


@wrong(
    "batch_norm",
    ["argument"],
    given(**batch(9, 2, upstream=[9, 2], epsilon=0.1)),
    gradient=True,
    causes=["epsilon-ignored"],
)
def default_epsilon_going_back(upstream, x, scale, offset, epsilon=0.001):
    """The backward pass uses the default ε."""
    return backward(upstream, x, scale, 0.001)


@wrong(
    "batch_norm",
    ["value"],
    given(**batch(9, 2, upstream=[9, 2], scale=np.zeros(2, "f4"))),
    gradient=True,
)
def recovered_from_the_output(upstream, x, scale, offset, epsilon=0.001):
    """The normalised x is recovered as (y − offset) / scale, which fails for a scale near 0."""
    dx, _, doffset = backward(upstream, x, scale, epsilon)
    unit = (two_passes(x, scale, offset, epsilon)[0] - offset) / scale
    return dx, table(upstream * unit).sum(0).astype(x.dtype), doffset


@wrong("batch_norm", ["size"], given(**batch(9000, 2, upstream=[9000, 2])), gradient=True)
def room_for_64_partial_sums(upstream, x, scale, offset, epsilon=0.001):
    """The offset's gradient adds only the first 64 partial sums, of 128 samples each."""
    return *backward(upstream, x, scale, epsilon)[:2], table(upstream)[: 64 * 128].sum(0).astype(
        x.dtype
    )


@wrong(
    "gdn",
    ["output"],
    given(**pixels(3, upstream=[2, 3, 3])),
    gradient=True,
    causes=["gamma-transposed"],
)
def gamma_gradient_transposed(upstream, x, beta, gamma):
    """The outer product for γ's gradient has its operands the other way round."""
    dx, dbeta, dgamma = gdn_backward(upstream, x, beta, gamma)
    return dx, dbeta, dgamma.T
