"""The passes of batch norm, and GDN.

The CPU works on tiles that stay in its cache from one step to the next. A GPU makes each pass with
one kernel. Both see x as [outer, channels, inner], where inner is 1 if the channels are last.
"""

import itertools
import math
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, array_module, on_gpu
from kitlib.devices.kernels import Kernel
from kitlib.devices.threads import in_parallel, sum_in_parallel
from kitlib.graph.dtypes import FLOAT, accumulator, name_of, widen
from kitlib.ops.fast.shortcuts import aligned, large_on_cpu, pieces, slices
from kitlib.shapes.layouts import channel_axis

_lane_sums = Kernel(__file__, "lane_sums", FLOAT)
_normalise = Kernel(__file__, "normalise", FLOAT)

DEPTH = 16  # terms that the CPU adds in x's own precision, before going on in double
WIDTH = 8192  # values in a row of memory, from which NumPy broadcasts without copying
LONG_PLANE = 512
THREADS = 2**18  # enough to fill a large GPU


def _applies(x: Array) -> bool:
    return (large_on_cpu(x) and name_of(x.dtype) in FLOAT) or (_normalise.serves(x) and x.size > 0)


def _three_axes(x: Array, data_format: str) -> Array:
    axis = channel_axis(x.ndim, data_format)
    return x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1)


class Tiles:
    """x as tiles of [rows, copies, channels, inner]. Short rows are joined, `copies` at a time."""

    def __init__(self, x: Array) -> None:
        self.outer, self.channels, self.inner = x.shape
        self.copies = min(-(-WIDTH // (self.channels * self.inner)), self.outer)

    def of(self, x: Array) -> list[tuple[Array, slice]]:
        """Each tile of an array of x's shape, with the channels that it holds."""
        whole = self.outer - self.outer % self.copies
        joined = x[:whole].reshape(-1, self.copies, self.channels, self.inner)
        depth = min(DEPTH, len(joined)) * self.copies
        parts = itertools.product(
            slices(len(joined), DEPTH),
            pieces(self.channels, depth * self.inner),
            pieces(self.inner, depth),
        )
        tiles = [(joined[rows, :, some, cells], some) for rows, some, cells in parts]
        return [*tiles, (x[None, whole:], slice(None))] if whole < self.outer else tiles

    def spread(self, vector: Array) -> Array:
        """A vector as [copies, channels, inner], written out unless planes are long."""
        inner = 1 if self.inner >= LONG_PLANE else self.inner
        return np.broadcast_to(widen(vector)[:, None], (self.copies, self.channels, inner)).copy()


def sums(x: Array, data_format: str) -> Array | None:
    return squares(x, None, data_format)


def squares(x: Array, mean: Array | None, data_format: str) -> Array | None:
    """Each channel's sum of (x − mean)², or with no mean, of x."""
    if not _applies(x):
        return None
    x, dtype = _three_axes(x, data_format), accumulator(x.dtype)
    if on_gpu(x):
        return _sums_with_kernel(x, mean).astype(dtype)
    tiles = Tiles(x)
    means = None if mean is None else tiles.spread(mean)

    def share(part: tuple[Array, slice]) -> Array:
        (tile, some), result = part, np.zeros(tiles.channels)
        if means is None:
            short = widen(tile).sum(0)
        else:
            centred = aligned(tile.shape, dtype)
            np.subtract(widen(tile), means[: tile.shape[1], some, : tile.shape[3]], out=centred)
            short = np.einsum("rcki,rcki->cki", centred, centred)
        result[some] = short.astype("float64").sum((0, 2))
        return result

    with np.errstate():  # which also puts the buffer's size back
        np.setbufsize(LONG_PLANE)
        found = sum_in_parallel(share, tiles.of(x), x, 8 * tiles.channels)
    return found.astype(dtype) if np.isfinite(found).all() else None  # a short sum can overflow


def _sums_with_kernel(x: Array, mean: Array | None) -> Array:
    """Many threads share each channel. Their sums are then added in a fixed order."""
    xp, (outer, channels, inner) = array_module(x), x.shape
    lanes = max(min(THREADS // channels, outer * inner // DEPTH), 1)
    across = min(lanes, inner)
    partial = xp.empty((min(lanes // across, outer), channels, across), "float64")
    centre = xp.empty(0, accumulator(x.dtype)) if mean is None else mean
    _lane_sums(partial.size, x, centre, partial)
    return partial.sum(axis=(0, 2))


def normalised(x: Array, mean: Array, gain: Array, offset: Array, data_format: str) -> Array | None:
    if not _applies(x):
        return None
    y = aligned(x.shape, x.dtype, x)
    source, target = _three_axes(x, data_format), _three_axes(y, data_format)
    if on_gpu(x):
        _normalise(x.size, source, mean, gain, widen(offset), target)
        return y
    tiles = Tiles(source)
    vectors = [tiles.spread(vector) for vector in (mean, gain, offset)]

    def compute(part: Any) -> None:
        (tile, some), (out, _) = part
        means, gains, offsets = (v[: tile.shape[1], some, : tile.shape[3]] for v in vectors)
        wide = np.subtract(widen(tile), means, out=out if out.dtype == means.dtype else None)
        wide *= gains
        np.add(wide, offsets, out=out, casting="unsafe")

    with np.errstate():
        np.setbufsize(LONG_PLANE)
        in_parallel(compute, zip(tiles.of(source), tiles.of(target), strict=True), x)
    return y


def gdn(x: Array, beta: Array, gamma: Array, inverse: bool, data_format: str) -> Array | None:
    if not large_on_cpu(x):
        return None
    y, beta, gamma = np.empty(x.shape, x.dtype), widen(beta), widen(gamma)
    source, target = _three_axes(x, data_format), _three_axes(y, data_format)
    outer, channels, inner = source.shape
    if 1 < inner < DEPTH:
        return None

    def compute(part: tuple[slice, slice]) -> None:
        tile = widen(source[part[0], :, part[1]])
        squared = tile * tile
        norm = (squared[..., 0] @ gamma)[..., None] if inner == 1 else gamma.T @ squared
        norm += beta[:, None]
        combine = np.multiply if inverse else np.divide
        combine(tile, np.sqrt(norm, out=norm), out=target[part[0], :, part[1]], casting="unsafe")

    size = min(channels, 256)  # with more, the product needs many pixels to be at full speed
    parts = itertools.product(pieces(outer, size * inner), pieces(inner, size))
    in_parallel(compute, parts, x, uses_blas=True)
    return y
