"""Softmax, cross-entropy and the reductions."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .blocks import (
    BF16,
    F16,
    F64,
    FLOATS,
    HALVES,
    I32,
    I64,
    INF,
    f32,
    given,
    holding,
    in_turn,
    memory,
    spread,
    tiles,
    twice,
    whole,
    wide,
)
from .kernels import right, wrong

LOSS = "sparse_softmax_cross_entropy"


def peak(x, axis=-1):
    return x.max(axis, keepdims=True, initial=-INF)


def total(x, axis=-1):
    return x.sum(axis, keepdims=True)


def softmax(x, axis=-1):
    e = np.exp(wide(x) - peak(wide(x), axis))
    return (e / total(e, axis)).astype(x.dtype)


def online(x, size, guarded=True, rescaled=True):
    """Each row's maximum and its sum of exponentials, a block at a time."""
    high, sums = peak(x[..., :0]), 0
    for tile in tiles(x.shape[-1], size):
        old, high = high, np.maximum(high, peak(x[..., tile]))
        shift = np.where(guarded & (high == -INF), 0, high)
        sums = sums * (np.exp(old - shift) if rescaled else 1) + total(np.exp(x[..., tile] - shift))
    return high, sums


def pick(x, labels):
    if ((labels < 0) | (labels >= x.shape[-1])).any():
        raise ValueError("a label is out of range")
    return np.take_along_axis(x, labels[..., None], -1)


def loss(logits, labels):
    x = wide(logits) - peak(wide(logits))
    return (np.log(total(np.exp(x))) - pick(x, labels))[..., 0].astype(logits.dtype)


def one_hot(logits, labels):
    pick(logits, labels)
    return np.arange(logits.shape[-1]) == labels[..., None]


def by_rows(x, axis, keepdims, reduce):
    """Apply `reduce` to a matrix that has a row of terms for each result."""
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    kept = [a for a in range(x.ndim) if a not in axes]
    shape = [n if a in kept else 1 for a, n in enumerate(x.shape) if keepdims or a in kept]
    count = math.prod(x.shape[a] for a in axes)
    rows = x.transpose(*kept, *sorted(axes)).reshape(math.prod(shape), count)
    return reduce(np.ascontiguousarray(wide(rows))).astype(x.dtype).reshape(shape)


def expand(upstream, x, axis, keepdims):
    if axis is not None and not keepdims:
        upstream = np.expand_dims(upstream, axis)
    return np.broadcast_to(upstream, x.shape)


@right("softmax", dtypes=FLOATS)
def three_passes(logits, axis=-1):
    return softmax(logits, axis)


@right("softmax")
def online_blocks(logits, axis=-1):
    x = logits.swapaxes(axis, -1)
    high, sums = online(x, 96)
    return (np.exp(x - high) / sums).swapaxes(axis, -1)


@right("softmax")
def base_two(logits, axis=-1, *, out):
    np.exp2((logits - peak(logits, axis)) * math.log2(math.e), out=out)
    out *= 1 / total(out, axis)


@right("softmax", gradient=True)
def jacobian_product(upstream, logits, axis=-1):
    y = softmax(logits, axis)
    return y * (upstream - total(upstream * y, axis))


@right(LOSS, dtypes=("float32", *HALVES))
def shifted(logits, labels):
    return loss(logits, labels)


@right(LOSS)
def vocabulary_in_chunks(logits, labels):
    high, sums = online(logits, 1000)
    return (high - pick(logits, labels) + np.log(sums))[..., 0]


@right(LOSS, gradient=True)
def softmax_less_one_hot(upstream, logits, labels):
    return (softmax(logits) - one_hot(logits, labels)) * upstream[..., None]


@right("reduce_sum", dtypes=FLOATS + I32 + I64)
def tree(x, axis=None, keepdims=False):
    def reduce(rows):
        while rows.shape[1] > 1:
            rows = np.pad(rows, [(0, 0), (0, rows.shape[1] % 2)])
            rows = rows[:, ::2] + rows[:, 1::2]
        return rows.sum(1)

    return by_rows(x, axis, keepdims, reduce)


@right("reduce_sum")
def one_after_another(x, axis=None, keepdims=False):
    return by_rows(x, axis, keepdims, lambda rows: rows.cumsum(1)[:, -1:].sum(1))


@right("reduce_sum")
def eight_lanes(x, axis=None, keepdims=False):
    return by_rows(x, axis, keepdims, lambda rows: sum(rows[:, i::8].sum(1) for i in range(8)))


