"""What shape rules are made of. A rule sees only `.shape` and `.dtype`, never values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kitlib.graph.dtypes import name_of
from kitlib.shapes.attributes import Shape, Size
from kitlib.shapes.broadcasting import agree, compatible
from kitlib.shapes.layouts import as_nhwc, channel_axis


class Spec(NamedTuple):
    """An array without its values."""

    shape: Shape
    dtype: np.dtype


def same_dtype(allowed: Sequence[str], **inputs: Spec) -> np.dtype:
    """The one dtype that these inputs share."""
    (first, x), *others = inputs.items()
    for name, other in others:
        if other.dtype != x.dtype:
            raise TypeError(
                f"{first} is {x.dtype} and {name} is {other.dtype}, and arrays never convert "
                "silently. Convert one of them, with .astype or kl.cast."
            )
    if name_of(x.dtype) not in allowed:
        likely = "float32" if "float32" in allowed else allowed[-1]
        raise TypeError(
            f"{first} is {x.dtype}, but must be {', '.join(allowed)}. "
            f"Convert it, for example with .astype('{likely}')."
        )
    return x.dtype


def check_rank(name: str, shape: Shape, *axes: str) -> Shape:
    if len(shape) != len(axes):
        raise ValueError(
            f"{name} must have rank {len(axes)}, [{', '.join(axes)}]; got shape {shape}"
        )
    return shape


def check_shape(name: str, shape: Shape, expected: Shape, reason: str) -> None:
    if not compatible(shape, expected):
        raise ValueError(f"{name} must have shape {expected}, {reason}; got {shape}")


def image_shape(name: str, shape: Shape, data_format: str) -> Shape:
    """(batch, rows, columns, channels) of a batch of images."""
    if len(shape) != 4:
        channel = "None, None" if data_format == "NCHW" else "None, :, :, None"
        mend = {
            2: f" For one grey image, add batch and channel axes: {name}[{channel}].",
            3: f" For one image, add a batch axis: {name}[None].",
        }.get(len(shape), "")
        raise ValueError(
            f"{name} must have rank 4, [{', '.join(data_format)}]; got shape {shape}.{mend}"
        )
    return as_nhwc(shape, data_format)


def check_channels(
    name: str, shape: Shape, data_format: str, wanted: Size, who: str, mend: str = ""
) -> None:
    """Check that an array has the channels that `who` expects."""
    channels = shape[channel_axis(len(shape), data_format)]
    if agree(channels, wanted):
        return
    other = "NCHW" if data_format == "NHWC" else "NHWC"
    if shape[axis := channel_axis(len(shape), other)] == wanted:
        mend = f"It has {wanted} on axis {axis}: did you mean data_format='{other}'? {mend}"
    raise ValueError(
        f"{name} has {channels} channels (shape {shape}, read as {data_format}), "
        f"but {who} expects {wanted}. {mend}".strip()
    )


def check_axis(axis: int, rank: int, name: str = "axis") -> int:
    """The axis counted from the front."""
    if not -rank <= axis < rank:
        allowed = f"use {-rank} to {rank - 1}" if rank else "a scalar has no axes"
        raise ValueError(f"{name} {axis} is out of range for rank {rank}: {allowed}")
    return axis % rank
