"""Cases for an op that no family lists. Its shape rule is asked which inputs it takes."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from kitlib.graph.op import Op
from kitlib.graph.parameters import Arguments, canonical
from kitlib.graph.rules import Spec
from kitlib.validate.draws import Draw
from kitlib.validate.subjects import Family

# For each array, each axis's name, or its size if that is fixed. One name is one size.
Pattern: TypeAlias = tuple[tuple[str | int, ...], ...]

RANKS = (1, 2, 3, 4, 0, 5)
MOST_PATTERNS = 12
MOST_TIED = 5  # axes that must share a size
OWN_DTYPES = {"indices": "int64", "mask": "bool"}


def draw(d: Draw, op: Op) -> Arguments:
    chosen = {name: d.pick(name, _examples(op, name, d)) for name in op.attributes}
    arguments: Arguments = dict(chosen)
    for name, role in op.inputs.roles.items():
        if role.form == "sparse":
            raise TypeError(f"{op.name} has a sparse input, so it needs a family to make its cases")
        is_left_out = role.optional and not d.pick(name, [True, None])
        arguments[name] = None if is_left_out else [name, name] if role.form == "list" else name
    frozen = tuple((n, tuple(v) if isinstance(v, list) else v) for n, v in arguments.items())
    if not (patterns := _patterns(op, frozen, d.dtype)):
        raise ValueError("no inputs fit these attributes")
    pattern = patterns[d.pick("ranks", range(len(patterns)))]
    names = list(dict.fromkeys(axis for axes in pattern for axis in axes if isinstance(axis, str)))
    sizes: dict[Any, int] = {n: d.batch(n) if n == names[0] else d.size(n, 1, 6) for n in names}
    shapes = [[sizes.get(axis, axis) for axis in axes] for axes in pattern]
    if len(shapes) > 1 and shapes[-1] and d.pick("an axis of 1", [False, False, False, True]):
        shapes[-1][0] = 1  # in case the op broadcasts
    shortest = min((n for n in shapes[0]), default=1)
    arrays = [
        d.indices(shape, shortest, bad=[-1, 2**20])
        if op.inputs.holds(name) == "indices"
        else d.array(shape, OWN_DTYPES.get(op.inputs.holds(name)))
        for (name, _), shape in zip(op.inputs.named(arguments), shapes, strict=True)
    ]
    return op.inputs.replace(arguments, arrays)


def _examples(op: Op, name: str, d: Draw) -> list[Any]:
    """The legal values of an attribute that are worth trying, its default first."""
    default = op.signature.parameters[name].default
    has_default = default is not op.signature.empty
    values = [default] * has_default + list(op.attributes[name].examples)
    if not values and name not in d.only:
        raise TypeError(f"{name} has no default and no examples: give its values in only=")
    return list(dict.fromkeys(canonical({name: v}, op.attributes)[name] for v in values))


@functools.lru_cache(maxsize=256)
def _patterns(op: Op, frozen: tuple[tuple[str, Any], ...], dtype: np.dtype) -> list[Pattern]:
    """Try each rank for each array with all sizes equal, then see which must change together."""
    arguments = dict(frozen)
    names = [name for name, _ in op.inputs.named(arguments)]
    dtypes = [np.dtype(OWN_DTYPES.get(op.inputs.holds(name), dtype)) for name in names]

    def fits(ranks: tuple[int, ...], size: int, doubled: tuple[tuple[int, int], ...] = ()) -> bool:
        specs = [
            Spec(tuple(size * (1 + ((k, axis) in doubled)) for axis in range(rank)), dtypes[k])
            for k, rank in enumerate(ranks)
        ]
        try:
            op.shape(**op.inputs.replace(arguments, specs))
        except (ValueError, IndexError):
            return False
        return True

    def pattern(ranks: tuple[int, ...], size: int) -> Pattern:
        free = [(k, axis) for k, rank in enumerate(ranks) for axis in range(rank)]
        found: dict[tuple[int, int], str] = {}
        for count in range(1, MOST_TIED + 1):
            for tied in itertools.combinations(free, count):
                if not found.keys() & tied and fits(ranks, size, tied):
                    found |= dict.fromkeys(tied, f"axis {tied[0][1]} of {names[tied[0][0]]}")
            free = [axis for axis in free if axis not in found]
        return tuple(tuple(found.get((k, a), size) for a in range(n)) for k, n in enumerate(ranks))

    def fitting(size: int) -> Iterator[tuple[int, ...]]:
        return (r for r in itertools.product(RANKS, repeat=len(names)) if fits(r, size))

    for size in (6, 4, 3, 2, 1):
        if every := list(fitting(size)):
            spread = every[:: -(-len(every) // MOST_PATTERNS)]
            return [pattern(ranks, size) for ranks in spread]
    return []


FAMILY = Family([], draw, themes=["ties", "bad index"])
