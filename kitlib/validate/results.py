"""Turn whatever an implementation returned into NumPy arrays."""

from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, on_gpu, to_numpy
from kitlib.graph.dtypes import ANY, as_dtype, name_of
from kitlib.graph.rules import Spec


class Unusable(TypeError):
    """What was returned is not the arrays that were asked for."""


def to_host(x: Any) -> Array:
    """A NumPy copy of an array of any library, through `__array__` or DLPack."""
    if hasattr(x, "resolve_conj"):  # PyTorch's tensors refuse both ways in several states
        x = x.detach().cpu().resolve_conj().resolve_neg()
        if str(x.dtype).endswith("bfloat16"):
            return x.float().numpy().astype(as_dtype("bfloat16"))
    if on_gpu(x):
        return to_numpy(x)
    if hasattr(x, "__array__") or not hasattr(x, "__dlpack__"):
        array = np.asarray(x)
        return array.astype(array.dtype.newbyteorder("="), order="C")
    try:
        return np.from_dlpack(x).copy()
    except (BufferError, RuntimeError):  # it is on another device
        return np.from_dlpack(x, device="cpu").copy()


def _describe(x: Any) -> str:
    if isinstance(x, list | tuple):
        return f"a {type(x).__name__} of {len(x)}"
    return "None" if x is None else "one array" if hasattr(x, "shape") else f"a {type(x).__name__}"


def _one(x: Any, name: str, spec: Spec) -> Array:
    if type(x) in (bool, int, float, complex):  # a Python number has no dtype to be wrong
        return np.asarray(x, spec.dtype if isinstance(x, type(spec.dtype.type(0).item())) else None)
    where = "" if name == "output" else f" for {name}"
    fix = "Is a `return` missing?" if x is None else "Return an array."
    if not (hasattr(x, "__array__") or hasattr(x, "__dlpack__") or on_gpu(x)):
        raise Unusable(f"It returned {_describe(x)}{where}, where an array is expected. {fix}")
    try:
        array = to_host(x)
    except Exception as error:
        raise Unusable(f"It returned {_describe(x)} that cannot be read: {error}") from None
    if name_of(array.dtype) not in ANY:
        raise Unusable(f"It returned an array of dtype {array.dtype}{where}. Return numbers.")
    return array


def unpack(result: Any, specs: dict[str, Spec], gradient: bool, needed: int = 0) -> list[Array]:
    """An array for each output, or for the first few if only so many are `needed`."""
    is_one = list(specs) == ["output"] or (needed == 1 and not isinstance(result, list | tuple))
    parts = [result] if is_one else result
    if gradient:  # nested as the inputs are, with None for any that has no gradient
        parts = result if isinstance(result, list | tuple) else [result]
        parts = [x for p in parts for x in (p if isinstance(p, list | tuple) else [p])]
        parts = [x for x in parts if x is not None] or [None] * (len(specs) == 1)
    if needed and isinstance(parts, list | tuple) and len(parts) == needed:
        specs = dict(list(specs.items())[:needed])
    if not isinstance(parts, list | tuple) or len(parts) != len(specs):
        wanted = f"{len(specs)} arrays are" if len(specs) != 1 else "one array is"
        raise Unusable(
            f"It returned {_describe(result)}, where {wanted} expected: {', '.join(specs)}."
        )
    return [_one(x, *output) for x, output in zip(parts, specs.items(), strict=True)]
