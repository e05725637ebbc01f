"""Convolutions, their gradients and the bias."""

import numpy as np

from .blocks import (
    F16,
    FLOATS,
    HALVES,
    I32,
    INF,
    ONE,
    THREE,
    TWO,
    Windows,
    from_last,
    given,
    holding,
    in_turn,
    spread,
    tiles,
    to_last,
    twice,
    whole,
    wide,
)
from .kernels import right, wrong

X, W = [1, 6, 7, 2], [3, 3, 2, 3]


def correlate(padded, filters, windows):
    y = sum(wide(padded[cells]) @ wide(filters[tap]) for tap, cells in windows)
    return y.astype(filters.dtype)


def conv(x, filters, *attributes):
    windows = Windows(x.shape, filters.shape[:2], *attributes)
    return correlate(windows.pad(x), filters, windows)


def input_gradient(shape, filters, dy, *attributes):
    windows, dy = Windows(shape, filters.shape[:2], *attributes), wide(dy)
    dx = windows.scatter(shape, dy.dtype, lambda tap: dy @ wide(filters[tap]).T)
    return dx.astype(filters.dtype)


def filter_gradient(x, shape, dy, *attributes):
    patches = Windows(x.shape, shape[:2], *attributes).stack(wide(x))
    return np.tensordot(patches, wide(dy), ([1, 2, 3], [0, 1, 2])).reshape(shape).astype(x.dtype)


def backward(dy, x, filters, *attributes):
    dx = input_gradient(x.shape, filters, dy, *attributes)
    return dx, filter_gradient(x, filters.shape, dy, *attributes)


def transposed_shape(x, filters, strides, padding):
    n, k, s = np.array(x.shape[1:3]), np.array(filters.shape[:2]), np.array(strides)
    if isinstance(padding, str):
        size = n * s + (padding == "VALID") * np.maximum(k - s, 0)
    else:
        size = (n - 1) * s + k - np.sum(padding, 1)
    return (len(x), *size, filters.shape[2])


def tame(*arrays):
    """Whether a transform can mix these values without spreading NaN or drowning small ones."""
    return all(x.size and abs(x).max() < 1e4 for x in arrays)


def by_winograd(x, filters, padding):
    if filters.shape[:2] != THREE:
        raise NotImplementedError("3×3 only")
    if not tame(x, filters):
        return conv(x, filters, ONE, padding)
    b = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]], x.dtype)
    g = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], x.dtype)
    a = np.array([[1, 1, 1, 0], [0, 1, -1, -1]], x.dtype)
    windows = Windows(x.shape, THREE, ONE, padding)
    (rows, columns), x = windows.size, windows.pad(x)
    patches = Windows(x.shape, (4, 4), TWO, ((0, rows % 2), (0, columns % 2))).stack(x)
    u = np.tensordot(np.kron(g, g), filters.reshape(9, 1, 1, *filters.shape[2:]), 1)
    y = np.tensordot(np.kron(a, a), np.tensordot(np.kron(b, b), patches, 1) @ u, 1)
    _, n, h, w, c = y.shape
    y = y.reshape(2, 2, n, h, w, c).transpose(2, 3, 0, 4, 1, 5).reshape(n, 2 * h, 2 * w, c)
    return y[:, :rows, :columns]


def by_fft(x, filters, size):
    """The circular correlation, on an image of `size`."""
    image = np.fft.rfft2(x.astype(float), size, (1, 2))
    spectrum = np.fft.rfft2(filters.astype(float), size, (0, 1)).conj()
    return np.fft.irfft2((image[..., None, :] @ spectrum)[..., 0, :], size, (1, 2)).astype(x.dtype)


@right("conv2d", dtypes=FLOATS + I32)
def tap_by_tap(
    x, filters, strides=ONE, padding="VALID", data_format="NHWC", dilations=ONE, groups=1
):
    parts = zip(
        np.split(to_last(x, data_format), groups, 3), np.split(filters, groups, 3), strict=True
    )
    y = np.concatenate([conv(*part, strides, padding, dilations) for part in parts], 3)
    return from_last(y, data_format)


