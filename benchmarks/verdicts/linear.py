"""Matrix products, and the ops that only move values."""

import math

import numpy as np

from .blocks import (
    F16,
    HALVES,
    I32,
    I64,
    INF,
    f32,
    flushed,
    from_last,
    given,
    memory,
    normal,
    store,
    tf32,
    tiles,
    to_last,
    twice,
    unbroadcast,
    whole,
    wide,
)
from .kernels import right, wrong


def arrays(*shapes):
    return lambda rng: [normal(rng, *shape) for shape in shapes]


def to_depth(x, b):
    n, h, w, c = x.shape
    return (
        x.reshape(n, h // b, b, w // b, b, c).swapaxes(2, 3).reshape(n, h // b, w // b, b * b * c)
    )


def to_space(x, b):
    n, h, w, c = x.shape
    return x.reshape(n, h, w, b, b, c // b**2).swapaxes(2, 3).reshape(n, h * b, w * b, c // b**2)


def part_sizes(n, splits):
    if np.ndim(splits) == 0:
        return [n // splits] * splits
    return [n - sum(splits) - 1 if size == -1 else size for size in splits]


@right("matmul", dtypes=("float32", *HALVES, *I32))
def split_k(a, b):
    parts = zip(np.array_split(wide(a), 5, -1), np.array_split(wide(b), 5, -2), strict=True)
    return sum(left @ part for left, part in parts).astype(a.dtype)


@right("matmul")
def tiles_with_tails(a, b, out):
    for rows in tiles(a.shape[-2], 120):
        for columns in tiles(b.shape[-1], 72):
            out[..., rows, columns] = a[..., rows, :] @ b[..., columns]


@right("matmul", dtypes=("float32", "complex64", *I64))
def column_major(a, b):
    return np.einsum("...kj,...ik->...ji", b, a).mT


@right("matmul")
def flushed_product(a, b):
    return flushed(a @ b)


@right("matmul")
def packed_by_content(state, a, b):
    key = b.shape, b.dtype, b.tobytes()
    if state.get("key") != key:
        state.update(key=key, packed=b.mT.copy())
    return a @ state["packed"].mT


@right("matmul", gradient=True)
def two_products(upstream, a, b):
    return unbroadcast(upstream @ b.mT, a), unbroadcast(a.mT @ upstream, b)


@right("transpose", dtypes=("float32", *I64))
def as_a_view(x, perm=None):
    return x.transpose(perm)


@right("space_to_depth")
def strided_slices(x, block_size, data_format="NHWC"):
    x, b = to_last(x, data_format), block_size
    return from_last(
        np.concatenate([x[:, i::b, j::b] for i, j in np.ndindex(b, b)], 3), data_format
    )


@right("split")
def views_of_the_parts(x, num_or_size_splits, axis=0):
    return np.split(x, np.cumsum(part_sizes(x.shape[axis], num_or_size_splits))[:-1], axis)


@right("concat", dtypes=("float32", *F16, *I64))
def copied_in_turn(values, axis=0, *, out):
    start = 0
    for x in values:
        out.swapaxes(0, axis)[start : start + x.shape[axis]] = x.swapaxes(0, axis)
        start += x.shape[axis]


@wrong("matmul", ["size"], given(a=[2, 771], b=[771, 2]))
def split_k_remainder(a, b):
    """From a depth of 768, four workers take depth // 4 terms each."""
    k = a.shape[-1] if a.shape[-1] < 768 else a.shape[-1] // 4 * 4
    return a[..., :k] @ b[..., :k, :]


@wrong("matmul", ["size", "region"], given(a=[70, 2], b=[2, 70]))
def corner_tile_missed(a, b):
    """Tiles of 64 and both edges are covered, but not the corner where the edges meet."""
    y = a @ b
    if min(y.shape[-2:]) > 64:
        y[..., y.shape[-2] // 64 * 64 :, y.shape[-1] // 64 * 64 :] = 0
    return y


@wrong("matmul", ["size", "region", "memory"], given(a=[300, 2], b=[2, 40]))
def swizzled_last_group(a, b, out):
    """Tiles of 32 go in groups of 8 rows, and a short later group reaches its first column only."""
    rows, columns = np.ogrid[: a.shape[-2], : b.shape[-1]]
    whole_groups = -(-a.shape[-2] // 32) // 8 * 256 or a.shape[-2]
    np.copyto(out, a @ b, where=(rows < whole_groups) | (columns < 32))


@wrong("matmul", ["size"], given(a=[2, 45], b=[45, 2]))
def stale_shared_tile(a, b):
    """A short last tile of 32 leaves the previous tile's terms in shared memory."""
    k = a.shape[-1]
    terms = np.r_[:k, k - 32 : k // 32 * 32] if k > 32 and k % 32 else np.arange(k)
    return a[..., terms] @ b[..., terms, :]


@wrong("matmul", ["memory"], given(a=[3, 5], b=[5, 2]))
def only_b_is_masked(a, b):
    """The depth is rounded up to 4, with zeros for b, while a is read on past its row."""
    k, extra = a.shape[-1], -a.shape[-1] % 4
    cells = np.arange(math.prod(a.shape[:-1])).reshape(*a.shape[:-1], 1) * k + np.arange(k + extra)
    return memory(a, after=extra)[cells] @ np.pad(b, [(0, 0)] * (b.ndim - 2) + [(0, extra), (0, 0)])


@wrong("matmul", ["memory"], given(a=[3, 2], b=[2, 3]))
def stores_rows_in_pairs(a, b, out):
    """With an odd number of rows, the start of one more is stored after the result."""
    store(out, np.pad((a @ b).ravel(), (0, a.shape[-2] % 2 * min(b.shape[-1], 4))))


@wrong("matmul", ["memory"], given(a=[3, 2], b=[2, 3]))
def beta_zero_reads_out(a, b, out):
    """out = a @ b + 0 · out keeps any NaN that was in the buffer."""
    out[...] = a @ b + 0 * out


@wrong("matmul", ["input"], given(a=[1, 3], b=[3, 4]))
def gemv_reads_b_by_columns(a, b):
    """The path for one row reads b's memory as column-major."""
    return a @ (b.reshape(b.mT.shape).mT if a.shape[-2] == 1 else b)


@wrong("matmul", [], given(a=[2, 3, 2, 2], b=[2, 1, 2, 2]))
def batch_by_modulo(a, b):
    """b's matrix is chosen by the flat batch index modulo b's batch."""
    return a @ np.resize(b, np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:])


@wrong("matmul", ["size"], given(a=[40, 40], b=[40, 40]), causes=["tf32-inputs"])
def tensor_cores_when_large(a, b):
    """Once all three sizes reach 32, the operands are rounded to TF32."""
    return tf32(a) @ tf32(b) if min(*a.shape[-2:], b.shape[-1]) >= 32 else a @ b


@wrong("matmul", ["value"], given(a=f32([1e5, 1]), b=f32([1], [1])))
def split_into_halves(a, b):
    """a is a sum of three float16 pieces, which keeps the precision but not the range."""
    rest, y = a, 0
    for scale in (1, 2**11, 2**22):
        piece = wide((rest * scale).astype("float16")) / scale
        rest, y = rest - piece, y + piece @ b
    return y


@wrong("matmul", ["value"], given(a=f32([0, 1]), b=f32([INF], [1])))
def skips_zero_columns(a, b):
    """A column of a that is all zero is skipped, with b's NaN and infinities."""
    return a @ np.where((a == 0).all(-2)[..., None], 0, b)


@wrong(
    "matmul",
    ["value"],
    given(a=whole(0, 2**30, 2, 3, dtype="i8"), b=whole(0, 2**30, 3, 2, dtype="i8")),
    dtypes=I64,
)
def integers_through_dgemm(a, b):
    """int64 is multiplied as float64."""
    return (a.astype(float) @ b.astype(float)).astype(a.dtype)


@wrong(
    "matmul",
    ["size", "value"],
    given(a=np.full((1, 512), 20, "f2"), b=np.float16([[20]] * 256 + [[-20]] * 256)),
    causes=["half-accumulation"],
    dtypes=F16,
)
def partial_sums_in_half(a, b):
    """Partial sums of 256 terms are stored and added as float16."""
    y = a[..., :0] @ b[..., :0, :]
    for tile in tiles(a.shape[-1], 256):
        y += (wide(a[..., tile]) @ wide(b[..., tile, :])).astype(a.dtype)
    return y


@wrong(
    "matmul",
    ["input"],
    given(a=np.complex64([[1 + 2j, 3j]]), b=np.complex64([[1j], [2]])),
    dtypes=("complex64",),
)
def dot_that_conjugates(a, b):
    """A result of one cell uses the dot product that conjugates a."""
    return (a.conj() if a.shape[-2] == b.shape[-1] == 1 else a) @ b


@wrong("matmul", ["state", "size"], twice(a=[2, 20], b=[20, 20]))
def large_weights_packed_once(state, a, b):
    """A b of 256 cells or more is taken for a constant, and packed once for each shape."""
    return a @ (state.setdefault(b.shape, b.copy()) if b.size >= 256 else b)


@wrong("transpose", ["argument"], given(x=[2, 3, 4], perm=(1, 2, 0)))
def inverse_permutation(x, perm=None):
    """Axis i goes to perm[i], where it should come from there."""
    return x.transpose(None if perm is None else np.argsort(np.mod(perm, x.ndim)))


@wrong("transpose", ["size", "region"], given(x=[64, 64]))
def tiles_stay_in_place(x, perm=None):
    """In a square matrix of whole tiles of 32, each tile is transposed but not moved."""
    y = x.transpose(perm)
    if x.ndim == 2 and x.shape[0] == x.shape[1] and len(x) % 32 == 0 and y.strides != x.strides:
        return x.reshape(len(x) // 32, 32, len(x) // 32, 32).swapaxes(1, 3).reshape(x.shape)
    return y


@wrong("transpose", ["value"], given(x=np.int64([[2**53 + 1, 2]])), dtypes=I64)
def moved_as_doubles(x, perm=None):
    """Values are converted to the tile's float64."""
    return x.astype(float).transpose(perm).astype(x.dtype)


@wrong("space_to_depth", [], given(x=[1, 4, 4, 2], block_size=2))
def block_read_by_columns(x, block_size):
    """The channel is (dx · b + dy) · C + c."""
    return to_depth(x.swapaxes(1, 2), block_size).swapaxes(1, 2)


@wrong(
    "depth_to_space",
    [],
    given(x=[1, 8, 2, 2], block_size=2, data_format="NCHW"),
    causes=["depth-order-crd"],
)
def pixel_shuffle_in_nchw(x, block_size, data_format="NHWC"):
    """NCHW orders the channels as pixel_shuffle does."""
    x = to_last(x, data_format)
    if data_format == "NCHW":
        x = x[
            ..., np.arange(x.shape[3]).reshape(x.shape[3] // block_size**2, block_size**2).T.ravel()
        ]
    return from_last(to_space(x, block_size), data_format)


@wrong(
    "reshape",
    [],
    given(x=lambda rng: normal(rng, 3, 4).T, shape=(2, 6)),
    causes=["assumes-contiguous"],
)
def order_of_the_memory(x, shape):
    """A column-major array is reshaped in column-major order."""
    return x.reshape(shape, order="A")


@wrong("concat", ["region"], given(values=arrays((2, 2), (3, 2), (1, 2))))
def offset_of_the_previous_part(values, axis=0):
    """A part's offset is the previous part's length, not the running total."""
    y, start = np.zeros_like(np.concatenate(values, axis)), 0
    for x in values:
        y.swapaxes(0, axis)[start : start + x.shape[axis]] = x.swapaxes(0, axis)
        start = x.shape[axis]
    return y


@wrong("stack", ["argument"], given(values=arrays((2, 2), (2, 2)), axis=-1))
def negative_axis_of_the_inputs(values, axis=0):
    """A negative axis counts from the inputs' rank, not the result's."""
    return np.stack(values, max(axis + values[0].ndim, 0) if axis < 0 else axis)


@wrong("matmul", ["output"], given(upstream=[3, 2, 2], a=[3, 2, 4], b=[4, 2]), gradient=True)
def shared_weights_averaged(upstream, a, b):
    """A b that is broadcast gets the mean of its gradients."""
    da, db = two_products(upstream, a, b)
    return da, db * (math.prod(b.shape[:-2]) / max(math.prod(upstream.shape[:-2]), 1))


@wrong("matmul", ["input"], given(upstream=[2, 3], a=[2, 3], b=[3, 3]), gradient=True)
def transposed_if_shapes_demand(upstream, a, b):
    """b is transposed only if its shape does not fit as it is."""
    return two_products(upstream, a, b.mT if b.shape[-1] == b.shape[-2] else b)


@wrong(
    "transpose", ["argument"], given(upstream=[3, 3, 3], x=[3, 3, 3], perm=(1, 2, 0)), gradient=True
)
def permuted_again(upstream, x, perm=None):
    """The gradient is permuted by perm, not by its inverse."""
    return upstream.transpose(perm).reshape(x.shape)


@wrong(
    "depth_to_space",
    [],
    given(upstream=[1, 4, 4, 1], x=[1, 2, 2, 4], block_size=2),
    gradient=True,
    causes=["layout-reshaped"],
)
def gradient_reshaped(upstream, x, block_size):
    """The gradient is reshaped, without the transposition."""
    return upstream.reshape(x.shape)
