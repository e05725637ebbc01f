"""Random calls of the elementwise ops."""

import numpy as np

from tests.frameworks.comparison import Case, cases_of
from tests.helpers import pick, random_array, random_sizes

UNARY = """
    abs negative reciprocal square sqrt rsqrt exp log tanh sigmoid sign sin cos floor ceil round
    relu logical_not is_finite is_inf is_nan real imag conj
""".split()  # noqa: SIM905
BINARY = """
    add subtract multiply truediv floordiv mod pow maximum minimum less less_equal greater
    greater_equal equal not_equal logical_and logical_or logical_xor
""".split()  # noqa: SIM905
# Behind the operators & | ^ ~.
BITWISE = {"bitwise_and": "__and__", "bitwise_or": "__or__", "bitwise_xor": "__xor__"}


def counterpart(tf, name):
    if name in BITWISE or name == "invert":
        return getattr(tf.Tensor, BITWISE.get(name, "__invert__"))
    return tf.nn.relu if name == "relu" else getattr(tf.math, name)


def any_shape(rng):
    """Rank 0 to 6, and now and then empty."""
    rank = rng.integers(7)
    return random_sizes(rng, rank, least=int(rng.random() > 0.2), most=3 if rank > 3 else 7)


def broadcastable(rng):
    """Two shapes. TensorFlow broadcasts five runs of axes at most, so the last two go together."""
    shape = any_shape(rng)
    stretched = rng.integers(3, size=len(shape))
    stretched[-2:] = stretched[-1:] if len(shape) == 6 else stretched[-2:]
    x, y = (
        [1 if s == side else n for n, s in zip(shape, stretched, strict=True)] for side in (0, 1)
    )
    return pick(rng, (x, y), (x, y[len(y) // 2 :]), (x[len(x) // 2 :], y))


def operand(rng, shape, dtype):
    """Integers of every magnitude that the dtype holds, or small values that often tie."""
    if np.dtype(dtype).kind in "iu" and rng.random() < 0.6:
        limits = np.iinfo(dtype)
        x = rng.integers(limits.min + 1, limits.max, shape, dtype, endpoint=True)
        return np.asarray(x >> rng.integers(limits.bits // 2, size=shape, dtype=dtype))
    x = random_array(rng, shape, pick(rng, dtype, dtype, "int8"))
    tiny = (x != 0) & (abs(x) < 0.05)  # TensorFlow's 1 / x² overflows there in float16
    return np.where(tiny, np.ones_like(x), x).astype(dtype)


def nonzero(x):
    return np.where(x == 0, np.ones_like(x), x)


@cases_of(*UNARY, "invert")
def unary(tf, rng, dtype, name):
    x = operand(rng, any_shape(rng), dtype)
    if name == "round" and x.dtype.kind in "fV":
        x = np.asarray(x.astype(float) / 2).astype(dtype)
    if x.dtype.kind == "c":
        x = np.asarray(x + 0.25j)  # off the poles, and off the cut along the negative axis
    departs = name == "imag" and x.dtype.kind != "c"  # see docs/departures.md
    return Case(counterpart(tf, name), {"x": x}, differentiate=0 if departs else None)


@cases_of(*BINARY, *BITWISE, count=45)
def binary(tf, rng, dtype, name):
    x, y = (operand(rng, shape, dtype) for shape in broadcastable(rng))
    if name in ("truediv", "floordiv", "mod"):
        y = nonzero(y)
    if name == "pow" and x.dtype.kind in "iu":
        y = rng.integers(0, 12, y.shape).astype(dtype)
    elif name == "pow":
        x, y = nonzero(random_array(rng, x.shape, dtype)), random_array(rng, y.shape, dtype)
    return Case(counterpart(tf, name), {"x": x, "y": y})


@cases_of("complex")
def complex_from_parts(tf, rng, dtype, name):
    real, imag = (random_array(rng, shape, dtype) for shape in broadcastable(rng))
    return Case(tf.complex, {"real": real, "imag": imag})


@cases_of("select", count=45)
def select(tf, rng, dtype, name):
    shape = any_shape(rng)
    condition = random_array(rng, pick(rng, shape, shape[:1], ()), bool)
    x, y = operand(rng, shape, dtype), operand(rng, shape, dtype)
    return Case(tf.compat.v1.where, {"condition": condition, "x": x, "y": y})


@cases_of("accumulate_n")
def accumulate_n(tf, rng, dtype, name):
    shape = any_shape(rng)
    values = [operand(rng, shape, dtype) for _ in range(rng.integers(2, 12))]
    return Case(lambda *values: tf.math.accumulate_n(list(values)), {"values": values})


@cases_of("cast", count=150)
def cast(tf, rng, dtype, name):
    signed = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128", "int8"]
    to = pick(rng, *signed, "int32", "int64", "bool", "uint8", "uint64")
    x = random_array(rng, any_shape(rng), dtype)
    if to[0] == "u" and x.dtype.kind in "fVc":  # a float that does not fit has no defined result
        x = np.asarray(np.abs(x)).astype(dtype)
    return Case(lambda x: tf.cast(x, to), {"x": x, "dtype": to})
