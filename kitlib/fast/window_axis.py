"""Sliding windows along one axis: which window meets which cell.

Tap t of window o reads cell `o * stride + t * dilation - before`.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from kitlib.shapes.windows import WindowAxis


class Axis(WindowAxis):
    """The windows along one axis, with ways to work on some of them at a time."""

    __slots__ = ()

    def reach(self, outputs: slice) -> slice:
        """The cells that some windows span, padding included."""
        first = outputs.start * self.stride - self.before
        last = (outputs.stop - 1) * self.stride - self.before
        return slice(first, last + (self.kernel - 1) * self.dilation + 1)

    def part(self, outputs: slice, cells: slice) -> "Axis":
        """Some of the windows over some of the cells, both counted from their own start."""
        before = self.before + cells.start - outputs.start * self.stride
        size, count = cells.stop - cells.start, outputs.stop - outputs.start
        return Axis(size, self.kernel, self.stride, self.dilation, before, count)

    def touching(self, cells: slice) -> slice:
        """The windows that span any of some cells."""
        last_tap = (self.kernel - 1) * self.dilation - self.before
        reaching = slice(cells.start - last_tap, cells.stop + self.before)
        return landing(slice(0, self.outputs), self.stride, 0, reaching)[0]

    def links(self, outputs: slice, cells: slice) -> Iterator[tuple[slice, slice, slice]]:
        """(windows, taps, cells) that meet, counted from the start of the slices given.

        Each has one tap of many windows or, if that makes fewer, many taps of one window.
        """
        count = outputs.stop - outputs.start
        start = outputs.start * self.stride - self.before
        for i in range(min(self.kernel, count)):
            one = slice(i, i + 1)
            if self.kernel <= count:
                many, hit = landing(slice(0, count), self.stride, start + i * self.dilation, cells)
                link = many, one, hit
            else:
                taps = slice(0, self.kernel)
                many, hit = landing(taps, self.dilation, start + i * self.stride, cells)
                link = one, many, hit
            if many.start < many.stop:
                yield link


def landing(indices: slice, step: int, offset: int, cells: slice) -> tuple[slice, slice]:
    """The indices i for which cell `i * step + offset` is among some cells, and those cells."""
    first = max(indices.start, -((offset - cells.start) // step))
    stop = max(first, min(indices.stop, -((offset - cells.stop) // step)))
    start = first * step + offset - cells.start
    return slice(first, stop), slice(start, start + (stop - first) * step, step)


class Span(NamedTuple):
    """The cells that some windows span."""

    length: int  # with padding
    real: slice  # the part of that length that is not padding
    cells: slice  # the same cells, counted along the image
    padded: bool


@functools.lru_cache(maxsize=1024)
def span(axis: Axis, start: int, stop: int) -> Span:
    """What the windows from start to stop span."""
    reach = axis.reach(slice(start, stop))
    length = reach.stop - reach.start
    real, cells = landing(slice(0, length), 1, reach.start, slice(0, axis.size))
    return Span(length, real, cells, reach.start < 0 or reach.stop > axis.size)
