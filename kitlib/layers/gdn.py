"""The GDN layer, which keeps its parameters positive however they are trained."""

import math
from contextlib import nullcontext
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.calling import call
from kitlib.graph.op import Op
from kitlib.graph.parameters import ONE, Inputs
from kitlib.graph.rules import Spec
from kitlib.graph.tensor import Tensor, graph_mode
from kitlib.layers.layer import Layer, named
from kitlib.ops.conversions import cast
from kitlib.ops.norm import gdn
from kitlib.shapes import attributes

_PEDESTAL = 2.0**-36  # keeps a stored 0 off the point where the square's gradient vanishes
_LEAST_BETA = 1e-6


def _lower_bound_backward(upstream: Array, x: Array, bound: float) -> Array:
    """Below the bound, only a gradient that would lift x passes."""
    return array_module(x).where((x >= bound) | (upstream < 0), upstream, 0)


_LOWER_BOUND = Op(
    "GDN/LowerBound",
    Inputs(x=ONE),
    lambda x, bound: Spec(x.shape, x.dtype),
    lambda x, bound: array_module(x).maximum(x, bound),
    _lower_bound_backward,
)


class GDN(Layer):
    """gdn with a trained β and γ, which start as 1 and 0.1·I.

    `variables` holds their square roots: a stored v stands for max(v, bound)² − 2⁻³⁶.

    >>> GDN()(np.float32([[[3.0]]])).numpy().round(3)
    array([[[2.176]]], dtype=float32)
    """

    _keeps_float32 = True

    def __init__(self, inverse: bool = False, data_format: str = "NHWC") -> None:
        super().__init__(data_format)
        self._inverse = attributes.flag("inverse", inverse)

    def _build(self, channels: int) -> None:
        for value in (np.ones(channels), 0.1 * np.eye(channels)):
            self.variables.append(self._variable(np.sqrt(value + _PEDESTAL)))

    def __call__(self, x: Any) -> Tensor:
        x = self._accept(x)
        parameters = []
        # If x waits for `evaluate`, so must β and γ, or they would keep today's values for good.
        with graph_mode() if isinstance(x, Tensor) and x._value is None else nullcontext():
            for stored, least in zip(self.variables, (_LEAST_BETA, 0), strict=True):
                root = call(_LOWER_BOUND, (stored, math.sqrt(least + _PEDESTAL)), {})
                parameters.append(cast(root * root - _PEDESTAL, x.dtype))
        beta, gamma = parameters
        return named("GDN/GDN", gdn(x, beta, gamma, self._inverse, self._data_format))
