"""Reverse-mode gradients: walk the graph backwards, applying each op's backward rule."""

from collections import defaultdict
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, array_module, current
from kitlib.devices.detection import load_cupy
from kitlib.graph.arguments import as_array, is_literal
from kitlib.graph.dtypes import ANY, is_inexact
from kitlib.graph.op import OPS, Op, each, no_gradient
from kitlib.graph.parameters import MANY, ONE, Inputs, Role
from kitlib.graph.rules import Spec, check_shape, same_dtype
from kitlib.graph.tensor import Call, Tensor, calls_behind, record


def gradients(ys: Any, xs: Any, grad_ys: Any = None) -> list[Tensor | None]:
    """The gradient of the sum of `ys` for each of `xs`; None where no gradient reaches one.

    `ys` and `xs` are tensors or lists of them. `grad_ys` weights each element of each y, and is
    ones by default. For complex values the result is upstream · conj(f′). First order only.

    >>> import kitlib as kl
    >>> x = kl.constant([1.0, 2.0])
    >>> gradients(x * x, x)[0].numpy()
    array([2., 4.], dtype=float32)
    """
    weights = _weights(ys, grad_ys)
    ys, xs = _tensors("ys", ys), _tensors("xs", xs)

    # Only the calls that lie between an x and a y matter.
    sources, between = set(xs), dict[Call, None]()

    def carries(x: Tensor) -> bool:
        return is_inexact(x) and (x in sources or x._call in between)

    outputs: dict[Call | None, dict[int, Tensor]] = defaultdict(dict)
    for call in calls_behind(ys):
        if call.op.backward is not no_gradient and any(map(carries, call.inputs)):
            between[call] = None

    parts: dict[Tensor, list[Tensor]] = defaultdict(list)

    def send(x: Tensor, gradient: Tensor) -> None:
        if carries(x):
            parts[x].append(gradient._to_device(x.device))
            outputs[x._call][x._index] = x

    def total(x: Tensor | None) -> Tensor | None:
        if x is None or x not in parts:
            return None
        if len(parts[x]) > 1:
            parts[x] = [record(OPS["accumulate_n"], {"values": parts[x]}, x.device)]
        return parts[x][0]

    for y, weight in zip(ys, weights, strict=True):
        weight = None if weight is None else as_array("gradients: grad_ys", weight, y.dtype)
        send(y, record(_SEED, {"y": y, "grad_ys": weight}, y.device))
    for call in reversed(between):
        if call in outputs:
            upstream = [total(outputs[call].get(i)) for i in range(len(call.outputs))]
            floats = filter(is_inexact, call.inputs)
            for x, gradient in zip(floats, _backward(call, upstream), strict=True):
                send(x, gradient)
    return [total(x) for x in xs]


def _tensors(name: str, value: Any) -> list[Tensor]:
    for x in each(value):
        if not isinstance(x, Tensor):
            raise TypeError(
                f"gradients: {name} must be tensors; got {type(x).__name__}. An array does not "
                "remember how it was made: start from kl.constant(x) or kl.Variable(x)."
            )
    return each(value)


def _weights(ys: Any, grad_ys: Any) -> list[Any]:
    count = len(each(ys))
    if grad_ys is None:
        return [None] * count
    first = each(grad_ys)[0] if len(each(grad_ys)) == 1 else 0
    if isinstance(ys, Tensor) and first is not None and is_literal(first):
        return [grad_ys]  # the numbers of one weight, not a list of weights
    if len(each(grad_ys)) != count:
        raise ValueError(f"gradients: {count} ys need as many grad_ys; got {len(each(grad_ys))}")
    return each(grad_ys)


def _seed_shape(y: Spec, grad_ys: Spec | None) -> Spec:
    if grad_ys is not None:
        same_dtype(ANY, **{"gradients: y": y, "grad_ys": grad_ys})
        check_shape("gradients: grad_ys", grad_ys.shape, y.shape, "that of its y")
    return Spec(y.shape, y.dtype)


_SEED = Op(
    "grad_ys",
    Inputs(y=ONE, grad_ys=Role(optional=True)),
    _seed_shape,
    lambda y, grad_ys: array_module(y).ones_like(y) if grad_ys is None else grad_ys,
    listed=False,
)


def _backward(call: Call, upstream: list[Tensor | None]) -> list[Tensor]:
    """Add a call's backward rule to the graph, as an op of its own."""
    if call.op.backward is None:
        raise NotImplementedError(
            f"gradients: {call.name} has no gradient rule. Gradients are first order only, and "
            "py_func needs gradient=. To go on without it, cut the path with kl.constant."
        )

    def shape(given: list[Spec], inputs: list[Spec]) -> list[Spec]:
        return [Spec(x.shape, x.dtype) for x in inputs if is_inexact(x)]

    def forward(given: list[Array], inputs: list[Array]) -> list[Array]:
        return call.op.run_backward(given, call.op.inputs.replace(call.arguments, inputs))

    op = Op(f"gradients/{call.name}", _LISTS, shape, forward, listed=call.op.listed)
    given = [_zeros(call, i) if tensor is None else tensor for i, tensor in enumerate(upstream)]
    return record(op, {"given": given, "inputs": call.inputs}, call.device)


def _zeros(call: Call, index: int) -> Tensor:
    """The gradient of an output that nothing uses. Its shape may be known only once it has run."""
    spec = call.outputs[index]
    if spec.shape is None or None in spec.shape:
        return record(_ZEROS, {"y": Tensor(spec, call.device, None, call, index)}, call.device)
    xp = np if call.device == "cpu" else load_cupy()
    with current(call.device):
        return Tensor(spec, call.device, xp.zeros(spec.shape, spec.dtype))


_LISTS = Inputs(given=MANY, inputs=MANY)
_ZEROS = Op(
    "zeros",
    Inputs(y=ONE),
    lambda y: Spec(y.shape, y.dtype),
    lambda y: array_module(y).zeros_like(y),
    listed=False,
)
