"""For each family of ops: inputs that expose its faults, its rounding, and its known mistakes.

An op that no family lists is checked all the same, from its Op record alone.
"""

import importlib
import pkgutil
from typing import Any

from kitlib.graph.op import find_op, no_gradient
from kitlib.layers import BatchNorm
from kitlib.validate.families import any_op, norm, unlisted
from kitlib.validate.subjects import Family, Subject

FAMILIES: dict[str, Family] = {
    name: family
    for module in pkgutil.iter_modules(__path__)
    for family in vars(importlib.import_module(f"{__name__}.{module.name}")).values()
    if isinstance(family, Family)
    for name in family.ops
}


def find_subject(op: Any, gradient: bool = False) -> Subject:
    """From an op or its name. The BatchNorm layer stands for its moving statistics."""
    is_moving = op is BatchNorm or (isinstance(op, str) and op == norm.MOVING_STATISTICS.name)
    record = norm.MOVING_STATISTICS if is_moving else find_op(op)
    if gradient and record.backward in (None, no_gradient):
        raise ValueError(f"{record.name} has no gradient to check")
    family = FAMILIES.get(record.name, unlisted.FAMILY)
    return Subject(record, family, gradient, any_op.with_those_of_any_op)
