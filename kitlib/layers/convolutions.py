"""Convolution layers: a convolution, a bias and an activation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kitlib.graph.tensor import Tensor
from kitlib.layers.layer import Layer, named
from kitlib.ops.channels import bias_add
from kitlib.ops.conv import conv2d, conv2d_transpose
from kitlib.ops.unary import relu
from kitlib.shapes import attributes


class Conv2D(Layer):
    """activation(conv2d(x, weights) + biases). `variables` is [weights, biases].

    Weights start Glorot-uniform, drawn from `seed`, and biases at zero.

    >>> y = Conv2D(8, 3, strides=2)(np.ones((1, 6, 6, 3), "float32"))
    >>> y.name, y.shape
    ('Conv/Relu', (1, 3, 3, 8))
    """

    _ranks = (4,)
    _transposed = False

    def __init__(
        self,
        filters: int,
        kernel_size: int | Sequence[int],
        strides: int | Sequence[int] = 1,
        padding: Any = "SAME",
        data_format: str = "NHWC",
        *,
        dilations: int | Sequence[int] = 1,
        activation: Callable[[Tensor], Tensor] | None = relu,
        use_bias: bool = True,
        seed: int | None = None,
    ) -> None:
        super().__init__(data_format)
        layout = self._data_format
        self._filters = attributes.positive("filters", filters)
        self._kernel_size = attributes.steps("kernel_size", kernel_size, layout)
        self._geometry: dict[str, Any] = {
            "strides": attributes.steps("strides", strides, layout),
            "padding": attributes.padding("padding", padding, layout),
            "dilations": attributes.steps("dilations", dilations, layout),
            "data_format": layout,
        }
        if max(self._geometry["strides"]) > 1 and max(self._geometry["dilations"]) > 1:
            raise ValueError(
                f"a layer takes strides or dilations above 1, not both; got {strides} and "
                f"{dilations}. kl.conv2d takes both."
            )
        if not (activation is None or callable(activation)):
            raise TypeError(f"activation must be a function, like kl.relu, or None: {activation!r}")
        self._activation = activation
        self._use_bias = attributes.flag("use_bias", use_bias)
        self._random = np.random.default_rng(attributes.size("seed", seed))

    def _build(self, channels: int) -> None:
        ends = (self._filters, channels) if self._transposed else (channels, self._filters)
        limit = math.sqrt(6 / (math.prod(self._kernel_size) * sum(ends)))
        weights = self._random.uniform(-limit, limit, self._kernel_size + ends)
        self.variables.append(self._variable(weights))
        if self._use_bias:
            self.variables.append(self._variable(np.zeros(self._filters)))

    def __call__(self, x: Any) -> Tensor:
        x = self._accept(x)
        scope, step, convolve = (
            ("Conv2d_transpose", "conv2d_transpose", conv2d_transpose)
            if self._transposed
            else ("Conv", "Conv2D", conv2d)
        )
        y = named(f"{scope}/{step}", convolve(x, self.variables[0], **self._geometry))
        if self._use_bias:
            y = named(f"{scope}/BiasAdd", bias_add(y, self.variables[1], self._data_format))
        if self._activation is None or (activated := self._activation(y)) is y:
            return y
        if not isinstance(activated, Tensor) or activated._call is None:
            raise TypeError("activation must return a tensor, made from its input by kl ops")
        return named(f"{scope}/{activated.name.title().replace('_', '')}", activated)


class Conv2DTranspose(Conv2D):
    """Like Conv2D, with conv2d_transpose: its weights are [rows, columns, filters, in channels].

    >>> y = Conv2DTranspose(8, 3, strides=2)(np.ones((1, 6, 6, 3), "float32"))
    >>> y.name, y.shape
    ('Conv2d_transpose/Relu', (1, 12, 12, 8))
    """

    _transposed = True
