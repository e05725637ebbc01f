"""Nests: lists, tuples and dicts, to any depth, with arrays or tensors as their leaves."""

from collections.abc import Callable, Mapping
from typing import Any


def map_nest(change: Callable[[Any], Any], nest: Any) -> Any:
    """The same nest with `change(leaf)` in place of each leaf.

    >>> map_nest(abs, {"a": (-1, [-2])})
    {'a': (1, [2])}
    """
    if isinstance(nest, Mapping):
        return {key: map_nest(change, item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        items = [map_nest(change, item) for item in nest]
        return getattr(nest, "_make", type(nest))(items)  # a named tuple has _make
    return change(nest)
