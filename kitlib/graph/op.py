"""The Op record: each op is described once, and everything else is derived from that.

An op's function is its forward rule. It sees plain arrays on one device and canonical attributes,
already checked by the shape rule. The `@op` decorator adds the rest: Python numbers become
arrays, inputs are placed on a device, and tensors are recorded in a graph.
"""

import functools
import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from kitlib.devices.arrays import Array, common_device, current, device_of, move, on_gpu
from kitlib.devices.contexts import setting, settings
from kitlib.devices.memory import ALWAYS_FITS, check_room
from kitlib.graph.arguments import Arguments, Inputs, as_arrays, canonical
from kitlib.graph.plans import MOST_PLANS, Plan, key_of, plan_of
from kitlib.graph.registry import OPS
from kitlib.graph.rules import Spec
from kitlib.graph.tensor import Call, Tensor, mode
from kitlib.shapes.attributes import Parser
from kitlib.shapes.broadcasting import product

Rule: TypeAlias = Callable[..., Any]

runs: Counter[str] = Counter()  # how many ops have run on each device


def no_gradient(*arguments: Any, **attributes: Any) -> None:
    """The backward rule of an op that is flat wherever it is smooth, such as `floor`."""


@dataclass(eq=False)
class Op:
    """An op's three rules. Each takes the op's arguments by name.

    shape(...)               checks them, and gives a Spec, or a tuple or list of Specs
    forward(...)             gives the result; it is then rounded to the Spec's dtype
    backward(upstream, ...)  gives a gradient for each float or complex input
    """

    name: str
    inputs: Inputs
    shape: Rule
    forward: Rule
    backward: Rule | None = None
    parsers: Mapping[str, Parser] = field(default_factory=dict)
    listed: bool = True  # False for bookkeeping, which a graph's listing leaves out
    function: Rule = field(init=False)  # what users call
    _plans: dict[Any, Plan | None] = field(default_factory=dict, init=False, repr=False)

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.forward)

    def bind(self, *args: Any, **kwargs: Any) -> Arguments:
        """Every argument by name, attributes in canonical form and inputs as arrays or tensors."""
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            names = list(self.signature.parameters)
            near = [_close_matches(key, names) for key in kwargs if key not in names]
            hint = f": did you mean {near[0][0]!r}?" if near and near[0] else ""
            raise TypeError(f"{error}{hint}") from None
        bound.apply_defaults()
        return as_arrays(self.inputs, canonical(bound.arguments, self.parsers))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            values = (*args, *kwargs.values())
            key = key_of(values, kwargs)
            if plan := self._plans.get(key):
                return self._compute(plan.arguments(values), plan.specs, plan.device)
            arguments = self.bind(*args, **kwargs)
            inputs = self.inputs.named(arguments)
            device = common_device((name, device_of(x)) for name, x in inputs)
            if any(isinstance(x, Tensor) for _, x in inputs):
                return self.record(arguments, device)
            if any(device_of(x) != device for _, x in inputs):
                arguments = self.inputs.map(lambda _, x: move(x, device), arguments)
            specs = self._check(arguments, device)
            if key is not None and _bytes(specs) <= ALWAYS_FITS:
                given = dict(zip(self.signature.parameters, args, strict=False)) | kwargs
                if len(self._plans) >= MOST_PLANS:
                    self._plans.clear()
                self._plans[key] = plan_of(self.inputs, given, arguments, specs, device)
            return self._compute(arguments, specs, device)
        except Exception as error:
            name_the_op(error, self.name)
            raise

    def run(self, arguments: Arguments, device: str) -> Any:
        """Check the arguments, which hold arrays on the device, and compute the result."""
        return self._compute(arguments, self._check(arguments, device), device)

    def _check(self, arguments: Arguments, device: str) -> Any:
        specs = self.shape(**arguments)
        if (size := _bytes(specs)) > ALWAYS_FITS:
            check_room(size, device, f"an output of shape {each(specs)[0].shape}")
        return specs

    @np.errstate(all="ignore")  # inf and NaN are results, not accidents
    def _compute(self, arguments: Arguments, specs: Any, device: str) -> Any:
        runs[device] += 1
        with current(device):
            results = self.forward(**arguments)
            if isinstance(specs, Spec):
                return _finish(results, specs, device)
            finished = zip(results, each(specs), strict=True)
            return like(specs, [_finish(y, spec, device) for y, spec in finished])

    def record(self, arguments: Arguments, device: str) -> Any:
        """Add a call to the graph. It runs at once unless it must wait for `evaluate`."""
        waits = mode.graph or any(
            isinstance(x, Tensor) and x._value is None for _, x in self.inputs.named(arguments)
        )
        if self is not COPY:
            arguments = self.inputs.map(lambda _, x: _as_input(x, device, waits), arguments)
        if waits:
            result = self._static_shape(arguments)
            specs, values = each(result), [None] * len(each(result))
        else:
            with setting(settings, "device", None):  # the ops that this op calls stay with it
                result = self.run(self.inputs.map(lambda _, x: x._value, arguments), device)
            specs, values = [Spec(x.shape, x.dtype) for x in each(result)], each(result)
        inputs = [x for _, x in self.inputs.named(arguments)]
        call = Call(self, arguments, inputs, specs, device, self.name)
        return like(result, [Tensor(s, device, values[i], call, i) for i, s in enumerate(specs)])

    def _static_shape(self, arguments: Arguments) -> Any:
        """The shape rule's answer. If an input's rank is unknown, so are the outputs' ranks."""
        inputs = [x for _, x in self.inputs.named(arguments)]
        unknown = sum(x.shape is None for x in inputs)
        if not unknown:
            return self.shape(**arguments)
        for ranks in itertools.product(range(6), repeat=min(unknown, 2)):  # any that gives a dtype
            guesses = itertools.chain(ranks, itertools.repeat(ranks[-1]))
            specs = [
                Spec((None,) * next(guesses), x.dtype) if x.shape is None else x for x in inputs
            ]
            with suppress(ValueError):
                result = self.shape(**self.inputs.replace(arguments, specs))
                return like(result, [spec._replace(shape=None) for spec in each(result)])
        raise ValueError("no rank fits an input whose shape is unknown: give it a shape")


