"""What every layer does: make its variables at the first call, to suit that input."""

from typing import Any

import numpy as np

from kitlib.devices.arrays import common_device, device_of, move
from kitlib.graph.arguments import as_array
from kitlib.graph.dtypes import FLOAT, accumulator
from kitlib.graph.rules import check_channels, same_dtype
from kitlib.graph.sources import Variable
from kitlib.graph.tensor import Tensor
from kitlib.shapes import attributes
from kitlib.shapes.layouts import channel_axis


class Layer:
    """`variables` lists what training should change. It is empty until the first call."""

    _ranks: tuple[int, ...] = (2, 3, 4, 5)
    _keeps_float32 = False  # whether the variables are float32 beside a half-precision input

    def __init__(self, data_format: str) -> None:
        self.variables: list[Variable] = []
        self._data_format = attributes.layout("data_format", data_format)
        self._channels: int | None = None

    def _build(self, channels: int) -> None:
        raise NotImplementedError

    def _variable(self, value: np.ndarray) -> Variable:
        return Variable(move(value.astype(self._dtype), self._device))

    def _accept(self, x: Any) -> Any:
        """x, checked. The first one decides the variables' sizes, dtype and device."""
        name = f"{type(self).__name__}: x"
        x = as_array(name, x)
        same_dtype(FLOAT, **{name: x})
        if x.shape is None or len(x.shape) not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueError(f"{name} must have rank {ranks}, batch first; got shape {x.shape}")
        channels = x.shape[channel_axis(len(x.shape), self._data_format)]
        if channels is None:
            raise ValueError(f"{name} must have a known number of channels; got shape {x.shape}")
        dtype = accumulator(x.dtype) if self._keeps_float32 else x.dtype
        if self._channels is None:
            self._dtype = dtype
            self._device = common_device([("x", device_of(x))])
            self._build(channels)
            self._channels = channels
        check_channels(name, x.shape, self._data_format, self._channels, "this layer")
        if dtype != self._dtype:
            raise TypeError(
                f"{name} is {x.dtype}, but this layer was built for {self._dtype} at its first "
                "call. Convert x with kl.cast, or make a new layer."
            )
        return x


def named(name: str, tensor: Tensor) -> Tensor:
    """Name the op that made a tensor."""
    assert tensor._call is not None
    tensor._call.name = name
    return tensor
