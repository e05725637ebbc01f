"""Compute the values of a graph's tensors."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from kitlib.devices.arrays import Array, current, device_of, move, on_gpu
from kitlib.devices.contexts import setting, settings
from kitlib.devices.nests import map_nest
from kitlib.graph.arguments import as_array
from kitlib.graph.op import each, name_the_op
from kitlib.graph.rules import check_shape, same_dtype
from kitlib.graph.sparse_tensor import SparseTensor
from kitlib.graph.tensor import Call, Tensor, calls_behind, mode


def evaluate(fetches: Any, feed: Mapping[Tensor, Any] | None = None) -> Any:
    """The values of a tensor, or of lists, tuples and dicts of them, as arrays.

    `feed` gives each placeholder that is needed its value. Each op runs once, in the order in
    which it was made. Reading a variable gives the value that it had when `evaluate` was called.

    >>> import kitlib as kl
    >>> x = kl.placeholder("float32", (None,))
    >>> evaluate({"twice": x * 2}, feed={x: [1, 2, 3]})
    {'twice': array([2., 4., 6.], dtype=float32)}
    """
    if not (feed is None or isinstance(feed, Mapping)):
        raise TypeError(f"evaluate: feed must be a dict, {{placeholder: value}}; got {feed!r:.60}")
    wanted: list[Tensor] = []
    _map_tensors(wanted.append, fetches)
    calls = calls_behind(wanted, follow=lambda tensor: tensor._value is None)
    needed = wanted + [x for call in calls for x in call.inputs]

    values: dict[Any, Array] = {x: _fed(x, value) for x, value in (feed or {}).items()}
    values |= {_key(x): x._value for x in needed if x._value is not None}
    for x in needed:
        if x._call is None and _key(x) not in values:
            raise ValueError(f"evaluate: {x!r} is needed: give its value in feed={{x: value}}")

    uses = Counter(map(_key, needed))
    with setting(mode, "graph", False), setting(settings, "device", None):
        for call in calls:
            results = _run(call, [values[_key(x)] for x in call.inputs])
            values.update({(call, i): y for i, y in enumerate(results) if uses[call, i]})
            for key in map(_key, call.inputs):
                uses[key] -= 1
                if not uses[key]:
                    del values[key]  # a long chain holds only the arrays that are still needed

    def value_of(x: Tensor) -> Array:
        with current(x.device):
            return values[_key(x)].copy()

    return _map_tensors(value_of, fetches)


def _map_tensors(change: Callable[[Tensor], Any], nest: Any) -> Any:
    """The nest with `change(tensor)` in place of each tensor. Other leaves stay as they are."""

    def visit(x: Any) -> Any:
        if isinstance(x, SparseTensor):
            x = copy.copy(x)
            x.indices, x.values = _map_tensors(change, (x.indices, x.values))
        return change(x) if isinstance(x, Tensor) else x

    return map_nest(visit, nest)


def _key(x: Tensor) -> Any:
    return x if x._call is None else (x._call, x._index)


def _run(call: Call, arrays: list[Array]) -> list[Array]:
    try:
        return each(call.op.run(call.op.inputs.replace(call.arguments, arrays), call.device))
    except Exception as error:
        name_the_op(error, call.name)
        raise


def _fed(x: Any, value: Any) -> Array:
    if not isinstance(x, Tensor) or x.name != "placeholder":
        raise ValueError(f"evaluate: only a placeholder can be fed; got {x!r:.80}")
    name = f"evaluate: the value fed to {x!r}"
    value = as_array(name, value, x.dtype)
    if isinstance(value, Tensor):
        value = value._copy_of_value()
    same_dtype([x.dtype.name], **{name: value})
    if x.shape is not None:
        check_shape(name, value.shape, x.shape, "that of the placeholder")
    if on_gpu(value) and x.device == "cpu":
        raise ValueError(
            f"{name} is on {device_of(value)}, but the placeholder is on the CPU. "
            "Build the graph inside `with kl.device(...)`."
        )
    return move(value, x.device)
