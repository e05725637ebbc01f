"""Resizing, by nearest neighbours, straight lines and areas."""

import numpy as np

from .blocks import F16, HALVES, I32, I64, INF, given, holding, in_turn, memory, spread, whole, wide
from .kernels import right, wrong

X = [1, 5, 7, 2]
NEAREST, AREA = {"method": ["nearest"]}, {"method": ["area"]}


def positions(n, m, coordinates="half_pixel", dtype=np.float32):
    aligned = coordinates == "align_corners" and min(n, m) > 1
    half = 0.5 * (coordinates == "half_pixel")
    step = dtype(n - aligned) / dtype(m - aligned)
    return ((np.arange(m, dtype=dtype) + half) * step).astype(float) - half


def neighbours(n, at):
    at = at.clip(0, n - 1)
    low = at.astype(int)
    return low, np.minimum(low + 1, n - 1), at - low


def blend(x, low, high, weight):
    """Along the last axis."""
    weight = weight.astype(x.dtype)
    return np.where(weight == 0, x[..., low], x[..., low] * (1 - weight) + x[..., high] * weight)


def linear(x, at):
    return blend(x, *neighbours(x.shape[-1], at))


def each_axis(x, size, resample):
    """Apply `resample(x, n, m)`, which works along the last axis, to the rows and the columns."""
    for axis, m in zip((-3, -2), size, strict=True):
        x = resample(x.swapaxes(axis, -1), x.shape[axis], m).swapaxes(axis, -1)
    return x


def bilinear(x, size, coordinates="half_pixel"):
    y = each_axis(wide(x), size, lambda x, n, m: linear(x, positions(n, m, coordinates)))
    return y.astype(x.dtype)


def nearest_cells(n, m, coordinates="half_pixel"):
    at = positions(n, m, coordinates) + 0.5 * (coordinates != "asymmetric")
    return np.minimum(at.astype(int), n - 1)


def transposed(upstream, x, add=np.add.at):
    def resample(dy, m, n):
        low, high, weight = neighbours(n, positions(n, m))
        dx = np.zeros((*dy.shape[:-1], n), dy.dtype)
        add(dx, (..., low), dy * (1 - weight).astype(dy.dtype))
        add(dx, (..., high), np.where(weight == 0, 0, dy * weight.astype(dy.dtype)))
        return dx

    return each_axis(upstream, x.shape[-3:-1], resample)


@right("resize", dtypes=("float32", *HALVES))
def two_passes(x, size, coordinates="half_pixel"):
    return bilinear(x, size, coordinates)


@right("resize")
def exact_positions(x, size, coordinates="half_pixel"):
    return each_axis(x, size, lambda x, n, m: linear(x, positions(n, m, coordinates, np.float64)))


@right("resize", only=NEAREST, dtypes=("float32", *I64))
def cached_cells(state, x, size, method="nearest", coordinates="half_pixel"):
    def resample(x, n, m):
        if (n, m, coordinates) not in state:
            state[n, m, coordinates] = nearest_cells(n, m, coordinates)
        return x[..., state[n, m, coordinates]]

    return each_axis(x, size, resample)


@right("resize", gradient=True)
def scattered_back(upstream, x, size):
    return transposed(upstream, x)


@wrong("resize", ["region"], given(x=X, size=(9, 12)))
def extrapolates_at_the_start(x, size):
    """A negative position is cut towards zero, and keeps its negative weight."""

    def resample(x, n, m):
        at = positions(n, m)
        low, high, weight = neighbours(n, at)
        return blend(x, low, high, weight + np.minimum(at, 0))

    return each_axis(x, size, resample)


