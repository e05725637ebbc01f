"""What the families share: makers of witnesses, and right pieces of kernels."""

import ml_dtypes
import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

F16, BF16, F64, I32, I64 = ("float16",), ("bfloat16",), ("float64",), ("int32",), ("int64",)
HALVES = F16 + BF16
FLOATS = (*HALVES, "float32", "float64")
ONE, TWO, THREE = (1, 1), (2, 2), (3, 3)
INF, NAN = np.inf, np.nan


def normal(rng, *shape, dtype="float32"):
    return rng.standard_normal(shape).astype(dtype)


def given(dtype="float32", **arguments):
    """A witness. A list is the shape of a normal array, and a function is called with the rng."""

    def make(value, rng):
        if isinstance(value, list):
            return normal(rng, *value, dtype=dtype)
        if callable(value):
            return value(rng)
        return value.copy() if isinstance(value, np.ndarray) else value

    return lambda rng: {name: make(value, rng) for name, value in arguments.items()}


def in_turn(*calls):
    return lambda rng: [call(rng) for call in calls]


def twice(**arguments):
    """The same call twice, with other values."""
    return in_turn(given(**arguments), given(**arguments))


def spread(*shape, mean=0.0, by=1.0, dtype="float32"):
    return lambda rng: (mean + by * rng.standard_normal(shape)).astype(dtype)


def whole(low, high, *shape, dtype="int32"):
    return lambda rng: rng.integers(low, high, shape).astype(dtype)


def holding(value, index, *shape):
    """A normal array with one value put in."""

    def make(rng):
        x = normal(rng, *shape)
        x[index] = value
        return x

    return make


def f32(*values):
    return np.array(values, "float32")


def wide(x):
    """x in the type that its sums are kept in."""
    return x.astype("float32") if x.dtype in (np.float16, ml_dtypes.bfloat16) else x


def lowest(x):
    return np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -INF


def tiles(n, size):
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def flushed(x):
    return np.where(abs(x) < np.finfo(x.dtype).tiny, x * 0, x)


def tf32(x):
    return np.where(np.isfinite(x), ((x.view("u4") + 0x1000) & 0xFFFFE000).view("f4"), x)


def to_last(x, data_format):
    return np.moveaxis(x, 1, -1) if data_format == "NCHW" else x


def from_last(y, data_format):
    return np.moveaxis(y, -1, 1) if data_format == "NCHW" else y


def unbroadcast(gradient, x):
    gradient = wide(gradient).sum(tuple(range(gradient.ndim - x.ndim)))
    ones = tuple(axis for axis, n in enumerate(x.shape) if n == 1)
    return gradient.sum(ones, keepdims=True).astype(x.dtype)


def memory(x, before=0, after=0):
    """x's memory as a flat array, with some cells that lie before and after it.

    It never leaves the allocation that x is a view of. Where there is no room in that, or x is
    not contiguous, it is a copy between zeros.
    """
    link = owner = x
    while (link := getattr(link, "base", None)) is not None:
        owner = link if isinstance(link, np.ndarray) else owner
    (start, end), (first, last) = byte_bounds(x), byte_bounds(owner)
    room = first <= start - before * x.itemsize and end + after * x.itemsize <= last
    if not (x.size and x.flags.c_contiguous and room):
        return np.pad(x.ravel(), (before, after))
    head = as_strided(x.reshape(-1), (before + 1,), (-x.itemsize,))[before:]
    return as_strided(head, (before + x.size + after,), (x.itemsize,))


def store(out, values, before=0):
    """Write flat values from `before` cells ahead of out, even if they run past its end."""
    memory(out, before, max(values.size - before - out.size, 0))[: values.size] = values
    out[...] = values[before : before + out.size].reshape(out.shape)


class Windows:
    """Where the windows of a convolution or a pooling lie on an NHWC image."""

    def __init__(self, shape, ksize, strides=ONE, padding="VALID", dilations=ONE):
        self.image, self.ksize = tuple(shape[1:3]), tuple(ksize)
        self.strides, self.dilations = strides, dilations
        spans = (np.array(ksize) - 1) * dilations + 1
        if padding == "SAME":
            total = np.maximum(
                (np.array(self.image) - 1) // strides * strides + spans - self.image, 0
            )
            padding = np.stack([total // 2, total - total // 2], 1)
        self.pads = np.zeros((2, 2), int) if isinstance(padding, str) else np.array(padding)
        self.size = tuple(((self.image + self.pads.sum(1) - spans) // strides + 1).tolist())

    def __iter__(self):
        """Each tap, with the cells of the padded image that it meets."""
        for tap in np.ndindex(self.ksize):
            axes = zip(tap, self.dilations, self.strides, self.size, strict=True)
            yield (
                tap,
                (slice(None), *(slice(t * d, t * d + m * s - s + 1, s) for t, d, s, m in axes)),
            )

    def pad(self, x, fill=0):
        return np.pad(x, [(0, 0), *self.pads, (0, 0)], constant_values=x.dtype.type(fill))

    def crop(self, padded):
        (top, left), (rows, columns) = self.pads[:, 0], self.image
        return padded[:, top : top + rows, left : left + columns]

    def stack(self, x, fill=0):
        """[taps, batch, rows, columns, channels]"""
        padded = self.pad(x, fill)
        return np.stack([padded[cells] for _, cells in self])

    def scatter(self, shape, dtype, part):
        """The image to which each tap adds `part(tap)`."""
        padded = self.pad(np.zeros(shape, dtype))
        for tap, cells in self:
            padded[cells] += part(tap)
        return self.crop(padded)