@right("conv2d")
def im2col(x, filters, strides=ONE, padding="VALID", dilations=ONE):
    patches = Windows(x.shape, filters.shape[:2], strides, padding, dilations).stack(x)
    return np.tensordot(
        patches, filters.reshape(len(patches), *filters.shape[2:]), ([0, 4], [0, 1])
    )


@right("conv2d")
def channel_tiles(x, filters, strides=ONE, padding="VALID", *, out):
    out[...] = 0
    for tile in tiles(x.shape[3], 48):
        out += conv(x[..., tile], filters[:, :, tile], strides, padding)


@right("conv2d", accuracy=20)
def winograd(x, filters, padding="VALID"):
    return by_winograd(x, filters, padding)


@right("conv2d", accuracy=20)
def fft(x, filters, padding="VALID"):
    if not tame(x, filters):
        return conv(x, filters, ONE, padding)
    windows = Windows(x.shape, filters.shape[:2], ONE, padding)
    padded = windows.pad(x)
    return by_fft(padded, filters, padded.shape[1:3])[:, : windows.size[0], : windows.size[1]]


@right("conv2d")
def cached_geometry(state, x, filters, strides=ONE, padding="VALID"):
    key = x.shape, filters.shape[:2], strides, padding
    if key not in state:
        state[key] = Windows(*key)
    return correlate(state[key].pad(x), filters, state[key])


@right("conv2d_transpose", dtypes=("float32", *HALVES))
def stamps(x, filters, strides=ONE, padding="VALID"):
    return input_gradient(
        transposed_shape(x, filters, strides, padding), filters, x, strides, padding
    )


@right("conv2d_backprop_filter")
def split_over_batch(x, filter_sizes, out_backprop, strides=ONE, padding="VALID"):
    total = np.zeros(filter_sizes, x.dtype)
    for tile in tiles(len(x), 100):
        total += filter_gradient(x[tile], filter_sizes, out_backprop[tile], strides, padding)
    return total


@right("conv2d", gradient=True)
def both_gradients(upstream, x, filters, strides=ONE, padding="VALID", dilations=ONE):
    return backward(upstream, x, filters, strides, padding, dilations)


@right("bias_add", dtypes=FLOATS + I32)
def through_a_view(x, bias, data_format="NHWC"):
    return from_last(to_last(x, data_format) + bias, data_format)


@wrong("conv2d", ["size"], given(x=[1, 4, 4, 19], filters=[3, 3, 19, 2]))
def channel_tail_dropped(x, filters, strides=ONE, padding="VALID"):
    """From 16 channels on, the vector loop has no scalar tail."""
    c = x.shape[3] // 16 * 16 or x.shape[3]
    return conv(x[..., :c], filters[:, :, :c], strides, padding)


@wrong("conv2d", ["size", "region"], given(x=X, filters=[3, 3, 2, 100]))
def filter_tile_not_advanced(x, filters, strides=ONE, padding="VALID"):
    """Every tile of 96 output channels reads the first tile's filters."""
    return conv(x, filters[..., np.arange(filters.shape[3]) % 96], strides, padding)


@wrong("conv2d", ["size", "region"], given(x=[1, 130, 3, 2], filters=W, padding="SAME"))
def tiles_without_halo(x, filters, padding="VALID"):
    """With SAME, each band of 112 rows is padded with zeros, not with its neighbours."""
    bands = np.split(x, range(112, x.shape[1], 112), 1) if padding == "SAME" else [x]
    return np.concatenate([conv(band, filters, ONE, padding) for band in bands], 1)


@wrong("conv2d", ["argument"], given(x=X, filters=W, padding=((0, 1), (2, 3))))
def pads_in_onnx_order(x, filters, strides=ONE, padding="VALID"):
    """Explicit pads are read as top, left, bottom, right."""
    if not isinstance(padding, str):
        padding = tuple(zip(*padding, strict=True))
    return conv(x, filters, strides, padding)


