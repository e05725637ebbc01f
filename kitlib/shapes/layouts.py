"""Where the batch, row, column and channel axes stand in each layout."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")

NHWC_TO_NCHW = (0, 3, 1, 2)
NCHW_TO_NHWC = (0, 2, 3, 1)


def channel_axis(rank: int, data_format: str) -> int:
    """NCHW means axis 1 at any rank, and NHWC the last."""
    return 1 if data_format == "NCHW" else rank - 1


def as_nhwc(shape: Sequence[T], data_format: str) -> tuple[T, ...]:
    """(batch, rows, columns, channels) from a shape in either layout."""
    return tuple(shape[axis] for axis in NCHW_TO_NHWC) if data_format == "NCHW" else tuple(shape)


def from_nhwc(shape: Sequence[T], data_format: str) -> tuple[T, ...]:
    """(batch, rows, columns, channels) put in the layout's order."""
    return tuple(shape[axis] for axis in NHWC_TO_NCHW) if data_format == "NCHW" else tuple(shape)
