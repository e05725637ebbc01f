"""Remember what checking a call found, so that the next call like it goes straight to the work.

Checking takes longer than a small op does. It looks at nothing but the attributes and the arrays'
shapes, dtypes and devices, so those make the key.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kitlib.devices.arrays import on_gpu
from kitlib.devices.contexts import settings
from kitlib.graph.parameters import Arguments, Inputs

MOST_PLANS = 256  # for each op
_PLAIN = frozenset((int, bool, float, str, type(None)))


class Plan(NamedTuple):
    attributes: Arguments  # checked and canonical, with None in place of each array
    places: list[tuple[str, int]]  # each array's name, and its place among the values given
    specs: Any
    device: str

    def arguments(self, values: Sequence[Any]) -> Arguments:
        arguments = self.attributes.copy()
        for name, place in self.places:
            arguments[name] = values[place]
        return arguments


def key_of(values: Sequence[Any], keywords: Mapping[str, Any]) -> Hashable | None:
    """What two calls share if checking them finds the same, or None if that is hard to tell."""
    key: list[Any] = [settings.device, *keywords]
    for value in values:
        kind = type(value)
        if kind is np.ndarray:
            key.append((value.shape, value.dtype))
        elif kind in _PLAIN:
            key.append((kind, value))  # 1, 1.0 and True are equal, but not equally welcome
        elif _is_plain(value):
            key.append((kind, repr(value)))
        elif on_gpu(value):
            key.append((value.shape, value.dtype, kind, value.device.id))
        else:
            return None
    return tuple(key)


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list):
        return len(value) <= 8 and all(map(_is_plain, value))
    return type(value) in _PLAIN


def plan_of(
    inputs: Inputs, given: Mapping[str, Any], arguments: Arguments, specs: Any, device: str
) -> Plan | None:
    """A plan, if the arrays given were exactly the op's inputs, and needed no change."""
    places = [(name, i) for i, name in enumerate(given) if hasattr(given[name], "dtype")]
    names = {name for name, _ in places}
    if names != {name for name in inputs.names if arguments[name] is not None}:
        return None
    if any(arguments[name] is not given[name] for name in names):
        return None
    return Plan(arguments | dict.fromkeys(names), places, specs, device)
