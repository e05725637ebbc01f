"""For each family of ops: inputs that expose its faults, its rounding, and its known mistakes."""

from typing import Any

from kitlib.graph.op import find_op, no_gradient
from kitlib.layers import BatchNorm
from kitlib.validate.families import (
    conv,
    elementwise,
    indexed,
    losses,
    movement,
    norm,
    pool,
    resize,
    sums,
)
from kitlib.validate.subjects import Subject

FAMILIES = {
    name: family
    for family in [
        conv.FAMILY,
        pool.MAXIMUM,
        pool.AVERAGE,
        resize.FAMILY,
        norm.BATCH_NORM,
        norm.GDN,
        indexed.SCATTER,
        indexed.UNPOOL,
        indexed.SPARSE,
        losses.SOFTMAX,
        losses.CROSS_ENTROPY,
        elementwise.ARITHMETIC,
        elementwise.STEPWISE,
        *sums.FAMILIES,
        *movement.FAMILIES,
    ]
    for name in family.ops
}


def find_subject(op: Any, gradient: bool = False) -> Subject:
    """From an op or its name. The BatchNorm layer stands for its moving statistics."""
    is_moving = op is BatchNorm or (isinstance(op, str) and op == "moving_statistics")
    record = norm.MOVING_STATISTICS if is_moving else find_op(op)
    if gradient and record.backward in (None, no_gradient):
        raise ValueError(f"{record.name} has no gradient to check")
    return Subject(record, FAMILIES[record.name], gradient)
