"""Convolution with one filter for each channel.

Nothing is summed over channels, so each matrix of weights would have one column. It is faster to
multiply whole rows of pixels by a tap. On a GPU each of the three is one kernel.
"""

import math

import numpy as np

from kitlib.devices.arrays import Array, array_module, on_gpu
from kitlib.devices.kernels import Kernel
from kitlib.fast.threads import in_parallel, sum_in_parallel
from kitlib.fast.windows import SMALLER, Block, Windows, blocks, in_planes
from kitlib.graph.dtypes import FLOAT, accumulator, widen

_forward = Kernel(__file__, "depthwise", (*FLOAT, "int32"))
_input = Kernel(__file__, "depthwise_input", (*FLOAT, "int32"))
_filter = Kernel(__file__, "depthwise_filter", FLOAT)

LANES = 512  # on a GPU, the threads that share each weight's sum


def applies(x: Array, filter_sizes: tuple[int, ...], groups: int) -> bool:
    """Whether to come here. Channels in planes are already in the long runs that NumPy likes."""
    if groups == 1 or tuple(filter_sizes[2:]) != (1, groups):
        return False
    return _forward.serves(x) if on_gpu(x) else not in_planes(x)


def convolve(x: Array, filters: Array, windows: Windows, y: Array) -> None:
    """Fill y with conv2d's result."""
    if on_gpu(x):
        return _forward(y.size, x, filters, y, windows.rows, windows.columns)
    parts = _blocks(y, windows)
    repeated = np.tile(widen(filters[:, :, 0]), max(part[2].stop - part[2].start for part in parts))

    def compute(block: Block) -> None:
        rows = _rows(windows.gather(x, block))
        operands = "nrijm,ijm->nrm", rows, repeated[:, :, : rows.shape[4]]
        if y.dtype == rows.dtype and y[block].flags.c_contiguous:
            np.einsum(*operands, out=y[block].reshape(*rows.shape[:2], -1))
        else:
            y[block] = np.einsum(*operands).reshape(y[block].shape)

    in_parallel(compute, parts, x)


def backprop_input(dx: Array, filters: Array, windows: Windows, dy: Array) -> None:
    """Fill dx with conv2d_backprop_input's result."""
    if on_gpu(dx):
        return _input(dx.size, dx, filters, dy, windows.rows, windows.columns)
    taps = widen(filters)[:, :, None, None]
    windows.fold(dx, dy, lambda block: (taps * widen(dy[block])).transpose(2, 3, 4, 0, 1, 5))


def backprop_filter(x: Array, windows: Windows, dy: Array) -> Array:
    """conv2d_backprop_filter's result."""
    shape = (*windows.kernel, 1, x.shape[3])
    if on_gpu(x):
        size = math.prod(shape)
        lanes = max(min(LANES, dy.size // x.shape[3], 2**21 // size), 1)
        sums = array_module(x).empty((lanes, *windows.kernel, x.shape[3]), accumulator(x.dtype))
        _filter(sums.size, x, dy, sums, windows.rows, windows.columns)
        return sums.sum(axis=0).reshape(shape)

    def share(block: Block) -> Array:
        rows = _rows(windows.gather(x, block))
        sums = np.einsum("nrijm,nrm->ijm", rows, widen(dy[block]).reshape(*rows.shape[:2], -1))
        return sums.reshape(*windows.kernel, -1, x.shape[3]).sum(axis=2, keepdims=True)

    return sum_in_parallel(share, _blocks(dy, windows), x)


def _blocks(y: Array, windows: Windows) -> list[Block]:
    """Away from stride 1 the windows are copied. Very long rows are cut, as their taps repeat."""
    taps, step = math.prod(windows.kernel), windows.rows.stride * windows.columns.stride
    light = step == 1 and taps * y.shape[2] * y.shape[3] < 2**18
    return list(blocks(y, SMALLER * (3 if light else 2 * taps + 1) * y.shape[3]))


def _rows(windows: Array) -> Array:
    """[images, rows, kernel rows, kernel columns, columns · channels]: a view, at stride 1."""
    by_tap = windows.transpose(0, 1, 3, 4, 2, 5)
    return by_tap.reshape(*by_tap.shape[:4], -1)