@right("reduce_mean", dtypes=("float32", *HALVES))
def mean_in_double(x, axis=None, keepdims=False):
    return by_rows(x, axis, keepdims, lambda rows: rows.sum(1, float) / rows.shape[1])


@right("reduce_sum", gradient=True)
def broadcast_view(upstream, x, axis=None, keepdims=False):
    return expand(upstream, x, axis, keepdims)


@right("accumulate_n", dtypes=("float32", *HALVES, *I32))
def last_to_first(values):
    return sum(wide(x) for x in reversed(values)).astype(values[0].dtype)


@wrong("softmax", ["size"], given(logits=[2, 1500]))
def sum_of_first_block(logits):
    """The sum covers one block of 1,024 columns."""
    e = np.exp(logits - peak(logits))
    return e / total(e[..., :1024])


@wrong("softmax", ["size", "value"], given(logits=holding(200, (0, 290), 2, 300)))
def maximum_of_first_block(logits):
    """The maximum covers 256 columns, which shows only if a later one is far larger."""
    e = np.exp(logits - peak(logits[..., :256]))
    return e / total(e)


@wrong("softmax", ["value", "size"], given(logits=holding(-INF, np.s_[0, :70], 2, 100)))
def masked_first_block(logits):
    """A first block of 64 that is all −inf gives exp(−inf + inf)."""
    high, sums = online(logits, 64, guarded=False)
    return np.exp(logits - high) / sums


@wrong(
    "softmax",
    ["size"],
    given(logits=holding(6, (0, 150), 2, 200)),
)
def old_sums_kept(logits):
    """The sum of earlier blocks of 128 is not rescaled when the maximum rises."""
    high, sums = online(logits, 128, rescaled=False)
    return np.exp(logits - high) / sums


@wrong("softmax", ["size"], given(logits=[2, 40]))
def idle_lanes_load_zero(logits):
    """Rows over 32 are padded to a power of two with 0, not −inf."""
    n = logits.shape[-1]
    extra = (1 << (n - 1).bit_length()) - n if n > 32 else 0
    return softmax(np.pad(logits, [(0, 0)] * (logits.ndim - 1) + [(0, extra)]))[..., :n]


@wrong("softmax", ["value"], given(logits=spread(2, 5, mean=-200)), causes=["max-starts-at-zero"])
def maximum_starts_at_zero(logits, axis=-1):
    """The maximum starts at 0, so a very negative row underflows."""
    e = np.exp(logits - np.maximum(peak(logits, axis), 0))
    return e / total(e, axis)


@wrong("softmax", ["value"], given(logits=holding(300, (0, 0), 2, 5)))
def maximum_of_the_batch(logits, axis=-1):
    """One maximum serves all rows, so those far below it underflow."""
    e = np.exp(logits - peak(logits, None))
    return e / total(e, axis)


@wrong("softmax", ["value"], given(logits=f32(60, 55, 0)))
def clamped_logits(logits, axis=-1):
    """Logits are capped at 50."""
    return softmax(np.minimum(logits, 50), axis)


@wrong("softmax", ["argument"], given(logits=[2, 3, 4], axis=1))
def flattened_from_the_axis(logits, axis=-1):
    """It normalises over the axis and all after it, as early ONNX did."""
    return softmax(logits, tuple(range(axis % logits.ndim, logits.ndim)))


@wrong("softmax", ["value"], given(logits=f32(0, -INF, 1)))
def refuses_masks(logits, axis=-1):
    """It skips any call with a value that is not finite, though its settings are supported."""
    if not np.isfinite(logits).all():
        raise NotImplementedError("logits must be finite")
    return softmax(logits, axis)


@wrong("softmax", ["size"], given(logits=np.zeros((1, 66000), "f2")), dtypes=F16)
def denominator_in_half(logits):
    """The float32 sum is stored as float16, which overflows on a long, flat row."""
    e = np.exp(wide(logits) - peak(wide(logits)))
    return (e / total(e).astype(logits.dtype)).astype(logits.dtype)


@wrong("softmax", ["state"], twice(logits=[2, 5]))
def returns_its_workspace(state, logits, axis=-1):
    """The result is a buffer that the next call of that shape fills again."""
    y = state.setdefault(logits.shape, np.empty(logits.shape, logits.dtype))
    y[...] = softmax(logits, axis)
    return y


@wrong(LOSS, ["size", "value"], given(logits=[2, 300], labels=np.int32([3, 280])))
def labels_as_bytes(logits, labels):
    """Labels are checked, then packed into bytes."""
    pick(logits, labels)
    return loss(logits, labels.astype("uint8"))


