"""The stand-in's `cupy` and `cupyx`: short lists of what kitlib may call."""

from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np

from tests.standin.array import (
    REDUCTIONS,
    Device,
    check_keywords,
    host_index,
    ndarray,
    no_wrapping,
    refuse_race,
    unwrap,
    waits,
    wrap,
)
from tests.standin.kernels import RawKernel

DEVICES = 2

UFUNCS = """
    abs add bitwise_and bitwise_or bitwise_xor ceil conj cos equal exp floor floor_divide fmax fmin
    fmod greater greater_equal invert isfinite isinf isnan less less_equal log logical_and
    logical_not logical_or logical_xor maximum minimum multiply negative not_equal power remainder
    rint sign sin sqrt square subtract tanh true_divide
"""

# Each function with the keywords that it takes.
CREATORS = {"empty": "dtype", "zeros": "dtype", "ones": "dtype", "full": "dtype", "arange": "dtype"}
MOVERS = {
    "broadcast_to": "",
    "concatenate": "axis",
    "empty_like": "dtype",
    "expand_dims": "axis",
    "moveaxis": "",
    "ones_like": "dtype",
    "pad": "constant_values",
    "split": "axis",
    "stack": "axis",
    "take": "axis",
    "take_along_axis": "axis",
    "where": "",
    "zeros_like": "dtype",
}
CALCULATORS = {
    **REDUCTIONS,
    "argsort": "axis kind",
    "bincount": "weights minlength",
    "einsum": "optimize",
    "flatnonzero": "",
    "matmul": "out",
    "searchsorted": "side",
    "tensordot": "axes",
}


def _function(name, keywords, module=np):
    def function(*args, **kwargs):
        check_keywords(name, kwargs, keywords)
        if name in CREATORS:
            result = getattr(np, name)(*args, **kwargs)
        else:
            if name == "bincount" and (len(args) > 1 or "weights" in kwargs):
                refuse_race("a weighted bincount")
            if name in ("bincount", "flatnonzero"):  # the result's size depends on the values
                waits[name] += 1
            moves = name not in CALCULATORS and name not in UFUNCS.split()
            first, *rest = args
            if name in ("stack", "concatenate"):
                first = [unwrap(x, moves) for x in first]
            else:
                first = unwrap(first, moves)
            rest = [
                x if name in ("split", "pad", "sliding_window_view") else unwrap(x, moves)
                for x in rest
            ]
            kwargs = {key: unwrap(value) for key, value in kwargs.items()}
            with np.errstate(all="ignore"):
                result = no_wrapping(getattr(module, name), first, *rest, **kwargs)
        if name.startswith("empty") and result.dtype.kind in "fV":
            result[...] = np.nan  # so that reading what was never written shows
        return wrap(result)

    return function


def _add_at(array, index, values):
    if array.dtype.name not in [
        "int32",
        "int64",
        "uint32",
        "uint64",
        "float16",
        "float32",
        "float64",
    ]:
        raise TypeError(f"cupy.add.at does not support {array.dtype}")
    if array.dtype.kind == "f":
        refuse_race("a floating-point add.at")
    no_wrapping(np.add.at, unwrap(array), host_index(index), unwrap(values))


def _asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return wrap(np.asarray(unwrap(a, moves_only=True), dtype))
    return wrap(np.array(a, dtype))


class _Stream:
    def __init__(self, non_blocking=False):
        self.non_blocking = non_blocking

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def synchronize(self):
        pass

    def record(self):
        return object()

    def wait_event(self, event):
        pass


def _no_driver():
    error = RuntimeError("cudaErrorInsufficientDriver: the stand-in is not a GPU")
    error.status = 35
    raise error


cupy = ModuleType("cupy")
cupy.__version__ = "stand-in"
cupy.ndarray = ndarray
cupy.asarray = _asarray
cupy.RawKernel = RawKernel
for _name, _keywords in {**CREATORS, **MOVERS, **CALCULATORS}.items():
    setattr(cupy, _name, _function(_name, _keywords))
for _name in UFUNCS.split():
    setattr(cupy, _name, _function(_name, "out"))
cupy.add.at = _add_at
cupy.lib = SimpleNamespace(
    stride_tricks=SimpleNamespace(
        **{
            name: _function(name, "", np.lib.stride_tricks)
            for name in ("as_strided", "sliding_window_view")
        }
    )
)
_pool = SimpleNamespace(free_bytes=lambda: 0, total_bytes=lambda: 0, malloc=None)
cupy.get_default_memory_pool = lambda: _pool
cupy.cuda = SimpleNamespace(
    Device=Device,
    MemoryPool=lambda: _pool,
    using_allocator=lambda allocator: nullcontext(),
    Stream=_Stream,
    get_current_stream=_Stream,
    runtime=SimpleNamespace(
        getDeviceCount=_no_driver, driverGetVersion=lambda: 0, memGetInfo=lambda: (2**33, 2**33)
    ),
)

cupyx = ModuleType("cupyx")
cupyx.empty_pinned = lambda shape, dtype=float: np.empty(shape, dtype)