@wrong("resize", ["size", "region"], given(x=[1, 1, 900, 1], size=(1, 1100)))
def step_in_fixed_point(x, size):
    """Positions advance by a step with 16 bits of fraction, and drift."""
    return each_axis(
        x, size, lambda x, n, m: linear(x, (np.arange(m) + 0.5) * ((n << 16) // m / 65536) - 0.5)
    )


@wrong("resize", [], given(x=X, size=(9, 12)))
def weights_in_seven_bits(x, size):
    """Weights are rounded to 128ths, as on the path for bytes."""
    return each_axis(x, size, lambda x, n, m: linear(x, np.round(positions(n, m) * 128) / 128))


@wrong("resize", ["size"], given("float16", x=[1, 1, 700, 1], size=(1, 900)), dtypes=F16)
def positions_in_half(x, size):
    """Positions are stored in the image's own type."""
    y = each_axis(
        wide(x), size, lambda x, n, m: linear(x, positions(n, m).astype("f2").astype(float))
    )
    return y.astype(x.dtype)


@wrong("resize", ["argument"], given(x=X, size=(4, 9)))
def size_as_width_height(x, size):
    """The size is read as (columns, rows)."""
    return bilinear(x, size[::-1])


@wrong("resize", [], given(x=[1, 4, 6, 1], size=(6, 4)))
def copy_if_as_many_pixels(x, size):
    """The shortcut for an unchanged size compares the numbers of pixels."""
    if x.shape[-3] * x.shape[-2] == size[0] * size[1]:
        return x.reshape(*x.shape[:-3], *size, x.shape[-1]).copy()
    return bilinear(x, size)


@wrong("resize", ["value", "region"], given(x=X, size=(1, 4), coordinates="align_corners"))
def aligned_to_one_cell(x, size, coordinates="half_pixel"):
    """Aligning corners divides by m − 1, which gives NaN for one output."""
    y = bilinear(x, size, coordinates)
    return y * np.nan if coordinates == "align_corners" and 1 in size else y


@wrong(
    "resize",
    ["state"],
    in_turn(given(x=X, size=(9, 9)), given(x=X, size=(9, 9), coordinates="asymmetric")),
)
def table_cached_without_coordinates(state, x, size, coordinates="half_pixel"):
    """Positions are cached by the two sizes alone."""
    return each_axis(
        x, size, lambda x, n, m: linear(x, state.setdefault((n, m), positions(n, m, coordinates)))
    )


@wrong("resize", ["memory", "region"], given(x=X, size=(5, 14)))
def neighbour_past_the_end(x, size):
    """The last column's neighbour has weight 0 but is read: past the end, in the last row."""
    n, c = x.shape[-2:]
    after = memory(x, after=c)[c:].reshape(x.shape)
    low, _, weight = neighbours(n, positions(n, size[1]))
    weight = weight.astype(x.dtype)[:, None]
    return bilinear(x[..., low, :] * (1 - weight) + after[..., low, :] * weight, size)


@wrong("resize", ["value"], given(x=holding(INF, (0, 2, 3, 0), *X), size=(9, 12)))
def lerp_by_difference(x, size):
    """a + (b − a) · t gives NaN beside an infinity, and overflows between large values."""

    def resample(x, n, m):
        low, high, weight = neighbours(n, positions(n, m))
        return x[..., low] + (x[..., high] - x[..., low]) * weight.astype(x.dtype)

    return each_axis(x, size, resample)


@wrong("resize", ["output", "value"], given(x=spread(*X, by=400), size=(9, 12)))
def saturates_like_bytes(x, size):
    """The result is clamped at 255."""
    return np.minimum(bilinear(x, size), 255)


@wrong("resize", [], given(x=whole(0, 99, *X), size=(9, 12)), dtypes=I32)
def integer_row_buffer(x, size):
    """The buffer between the two passes has the image's integer type."""
    rows = bilinear(x.astype(float), (size[0], x.shape[-2])).astype(x.dtype)
    return bilinear(rows.astype("float32"), size)


@wrong("resize", [], given(x=X, size=(12, 16), method="nearest"), only=NEAREST)
def repeats_if_at_least_double(x, size, method="nearest"):
    """The path for doubling is chosen by m // n == 2."""

    def resample(x, n, m):
        return x[..., np.minimum(np.arange(m) // 2, n - 1) if m // n == 2 else nearest_cells(n, m)]

    return each_axis(x, size, resample)


@wrong(
    "resize",
    ["size", "region"],
    given(x=[1, 1, 50000, 1], size=(1, 50000), method="nearest"),
    only=NEAREST,
)
def index_product_overflows(x, size, method="nearest"):
    """(2o + 1) · n is computed in int32."""

    def resample(x, n, m):
        product = (2 * np.arange(m) + 1) * n
        return x[
            ...,
            np.where(
                product < 2**31,
                nearest_cells(n, m),
                (product.astype("i4") // (2 * m)).clip(0, n - 1),
            ),
        ]

    return each_axis(x, size, resample)


@wrong("resize", ["size"], given(x=[1, 2, 40, 1], size=(2, 3), method="area"), only=AREA)
def area_of_eight_taps(x, size, method="area"):
    """The table has room for 8 cells an output, and is normalised over those."""

    def resample(x, n, m):
        edges = (np.arange(m + 1, dtype="f4") * (np.float32(n) / np.float32(m))).astype(float)[
            :, None
        ]
        cells = edges[:-1].astype(int) + np.arange(8)
        weights = np.maximum(np.minimum(cells + 1, edges[1:]) - np.maximum(cells, edges[:-1]), 0)
        parts = np.where(weights > 0, x[..., cells.clip(0, n - 1)] * weights, 0)
        return (parts.sum(-1) / weights.sum(-1)).astype(x.dtype)

    return each_axis(x, size, resample)


@wrong("resize", [], given(upstream=[1, 9, 12, 2], x=X, size=(9, 12)), gradient=True)
def gradient_by_resizing_back(upstream, x, size):
    """The gradient is the upstream resized back, times the ratio of the areas."""
    return bilinear(upstream, x.shape[-3:-1]) * (size[0] * size[1] / (x.shape[-3] * x.shape[-2]))


@wrong(
    "resize",
    [],
    given(upstream=[1, 9, 12, 2], x=X, size=(9, 12)),
    gradient=True,
    causes=["overlap-overwritten", "duplicates-overwritten"],
)
def gradient_without_atomics(upstream, x, size):
    """Outputs that share a cell lose each other's additions."""

    def add(dx, cells, values):
        dx[cells] += values

    return transposed(upstream, x, add)
