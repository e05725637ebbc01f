"""Convolution, its two gradients and its transpose, each as matrix products.

Write every window of the input as one row of a matrix, `patches`, and every filter as one column
of a matrix, `weights`. Then

    conv2d                    y = patches @ weights
    conv2d_backprop_filter   dw = patches.T @ dy
    conv2d_backprop_input    dx = the rows of dy @ weights.T, added back where each window lay

With groups, each matrix has a leading axis with one entry per group. The windows are made a block
at a time, and the blocks are shared among threads. Faster ways for special cases live beside this
file: `depthwise.py`, `conv_mirror.py`, `winograd.py` and `fast/conv.py`.
"""

import math
from typing import Any

from kitlib.devices.arrays import Array, array_module
from kitlib.devices.threads import in_parallel, sum_in_parallel
from kitlib.graph.op import gradient_of, op
from kitlib.ops import conv_shapes, depthwise, winograd
from kitlib.ops.conv_matrices import matrices, merged, patch_blocks, product, store_product
from kitlib.ops.conv_mirror import mirror, mirror_pays
from kitlib.ops.fast import conv as fast
from kitlib.ops.fast.shortcuts import sped_up
from kitlib.ops.windows import Block, Windows, folds_in_planes, lengths, new_images, nhwc
from kitlib.shapes.attributes import one_of, optional, positive, shape
from kitlib.shapes.layouts import as_nhwc


@sped_up(fast.convolve)
def _convolve(x: Array, filters: Array, windows: Windows, groups: int, y: Array) -> None:
    """Fill y with patches @ weights."""
    if depthwise.applies(x, filters.shape, groups):
        return depthwise.convolve(x, filters, windows, y)
    weights = matrices(filters, groups)

    def compute(block: Block) -> None:
        patches = matrices(windows.gather(x, block), groups)
        store_product(y[block], patches, weights)

    in_parallel(compute, patch_blocks(y, filters.shape, windows, groups), x, uses_blas=True)


@op(conv_shapes.conv2d, "x", "filters", groups=positive, algorithm=one_of("gemm", "winograd"))
def conv2d(
    x: Array,
    filters: Array,
    strides: Any = 1,
    padding: Any = "VALID",
    data_format: str = "NHWC",
    *,
    dilations: Any = 1,
    groups: int = 1,
    algorithm: str = "gemm",
) -> Array:
    """Slide filters [rows, columns, in channels / groups, out channels] over a batch of images.

        y[n, r, c, o] = Σ x[n, r·stride + i·dilation − top, c·stride + j·dilation − left, k]
                     i,j,k                                               · filters[i, j, k, o]

    The filters are not flipped. With groups, each block of output channels sees only its own
    block of input channels. "gemm" adds up these very products, so it is exact on small integers.
    "winograd", for 3×3 filters at stride 1, needs a quarter as many, and rounds more.

    >>> import numpy as np
    >>> x = np.float32([1, 2, 3, 4]).reshape(1, 1, 4, 1)
    >>> conv2d(x, np.float32([1, 10, 100]).reshape(1, 3, 1, 1), padding="SAME").ravel()
    array([210., 321., 432.,  43.], dtype=float32)
    """
    x = nhwc(x, data_format)
    windows = Windows(x.shape[1:3], filters.shape[:2], strides, padding, dilations)
    y = new_images(x, (len(x), *windows.outputs, filters.shape[3]), data_format)
    if y.size == 0 or filters.size == 0:
        return array_module(y).zeros_like(y)
    if algorithm == "winograd":
        winograd.convolve(x, filters, windows, nhwc(y, data_format))
    else:
        _convolve(x, filters, windows, groups, nhwc(y, data_format))
    return y


@gradient_of(conv2d)
def _conv2d_backward(
    upstream: Array, x: Array, filters: Array, algorithm: str = "gemm", **geometry: Any
) -> Any:
    return (
        conv2d_backprop_input(x.shape, filters, upstream, **geometry),
        conv2d_backprop_filter(x, filters.shape, upstream, **geometry),
    )


@sped_up(fast.spread)
def _spread(dy: Array, filters: Array, windows: Windows, groups: int, dx: Array) -> None:
    """Fill dx with the rows of dy @ weights.T, added back where each window lay."""
    if mirror_pays(filters, windows, groups):
        return _convolve(dy, *mirror(filters, windows, groups), groups, dx)
    if depthwise.applies(dy, filters.shape, groups):
        return depthwise.backprop_input(dx, filters, windows, dy)
    weights = matrices(filters, groups).swapaxes(1, 2)

    def patches(block: Block) -> Array:
        rows = product(matrices(dy[block], groups), weights, folds_in_planes(dx))
        return merged(rows, lengths(block) + windows.kernel)

    windows.fold(dx, dy, patches, uses_blas=True, copies=min(groups, 2))


