"""Softmax and its cross entropy."""

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import FLOAT
from kitlib.graph.parameters import Arguments
from kitlib.ops.losses import softmax
from kitlib.validate.comparing import finite
from kitlib.validate.draws import Draw
from kitlib.validate.subjects import Family, Knobs, Subject, Terms, Variants


def draw(d: Draw, name: str) -> Arguments:
    shape = [d.batch(), d.size("classes", 2, 7)]
    if name == "softmax" and d.pick("rank", [2, 3]) == 3:
        shape.insert(1, d.size("rows", 1, 4))
    axis = d.pick("axis", [-1, -1, 1, 0] if shape[0] else [-1]) if name == "softmax" else -1
    logits = d.array(shape)
    if d.dtype.name in FLOAT and d.theme == "large":  # rows that are high, low or spread out
        level, spread = d.pick("logits", [(1000, 2), (-1000, 2), (0, 600)])
        logits = (level + spread * logits.astype(float)).astype(d.dtype)
    if name == "softmax":
        return {"logits": logits, "axis": axis}
    return {"logits": logits, "labels": d.indices(shape[:-1], shape[-1], bad=[shape[-1]])}


def terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms]:
    logits, axis = a["logits"], a.get("axis", -1)
    classes = logits.shape[axis]
    # exp(logits − logsumexp(logits)) is sound, and rounds each exponent as coarsely as a logit.
    reach = 1 + abs(finite(logits)).max(axis, keepdims=True, initial=0)
    size = softmax(logits, axis) * reach
    if subject.name == "softmax" and subject.gradient:
        dy = abs(a["upstream"])
        size = size * (dy + (dy * softmax(logits, axis)).sum(axis, keepdims=True))
    elif subject.gradient:
        one_hot = np.arange(classes) == a["labels"][..., None]
        size = abs(a["upstream"])[..., None] * (size + one_hot)
    elif subject.name != "softmax":
        size = reach[..., 0]
    return [Terms(classes, size)]


def model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    (y,) = subject.run(a)
    if "reduce" not in knobs:
        return [y]
    count = a["labels"].size if knobs["reduce"] == "mean" else 1
    if not a["labels"].size:
        raise ValueError("no rows to average")
    return [np.asarray((y if subject.gradient else y.sum()) / count)]


def variants(subject: Subject) -> Variants:
    return {"loss-averaged": [{"reduce": "mean"}, {"reduce": "sum"}]}


SOFTMAX = Family(["softmax"], draw, terms, ["large"])
CROSS_ENTROPY = Family(
    ["sparse_softmax_cross_entropy"], draw, terms, ["large", "bad index"], model, variants
)
