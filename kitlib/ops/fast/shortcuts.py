"""Put a faster way in front of a plain function, and cut work into pieces that fit the cache."""

import functools
from collections.abc import Callable
from typing import Any

from kitlib.devices.arrays import Array, on_gpu
from kitlib.graph.op import Rule

LARGE = 2**15  # with fewer values than this, setting up costs more than it saves
PIECE = 2**17  # values


def sped_up(shortcut: Rule) -> Callable[[Rule], Rule]:
    """Try `shortcut` first. It takes the same arguments, and gives None where it does not apply."""

    def decorate(plain: Rule) -> Rule:
        @functools.wraps(plain)
        def function(*args: Any, **kwargs: Any) -> Any:
            result = shortcut(*args, **kwargs)
            return plain(*args, **kwargs) if result is None else result

        return function

    return decorate


def large_on_cpu(x: Array, values: int = 0) -> bool:
    """Whether x is on the CPU, and it or the work on it (so many `values`) is large."""
    return max(x.size, values) >= LARGE and x.size > 0 and not on_gpu(x)


def slices(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def pieces(count: int, values_each: int) -> list[slice]:
    """Cut `count` things into even runs of about PIECE values, or single things if larger."""
    runs = max(count * values_each // PIECE, 1)
    return slices(count, max(-(-count // runs), 1))
