"""Ops that only add and multiply: reductions, matrix products and biases."""

from typing import Any

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.op import Op
from kitlib.graph.parameters import Arguments
from kitlib.validate.draws import Draw
from kitlib.validate.families.any_op import TF32
from kitlib.validate.families.elementwise import NOT_UNBROADCAST, broadcast_shapes
from kitlib.validate.families.norm import draw_channels
from kitlib.validate.imitating import compute
from kitlib.validate.mistakes import Mistake, instead
from kitlib.validate.subjects import Family, Subject, Terms
from kitlib.validate.terms import sums_of_products


def draw(d: Draw, op: Op) -> Arguments:
    name = op.name
    if name == "bias_add":
        x, channels, layout = draw_channels(d, [2, 4, 3, 4, 5])
        return {"x": x, "bias": d.array([channels]), "data_format": layout}
    if name == "matmul":
        rows, inner, columns = d.batch("rows"), d.size("inner size", 1, 9), d.size("columns")
        left, right = broadcast_shapes(d, d.pick("batch", [(), (), (3,), (2, 3)]))
        return {"a": d.array([*left, rows, inner]), "b": d.array([*right, inner, columns])}
    if name == "accumulate_n":
        shape = d.shape(3)
        return {"values": [d.array(shape) for _ in range(d.pick("arrays", range(1, 6), "kernel"))]}
    x, keepdims = d.array(d.shape()), d.pick("keepdims", [False, True])
    axis = d.pick("axis", [None, (0,), (-1,), (1,), (0, 2)])
    if name == "reduce_mean" and not x.size and (axis is None or 0 in axis or x.ndim == 1):
        raise ValueError("nothing to average")
    return {"x": x, "axis": axis, "keepdims": keepdims}


def mean_terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms]:
    (terms,) = sums_of_products(subject, a, outputs)
    return [terms._replace(terms=a["x"].size / max(outputs[0].size, 1))]


def _unsummed_bias(right: Any, subject: Subject, a: Arguments) -> list[Array]:
    return [a["upstream"], a["upstream"]]


def _unsummed_batch(right: Any, subject: Subject, a: Arguments) -> list[Array]:
    batch = a["upstream"].shape[:-2]
    return right(subject, a | {n: np.broadcast_to(a[n], batch + a[n].shape[-2:]) for n in "ab"})


def mistakes(subject: Subject) -> list[Mistake]:
    multiplies = subject.name == "matmul"
    unsummed = instead(compute, _unsummed_batch if multiplies else _unsummed_bias)
    return [NOT_UNBROADCAST.made_by(unsummed)] * subject.gradient + [TF32] * multiplies


MATMUL = Family(["matmul"], draw, mistakes=mistakes)
BIAS = Family(["bias_add"], draw, themes=["alike"], mistakes=mistakes)
SUMS = Family(["reduce_sum", "accumulate_n"], draw)
MEAN = Family(["reduce_mean"], draw, mean_terms)
