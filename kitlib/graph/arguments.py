"""An op's arguments: which of them are arrays, and how each reaches its canonical form."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from kitlib.devices.arrays import device_of, move, on_gpu
from kitlib.graph.dtypes import ANY, accumulator, from_literal, name_of
from kitlib.graph.sparse_tensor import SparseTensor
from kitlib.graph.tensor import Tensor
from kitlib.shapes import attributes

Arguments: TypeAlias = dict[str, Any]

# Inputs whose dtype has nothing to do with the others', and the dtype of a list given for one.
_OWN_DTYPE = {"indices": "int64", "labels": "int64", "condition": "bool"}
# Batch norm's parameters, which are float32 beside half-precision images.
_NEVER_HALF = ("scale", "offset", "mean", "variance")


class Inputs:
    """The names of an op's array parameters.

    "*values" marks a list of arrays, "mean?" one that may be None, and "a!" a SparseTensor.
    """

    def __init__(self, marked: Sequence[str]) -> None:
        self.names = [name.strip("*?!") for name in marked]
        self.lists = {name[1:] for name in marked if name[0] == "*"}
        self.optional = {name[:-1] for name in marked if name[-1] == "?"}
        self.sparse = {name[:-1] for name in marked if name[-1] == "!"}

    def map(self, change: Callable[[str, Any], Any], arguments: Arguments) -> Arguments:
        """The arguments with `change(name, array)` in place of each array."""
        changed = dict(arguments)
        for name in self.names:
            value = arguments[name]
            if name in self.lists:
                changed[name] = [change(f"{name}[{i}]", x) for i, x in enumerate(value)]
            elif name in self.sparse:
                changed[name] = sparse = copy.copy(value)
                sparse.indices = change("indices", value.indices)
                sparse.values = change(name, value.values)
            elif value is not None or name not in self.optional:
                changed[name] = change(name, value)
        return changed

    def named(self, arguments: Arguments) -> list[tuple[str, Any]]:
        """Each array with its name, in order."""
        found: list[tuple[str, Any]] = []
        self.map(lambda name, x: found.append((name, x)), arguments)
        return found

    def replace(self, arguments: Arguments, arrays: Sequence[Any]) -> Arguments:
        """The arguments with other arrays, given in order."""
        remaining = iter(arrays)
        return self.map(lambda name, x: next(remaining), arguments)


def canonical(arguments: Mapping[str, Any], parsers: Mapping[str, attributes.Parser]) -> Arguments:
    """The arguments with each attribute checked and in its one form."""
    parsed = dict(arguments)
    layout = "NHWC"
    if "data_format" in parsed:
        layout = parsed["data_format"] = attributes.data_format(parsed["data_format"])
    for name, value in arguments.items():
        if name in parsers:
            parsed[name] = parsers[name](name, value)
        elif name in ("strides", "dilations", "ksize"):
            parsed[name] = attributes.pair(name, value, layout)
        elif name == "padding":
            parsed[name] = attributes.padding(value, layout)
    return parsed


def is_literal(x: Any) -> bool:
    """Whether x is made of Python numbers, which have no dtype or device of their own."""
    return not hasattr(x, "dtype")


def as_array(name: str, x: Any, dtype: np.dtype | None = None, device: str = "cpu") -> Any:
    """x as an array or a tensor. Python numbers take the dtype and the device given."""
    if isinstance(x, list | tuple) and any(isinstance(item, Tensor) for item in x):
        raise TypeError(f"{name} is a list that holds tensors: join them with kl.stack")
    if is_literal(x):
        return move(from_literal(name, x, dtype), device)
    if not (isinstance(x, Tensor) or on_gpu(x)):
        x = np.asarray(x)
        if not x.dtype.isnative:
            x = x.astype(x.dtype.newbyteorder())
    if name_of(x.dtype) not in ANY:
        raise TypeError(f"{name} must hold numbers; got dtype {x.dtype}")
    return x


def as_arrays(inputs: Inputs, arguments: Arguments) -> Arguments:
    """The arguments with every input an array or a tensor."""
    for name in inputs.lists:
        if not isinstance(arguments[name], list | tuple):
            kind = type(arguments[name]).__name__
            raise TypeError(f"{name} must be a list of arrays; got {kind}")
    for name in inputs.sparse:
        if not isinstance(arguments[name], SparseTensor):
            kind = type(arguments[name]).__name__
            raise TypeError(f"{name} must be a kl.SparseTensor; got {kind}")
    arguments = inputs.map(lambda name, x: x if is_literal(x) else as_array(name, x), arguments)
    named = inputs.named(arguments)
    if not any(is_literal(x) for _, x in named):
        return arguments

    device = next((device_of(x) for _, x in named if not is_literal(x)), "cpu")
    operands = [(name, x) for name, x in named if name not in _OWN_DTYPE]
    # With no array to follow, the widest of the literals decides: add(1, 2.5) is float32.
    dtypes = [x.dtype for _, x in operands if not is_literal(x)] or sorted(
        (as_array(name, x).dtype for name, x in operands),
        key=lambda dtype: ("cfVuib".index(dtype.kind), -dtype.itemsize),
    )

    def convert(name: str, x: Any) -> Any:
        if _OWN_DTYPE.get(name) == "int64" and as_array(name, x).dtype == bool:
            return as_array(name, x, None, device)  # a mask is not indices: let the op refuse it
        dtype = np.dtype(_OWN_DTYPE[name]) if name in _OWN_DTYPE else dtypes[0]
        return as_array(name, x, accumulator(dtype) if name in _NEVER_HALF else dtype, device)

    return inputs.map(convert, arguments)
