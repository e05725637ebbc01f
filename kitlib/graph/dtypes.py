"""Families of dtypes, and the rules that turn Python numbers into arrays."""

from typing import Any

import numpy as np

from kitlib.devices.arrays import Array

# Names, not dtypes: bfloat16 lives in ml_dtypes, which is loaded only when someone uses it.
HALF = ("float16", "bfloat16")
FLOAT = (*HALF, "float32", "float64")
COMPLEX = ("complex64", "complex128")
SIGNED = ("int8", "int16", "int32", "int64")
INTEGER = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
INDEX = ("int32", "int64")
BOOL = ("bool",)
INEXACT = FLOAT + COMPLEX
REAL = FLOAT + INTEGER
NUMBER = REAL + COMPLEX
ANY = NUMBER + BOOL


def name_of(dtype: np.dtype) -> str:
    """`dtype.name`, which NumPy takes microseconds to work out."""
    if dtype not in _names:
        _names[dtype] = dtype.name
    return _names[dtype]


_names: dict[np.dtype, str] = {}


def as_dtype(dtype: Any) -> np.dtype:
    """A supported dtype from its name or type."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    try:
        if dtype is not None and np.dtype(dtype).name in ANY:
            return np.dtype(np.dtype(dtype).type)
    except TypeError:
        pass
    raise TypeError(f"{dtype!r} is not a dtype that kitlib has: use one of {', '.join(ANY)}")


def is_inexact(x: Any) -> bool:
    """Whether x is float or complex: the kinds that have gradients."""
    return name_of(x.dtype) in INEXACT


def accumulator(dtype: np.dtype) -> np.dtype:
    """The dtype in which sums are kept. In float16, adding ones would stall at 2,048."""
    return np.dtype("float32") if name_of(dtype) in HALF else dtype


def widen(x: Array) -> Array:
    """x in its accumulator's dtype."""
    return x.astype("float32") if name_of(x.dtype) in HALF else x


def in_double(x: Array) -> Array:
    """x as complex128 if it is complex, and otherwise as float64."""
    return x.astype("complex128" if x.dtype.kind == "c" else "float64", copy=False)


def from_literal(name: str, value: Any, dtype: np.dtype | None = None) -> np.ndarray:
    """An array from Python numbers: of the dtype given, unless that would truncate them.

    With no dtype they become int32, float32 or complex128, as in TensorFlow.

    >>> from_literal("y", [1, 2]).dtype, from_literal("y", 2, np.dtype("float16")).dtype
    (dtype('int32'), dtype('float16'))
    """
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths: {value!r:.60}") from None
    if array.dtype == object and all(isinstance(n, int | float) for n in array.flat):
        if dtype is None or name_of(dtype) not in INEXACT:
            raise TypeError(f"{name}={value!r:.60} does not fit in 64 bits: write it as a float")
        array = array.astype("float64")
    if name_of(array.dtype) not in ANY:
        raise TypeError(f"{name} must be an array or numbers; got {value!r:.60}")
    if dtype is None:
        dtype = _default_dtype(array)
    with np.errstate(all="ignore"):
        if array.dtype.kind != "c" or dtype.kind == "c":
            converted = array.astype(dtype)
            if name_of(dtype) in INEXACT or np.array_equal(converted, array):
                return converted
    raise TypeError(
        f"{name}={value!r:.60} cannot become {dtype}, the dtype it must have here, without "
        "being truncated. Convert the other operand first, with kl.cast or .astype."
    )


def _default_dtype(array: np.ndarray) -> np.dtype:
    if array.dtype == "int64" and np.array_equal(array, array.astype("int32")):
        return np.dtype("int32")
    return np.dtype("float32") if array.dtype == "float64" else array.dtype


def float_info(dtype: np.dtype) -> Any:
    """`np.finfo`, which does not know bfloat16."""
    if name_of(dtype) != "bfloat16":
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)
