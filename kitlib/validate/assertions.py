"""Plain assertions about arrays of any library, on any device."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.draw import Panel, as_text, number
from kitlib.graph.dtypes import ANY, in_double, is_inexact
from kitlib.shapes import attributes
from kitlib.validate.results import to_host
from kitlib.validate.trials import digits_to_tell


def _is_nest(x: Any) -> bool:
    """Whether x holds arrays, as opposed to being an array or a list of numbers."""
    if isinstance(x, list | tuple):
        return any(_is_nest(item) or getattr(item, "shape", ()) != () for item in x)
    return isinstance(x, Mapping)


def _pairs(a: Any, b: Any, path: str = "") -> Iterator[tuple[str, Array, Array]]:
    """The arrays that stand at the same place in two nests of tuples, lists and dicts."""
    containers = all(isinstance(x, list | tuple | Mapping) for x in (a, b))
    if not (containers and (_is_nest(a) or _is_nest(b))):
        arrays = to_host(a), to_host(b)
        for x, given in zip(arrays, (a, b), strict=True):
            if x.dtype.name not in ANY:
                raise AssertionError(f"{path or 'a value'} is not an array: {given!r:.60}")
        yield path, *arrays
        return
    keys = [list(x) if isinstance(x, Mapping) else list(range(len(x))) for x in (a, b)]
    if set(keys[0]) != set(keys[1]):
        raise AssertionError(
            f"{path or 'the values'} hold different items: {keys[0]} and {keys[1]}"
        )
    for key in keys[0]:
        yield from _pairs(a[key], b[key], f"{path}[{key!r}]")


def _far(a: Array, b: Array, rtol: float, atol: float) -> Array:
    if is_inexact(a) or is_inexact(b):
        a, b = in_double(a), in_double(b)
    else:  # as Python integers, which neither wrap nor round
        a, b = a.astype(object), b.astype(object)
    with np.errstate(all="ignore"):
        close = (abs(a - b) <= atol + rtol * abs(b)) & (abs(b) != np.inf)
        return ~np.asarray(close | (a == b) | ((a != a) & (b != b)), bool)


def _explain(what: str, a: Array, b: Array, wrong: Array, titles: tuple[str, str]) -> str:
    at = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
    digits = digits_to_tell(a[at], b[at])
    panels = [
        Panel(t, x, wrong, side=6, max_planes=2, digits=digits)
        for t, x in zip(titles, (a, b), strict=True)
    ]
    first = f"the first is at {list(at)}: {number(a[at], digits)} and {number(b[at], digits)}"
    return f"{wrong.sum()} of {wrong.size} values {what}; {first}\n\n{as_text(panels)}"


def assert_all_close(a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6) -> None:
    """Raise AssertionError unless |a − b| ≤ atol + rtol·|b| everywhere.

    Shapes must be equal, dtypes need not be, and NaN matches NaN. Tuples, lists and dicts of arrays
    are compared item by item.

    >>> assert_all_close([1.0, float("nan")], np.float16([1, "nan"]))
    """
    __tracebackhide__ = True
    rtol, atol = attributes.number("rtol", rtol), attributes.number("atol", atol)
    for path, x, y in _pairs(a, b):
        where = f"in item {path}, " if path else ""
        if x.shape != y.shape:
            raise AssertionError(f"{where}the shapes differ: {x.shape} and {y.shape}")
        if (wrong := _far(x, y, rtol, atol)).any():
            what = f"differ by more than rtol={rtol:g}, atol={atol:g}"
            raise AssertionError(where + _explain(what, x, y, wrong, ("a", "b")))


def _snapshot(x: Any) -> Any:
    if isinstance(x, Mapping):
        return {key: _snapshot(item) for key, item in x.items()}
    return [_snapshot(item) for item in x] if _is_nest(x) else to_host(x)


def assert_reproducible(f: Callable[[], Any], runs: int = 5) -> None:
    """Raise AssertionError unless `f()` gives the same bits each time.

    >>> assert_reproducible(lambda: np.arange(3.0) / 7)
    """
    __tracebackhide__ = True
    if not callable(f):
        raise TypeError(f"f must be a function with no arguments; got {type(f).__name__}")
    runs, first = attributes.integer("runs", runs, least=2), _snapshot(f())
    for run in range(2, runs + 1):
        for path, x, y in _pairs(first, f()):
            where = f"run {run} differs from run 1" + (f" in item {path}" if path else "")
            if (x.shape, x.dtype) != (y.shape, y.dtype):
                raise AssertionError(f"{where}: {y.dtype} {y.shape} after {x.dtype} {x.shape}")
            bits = [z.reshape(-1, 1).view(np.uint8) for z in (x, y)]
            if (wrong := (bits[0] != bits[1]).any(1).reshape(x.shape)).any():
                titles = ("run 1", f"run {run}")
                raise AssertionError(f"{where}: {_explain('changed', x, y, wrong, titles)}")
