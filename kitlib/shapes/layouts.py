"""Where the batch, row, column and channel axes stand in each layout."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")

NHWC_TO_NCHW = (0, 3, 1, 2)
NCHW_TO_NHWC = (0, 2, 3, 1)


def channels_come_first(data_format: str) -> bool:
    return data_format.startswith("NC")


def channel_axis(rank: int, data_format: str) -> int:
    """NCHW means axis 1 at any rank, and NHWC the last."""
    return 1 if channels_come_first(data_format) else rank - 1


def as_nhwc(shape: Sequence[T], data_format: str) -> tuple[T, ...]:
    """(batch, *spatial sizes, channels) from a shape in either layout."""
    return (shape[0], *shape[2:], shape[1]) if channels_come_first(data_format) else tuple(shape)


def from_nhwc(shape: Sequence[T], data_format: str) -> tuple[T, ...]:
    """(batch, *spatial sizes, channels) put in the layout's order."""
    return (shape[0], shape[-1], *shape[1:-1]) if channels_come_first(data_format) else tuple(shape)
