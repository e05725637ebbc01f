"""The decorators that fill in an Op record: `op`, `gradient_of` and `speeds_up`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from kitlib.graph.calling import call
from kitlib.graph.op import OPS, Op, Rounding, Rule, find_op
from kitlib.graph.parameters import Attribute, Inputs, Role, describe

P = ParamSpec("P")
R = TypeVar("R", bound=Rule)


def op(
    shape_rule: Rule,
    dtypes: Sequence[str],
    rounding: Rounding = Rounding.GENERAL,
    outputs: Sequence[str] = (),
) -> Callable[[Callable[P, Any]], Callable[P, Any]]:
    """Make the function below an op. Its annotations come from `parameters.py`.

    The function is the op's definition. It gets arrays on one device and attributes in their one
    form, all checked. Its callers may give Python numbers or tensors, and then get tensors back.
    """

    def register(forward: Callable[P, Any]) -> Callable[P, Any]:
        name, parameters = forward.__name__, inspect.signature(forward, eval_str=True).parameters
        if name in OPS:
            raise ValueError(
                f"there is already an op called {name!r}, in {OPS[name].forward.__module__}. "
                "Give this one another name."
            )
        kinds = {p.name: describe(p) for p in parameters.values()}
        record = OPS[name] = Op(
            name,
            Inputs(**{n: kind for n, kind in kinds.items() if isinstance(kind, Role)}),
            shape_rule,
            forward,
            dtypes=dtypes,
            attributes={n: kind for n, kind in kinds.items() if isinstance(kind, Attribute)},
            outputs=outputs,
            rounding=rounding,
        )

        @functools.wraps(forward)
        def function(*args: Any, **kwargs: Any) -> Any:
            return call(record, args, kwargs)

        bare = [p.replace(annotation=p.empty) for p in parameters.values()]
        vars(function)["__signature__"] = inspect.Signature(bare)  # what `help` shows
        record.function = function
        return function

    return register


def gradient_of(*functions: Rule) -> Callable[[R], R]:
    """Make the function below the backward rule of some ops."""

    def register(backward: R) -> R:
        for function in functions:
            find_op(function).backward = backward
        return backward

    return register


def speeds_up(function: Rule, backward: bool = False) -> Callable[[R], R]:
    """Try the function below before an op's definition, or before its backward rule."""

    def register(speed_up: R) -> R:
        record = find_op(function)
        (record.backward_speed_ups if backward else record.speed_ups).append(speed_up)
        return speed_up

    return register
