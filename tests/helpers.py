"""Small tools that many tests share."""

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np

import kitlib as kl
from kitlib.devices.arrays import device_of
from kitlib.graph.op import each, find_op, like

FLOATS = ["float16", "bfloat16", "float32", "float64"]
LAYOUTS = ["NHWC", "NCHW"]
ROUNDOFF = {"float16": 2**-11, "bfloat16": 2**-8, "float32": 2**-24, "float64": 2**-53}


def run_on(device, op, /, *args, **kwargs):
    """Call an op with its inputs on a device, check that the result is there, and fetch it."""
    record = find_op(op)
    arguments = record.bind(*args, **kwargs)
    result = record.function(**record.inputs.map(lambda _, x: kl.to_device(x, device), arguments))
    assert all(device_of(y) == device for y in each(result))
    return like(result, map(kl.to_numpy, each(result)))


def in_layout(x, layout):
    """An NHWC array, of any rank, in a layout."""
    return np.ascontiguousarray(np.moveaxis(x, -1, 1)) if layout == "NCHW" else x


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)
