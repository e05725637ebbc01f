"""At stride 1, conv2d's input gradient is itself a convolution.

It slides over dy, with the filters turned half round and their in and out channels swapped.
Gathering windows is cheaper than adding them back.
"""

import numpy as np

from kitlib.devices.arrays import Array, on_gpu
from kitlib.fast.window_axis import Axis
from kitlib.fast.windows import Windows


def mirror_pays(filters: Array, windows: Windows, groups: int) -> bool:
    rows, columns = windows.rows, windows.columns
    if (rows.stride, columns.stride) != (1, 1):
        return False
    if windows.kernel == (1, 1):
        return True
    cells, outputs = rows.size * columns.size, rows.outputs * columns.outputs
    if (
        on_gpu(filters)
        or cells > 1.25 * outputs
        or filters.shape[3] > 4 * filters.shape[2] * groups
    ):
        return False
    return bool(np.isfinite(filters).all())  # dy gets padding, and 0 · inf would be a new NaN


def mirror(filters: Array, windows: Windows, groups: int) -> tuple[Array, Windows]:
    """The filters and the windows over dy that give dx."""
    *kernel, ins, outs = filters.shape
    turned = filters[::-1, ::-1].reshape(*kernel, ins, groups, outs // groups)
    swapped = turned.swapaxes(2, 4).reshape(*kernel, outs // groups, groups * ins)
    return swapped, Windows(_mirrored(windows.rows), _mirrored(windows.columns))


def _mirrored(axis: Axis) -> Axis:
    before = (axis.kernel - 1) * axis.dilation - axis.before
    return axis._replace(size=axis.outputs, before=before, outputs=axis.size)
