"""A Python function as an op."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, device_of, move, to_numpy
from kitlib.graph.arguments import as_array
from kitlib.graph.calling import call
from kitlib.graph.dtypes import as_dtype, is_inexact
from kitlib.graph.op import Op, each, like
from kitlib.graph.parameters import MANY, Inputs
from kitlib.graph.rules import Spec, check_shape, same_dtype
from kitlib.shapes import attributes


def py_func(
    f: Callable[..., Any],
    inputs: Sequence[Any],
    dtype: Any,
    shape: Any = None,
    gradient: Callable[..., Any] | None = None,
) -> Any:
    """Run `f(*inputs)` as an op. f gets NumPy copies, and must return an array of this dtype.

    For several results, `dtype` is a list, and so is `shape` if it is given.
    `gradient(upstream, *inputs)` returns a gradient for each float input.

    >>> py_func(np.cumsum, [np.float16([1, 2, 3])], "float16")
    array([1., 3., 6.], dtype=float16)
    """
    if not callable(f) or not (gradient is None or callable(gradient)):
        raise TypeError("py_func: f and gradient must be functions")
    if not isinstance(inputs, list | tuple):
        raise TypeError("py_func: inputs must be a list, with one array per argument of f")
    dtypes = [as_dtype(d) for d in each(dtype)]
    shapes = shape if isinstance(dtype, list | tuple) and shape else [shape] * len(dtypes)
    if len(shapes) != len(dtypes):
        raise ValueError(f"py_func: {len(dtypes)} dtypes need as many shapes; got {shape!r}")
    parse = attributes.optional(attributes.shape)
    specs = [Spec(parse("py_func: shape", s), d) for s, d in zip(shapes, dtypes, strict=True)]

    def forward(inputs: list[Array]) -> Any:
        result = f(*_on_host(inputs))
        results = each(result) if isinstance(dtype, list | tuple) else [result]
        return like(dtype, _checked("f", results, specs))

    def backward(upstream: Any, inputs: list[Array]) -> Any:
        assert gradient is not None
        results = gradient(like(dtype, _on_host(each(upstream))), *_on_host(inputs))
        found = _checked("gradient", each(results), [x for x in inputs if is_inexact(x)])
        return [move(y, device_of(inputs[0])) for y in found]

    op = Op("py_func", Inputs(inputs=MANY), lambda inputs: like(dtype, specs), forward)
    op.backward = gradient and backward
    device = next((device_of(x) for x in inputs if hasattr(x, "dtype")), "cpu")
    return call(op, [[as_array("py_func: each input", x, device=device) for x in inputs]], {})


def _on_host(arrays: list[Array]) -> list[np.ndarray]:
    return [to_numpy(x).copy() for x in arrays]


def _checked(who: str, results: list[Any], specs: list[Any]) -> list[np.ndarray]:
    if len(results) != len(specs):
        raise ValueError(f"{who} must return {len(specs)} arrays; got {len(results)}")
    name = f"what {who} returned"
    arrays = _on_host([as_array(name, y, s.dtype) for y, s in zip(results, specs, strict=True)])
    for y, spec in zip(arrays, specs, strict=True):
        same_dtype([spec.dtype.name], **{name: Spec(y.shape, y.dtype)})
        if spec.shape is not None:
            check_shape(name, y.shape, spec.shape, "as declared")
    return arrays
