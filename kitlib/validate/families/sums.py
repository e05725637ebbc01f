"""Ops that only add and multiply: reductions, matrix products and biases."""

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.parameters import Arguments
from kitlib.validate.draws import Draw
from kitlib.validate.families.elementwise import broadcast_shapes
from kitlib.validate.families.norm import draw_channels
from kitlib.validate.subjects import Family, Knobs, Subject, Terms, Variants, sums_of_products


def draw(d: Draw, name: str) -> Arguments:
    if name == "bias_add":
        x, channels, layout = draw_channels(d, [2, 4, 3, 4, 5])
        return {"x": x, "bias": d.array([channels]), "data_format": layout}
    if name == "matmul":
        rows, inner, columns = d.batch("rows"), d.size("inner size", 1, 9), d.size("columns")
        left, right = broadcast_shapes(d, d.pick("batch", [(), (), (3,), (2, 3)]))
        return {"a": d.array([*left, rows, inner]), "b": d.array([*right, inner, columns])}
    if name == "accumulate_n":
        shape = d.shape(3)
        return {"values": [d.array(shape) for _ in range(d.size("arrays"))]}
    x, keepdims = d.array(d.shape()), d.pick("keepdims", [False, True])
    axis = d.pick("axis", [None, (0,), (-1,), (1,), (0, 2)])
    if name == "reduce_mean" and not x.size and (axis is None or 0 in axis or x.ndim == 1):
        raise ValueError("nothing to average")
    return {"x": x, "axis": axis, "keepdims": keepdims}


def mean_terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms]:
    (terms,) = sums_of_products(subject, a, outputs)
    return [terms._replace(count=a["x"].size / max(outputs[0].size, 1))]


def model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    if "unsummed" not in knobs:
        return subject.run(a)
    if subject.name == "bias_add":
        return [a["upstream"], a["upstream"]]
    batch = a["upstream"].shape[:-2]
    return subject.run(a | {n: np.broadcast_to(a[n], batch + a[n].shape[-2:]) for n in "ab"})


def variants(subject: Subject) -> Variants:
    return {"gradient-not-unbroadcast": [{"unsummed": True}] * subject.gradient}


FAMILIES = [
    Family(["matmul"], draw, sums_of_products, [], model, variants, products=True),
    Family(["bias_add"], draw, sums_of_products, ["alike"], model, variants, products=True),
    Family(["reduce_sum", "accumulate_n"], draw, sums_of_products, products=True),
    Family(["reduce_mean"], draw, mean_terms),
]