@op(conv_shapes.backprop_input, "filters", "out_backprop", input_sizes=shape, groups=positive)
def conv2d_backprop_input(
    input_sizes: Any,
    filters: Array,
    out_backprop: Array,
    strides: Any = 1,
    padding: Any = "VALID",
    data_format: str = "NHWC",
    *,
    dilations: Any = 1,
    groups: int = 1,
) -> Array:
    """The gradient of conv2d's input, whose shape is `input_sizes`, from that of its output.

        dx[n, r·stride + i·dilation − top, c·stride + j·dilation − left, k]
            += Σₒ out_backprop[n, r, c, o] · filters[i, j, k, o]

    >>> import numpy as np
    >>> filters, dy = np.float32([1, 10]).reshape(1, 2, 1, 1), np.float32([1, 2])
    >>> conv2d_backprop_input((1, 1, 3, 1), filters, dy.reshape(1, 1, 2, 1)).ravel()
    array([ 1., 12., 20.], dtype=float32)
    """
    xp, dy = array_module(filters), nhwc(out_backprop, data_format)
    sizes: Any = as_nhwc(input_sizes, data_format)[1:3]
    channels = filters.shape[2] * groups
    dx = new_images(dy, (len(dy), *sizes, channels), data_format)
    if dx.size == 0 or dy.size == 0:
        return xp.zeros_like(dx)
    windows = Windows(sizes, filters.shape[:2], strides, padding, dilations)
    _spread(dy, filters, windows, groups, nhwc(dx, data_format))
    return dx


@gradient_of(conv2d_backprop_input)
def _backprop_input_backward(
    upstream: Array, input_sizes: Any, filters: Array, out_backprop: Array, **geometry: Any
) -> Any:
    return _transpose_backward(upstream, out_backprop, filters, None, **geometry)[::-1]


@sped_up(fast.correlate)
def _correlate(x: Array, sizes: tuple[int, ...], windows: Windows, groups: int, dy: Array) -> Array:
    """patches.T @ dy, as filters of some sizes."""
    if depthwise.applies(x, sizes, groups):
        return depthwise.backprop_filter(x, windows, dy)

    def share(block: Block) -> Array:
        patches = matrices(windows.gather(x, block), groups)
        return product(patches.swapaxes(1, 2), matrices(dy[block], groups))

    parts, size = patch_blocks(dy, sizes, windows, groups), math.prod(sizes) * max(x.itemsize, 4)
    return merged(sum_in_parallel(share, parts, x, size, uses_blas=True), sizes[:3])


@op(conv_shapes.backprop_filter, "x", "out_backprop", filter_sizes=shape, groups=positive)
def conv2d_backprop_filter(
    x: Array,
    filter_sizes: Any,
    out_backprop: Array,
    strides: Any = 1,
    padding: Any = "VALID",
    data_format: str = "NHWC",
    *,
    dilations: Any = 1,
    groups: int = 1,
) -> Array:
    """The gradient of conv2d's filters, whose shape is `filter_sizes`, from that of its output.

        dw[i, j, k, o] = Σ x[n, r·stride + i·dilation − top, c·stride + j·dilation − left, k]
                       n,r,c                                        · out_backprop[n, r, c, o]

    >>> import numpy as np
    >>> x, dy = np.float32([1, 2, 3]).reshape(1, 1, 3, 1), np.float32([1, 10])
    >>> conv2d_backprop_filter(x, (1, 2, 1, 1), dy.reshape(1, 1, 2, 1)).ravel()
    array([21., 32.], dtype=float32)
    """
    x, dy = nhwc(x, data_format), nhwc(out_backprop, data_format)
    windows = Windows(x.shape[1:3], filter_sizes[:2], strides, padding, dilations)
    if dy.size == 0 or 0 in filter_sizes:
        return array_module(x).zeros(filter_sizes, x.dtype)
    return _correlate(x, filter_sizes, windows, groups, dy)


@gradient_of(conv2d_backprop_filter)
def _backprop_filter_backward(
    upstream: Array, x: Array, filter_sizes: Any, out_backprop: Array, **geometry: Any
) -> Any:
    return (
        conv2d_backprop_input(x.shape, upstream, out_backprop, **geometry),
        conv2d(x, upstream, **geometry),
    )


@op(conv_shapes.transpose, "x", "filters", groups=positive, output_shape=optional(shape))
def conv2d_transpose(
    x: Array,
    filters: Array,
    strides: Any = 1,
    padding: Any = "VALID",
    data_format: str = "NHWC",
    *,
    dilations: Any = 1,
    groups: int = 1,
    output_shape: Any = None,
) -> Array:
    """Stamp filters [rows, columns, out channels / groups, in channels] at each input pixel.

        y[n, r·stride + i·dilation − top, c·stride + j·dilation − left, o]
            += Σₖ x[n, r, c, k] · filters[i, j, o, k]

    This is conv2d's input gradient under another name, so padding crops the result.
    With a stride, several sizes convolve back to x's; `output_shape` chooses among them.

    >>> import numpy as np
    >>> x, filters = np.float32([1, 2]), np.float32([1, 10, 100]).reshape(1, 3, 1, 1)
    >>> conv2d_transpose(x.reshape(1, 1, 2, 1), filters, strides=(1, 2)).ravel()
    array([  1.,  10., 102.,  20., 200.], dtype=float32)
    """
    geometry = {
        "strides": strides,
        "padding": padding,
        "data_format": data_format,
        "dilations": dilations,
        "groups": groups,
    }
    sizes = conv_shapes.transpose(x, filters, output_shape, **geometry).shape
    if x.size == 0:
        return array_module(x).zeros(sizes, x.dtype)
    return conv2d_backprop_input(sizes, filters, x, **geometry)


@gradient_of(conv2d_transpose)
def _transpose_backward(
    upstream: Array, x: Array, filters: Array, output_shape: Any = None, **geometry: Any
) -> Any:
    if x.size == 0:
        return array_module(x).zeros_like(x), array_module(x).zeros_like(filters)
    return (
        conv2d(upstream, filters, **geometry),
        conv2d_backprop_filter(upstream, filters.shape, x, **geometry),
    )
