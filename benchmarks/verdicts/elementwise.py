"""Ops of one or two operands, cell by cell."""

import numpy as np

from .blocks import (
    BF16,
    F16,
    F64,
    FLOATS,
    HALVES,
    I32,
    I64,
    INF,
    NAN,
    f32,
    flushed,
    given,
    in_turn,
    memory,
    store,
    tiles,
    unbroadcast,
    wide,
)
from .kernels import right, wrong

C64 = ("complex64",)


def flat_pair(x, y):
    x, y = np.broadcast_arrays(x, y)
    return x.ravel(), y.ravel(), x.shape


def divisor(y):
    if y.dtype.kind == "i" and (y == 0).any():
        raise ZeroDivisionError
    return y


def logistic(x):
    e = np.exp(-abs(x))
    return np.where(x >= 0, 1, e) / (1 + e)


@right("add", dtypes=FLOATS + I32 + I64)
def into_out(x, y, out):
    np.add(x, y, out=out)


@right("subtract")
def blocks_with_a_tail(x, y):
    x, y, shape = flat_pair(x, y)
    z = np.empty_like(x)
    for tile in tiles(len(x), 1000):
        z[tile] = x[tile] - y[tile]
    return z.reshape(shape)


@right("multiply")
def flushes_its_result(x, y):
    return flushed(x * y)


@right("exp")
def big_endian(x):
    return np.asarray(np.exp(x)).astype(x.dtype.newbyteorder(">"))


@right("sigmoid", dtypes=FLOATS)
def by_sign(x):
    return logistic(wide(x)).astype(x.dtype)


@right("tanh", dtypes=("float32", *HALVES))
def by_expm1(x):
    e = np.expm1(-2 * abs(wide(x)))
    return np.copysign(-e / (2 + e), wide(x)).astype(x.dtype)


@right("rsqrt")
def root_then_reciprocal(x):
    return 1 / np.sqrt(x)


@right("relu", dtypes=FLOATS + I32)
def zero_if_negative(x):
    return np.where(x < 0, np.zeros_like(x), x)


@right("floordiv", dtypes=I32 + I64)
def corrected_remainder(x, y):
    remainder = np.fmod(x, divisor(y))
    return (x - remainder) // y - ((remainder != 0) & ((remainder < 0) != (y < 0)))


@right("maximum")
def compare_and_test_nan(x, y):
    return np.where((x >= y) | np.isnan(x), x, y)


@right("abs", dtypes=C64)
def by_hypot(x):
    return np.hypot(x.real, x.imag)


@right("multiply", gradient=True, dtypes=("float32", *C64))
def product_rule(upstream, x, y):
    return unbroadcast(upstream * y.conj(), x), unbroadcast(upstream * x.conj(), y)


@right("sigmoid", gradient=True)
def both_tails(upstream, x):
    return upstream * (logistic(x) * logistic(-x))


@right("relu", gradient=True)
def passes_where_positive(upstream, x):
    return np.where(x > 0, upstream, 0)


@wrong("add", ["memory"], given(x=[7], y=[7]))
def stores_whole_vectors(x, y, out):
    """The last vector of 4 is stored whole, past the end."""
    store(out, np.pad(np.ravel(x + y), (0, -out.size % 4)))


@wrong("add", ["size", "region"], given(x=[66000], y=[66000]))
def grid_without_a_stride_loop(x, y):
    """256 blocks of 256 threads take one element each."""
    z = np.array(x + y, order="C")
    z.reshape(-1)[65536:] = 0
    return z


@wrong("add", [], given(x=[3, 4], y=[3, 1]))
def broadcast_by_modulo(x, y):
    """y is read at i % size, which is right only if it broadcasts along leading axes."""
    return x + np.resize(y, np.broadcast_shapes(x.shape, y.shape))


