"""What a check is about: an op or its backward rule, and what its family knows of it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.devices.contexts import force_cpu
from kitlib.graph.arguments import bind
from kitlib.graph.dtypes import is_inexact, name_of
from kitlib.graph.op import Op, each
from kitlib.graph.parameters import Arguments
from kitlib.graph.rules import Spec, check_shape, same_dtype

if TYPE_CHECKING:
    from kitlib.validate.draws import Draw

Knobs: TypeAlias = Mapping[str, Any]  # how a model strays from the op; {} is the op itself
Variants: TypeAlias = Mapping[str, Sequence[Knobs]]  # the forms that each mistake takes


class Terms(NamedTuple):
    """What rounding can do to one output: it is a sum of `count` terms whose sizes add to `size`.

    stepwise: nothing is accumulated, so every step may round to the output's own dtype.
    slack: any further error that is allowed.
    """

    count: Array
    size: Array
    stepwise: bool = False
    slack: Array = 0


@dataclass(frozen=True)
class Family:
    """What the validator needs to know about some related ops.

    draw      makes an op's arguments
    terms     gives each output's Terms, or None if it must be exact; with no rule, all must
    themes    the kinds of input, beyond the usual ones, that expose this family's faults
    model     computes the op in float64 with mistakes switched on; it raises ValueError where a
              mistake has no definite result, and masks the cells where it has none
    variants  the knobs of the model that make each mistake, the commonest mistake first
    harmless  knobs that change the result, but are no mistake
    products  whether each output is a plain sum of products, and so exact on small integers
    branch    tells apart the calls that usually get code of their own
    """

    ops: Sequence[str]
    draw: Callable[["Draw", str], Arguments]
    terms: Callable[["Subject", Arguments, list[Array]], Sequence[Terms | None]] | None = None
    themes: Sequence[str] = ()
    model: Callable[["Subject", Arguments, Knobs], list[Array]] | None = None
    variants: Callable[["Subject"], Variants] = field(default=lambda subject: {})
    harmless: Sequence[Knobs] = ()
    products: bool = False
    branch: Callable[[Arguments], Hashable] = field(default=lambda arguments: None)


_OUTPUTS = {
    "batch_norm": ["y", "mean", "variance"],
    "max_pool_with_argmax": ["values", "indices"],
    "moving_statistics": ["moving_mean", "moving_variance"],
}


@dataclass(frozen=True)
class Subject:
    """An op or, with `gradient`, its backward rule, whose first argument is `upstream`."""

    op: Op
    family: Family
    gradient: bool = False

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def title(self) -> str:
        return f"the gradient of {self.name}" if self.gradient else self.name

    @cached_property
    def defaults(self) -> Arguments:
        parameters = self.op.signature.parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty}

    @cached_property
    def required(self) -> list[str]:
        names = [name for name in self.op.signature.parameters if name not in self.defaults]
        return ["upstream"] * self.gradient + names

    def bind(self, arguments: Mapping[str, Any]) -> Arguments:
        """Every argument, in canonical form."""
        bound = bind(self.op, **_forward(arguments) if self.gradient else arguments)
        if self.gradient and "upstream" not in arguments:
            raise TypeError("missing a required argument: 'upstream'")
        return {"upstream": arguments["upstream"], **bound} if self.gradient else bound

    def map(self, change: Callable[[str, Array], Array], arguments: Arguments) -> Arguments:
        """The arguments with `change(name, array)` in place of each array."""
        if isinstance(upstream := arguments.get("upstream"), list):
            upstream = [change(f"upstream[{i}]", x) for i, x in enumerate(upstream)]
        elif upstream is not None:
            upstream = change("upstream", upstream)
        changed = self.op.inputs.map(change, arguments)
        return changed if upstream is None else changed | {"upstream": upstream}

    def map_floats(self, change: Callable[[Array], Array], arguments: Arguments) -> Arguments:
        return self.map(lambda _, x: np.asarray(change(x)) if is_inexact(x) else x, arguments)

    def arrays(self, arguments: Arguments) -> dict[str, Array]:
        found: dict[str, Array] = {}
        self.map(found.setdefault, arguments)
        return found

    def attributes(self, arguments: Arguments) -> Arguments:
        inputs = ["upstream", *self.op.inputs.names]
        return {name: value for name, value in arguments.items() if name not in inputs}

    def branch(self, arguments: Arguments) -> Hashable:
        """Calls in different branches may run different code, with different mistakes."""
        dtypes = frozenset(x.dtype for x in self.arrays(arguments).values())
        return dtypes, arguments.get("data_format"), self.family.branch(arguments)

    def upstream_specs(self, arguments: Arguments) -> Spec | list[Spec]:
        """Of an op's several outputs only the first has a gradient, unless they are a list."""
        specs = self.op.shape(**_forward(arguments))
        return specs if isinstance(specs, list) else each(specs)[0]

    def outputs(self, arguments: Arguments) -> dict[str, Spec]:
        """The name, shape and dtype of each output. Raises if the arguments are not the op's."""
        if self.gradient:
            wanted = each(self.upstream_specs(arguments))
            for given, spec in zip(each(arguments["upstream"]), wanted, strict=True):
                check_shape("upstream", given.shape, spec.shape, "that of the op's output")
                same_dtype([name_of(spec.dtype)], upstream=given)
            inputs = self.op.inputs.named(arguments)
            return {f"gradient of {n}": Spec(x.shape, x.dtype) for n, x in inputs if is_inexact(x)}
        specs = self.op.shape(**arguments)
        if isinstance(specs, Spec):
            return {"output": specs}
        names = _OUTPUTS.get(self.name) or [f"output[{i}]" for i in range(len(specs))]
        return dict(zip(names, specs, strict=True))

    def run(self, arguments: Arguments) -> list[Array]:
        """The kit's own answer."""
        if "algorithm" in arguments:  # every algorithm answers to the default one
            arguments = arguments | {"algorithm": self.defaults["algorithm"]}
        with force_cpu(), np.errstate(all="ignore"):
            if not self.gradient:
                return each(self.op.run(arguments, "cpu"))
            upstream, given = each(arguments["upstream"]), _forward(arguments)
            upstream += [None] * (len(each(self.op.shape(**given))) - len(upstream))
            return [np.asarray(x) for x in self.op.run_backward(upstream, given)]

    def axes(self, name: str, rank: int, arguments: Arguments) -> str:
        """A letter for each axis of an input or an output, if it holds images or filters."""
        result = self.name == "conv2d_backprop_filter" and name in ("output", "upstream")
        if name.endswith("filters") or result:
            return "HWIO"
        layout = arguments.get("data_format", "")
        return layout if rank == 4 else layout[1:] if rank == 3 and self.name == "resize" else ""


def _forward(arguments: Mapping[str, Any]) -> Arguments:
    return {name: value for name, value in arguments.items() if name != "upstream"}


def sums_of_products(subject: Subject, arguments: Arguments, outputs: list[Array]) -> list[Terms]:
    """The terms of an op that is linear in each input: run it on ones, and on magnitudes."""
    counts = subject.run(subject.map_floats(np.ones_like, arguments))
    sizes = subject.run(subject.map_floats(lambda x: abs(x).astype(x.dtype), arguments))
    return [Terms(abs(count), abs(size)) for count, size in zip(counts, sizes, strict=True)]
