"""The memory that a candidate gets: each array lies between guard zones, which hold poison.

A place in memory is (an array's name, "before", "after" or "inside"). Only `out` has an inside to
fill, and it stands for fresh memory too.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, move, to_numpy
from kitlib.graph.dtypes import INEXACT, name_of
from kitlib.graph.rules import Spec
from kitlib.validate.cases import Case

# What each fill is for floats, and for integers. A maximum may skip NaN, but not "large".
FILLS = {"nan": (np.nan, 85), "large": (30000.0, 119), "zero": (0.0, 0)}
INSIDE = ("out", "inside")
LINE = 64  # bytes
CACHED = 8  # blocks of one size that an allocator keeps at hand


def poison(case: Case, place: tuple[str, str], dtype: np.dtype) -> Any:
    return FILLS[case.fills.get(place, case.fill)][name_of(dtype) not in INEXACT]


class Guarded:
    """An array on a device, with a guard zone on each side.

    It starts on a cache line: some libraries sum in an order that depends on the address, which
    would look like a race.
    """

    def __init__(
        self, name: str, x: Array, case: Case, device: str, is_index: bool = False
    ) -> None:
        self.name, zone = name, LINE * min(x.size // LINE + 4, 128)
        raw = np.empty((x.size + 2 * zone) * x.itemsize + LINE, np.uint8)
        memory = raw[-raw.ctypes.data % LINE :][: len(raw) - LINE].view(x.dtype)
        self._zones = {"before": slice(None, zone), "after": slice(zone + x.size, None)}
        for side, cells in self._zones.items():  # a wild index could take the process down
            memory[cells] = 0 if is_index else poison(case, (name, side), x.dtype)
        memory[zone : zone + x.size] = x.reshape(-1)
        self._filled = {side: memory[cells].tobytes() for side, cells in self._zones.items()}
        self._memory = move(memory, device)
        self.array = self._memory[zone : zone + x.size].reshape(x.shape)

    def written(self) -> Iterator[str]:
        """The sides on which something was written."""
        for side, cells in self._zones.items():
            if to_numpy(self._memory[cells]).tobytes() != self._filled[side]:
                yield side


def spoil_fresh_memory(case: Case, specs: Iterable[Spec]) -> None:
    """Leave poison in the blocks that `np.empty` is likeliest to hand out for the outputs.

    Otherwise they could hold the right answer, left there by the check itself.
    """
    for shape, dtype in dict.fromkeys((spec.sizes, spec.dtype) for spec in specs):
        count = CACHED if math.prod(shape) < 4096 else 2
        [np.full(shape, poison(case, INSIDE, dtype), dtype) for _ in range(count)]
