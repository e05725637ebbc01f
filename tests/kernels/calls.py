"""For each `.cu` file, calls that between them launch all of its kernels in a dtype.

`test_kernels.py` runs each on a GPU and on the CPU, and compares. A call is a function of the
device's name. Whole numbers make every order of summation give the same result.
"""

from functools import partial

import numpy as np

import kitlib as kl
from kitlib.devices.arrays import current
from kitlib.graph.dtypes import FLOAT
from kitlib.ops.windows import Windows, nhwc
from tests.helpers import LAYOUTS, in_layout, run_on

CALLS = {}  # by the name of the .cu file

GEOMETRIES = [
    {"strides": (1, 1), "padding": "SAME", "dilations": (1, 1)},
    {"strides": (2, 3), "padding": "SAME", "dilations": (1, 2)},
    {"strides": (4, 1), "padding": ((5, 0), (1, 4)), "dilations": (2, 1)},
    {"strides": (1, 2), "padding": "VALID", "dilations": (3, 1)},
]


def calls_for(name):
    """Register `calls(dtype, rng)`, which yields (call, tolerance): see `assert_close`."""
    return lambda calls: CALLS.setdefault(name, calls)


def call(op, /, *args, **kwargs):
    return lambda device: run_on(device, op, *args, **kwargs)


def whole_numbers(rng, shape, dtype):
    return rng.integers(0 if np.dtype(dtype).kind == "u" else -4, 5, shape).astype(dtype)


def convolutions(dtype, rng, filter_sizes, groups):
    for geometry in GEOMETRIES:
        for layout in LAYOUTS:
            x = in_layout(whole_numbers(rng, (3, 9, 7, 4), dtype), layout)
            w = whole_numbers(rng, filter_sizes, dtype)
            options = {**geometry, "data_format": layout, "groups": groups}
            dy = whole_numbers(rng, kl.conv2d(x, w, **options).shape, dtype)
            yield call("conv2d", x, w, **options), 0
            yield call("conv2d_backprop_input", x.shape, w, dy, **options), 0
            if dtype in FLOAT:
                yield call("conv2d_backprop_filter", x, w.shape, dy, **options), 0


def gathered(x, layout, geometry, device):
    """A block of windows that starts inside the batch, from a view that runs backwards."""
    with current(device):
        images = nhwc(kl.to_device(in_layout(x, layout), device), layout)[:, ::-1]
        windows = Windows(x.shape[1:3], (3, 2), **geometry)
        block = (slice(1, 3), *(slice(1, n) for n in windows.outputs))
        return kl.to_numpy(windows.gather(images, block, fill=7))


@calls_for("windows.cu")
def _windows(dtype, rng):
    for geometry in GEOMETRIES:
        for layout in LAYOUTS:
            yield partial(gathered, whole_numbers(rng, (3, 9, 7, 2), dtype), layout, geometry), 0
    if dtype in (*FLOAT, "int32"):
        yield from convolutions(dtype, rng, (3, 2, 4, 5), groups=1)


@calls_for("depthwise.cu")
def _depthwise(dtype, rng):
    yield from convolutions(dtype, rng, (3, 2, 1, 4), groups=4)
