"""The batch norm layer, and the moving statistics that it keeps for inference."""

from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, common_device, device_of
from kitlib.devices.contexts import device
from kitlib.graph.dtypes import BOOL
from kitlib.graph.op import Op, find_op, no_gradient
from kitlib.graph.parameters import MANY, ONE, Inputs
from kitlib.graph.rules import Spec, check_shape, same_dtype
from kitlib.graph.sources import Variable, constant
from kitlib.graph.tensor import Tensor, mode, record
from kitlib.layers.layer import Layer
from kitlib.ops.norm import batch_norm, values_per_channel
from kitlib.shapes import attributes

_BATCH_NORM = find_op(batch_norm)
_PASS_INPUTS = Inputs(x=ONE, scale=ONE, offset=ONE, mean=ONE, variance=ONE, condition=ONE)


class BatchNorm(Layer):
    """batch_norm with a trained γ (if `scale`) and β (if `center`), which `variables` lists.

    Each training pass moves `moving_mean` and `moving_variance`: m ← decay·m + (1 − decay)·batch.
    `fused` feeds in the variance over N − 1, at the ranks where TensorFlow fuses; otherwise it is
    the variance over N. With `delay_updates`, nothing moves until `apply_updates()`.

    >>> bn = BatchNorm(decay=0.5)
    >>> y = bn(np.float32([[1], [5]]))
    >>> bn.moving_mean.numpy().tolist(), bn.moving_variance.numpy().tolist()
    ([1.5], [4.5])
    """

    _keeps_float32 = True

    def __init__(
        self,
        decay: float = 0.999,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = False,
        data_format: str = "NHWC",
        *,
        fused: bool = True,
        zero_debias_moving_mean: bool = False,
        delay_updates: bool = False,
    ) -> None:
        super().__init__(data_format)
        self._decay = attributes.number("decay", decay, most=1)
        self._epsilon = attributes.number("epsilon", epsilon)
        self._center = attributes.flag("center", center)
        self._scale = attributes.flag("scale", scale)
        self._debias = attributes.flag("zero_debias_moving_mean", zero_debias_moving_mean)
        self._delay = attributes.flag("delay_updates", delay_updates)
        self._fused_ranks = [2, 4] if attributes.flag("fused", fused) else []
        if fused and self._delay and not self._debias:
            self._fused_ranks.append(5)
        self.moving_mean: Any = None  # variables, from the first call on
        self.moving_variance: Any = None
        self._pending: dict[object, tuple[Array, Array]] = {}  # each pass's latest statistics
        self._passes: list[Tensor] = []  # the graph's passes that `apply_updates` must run first
        self._passes_are_taken = False

    def _build(self, channels: int) -> None:
        def vector(value: float) -> Variable:
            return self._variable(np.full(channels, value))

        self._gamma, self._beta = vector(1), vector(0)
        self.variables += [self._gamma] * self._scale + [self._beta] * self._center
        self.moving_mean, self.moving_variance = vector(0), vector(1)
        self._biased_mean, self._updates = vector(0), 0

    def __call__(self, x: Any, is_training: Any = True) -> Tensor:
        """Normalise x. `is_training` is a bool, or a tensor that is read each time this runs."""
        x = self._accept(x)
        may_train = isinstance(is_training, Tensor) or attributes.flag("is_training", is_training)
        if not isinstance(is_training, Tensor):
            is_training = constant(may_train)
        same_dtype(BOOL, is_training=is_training)
        check_shape("is_training", is_training.shape or (), (), "one True or False")
        this_pass = object()

        def forward(**arrays: Array) -> Array:
            y, mean, variance = batch_norm(**self._arguments(**arrays))
            self._pending.pop(this_pass, None)  # only a pass's latest run counts
            if arrays["condition"]:
                self._note(this_pass, arrays["x"], mean, variance)
            return y

        op = Op("BatchNorm/BatchNorm", _PASS_INPUTS, self._shape, forward, self._backward)
        statistics = self.moving_mean, self.moving_variance
        inputs = x, self._gamma, self._beta, *statistics, is_training
        where = common_device([("x", device_of(x)), ("the layer", self._device)])
        y = record(op, dict(zip(_PASS_INPUTS.names, inputs, strict=True)), where)
        if self._delay and may_train and y._value is None:
            if self._passes_are_taken:
                self._passes, self._passes_are_taken = [], False
            self._passes.append(y)
        return y

    def apply_updates(self) -> Tensor | None:
        """Move the statistics by the training passes that have run since they last moved.

        Under `graph_mode()`, give a tensor that runs the passes and does so when it is evaluated.
        """
        self._passes_are_taken = True
        if not mode.graph or self._channels is None:
            self._apply()
            return None

        def forward(passes: list[Array]) -> Array:
            self._apply()
            return np.array(True)

        done = Spec((), np.dtype(bool))
        op = Op("BatchNorm/Update", Inputs(passes=MANY), lambda passes: done, forward, no_gradient)
        return record(op, {"passes": list(self._passes)}, self._device)

    def _arguments(self, condition: Any, **arrays: Any) -> dict[str, Any]:
        if condition:
            arrays |= {"mean": None, "variance": None}
        return arrays | {
            "epsilon": self._epsilon,
            "is_training": None,
            "data_format": self._data_format,
        }

    def _shape(self, condition: Spec, **specs: Spec) -> Spec:
        return _BATCH_NORM.shape(**self._arguments(False, **specs))[0]

    def _backward(self, upstream: Array, **arrays: Array) -> list[Array]:
        found = _BATCH_NORM.run_backward([upstream, None, None], self._arguments(**arrays))
        return found[:3] + [arrays["mean"] * 0] * 2  # the moving statistics are not trained

    def _note(self, this_pass: object, x: Array, mean: Array, variance: Array) -> None:
        count = values_per_channel(x, self._data_format)
        if count:
            biased = variance * ((count - 1) / count)
            self._pending[this_pass] = mean, variance if x.ndim in self._fused_ranks else biased
        if not self._delay:
            self._apply()

    def _apply(self) -> None:
        pending, self._pending = self._pending, {}
        for mean, variance in pending.values():
            with device(self._device):
                self._follow(self.moving_variance, variance)
                self._follow(self._biased_mean if self._debias else self.moving_mean, mean)
                self._updates += 1
                if self._debias and self._decay < 1:
                    self.moving_mean.assign(self._biased_mean / (1 - self._decay**self._updates))

    def _follow(self, moving: Variable, batch: Array) -> None:
        moving.assign_sub((moving - batch) * (1 - self._decay))