def each(result: Any) -> list[Any]:
    """An op's outputs as a list, whether it has one or several."""
    return list(result) if type(result) in (tuple, list) else [result]


def like(result: Any, items: Iterable[Any]) -> Any:
    """The inverse of `each`."""
    return type(result)(items) if type(result) in (tuple, list) else next(iter(items))


def name_the_op(error: Exception, name: str) -> None:
    plain = (ValueError, TypeError, ZeroDivisionError, MemoryError, NotImplementedError)
    if type(error) in plain and len(error.args) == 1:
        error.args = (f"{name}: {error}",)


def _close_matches(word: str, words: Iterable[str]) -> list[str]:
    import difflib  # here, to keep `import kitlib` quick

    return difflib.get_close_matches(word, words)


def _bytes(specs: Any) -> int:
    known = (spec for spec in each(specs) if spec.shape is not None)
    return sum((product(*spec.shape) or 0) * spec.dtype.itemsize for spec in known)


def _finish(result: Array, spec: Spec, device: str) -> Array:
    if not on_gpu(result):
        result = np.asarray(result) if device == "cpu" else move(np.asarray(result), device)
    return result.astype(spec.dtype, order="C", copy=False)


def _as_input(x: Any, device: str, waits: bool) -> Tensor:
    """x as a tensor on the device, with a value that cannot change before a gradient needs it."""
    if not isinstance(x, Tensor):
        with current(device):
            return Tensor(Spec(x.shape, x.dtype), device, move(x, device).copy())
    is_variable = type(x) is not Tensor
    if x.device == device and (waits or not is_variable):
        return x
    with setting(mode, "graph", waits):  # a graph copies a variable afresh on each run
        return copy_to(x, device)


def copy_to(x: Tensor, device: str) -> Tensor:
    """A tensor with x's present value, on a device. Gradients flow back through it."""
    return COPY.record({"x": x, "device": device}, device)


COPY = Op(
    "copy",
    Inputs(("x",)),
    shape=lambda x, device: Spec(x.shape, x.dtype),
    forward=lambda x, device: move(x, device),
    backward=lambda upstream, x, device: upstream,
    listed=False,
)


def op(shape: Rule, /, *inputs: str, **parsers: Parser) -> Callable[[Rule], Rule]:
    """Make the function below an op.

    `inputs` names its array parameters (see `Inputs`). The others are attributes: the usual ones
    are checked by name (see `canonical`), and the rest by `parsers`.
    """

    def register(forward: Rule) -> Rule:
        record = Op(forward.__name__, Inputs(inputs), shape, forward, parsers=parsers)

        @functools.wraps(forward)
        def function(*args: Any, **kwargs: Any) -> Any:
            return record(*args, **kwargs)

        record.function = function
        OPS[record.name] = record
        return function

    return register


def gradient_of(function: Rule) -> Callable[[Rule], Rule]:
    """Make the function below an op's backward rule."""

    def register(backward: Rule) -> Rule:
        OPS[function.__name__].backward = backward
        return backward

    return register


def find_op(name_or_function: Any) -> Op:
    """The record of an op, from the op or its name."""
    name = getattr(name_or_function, "__name__", name_or_function)
    if not isinstance(name, str):
        raise ValueError(f"expected a kitlib op or its name; got {name_or_function!r:.60}")
    if name in OPS and (name is name_or_function or OPS[name].function is name_or_function):
        return OPS[name]
    near = _close_matches(name, OPS)
    hint = f": did you mean {' or '.join(map(repr, near))}?" if near else ""
    raise ValueError(f"{name_or_function!r:.60} is not a kitlib op{hint}")