@wrong(LOSS, ["value"], given(logits=holding(-INF, (0, 2), 2, 4), labels=np.int32([0, 1])))
def times_one_hot(logits, labels):
    """The label is picked by a product with a one-hot row, and 0 · −inf is NaN."""
    x = logits - peak(logits)
    return (np.log(total(np.exp(x))) - total(x * one_hot(x, labels)))[..., 0]


@wrong(
    LOSS,
    ["value", "output"],
    given(logits=f32([0, 30]), labels=np.int32([0])),
    causes=["log-after-softmax"],
)
def probability_clipped(logits, labels):
    """The probability is clipped at 1e-7 before the log."""
    return -np.log(np.maximum(pick(softmax(logits), labels), 1e-7))[..., 0]


@wrong(LOSS, ["value"], given(logits=[2, 4], labels=np.int32([1, 4])), causes=["index-wraps"])
def label_may_equal_classes(logits, labels):
    """The test of a label is > classes, and one equal to that reads the last class."""
    return loss(logits, labels - (labels == logits.shape[-1]))


@wrong(LOSS, ["value"], given(logits=spread(4, 5, mean=1e6), labels=whole(0, 5, 4)))
def maximum_added_back_first(logits, labels):
    """(maximum + log sum) − logit loses the loss among large logits."""
    high = peak(logits)
    return (high + np.log(total(np.exp(logits - high))) - pick(logits, labels))[..., 0]