@wrong("conv2d", ["argument"], given(x=X, filters=[1, 1, 2, 3], padding=(ONE, ONE)))
def pointwise_path_skips_padding(x, filters, strides=ONE, padding="VALID"):
    """The 1×1 path at stride 1 is a bare matrix product, whatever the padding."""
    if filters.shape[:2] == ONE == strides:
        return x @ filters[0, 0]
    return conv(x, filters, strides, padding)


@wrong("conv2d", ["argument"], given(x=X, filters=W, padding="SAME", dilations=(1, 2)))
def row_dilation_for_both(x, filters, strides=ONE, padding="VALID", dilations=ONE):
    """The columns get the rows' dilation."""
    return conv(x, filters, strides, padding, (dilations[0],) * 2)


@wrong("conv2d", ["region"], given(x=X, filters=W, padding="SAME"))
def right_edge_reads_next_row(x, filters, strides=ONE, padding="VALID"):
    """The test of the column is <= width, so one cell of padding is the next row's first."""
    windows = Windows(x.shape, filters.shape[:2], strides, padding)
    padded, ((top, _), (left, after)) = windows.pad(x), windows.pads
    if after:
        padded[:, top : top + x.shape[1] - 1, left + x.shape[2]] = x[:, 1:, 0]
    return correlate(padded, filters, windows)


@wrong("conv2d", ["state"], twice(x=X, filters=W))
def packed_filters_by_shape(state, x, filters, strides=ONE, padding="VALID"):
    """The last call's packed filters are used again if the shape is the same."""
    if "packed" not in state or state["packed"].shape != filters.shape:
        state["packed"] = filters.copy()
    return conv(x, state["packed"], strides, padding)


@wrong(
    "conv2d",
    ["state", "region"],
    in_turn(given(x=[1, 8, 9, 2], filters=W), given(x=X, filters=W, padding="SAME")),
)
def workspace_border_not_cleared(state, x, filters, strides=ONE, padding="VALID"):
    """The padded image lives in a workspace that is zeroed only when it grows."""
    windows = Windows(x.shape, filters.shape[:2], strides, padding)
    padded = windows.pad(x)
    if "space" not in state or state["space"].size < padded.size:
        state["space"] = np.zeros(padded.size, x.dtype)
    padded = state["space"][: padded.size].reshape(padded.shape)
    windows.crop(padded)[...] = x
    return correlate(padded, filters, windows)