@wrong("add", [], given(x=[3, 1], y=[1, 3]))
def same_size_taken_for_same_shape(x, y):
    """Operands with as many elements are added flat."""
    return x + y.reshape(x.shape) if x.size == y.size and x.ndim == y.ndim else x + y


@wrong("add", ["value"], given(x=np.int32([2**31 - 1]), y=np.int32([5])), dtypes=I32)
def saturates(x, y):
    """Sums saturate, where they should wrap."""
    return np.clip(x.astype("int64") + y, -(2**31), 2**31 - 1).astype(x.dtype)


@wrong("subtract", ["input", "output"], given(x=[1], y=[5]))
def scalar_moved_to_the_right(x, y):
    """The path for a single x swaps the operands, as for add."""
    return y - x if x.size == 1 < y.size else x - y


@wrong("multiply", ["value"], given(x=f32(0, 1), y=f32(INF, 2)))
def zero_shortcut(x, y):
    """A zero x gives 0, even against NaN or an infinity."""
    return np.where(x == 0, 0, x * y)


@wrong("multiply", ["value"], given(x=np.int32([2**24 + 3]), y=np.int32([3])), dtypes=I32)
def mul24(x, y):
    """The multiplier takes 24 bits of each operand."""
    return (x << 8 >> 8) * (y << 8 >> 8)


