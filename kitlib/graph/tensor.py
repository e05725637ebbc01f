"""Tensors: arrays that remember which op made them, so that a graph can be walked."""

import itertools
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, current, move, to_numpy
from kitlib.devices.contexts import setting, settings
from kitlib.graph.op import OPS, Op, each, like
from kitlib.graph.parameters import ONE, Arguments, Inputs
from kitlib.graph.rules import Spec


class _Mode(threading.local):
    graph: bool = False


mode = _Mode()


def graph_mode() -> AbstractContextManager[None]:
    """Inside this block, ops on tensors work out shapes only; `evaluate` computes the values."""
    return setting(mode, "graph", True)


@dataclass(eq=False, slots=True)
class Call:
    """One use of an op. The tensors that it returns share this record."""

    op: Op
    arguments: Arguments
    inputs: list["Tensor"]  # the tensors among the arguments, in order
    outputs: list[Spec]
    device: str
    name: str
    # A call is made after those that feed it, so sorting by this gives an order to run them in.
    serial: int = field(default_factory=itertools.count().__next__)


def _operator(name: str, swap: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        return OPS[name].function(*(operands[::-1] if swap else operands))

    return method


class Tensor:
    """A node of a graph. Make one with `constant`, `Variable` or `placeholder`.

    Eagerly it holds its value. Under `graph_mode()`, or downstream of a placeholder, it holds only
    its `shape` (None for an unknown size), `dtype`, `device` and `name` until it is evaluated.
    """

    __slots__ = ("__weakref__", "_call", "_index", "_value", "device", "dtype", "shape")
    __array_ufunc__ = None  # makes `array + tensor` call `tensor.__radd__`

    def __init__(
        self, spec: Spec, device: str, value: Any = None, call: Call | None = None, index: int = 0
    ) -> None:
        self.shape, self.dtype, self.device = spec.shape, spec.dtype, device
        self._value, self._call, self._index = value, call, index

    @property
    def name(self) -> str:
        """The name of the op that made this tensor."""
        if self._call is not None:
            return self._call.name
        return "placeholder" if self._value is None else "constant"

    @property
    def ndim(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    def numpy(self) -> np.ndarray:
        """A copy of the value as a NumPy array."""
        return to_numpy(self._copy_of_value())

    def ops_by_device(self) -> dict[str, list[str]]:
        """The names of the ops that lead to this tensor, in order, for each device."""
        listing: dict[str, list[str]] = {}
        for call in calls_behind([self]):
            if call.op.listed:
                listing.setdefault(call.device, []).append(call.name)
        return listing

    def _to_device(self, device: str) -> "Tensor":
        return self if device == self.device else _copy_to(self, device)

    def _copy_of_value(self) -> Array:
        if self._value is None:
            raise ValueError(f"{self!r} has no value yet: compute it with kl.evaluate")
        with current(self.device):
            return self._value.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy().item())

    def __int__(self) -> int:
        return int(self.numpy().item())

    def __format__(self, spec: str) -> str:
        return format(self.numpy().item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        about = f"{self.name}, shape={self.shape}, dtype={self.dtype}"
        if self._value is None:
            return f"<{type(self).__name__} {about}>"
        values = np.array2string(self.numpy(), separator=", ", threshold=50)
        return f"<{type(self).__name__} {about}:{chr(10) if len(self.shape) > 1 else ' '}{values}>"

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swap=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swap=True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", swap=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", swap=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", swap=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", swap=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", swap=True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", swap=True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", swap=True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", swap=True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __neg__, __abs__, __invert__ = _operator("negative"), _operator("abs"), _operator("invert")


def calls_behind(
    tensors: Iterable[Tensor], follow: Callable[[Tensor], bool] = lambda tensor: True
) -> list[Call]:
    """The calls that lead to some tensors, each after those that feed it. It does not recurse."""
    found: set[Call] = set()
    waiting = list(tensors)
    while waiting:
        tensor = waiting.pop()
        if tensor._call is not None and tensor._call not in found and follow(tensor):
            found.add(tensor._call)
            waiting.extend(tensor._call.inputs)
    return sorted(found, key=lambda call: call.serial)


def record(op: Op, arguments: Arguments, device: str) -> Any:
    """Add a call to the graph, and give its tensors. It runs now, or waits for `evaluate`."""
    waits = mode.graph or any(
        isinstance(x, Tensor) and x._value is None for _, x in op.inputs.named(arguments)
    )
    if op is not _COPY:
        arguments = op.inputs.map(lambda _, x: _as_input(x, device, waits), arguments)
    if waits:
        result = _static_shape(op, arguments)
        specs, values = each(result), [None] * len(each(result))
    else:
        with setting(settings, "device", None):  # the ops that this op calls stay with it
            result = op.run(op.inputs.map(lambda _, x: x._value, arguments), device)
        specs, values = [Spec(x.shape, x.dtype) for x in each(result)], each(result)
    inputs = [x for _, x in op.inputs.named(arguments)]
    call = Call(op, arguments, inputs, specs, device, op.name)
    return like(result, [Tensor(s, device, values[i], call, i) for i, s in enumerate(specs)])


def _static_shape(op: Op, arguments: Arguments) -> Any:
    """The shape rule's answer. If an input's rank is unknown, so are the outputs' ranks."""
    inputs = [x for _, x in op.inputs.named(arguments)]
    unknown = sum(x.shape is None for x in inputs)
    if not unknown:
        return op.shape(**arguments)
    for ranks in itertools.product(range(6), repeat=min(unknown, 2)):  # any that gives a dtype
        guesses = itertools.chain(ranks, itertools.repeat(ranks[-1]))
        specs = [Spec((None,) * next(guesses), x.dtype) if x.shape is None else x for x in inputs]
        with suppress(ValueError):
            result = op.shape(**op.inputs.replace(arguments, specs))
            return like(result, [spec._replace(shape=None) for spec in each(result)])
    raise ValueError("no rank fits an input whose shape is unknown: give it a shape")


def _as_input(x: Any, device: str, waits: bool) -> Tensor:
    """x as a tensor on the device, with a value that cannot change before a gradient needs it."""
    if not isinstance(x, Tensor):
        with current(device):
            return Tensor(Spec(x.shape, x.dtype), device, move(x, device).copy())
    is_variable = type(x) is not Tensor
    if x.device == device and (waits or not is_variable):
        return x
    with setting(mode, "graph", waits):  # a graph copies a variable afresh on each run
        return _copy_to(x, device)


def _copy_to(x: Tensor, device: str) -> Tensor:
    """A tensor with x's present value, on a device. Gradients flow back through it."""
    return record(_COPY, {"x": x, "device": device}, device)


_COPY = Op(
    "copy",
    Inputs(x=ONE),
    lambda x, device: Spec(x.shape, x.dtype),
    lambda x, device: move(x, device),
    lambda upstream, x, device: upstream,
    listed=False,
)
