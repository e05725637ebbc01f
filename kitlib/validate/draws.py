"""The choices and the values from which one case is made.

A family's `draw` asks a Draw for each size, attribute and array. The Draw notes what it chose, so
that the case can be made again with one choice smaller.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import INEXACT, name_of
from kitlib.shapes.layouts import from_nhwc

THEMES = {
    "random": "random values",
    "integers": "small integers",
    "strided": "non-contiguous arrays",
    "empty": "empty arrays",
    "alike": "axes of equal size",
    "ties": "ties",
    "halves": "exact halves",
    "negative": "all-negative values",
    "special": "NaN and infinities",
    "wild": "a stray NaN or infinity",
    "masked": "masked rows and blocks",
    "large": "large values",
    "huge": "the largest magnitudes",
    "tiny": "the smallest magnitudes",
    "close": "nearly equal values",
    "edge": "a large last value",
    "faint": "small variances",
    "bad index": "bad indices",
    "yours": "your own cases",
}
SPECIALS = {"nan": [np.nan], "-inf": [-np.inf], "mixed": [np.nan, np.inf, -np.inf, 0]}
MOST_VALUES = 600_000  # in one array
NOT_ZERO = 2.0**-12  # some devices read a smaller float16 as 0

Chooser: TypeAlias = Callable[[str, Sequence[Any], str], Any]  # (name, options, kind) -> one


def _check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MOST_VALUES:
        raise ValueError("too large a case")


class Draw:
    def __init__(
        self, dtype: np.dtype, theme: str, seed: int, choose: Chooser, only: Collection[str] = ()
    ) -> None:
        self.dtype, self.theme, self.seed, self._choose = dtype, theme, seed, choose
        self.only = only  # the attributes that the user narrowed
        self.rng = np.random.default_rng(seed)
        self.choices: dict[str, Any] = {}
        self.options: dict[str, Sequence[Any]] = {}  # the simplest first
        self.kinds: dict[str, str] = {}
        self.lengths: dict[str, int] = {}  # of the axes as built, which a family may have adjusted

    def pick(self, name: str, options: Sequence[Any], kind: str = "pick") -> Any:
        """One of some options. If `name` is an attribute that the user narrowed, one of theirs."""
        self.options[name], self.kinds[name] = options, kind
        self.choices[name] = self._choose(name, options, kind)
        if kind != "pick":
            self.lengths[name] = self.choices[name]
        return self.choices[name]

    def size(self, name: str, low: int = 1, high: int = 5) -> int:
        """The length of an axis. Some cases make one or two such axes long."""
        return self.pick(name, range(low, high + 1), "size")

    def lengths_of(
        self, attribute: str, names: Sequence[str], options: Sequence[int], kind: str = "size"
    ) -> tuple[int, ...]:
        """An attribute that holds a length for each of some axes."""
        if attribute in self.only:
            return self.pick(attribute, [])
        return tuple(self.pick(name, options, kind) for name in names)

    def batch(self, name: str = "batch", low: int = 1) -> int:
        """The axis that an empty case leaves empty."""
        return 0 if self.theme == "empty" else self.size(name, low, low + 2)

    def layout(self) -> str:
        return self.pick("data_format", ["NHWC", "NCHW"])

    def shape(self, most_rank: int = 4) -> tuple[int, ...]:
        rank = self.pick("rank", range(1, most_rank + 1))
        sizes = (self.size(f"axis {i}", 1, 4) if i else self.batch("axis 0") for i in range(rank))
        return tuple(sizes)

    def images(self, sizes: Sequence[int], layout: str) -> Array:
        return self.array(from_nhwc(sizes, layout))

    def array(self, shape: Sequence[Any], dtype: Any = None, theme: str | None = None) -> Array:
        """Values that suit the theme."""
        dtype, theme = np.dtype(dtype or self.dtype), theme or self.theme
        _check_size(shape)
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if name_of(dtype) not in INEXACT:
            return np.asarray(self._integers(shape, dtype, theme))
        if dtype.kind != "c":
            return np.asarray(self._reals(shape, theme)).astype(dtype)
        if theme == "special":  # libraries disagree on complex infinities
            theme = "random"
        return np.asarray(self._reals(shape, theme) + 1j * self._reals(shape, theme), dtype)

    def positive(self, shape: Sequence[int], dtype: Any = None) -> Array:
        _check_size(shape)
        return np.asarray(self.rng.uniform(0.25, 2, shape)).astype(dtype or self.dtype)

    def indices(self, shape: Sequence[int], count: int, bad: Sequence[int] = ()) -> Array:
        """Indices below `count`, with repeats. A "bad index" case holds one of `bad`."""
        _check_size(shape)
        indices = np.asarray(self.rng.integers(0, max(count, 1), shape))
        if indices.size > 2:
            indices.flat[-1] = indices.flat[0]
        if indices.size > 1 and count > 8:  # the greatest is the first to overflow a narrow type
            indices.flat[1] = count - 1
        if self.theme == "bad index" and indices.size:
            indices.flat[indices.size // 2] = bad[self.pick("bad index", range(len(bad)))]
        return indices

    def _integers(self, shape: Sequence[int], dtype: np.dtype, theme: str) -> Array:
        limits = np.iinfo(dtype)
        spans = {"large": (limits.min + 1, limits.max), "ties": (0, 2), "negative": (-9, -1)}
        low, high = spans.get(theme, (-9, 9))
        low, high = (0, 9) if low < limits.min else (low, high)
        return self.rng.integers(low, high, shape, dtype, endpoint=True)

    def _reals(self, shape: Sequence[int], theme: str) -> Array:
        if theme in ("integers", "ties", "halves"):
            most, step = {"integers": (5, 1), "ties": (1, 1), "halves": (7, 0.5)}[theme]
            return self.rng.integers(-most, most + 1, shape) * float(step)
        values = self.rng.standard_normal(shape)
        values = np.copysign(np.maximum(abs(values), NOT_ZERO), values)
        if theme == "special":
            pool = SPECIALS[self.pick("special", list(SPECIALS))]
            return np.where(self.rng.random(shape) < 0.4, self.rng.choice(pool, shape), values)
        if theme == "negative":
            return (-0.5 - abs(values)) * self.pick("how negative", [1, 1, 5000])
        return values
