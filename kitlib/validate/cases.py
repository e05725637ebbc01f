"""A case is one call. It can be made again from its choices, with some of them changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import is_inexact
from kitlib.graph.op import each, like
from kitlib.graph.parameters import Arguments
from kitlib.shapes.broadcasting import product
from kitlib.validate.draws import Draw
from kitlib.validate.extremes import spoilt
from kitlib.validate.subjects import Subject

Only = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Case:
    arguments: Arguments
    theme: str = "yours"
    draw: Draw | None = None  # how it was made, if it was
    stride_style: int = 0  # how the arrays of a "strided" case lie in memory
    fill: str = "nan"  # what lies in the memory that is not the inputs'; see guards.py
    fills: Mapping[tuple[str, str], str] = field(default_factory=dict)  # where that differs

    def with_(self, **arrays: Array) -> "Case":
        return replace(self, arguments=self.arguments | arrays)


def make_case(subject: Subject, draw: Draw, only: Only) -> Case:
    """Raises ValueError if the choices do not fit together, and TypeError if the dtype does not."""
    arguments = subject.family.draw(draw, subject.op)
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
    return Case(spoilt(subject, draw, arguments), draw.theme, draw, style)


def remake(
    subject: Subject,
    case: Case,
    only: Only,
    changes: Mapping[str, Any],
    seed: int = 0,
    theme: str = "",
) -> Case:
    """A drawn case made again with some choices changed, and other values if `seed` is not 0."""
    assert case.draw is not None
    choices = {**case.draw.choices, **changes}

    def choose(name: str, options: Sequence[Any], kind: str) -> Any:
        if name in only:
            return choices[name] if choices.get(name, ...) in only[name] else only[name][0]
        value = choices.get(name, options[0])
        if kind != "pick":
            return max(value, options[0])
        is_further = name in subject.op.attributes and subject.op.attributes[name].further
        return value if is_further or value in options else options[0]

    draw = Draw(case.draw.dtype, theme or case.draw.theme, case.draw.seed + seed, choose, only)
    return replace(make_case(subject, draw, only), fill=case.fill)


def values_in(subject: Subject, case: Case) -> tuple[int, int]:
    """How many values go in, and how many come out."""
    inputs, outputs = subject.arrays(case.arguments), subject.outputs(case.arguments)
    return sum(x.size for x in inputs.values()), sum(
        product(*y.shape) or 0 for y in outputs.values()
    )
