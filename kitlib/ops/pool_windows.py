"""The windows that a pooling op slides over a batch."""

import math
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, device_of, move
from kitlib.graph.dtypes import accumulator, is_inexact
from kitlib.graph.op import Rule
from kitlib.ops.window_axis import Axis
from kitlib.ops.windows import Block, Windows, blocks, new_images, nhwc
from kitlib.shapes.attributes import Padding, Pair


def _real_cells(axis: Axis) -> np.ndarray:
    """How many taps of each window along an axis fall inside the image."""
    starts = np.arange(axis.outputs) * axis.stride - axis.before
    first = np.maximum(-(starts // axis.dilation), 0)
    counts = np.minimum(-((starts - axis.size) // axis.dilation), axis.kernel) - first
    if (counts < 1).any():
        raise ValueError(
            f"with dilation {axis.dilation}, a window holds nothing but padding round an input of "
            f"size {axis.size}. Use a smaller dilation or less padding."
        )
    return counts


class Pool(Windows):
    """The windows over a batch, which `images` holds with its channels last."""

    def __init__(
        self,
        x: Array,
        ksize: Pair,
        strides: Pair,
        padding: Padding,
        data_format: str,
        dilations: Pair = (1, 1),
    ) -> None:
        self.images, self.data_format = nhwc(x, data_format), data_format
        super().__init__(self.images.shape[1:3], ksize, strides, padding, dilations)
        self._counts = _real_cells(self.rows), _real_cells(self.columns)
        self.lowest = -math.inf if is_inexact(x) else np.iinfo(x.dtype).min

    def new_output(self, dtype: Any = None) -> Array:
        """An uninitialised output, in x's layout."""
        batch, _, _, channels = self.images.shape
        return new_images(self.images, (batch, *self.outputs, channels), self.data_format, dtype)

    def each(self, reduce_block: Rule, dtype: Any = None) -> Array:
        """The output, filled by `reduce_block(block)`."""
        y = self.new_output(dtype)
        pixels = nhwc(y, self.data_format)
        for block in blocks(pixels, math.prod(self.kernel) * pixels.shape[3]):
            pixels[block] = reduce_block(block)
        return y

    def counts(self) -> Array:
        """The real cells in each window, as [1, rows, columns, 1]."""
        counts = np.outer(*self._counts).astype(accumulator(self.images.dtype))
        return move(counts[None, :, :, None], device_of(self.images))

    def candidates(self, block: Block) -> Array:
        """A block's windows, padded with a value that no real cell is below."""
        return self.gather(self.images, block, self.lowest)
