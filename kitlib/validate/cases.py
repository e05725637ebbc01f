"""Choose the cases of a check: every theme, every option, and only what the user allows."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kitlib.graph.dtypes import is_inexact
from kitlib.graph.op import each, like
from kitlib.graph.parameters import Arguments
from kitlib.shapes.broadcasting import product
from kitlib.validate.draws import MOST_VALUES, Chooser, Draw
from kitlib.validate.subjects import Subject

USUAL = {"random": 16, "integers": 8, "strided": 6, "empty": 2}
PER_THEME = 6
# Sizes that narrow kernels often want, tried once the usual ones have been turned down.
ROUND_SIZES = [8, 8, 16, 16, 32]
KERNEL_SIDES = [1, 3, 3, 3, 5, 7, 7, 9, 11]
TRIES = 40  # to find a case that the op, `where` and the candidate all take

Only = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Case:
    arguments: Arguments
    theme: str = "yours"
    draw: Draw | None = None  # how it was made, if it was
    stride_style: int = 0  # how the arrays of a "strided" case lie in memory


def make_case(subject: Subject, draw: Draw, only: Only) -> Case:
    """Raises ValueError if the choices do not fit together, and TypeError if the dtype does not."""
    arguments = subject.family.draw(draw, subject.name)
    for name, values in only.items():
        if name not in draw.choices and name not in subject.op.inputs.names:
            arguments[name] = draw.pick(name, values)
    arguments = subject.bind(arguments | ({"upstream": None} if subject.gradient else {}))
    if subject.gradient:
        specs = subject.upstream_specs(arguments)
        if not all(map(is_inexact, each(specs))) or draw.dtype.kind in "biu":
            raise TypeError(f"only floats and complex numbers have gradients; got {draw.dtype}")
        theme = "integers" if draw.theme == "integers" else "random"
        upstream = [draw.array(spec.shape, spec.dtype, theme) for spec in each(specs)]
        arguments["upstream"] = like(specs, upstream)
    subject.outputs(arguments)
    style = draw.pick("memory order", [0, 1, 1]) if draw.theme == "strided" else 0
    return Case(arguments, draw.theme, draw, style)


def remake(subject: Subject, draw: Draw, only: Only, changes: Mapping[str, Any], seed: int) -> Case:
    """A case made again with some of its choices changed."""
    choices = {**draw.choices, **changes}

    def choose(name: str, options: Sequence[Any], kind: str) -> Any:
        if name in only:
            return choices[name] if choices.get(name, ...) in only[name] else only[name][0]
        value = choices.get(name, options[0])
        if kind != "pick":
            return max(value, options[0])
        return value if value in options else options[0]

    return make_case(subject, Draw(draw.dtype, draw.theme, seed, choose), only)


class Sampler:
    """Deals each choice from a shuffled deck, so that a few cases cover all of its options."""

    def __init__(self, subject: Subject, dtype: np.dtype, only: Only, seed: int) -> None:
        self._subject, self._dtype, self._only = subject, dtype, only
        self._random = random.Random(f"{seed} {dtype}")
        self._decks: dict[tuple[str, str, int], list[int]] = defaultdict(list)
        self._taken: list[Draw] = []
        self._axes: dict[str, None] = {}
        self._dtype_error: TypeError | None = None
        self._made = 0
        self._least_output = math.inf

    def offer(self, take: Callable[[Case], bool], tiles: bool = True) -> None:
        """Offer cases to `take`, and others in place of those it turns down."""
        for theme, stretched in self._slots(tiles):
            for attempt in range(TRIES):
                seed = self._random.getrandbits(32)
                draw = Draw(self._dtype, theme, seed, self._chooser(theme, stretched, attempt))
                case = self._make(draw)
                if case and self._is_affordable(case) and take(case):
                    self._taken.append(draw)
                    self._axes |= {n: None for n, kind in draw.kinds.items() if kind == "size"}
                    break
            if self._dtype_error and not self._made:
                raise TypeError(f"{self._subject.title} cannot be checked: {self._dtype_error}")

    def _make(self, draw: Draw) -> Case | None:
        try:
            case = make_case(self._subject, draw, self._only)
        except TypeError as error:
            self._dtype_error = error
        except ValueError:
            pass
        else:
            self._made += 1
            return case
        return None

    def _is_affordable(self, case: Case) -> bool:
        """An attribute such as size=(224, 224) makes every output large: keep to the smaller."""
        specs = self._subject.outputs(case.arguments).values()
        size = sum(product(*spec.shape) or 0 for spec in specs)
        self._least_output = min(self._least_output, size or math.inf)
        return size <= max(MOST_VALUES // 2, 2 * self._least_output)

    def _slots(self, tiles: bool) -> Iterator[tuple[str, dict[str, int]]]:
        themes = USUAL | dict.fromkeys(self._subject.family.themes, PER_THEME)
        for theme, count in themes.items():
            if not (self._subject.gradient and theme in ("special", "bad index")):
                yield from [(theme, {})] * count
        for name in list(self._axes) if tiles else ():
            yield "tile", {name: self._random.choice([7, 9, 17, 33])}
            yield "tile", {name: 65}

    def _chooser(self, theme: str, stretched: dict[str, int], attempt: int) -> Chooser:
        # After a few refusals, vary a case that was taken; with none yet, try rounder sizes.
        model = self._random.choice(self._taken).choices if self._taken and attempt > 3 else {}
        keep = 0.5 + 0.45 * attempt / TRIES
        rounder = attempt > 1 and self._random.random() < 0.7
        side = self._random.choice(KERNEL_SIDES) if rounder else 0

        def choose(name: str, options: Sequence[Any], kind: str) -> Any:
            if name in self._only:
                return self._deal(theme, name, self._only[name])
            if name in stretched:  # a filter that wants channels in eights gets 72 in place of 65
                return max(stretched[name] + (-stretched[name] % 8) * (attempt > 12), options[0])
            if theme == "strided" and (kind == "size" or name == "rank"):  # 1 hides a wrong order
                options = [n for n in options if n > 1]
            if name in model and self._random.random() < keep:
                if kind != "pick" and model[name] < 33:
                    return max(model[name], options[0])
                if model[name] in options:
                    return model[name]
            if rounder and kind == "kernel" and self._random.random() < 0.8:
                return side if self._random.random() < 0.8 else 1
            if rounder and kind == "size" and self._random.random() < 0.5:
                return max(self._random.choice(ROUND_SIZES), options[0])
            if kind != "pick" and stretched:  # keep the other axes short
                options = options[:3]
            return self._deal(theme, name, options)

        return choose

    def _deal(self, theme: str, name: str, options: Sequence[Any]) -> Any:
        deck = self._decks[theme, name, len(options)]
        if not deck:
            deck += self._random.sample(range(len(options)), len(options))
        return options[deck.pop()]
