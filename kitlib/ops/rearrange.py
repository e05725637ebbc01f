"""Trade image size for channels, and back.

In both layouts, pixel (i, j) of a block and channel k go to channel (i·block + j)·channels + k.
PyTorch's pixel_unshuffle has k·block² + i·block + j instead.
"""

from typing import Annotated

from kitlib.devices.arrays import Array
from kitlib.graph.defining import gradient_of, op
from kitlib.graph.dtypes import ANY
from kitlib.graph.op import Rounding
from kitlib.graph.parameters import Attribute, Input, Layout
from kitlib.graph.rules import Spec, image_shape
from kitlib.shapes.attributes import Size, integer
from kitlib.shapes.broadcasting import product
from kitlib.shapes.layouts import from_nhwc

BlockSize = Annotated[int, Attribute(lambda name, value: integer(name, value, least=2), (2, 3))]


def _divided(size: Size, by: int, what: str, x: Spec | Array, data_format: str) -> Size:
    if size is not None and size % by:
        raise ValueError(
            f"x has {size} {what} (shape {x.shape}, read as {data_format}), but this block_size "
            f"needs a multiple of {by}"
        )
    return None if size is None else size // by


def _to_depth_shape(x: Spec | Array, block_size: int, data_format: str) -> Spec:
    batch, rows, columns, channels = image_shape("x", x.shape, data_format)
    rows = _divided(rows, block_size, "rows", x, data_format)
    columns = _divided(columns, block_size, "columns", x, data_format)
    shape = batch, rows, columns, product(channels, block_size**2)
    return Spec(from_nhwc(shape, data_format), x.dtype)


@op(_to_depth_shape, ANY, Rounding.EXACT)
def space_to_depth(x: Input, block_size: BlockSize, data_format: Layout = "NHWC") -> Array:
    """y[n, r, c, (i·block + j)·channels + k] = x[n, r·block + i, c·block + j, k].

    >>> space_to_depth([[[[1, 10], [2, 20]], [[3, 30], [4, 40]]]], 2).ravel().tolist()
    [1, 10, 2, 20, 3, 30, 4, 40]
    """
    b = block_size
    if data_format == "NHWC":
        n, rows, columns, k = x.shape
        moved = x.reshape(n, rows // b, b, columns // b, b, k).transpose(0, 1, 3, 2, 4, 5)
    else:
        n, k, rows, columns = x.shape
        moved = x.reshape(n, k, rows // b, b, columns // b, b).transpose(0, 3, 5, 1, 2, 4)
    return moved.copy().reshape(_to_depth_shape(x, b, data_format).sizes)


def _to_space_shape(x: Spec | Array, block_size: int, data_format: str) -> Spec:
    batch, rows, columns, channels = image_shape("x", x.shape, data_format)
    channels = _divided(channels, block_size**2, "channels", x, data_format)
    shape = batch, product(rows, block_size), product(columns, block_size), channels
    return Spec(from_nhwc(shape, data_format), x.dtype)


@op(_to_space_shape, ANY, Rounding.EXACT)
def depth_to_space(x: Input, block_size: BlockSize, data_format: Layout = "NHWC") -> Array:
    """The inverse of space_to_depth: each pixel's channels become a block of pixels.

    >>> depth_to_space([[[[1, 2, 3, 4]]]], 2)[0, :, :, 0].tolist()
    [[1, 2], [3, 4]]
    """
    b = block_size
    if data_format == "NHWC":
        n, rows, columns, k = x.shape
        moved = x.reshape(n, rows, columns, b, b, k // b**2).transpose(0, 1, 3, 2, 4, 5)
    else:
        n, k, rows, columns = x.shape
        moved = x.reshape(n, b, b, k // b**2, rows, columns).transpose(0, 3, 4, 1, 5, 2)
    return moved.copy().reshape(_to_space_shape(x, b, data_format).sizes)


gradient_of(space_to_depth)(lambda upstream, x, **blocks: depth_to_space(upstream, **blocks))
gradient_of(depth_to_space)(lambda upstream, x, **blocks: space_to_depth(upstream, **blocks))