@wrong(LOSS, ["size"], given(logits=[2, 33000], labels=np.int32([5, 6])))
def last_chunk_left_out(logits, labels):
    """Over 32,768 classes, the count of chunks is rounded down."""
    high, sums = online(logits[..., : logits.shape[-1] // 32768 * 32768 or None], 32768)
    return (high - pick(logits, labels) + np.log(sums))[..., 0]


@wrong("reduce_sum", ["size"], given(x=[2, 600], axis=1))
def tree_of_odd_blocks(x, axis=None, keepdims=False):
    """Halving the list of sums of 256 drops the last when there is an odd number."""

    def reduce(rows):
        parts = np.stack([p.sum(1) for p in np.split(rows, range(256, rows.shape[1], 256), 1)])
        while half := len(parts) // 2:
            parts = parts[:half] + parts[half : 2 * half]
        return parts[0]

    return by_rows(x, axis, keepdims, reduce)


@wrong("reduce_sum", ["size"], given(x=[2, 27], axis=1))
def tail_overlaps(x, axis=None, keepdims=False):
    """From 24 terms on, the tail is a whole vector of 8 ending at the end: some count twice."""

    def reduce(rows):
        n = rows.shape[1]
        return (
            rows[:, : n - n % 8].sum(1) + rows[:, -8:].sum(1) if n > 24 and n % 8 else rows.sum(1)
        )

    return by_rows(x, axis, keepdims, reduce)


@wrong("reduce_sum", ["memory"], given(x=[7]))
def tail_masked_by_product(x):
    """The last vector is loaded whole, and its extra lanes are multiplied by 0."""
    lanes = memory(x, after=-x.size % 4)
    return np.asarray((lanes * (np.arange(len(lanes)) < x.size)).sum())


@wrong("reduce_sum", ["value"], given(x=f32(1, INF, 2, 3)))
def compensated(x, axis=None, keepdims=False):
    """Kahan's correction turns an infinite sum into NaN."""

    def reduce(rows):
        sums = error = np.zeros(len(rows), rows.dtype)
        for part in np.array_split(rows, 4, 1):
            term = part.sum(1) - error
            sums, error = sums + term, (sums + term - sums) - term
        return sums

    return by_rows(x, axis, keepdims, reduce)


@wrong("reduce_sum", ["value"], given(x=np.int64([2**31, 5])), dtypes=I64)
def shuffled_in_32_bits(x, axis=None, keepdims=False):
    """Partial sums pass through a 32-bit shuffle."""
    return by_rows(x, axis, keepdims, lambda rows: rows.sum(1).astype("int32"))


@wrong("reduce_sum", ["argument"], given(x=[3, 4], axis=0))
def axis_zero_is_false(x, axis=None, keepdims=False):
    """`axis or None` sums everything for axis 0."""
    return by_rows(x, None if axis in (0, (0,)) else axis, keepdims, lambda rows: rows.sum(1))


@wrong("reduce_sum", ["state", "size"], in_turn(given(x=[5000]), given(x=[2500])))
def stale_partial_sums(state, x):
    """Over 2,048 terms, the second pass adds every slot of a scratch array that is not cleared."""
    if x.size <= 2048:
        return np.asarray(x.sum())
    state.update(enumerate(x.ravel()[tile].sum() for tile in tiles(x.size, 2048)))
    return np.asarray(sum(state.values()))


@wrong("reduce_mean", ["size"], given(x=np.ones(66000, "f2")), dtypes=F16)
def count_in_half(x, axis=None, keepdims=False):
    """The count is converted to float16, where it becomes infinite."""
    return by_rows(x, axis, keepdims, lambda rows: rows.sum(1) / np.float16(rows.shape[1]))


@wrong("reduce_mean", ["value"], given(x=np.int32([-3, -4])), dtypes=I32)
def mean_rounded_down(x, axis=None, keepdims=False):
    """A mean of integers is rounded down, not towards zero."""
    return by_rows(x, axis, keepdims, lambda rows: rows.sum(1) // max(rows.shape[1], 1))


@wrong("reduce_mean", [], given("float64", x=[3, 7], axis=1), dtypes=F64)
def reciprocal_in_single(x, axis=None, keepdims=False):
    """1 / count is a float32."""
    return by_rows(x, axis, keepdims, lambda rows: rows.sum(1) * (1 / np.float32(rows.shape[1])))


@wrong("accumulate_n", ["size"], given(values=lambda rng: list(rng.random((10, 3), "f4"))))
def eight_pointers(values):
    """The launch has room for 8 arrays."""
    return last_to_first(values[:8])


@wrong(
    "accumulate_n",
    [],
    given(values=lambda _: [np.full(3, v, "bfloat16") for v in (256, 1, 1, -256)]),
    causes=["half-accumulation"],
    dtypes=BF16,
)
def rounded_after_each(values):
    """Each addition is rounded to bfloat16."""
    return sum(values[1:], values[0].copy())


@wrong(
    "softmax", ["size"], given(upstream=spread(2, 4200, mean=1), logits=[2, 4200]), gradient=True
)
def dot_of_first_block(upstream, logits):
    """The dot product covers 4,096 columns."""
    y = softmax(logits)
    return y * (upstream - total((upstream * y)[..., :4096]))


@wrong("softmax", ["argument"], given(upstream=[3, 4], logits=[3, 4], axis=0), gradient=True)
def dot_along_the_last_axis(upstream, logits, axis=-1):
    """The dot product runs along the last axis, whichever was asked for."""
    y = softmax(logits, axis)
    return y * (upstream - total(upstream * y))


@wrong(
    LOSS,
    ["input", "region"],
    given(upstream=[3], logits=[3, 4], labels=whole(0, 4, 3)),
    gradient=True,
)
def upstream_taken_for_a_scalar(upstream, logits, labels):
    """Every row is scaled by the first row's upstream."""
    return softmax_less_one_hot(np.resize(upstream.ravel()[:1], upstream.shape), logits, labels)


@wrong(
    LOSS,
    [],
    given(upstream=[3], logits=[3, 4], labels=whole(0, 4, 3)),
    gradient=True,
    causes=["input-mutated"],
)
def gradient_over_the_logits(upstream, logits, labels):
    """To save memory, the gradient is written over the logits."""
    logits[...] = softmax_less_one_hot(upstream, logits, labels)
    return logits


@wrong(
    LOSS,
    ["size", "value"],
    given(upstream=f32(1), logits=np.zeros((1, 5000), "f4"), labels=np.int32([7])),
    gradient=True,
)
def small_probabilities_filtered(upstream, logits, labels):
    """Probabilities under 2⁻¹² are taken to be 0, however many there are."""
    y = softmax(logits)
    return (np.where(y < 2**-12, 0, y) - one_hot(logits, labels)) * upstream[..., None]


@wrong("reduce_mean", ["output"], given(upstream=[3], x=[3, 4], axis=1), gradient=True)
def divided_by_the_size(upstream, x, axis=None, keepdims=False):
    """The gradient is divided by x's size, not by the number of terms."""
    return expand(upstream, x, axis, keepdims) / x.size


@wrong("reduce_sum", [], given(upstream=[3], x=[3, 3], axis=1), gradient=True)
def broadcast_if_it_fits(upstream, x, axis=None, keepdims=False):
    """The summed axes are put back only if the upstream's shape is not that of x's last axes."""
    return expand(
        upstream, x, axis, keepdims or x.shape[x.ndim - upstream.ndim :] == upstream.shape
    )