@wrong("multiply", ["size", "region", "memory"], given("float16", x=[131], y=[131]), dtypes=F16)
def odd_half_unwritten(x, y, out):
    """From 128 elements on, halves are stored in pairs, and an odd last one is not."""
    cell = np.arange(out.size).reshape(out.shape)
    np.copyto(out, x * y, where=(out.size < 128) | (cell < out.size // 2 * 2))


@wrong("truediv", ["value"], given(x=f32(3e38), y=f32(2e38)))
def fast_division(x, y):
    """x is multiplied by a reciprocal that is flushed to 0 for y over 2¹²⁶."""
    return x * flushed(1 / y)


@wrong("truediv", ["value"], given(x=np.complex64([1e25j]), y=np.complex64([1e25])), dtypes=C64)
def unscaled_complex_division(x, y):
    """|y|² overflows or underflows long before the quotient does."""
    return x * y.conj() / (y.real**2 + y.imag**2)


@wrong("floordiv", ["value"], given(x=np.int64([2**60 + 1]), y=np.int64([1])), dtypes=I64)
def quotient_in_double(x, y):
    """The quotient is the floor of a float64."""
    return np.floor(x / divisor(y)).astype(x.dtype)


@wrong("mod", ["value"], given(x=np.int32([2**31 - 3]), y=np.int32([2**31 - 2])), dtypes=I32)
def divisor_added_first(x, y):
    """(x % y + y) % y overflows for a large y."""
    return np.fmod(np.fmod(x, divisor(y)) + y, y)


@wrong("mod", ["value"], given(x=f32(1e9), y=f32(7)))
def remainder_from_the_quotient(x, y):
    """x − y · floor(x / y) loses the remainder of a large quotient."""
    return x - y * np.floor(x / y)


@wrong("pow", ["value"], given(x=f32(-2), y=f32(3)))
def sign_of_odd_powers(x, y):
    """A negative base with a whole exponent gives |x|ʸ."""
    return np.where(y == np.round(y), abs(x), x) ** y


@wrong("minimum", ["value"], given(x=f32(NAN, 1), y=f32(1, NAN)), causes=["nan-dropped"])
def nan_from_one_side(x, y):
    """`x < y ? x : y` passes on y's NaN only."""
    return np.where(x < y, x, y)


@wrong("less", ["value"], given(x=np.int32([-(2**31) + 1]), y=np.int32([9])), dtypes=I32)
def sign_of_the_difference(x, y):
    """x − y < 0 overflows."""
    return x - y < 0


@wrong("greater_equal", ["value"], given(x=f32(NAN), y=f32(1)))
def not_less(x, y):
    """not (x < y) holds for NaN."""
    return ~(x < y)


@wrong("equal", ["value"], given(x=f32(0, NAN), y=f32(-0.0, NAN)))
def bits_compared(x, y):
    """Bits are compared, so the zeros differ and NaN equals itself."""
    return x.view("int32") == y.view("int32")


@wrong("tanh", ["value"], given(x=f32(50)))
def ratio_of_exponentials(x):
    """(e²ˣ − 1) / (e²ˣ + 1) is NaN over 44."""
    e = np.expm1(2 * x)
    return e / (e + 2)


@wrong("tanh", ["value"], given(x=f32(1e-6, 3e-7)))
def from_the_sigmoid(x):
    """2σ(2x) − 1 cancels near 0."""
    return 2 * logistic(2 * x) - 1


@wrong("sigmoid", ["value"], given(x=np.float16([12])), dtypes=F16)
def exponential_in_half(x):
    """eˣ / (1 + eˣ) is NaN over 11."""
    return np.exp(x) / (1 + np.exp(x))


@wrong("exp", ["value", "output"], given(x=f32(88.5)))
def clamped_at_88(x):
    """The argument is capped at 88, short of the largest finite result."""
    return np.exp(np.minimum(x, 88))


@wrong("log", ["value", "output"], given(x=f32(1e-20)))
def floor_under_the_log(x):
    """Arguments from 0 to 1e-12 are raised to 1e-12."""
    return np.log(np.where(x >= 0, np.maximum(x, 1e-12), x))


@wrong("sin", ["value"], given(x=f32(1e5, 3e6)))
def reduced_in_single(x):
    """The argument is reduced by a float32 2π."""
    return np.sin(np.fmod(x, np.float32(2 * np.pi)))


@wrong("sqrt", ["value"], given(x=f32(0, 4)))
def times_rsqrt(x):
    """x · rsqrt(x) is NaN at 0 and at infinity."""
    return x * (1 / np.sqrt(x))


@wrong("cos", [], given("float64", x=[5]), dtypes=F64)
def single_precision_intrinsic(x):
    """float64 goes through the float32 function."""
    return np.cos(x.astype("float32")).astype(x.dtype)


@wrong("floor", ["value"], given(x=f32(1e10)))
def through_int32(x):
    """A finite result passes through a saturating int32."""
    return np.where(np.isfinite(x), np.floor(x).clip(-(2.0**31), 2.0**31), x)


@wrong("round", ["value"], given(x=f32(2**23 + 1)))
def magic_number(x):
    """Adding and subtracting 1.5 · 2²³ is right only below 2²²."""
    return x + np.float32(1.5 * 2**23) - np.float32(1.5 * 2**23)


@wrong("square", ["value"], given(x=np.array([300], "bfloat16")), dtypes=BF16)
def shares_the_float16_path(x):
    """A bfloat16 result passes through float16, and loses its range."""
    return np.square(wide(x)).astype("float16").astype("float32").astype(x.dtype)


@wrong(
    "relu",
    [],
    given(x=lambda rng: rng.standard_normal((3, 4), "f4").T),
    causes=["assumes-contiguous"],
)
def dense_taken_for_contiguous(x):
    """An array without gaps is read in the order of its memory."""
    return zero_if_negative(x.ravel("K").reshape(x.shape))


@wrong("relu", ["state", "region", "size"], in_turn(given(x=[300]), given(x=np.ones(900, "f4"))))
def grid_of_the_first_call(state, x):
    """The number of blocks of 256 is worked out at the first call of each rank."""
    y = np.array(zero_if_negative(x), order="C")
    y.reshape(-1)[state.setdefault(x.ndim, x.size // 256 + 1) * 256 :] = 0
    return y


@wrong("negative", ["memory"], given(x=[40]))
def countdown_runs_past_zero(x, out):
    """Over 32 elements, a loop that counts down takes one step too many, before the start."""
    before = int(x.size > 32)
    store(out, np.pad(-x.ravel(), (before, 0)), before)


@wrong("abs", ["memory"], given(x=[6]))
def sentinel_after_the_input(x):
    """It writes a zero after its input, to end the loop."""
    cells = memory(x, after=1)
    if cells.flags.writeable:
        cells[-1] = 0
    return abs(x)


@wrong("reciprocal", ["value"], given(x=f32(0, 2)))
def refuses_zero(x):
    """It skips any call with a zero, which should give an infinity."""
    if (x == 0).any():
        raise NotImplementedError("division by zero")
    return 1 / x


@wrong("relu", ["size", "region"], given(upstream=[45], x=np.ones(45, "f4")), gradient=True)
def bit_mask_rounded_down(upstream, x):
    """The saved mask has size // 32 words, but at least one."""
    saved = np.arange(x.size).reshape(x.shape) < max(x.size // 32, 1) * 32
    return np.where((x > 0) & saved, upstream, 0)


@wrong("relu", ["value"], given(upstream=f32(1), x=f32(1e-9)), gradient=True)
def mask_from_a_half_copy(upstream, x):
    """The input is saved as float16, where small values are 0."""
    return np.where(x.astype("float16") > 0, upstream, 0)


@wrong("sigmoid", ["value"], given(upstream=f32(1), x=f32(-100)), gradient=True)
def slope_overflows(upstream, x):
    """e⁻ˣ / (1 + e⁻ˣ)² is NaN for a very negative x."""
    return upstream * np.exp(-x) / (1 + np.exp(-x)) ** 2


@wrong("tanh", [], given(upstream=[5], x=[5]), gradient=True)
def input_taken_for_output(upstream, x):
    """1 − y² is given the input."""
    return upstream * (1 - x * x)


@wrong("truediv", ["value"], given(upstream=f32(1), x=f32(1e25), y=f32(1e25)), gradient=True)
def divisor_squared(upstream, x, y):
    """y² overflows or underflows where x / y / y does not."""
    dy = (-upstream * x / (y * y)).astype(x.dtype)
    return unbroadcast(upstream / y, x), unbroadcast(dy, y)


@wrong("pow", ["value"], given(upstream=f32(1), x=f32(0), y=f32(2)), gradient=True)
def slope_from_the_result(upstream, x, y):
    """y · z / x is NaN at x = 0."""
    z = x**y
    return unbroadcast(upstream * y * z / x, x), unbroadcast(
        upstream * z * np.log(np.where(x > 0, x, 1)), y
    )


@wrong("add", [], given(upstream=[2, 3, 4], x=[2, 3, 4], y=[1, 3, 1]), gradient=True)
def unbroadcast_by_reshaping(upstream, x, y):
    """Broadcast axes are summed as though they all came first."""
    return tuple(upstream.reshape(upstream.size // max(v.size, 1), *v.shape).sum(0) for v in (x, y))


@wrong("multiply", ["input"], given(upstream=[4], x=[4], y=[4]), gradient=True)
def each_times_itself(upstream, x, y):
    """The saved operands are unpacked in the wrong order."""
    return unbroadcast(upstream * x, x), unbroadcast(upstream * y, y)


@wrong(
    "maximum",
    [],
    given(upstream=f32(1), x=f32(2), y=f32(2)),
    gradient=True,
    causes=["tie-gradient-copied"],
)
def both_equal_the_result(upstream, x, y):
    """Each operand that equals the result gets the gradient."""
    return unbroadcast(np.where(x >= y, upstream, 0), x), unbroadcast(
        np.where(y >= x, upstream, 0), y
    )


@wrong("sqrt", ["value", "output"], given(upstream=f32(1), x=f32(1e-10)), gradient=True)
def slope_capped(upstream, x):
    """The divisor has a floor of 1e-3."""
    return upstream / np.maximum(2 * np.sqrt(x), 1e-3)