@wrong("conv2d", [], given(x=X, filters=[3, 3, 1, 4], groups=2), causes=["groups-interleaved"])
def depthwise_multiplier(x, filters, strides=ONE, padding="VALID", groups=1):
    """The depthwise path gives output o the channel o % channels."""
    if groups == 1 or filters.shape[2] != 1:
        return tap_by_tap(x, filters, strides, padding, groups=groups)
    windows = Windows(x.shape, filters.shape[:2], strides, padding)
    padded = windows.pad(np.tile(x, filters.shape[3] // groups))
    return sum(padded[cells] * filters[tap] for tap, cells in windows)


@wrong("conv2d", ["size", "region"], given(x=[1, 260, 260, 1], filters=[3, 3, 1, 1]))
def pixel_offsets_in_uint16(x, filters, strides=ONE, padding="VALID"):
    """The table of pixel offsets is uint16."""
    n, h, w, c = x.shape
    pixels = x.reshape(n, h * w, c)[:, np.arange(h * w).astype("uint16")]
    return conv(pixels.reshape(x.shape), filters, strides, padding)


@wrong("conv2d", ["value"], given(x=whole(0, 9000, *X), filters=whole(0, 9000, *W)), dtypes=I32)
def integers_through_sgemm(x, filters, strides=ONE, padding="VALID"):
    """Integers are multiplied as float32."""
    return conv(x.astype("f4"), filters.astype("f4"), strides, padding).astype("i8").astype(x.dtype)


@wrong(
    "conv2d",
    ["value", "region"],
    given(x=holding(INF, (0, 0, 3, 0), *X), filters=W, padding="SAME"),
)
def padding_by_multiplying(x, filters, strides=ONE, padding="VALID"):
    """Padding is a clamped read times 0, which is NaN beside an infinity."""
    windows = Windows(x.shape, filters.shape[:2], strides, padding)
    clamped = np.pad(x, [(0, 0), *windows.pads, (0, 0)], "edge")
    return correlate(clamped * windows.pad(np.ones_like(x)), filters, windows)


@wrong("conv2d", ["region"], given(x=X, filters=W), accuracy=20)
def winograd_odd_column(x, filters, padding="VALID"):
    """The half tile at the end of an odd width is left at zero."""
    y = by_winograd(x, filters, padding)
    y[:, :, y.shape[2] // 2 * 2 :] = 0
    return y


@wrong(
    "conv2d",
    ["region"],
    given(x=[1, 16, 5, 2], filters=W, padding="SAME"),
    accuracy=20,
    only={"padding": ["SAME"]},
)
def fft_wraps_around(x, filters, padding="SAME"):
    """The transform is sized for the image alone, so the edges meet if it nearly fills that."""
    if not tame(x, filters):
        return conv(x, filters, ONE, padding)
    size = [max(32 if n < 16 else 0, 1 << (n - 1).bit_length()) for n in x.shape[1:3]]
    y = np.roll(by_fft(x, filters, size), (np.array(filters.shape[:2]) - 1) // 2, (1, 2))
    return y[:, : x.shape[1], : x.shape[2]]


@wrong("conv2d", ["input"], given(x=X, filters=W))
def filters_read_as_ohwi(x, filters, strides=ONE, padding="VALID"):
    """The filters' memory is read as [out, rows, columns, in]."""
    return conv(x, np.moveaxis(filters.reshape(np.roll(filters.shape, 1)), 0, 3), strides, padding)


@wrong("conv2d", ["size"], given(x=[1, 10, 10, 1], filters=[9, 9, 1, 2]))
def tap_mask_of_64_bits(x, filters, strides=ONE, padding="VALID"):
    """The mask of live taps is one 64-bit word, so later taps are skipped."""
    live = np.arange(np.prod(filters.shape[:2])).reshape(*filters.shape[:2], 1, 1) < 64
    return conv(x, np.where(live, filters, 0), strides, padding)


@wrong("conv2d", ["output", "value"], given(x=spread(*X, by=5), filters=W))
def fused_clamp_left_on(x, filters, strides=ONE, padding="VALID"):
    """The epilogue clamps at 6 when no activation was asked for."""
    return np.minimum(conv(x, filters, strides, padding), 6)


@wrong("conv2d", [], given(x=[1, 8, 8, 2], filters=[1, 1, 2, 3], strides=(4, 4), padding="SAME"))
def negative_same_padding(x, filters, strides=ONE, padding="VALID"):
    """SAME's total is not clamped at 0, so a stride beyond the kernel crops the image."""
    if padding == "SAME":
        spare = (np.array(x.shape[1:3]) - 1) % strides + 1 - filters.shape[:2]
        top, left = np.maximum(spare, 0) // 2
        x = x[:, top:, left:]
    return conv(x, filters, strides, padding)


@wrong(
    "conv2d_transpose",
    [],
    given(x=X, filters=[3, 3, 3, 2], strides=(3, 2)),
    causes=["overlap-overwritten"],
)
def disjoint_path_tests_rows_alone(x, filters, strides=ONE, padding="VALID"):
    """Stamps are stored, not added, if they do not overlap down the rows."""
    if strides[0] < filters.shape[0]:
        return stamps(x, filters, strides, padding)
    shape = transposed_shape(x, filters, strides, padding)
    windows = Windows(shape, filters.shape[:2], strides, padding)
    padded = windows.pad(np.zeros(shape, x.dtype))
    for tap, cells in windows:
        padded[cells] = x @ filters[tap].T
    return windows.crop(padded)


@wrong(
    "conv2d_backprop_input",
    ["memory", "region"],
    given(input_sizes=tuple(X), filters=W, out_backprop=[1, 2, 3, 3], strides=TWO),
)
def unreached_cells_unwritten(
    input_sizes, filters, out_backprop, strides=ONE, padding="VALID", *, out
):
    """Cells that no window covers are never written."""
    windows = Windows(input_sizes, filters.shape[:2], strides, padding)
    dx = input_gradient(input_sizes, filters, out_backprop, strides, padding)
    np.copyto(out, dx, where=windows.scatter(input_sizes, int, lambda _: 1) > 0)


@wrong(
    "conv2d_backprop_filter",
    ["size"],
    given(x=[40, 3, 3, 2], filter_sizes=tuple(W), out_backprop=[40, 1, 1, 3]),
)
def last_chunk_wins(x, filter_sizes, out_backprop, strides=ONE, padding="VALID"):
    """Each chunk of 32 images is multiplied with beta = 0."""
    last = slice(max(len(x) - 1, 0) // 32 * 32, None)
    return filter_gradient(x[last], filter_sizes, out_backprop[last], strides, padding)


@wrong(
    "bias_add",
    ["argument"],
    given(x=[2, 3, 4, 3], bias=[3], data_format="NCHW"),
    causes=["layout-ignored"],
)
def axis_guessed_from_shape(x, bias, data_format="NHWC"):
    """The last axis is taken for the channels whenever its size fits."""
    return x + bias if x.shape[-1] == len(bias) else through_a_view(x, bias, data_format)


@wrong("bias_add", ["size", "region"], given(x=[2, 3100], bias=[3100]))
def bias_in_shared_memory(x, bias):
    """Shared memory holds 3,072 biases, and the rest read as 0."""
    return x + np.where(np.arange(len(bias)) < 3072, bias, 0)


@wrong("conv2d", ["state"], twice(upstream=[1, 4, 5, 3], x=X, filters=W), gradient=True)
def filter_gradient_not_zeroed(state, upstream, x, filters, strides=ONE, padding="VALID"):
    """The filters' gradient adds to that of the last call, if it had the same shape."""
    dx, dw = backward(upstream, x, filters, strides, padding)
    state["sum"] = dw + state["sum"] if "sum" in state and state["sum"].shape == dw.shape else dw
    return dx, state["sum"].copy()


@wrong(
    "conv2d",
    ["argument"],
    given(upstream=[1, 6, 7, 3], x=X, filters=W, padding="SAME", dilations=TWO),
    gradient=True,
    causes=["dilation-ignored"],
    only={"padding": ["SAME"]},
)
def filter_gradient_undilated(upstream, x, filters, padding="SAME", dilations=ONE):
    """Only the input's gradient is told the dilation."""
    dx = input_gradient(x.shape, filters, upstream, ONE, padding, dilations)
    return dx, filter_gradient(x, filters.shape, upstream, ONE, padding)


@wrong(
    "conv2d",
    ["size"],
    given(upstream=[1, 50, 50, 1], x=[1, 50, 50, 2], filters=[1, 1, 2, 1]),
    gradient=True,
)
def pixel_split_rounds_down(upstream, x, filters, strides=ONE, padding="VALID"):
    """Over 2,048 output pixels, the filters' sum is split in 8, and the remainder is lost."""
    rows, columns = upstream.shape[1:3]
    pixel = np.arange(rows * columns).reshape(rows, columns, 1)
    kept = np.where((pixel.size <= 2048) | (pixel < pixel.size // 8 * 8), upstream, 0)
    dx = input_gradient(x.shape, filters, upstream, strides, padding)
    return dx, filter_gradient(x, filters.shape, kept, strides, padding)


@wrong(
    "bias_add",
    [],
    given("float16", upstream=np.ones((3000, 2), "f2"), x=[3000, 2], bias=[2]),
    gradient=True,
    causes=["half-accumulation"],
    dtypes=F16,
)
def half_atomics(upstream, x, bias):
    """The bias's gradient is summed by atomic additions in float16."""
    total = np.zeros_like(bias)
    np.add.at(total, np.arange(upstream.size) % max(len(bias), 1), upstream.ravel())
    return upstream.copy(), total
