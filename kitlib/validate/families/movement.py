"""Ops that move values and compute nothing, so that their results must be exact."""

import math

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import INEXACT, as_dtype
from kitlib.graph.parameters import Arguments
from kitlib.validate.draws import Draw
from kitlib.validate.families.geometry import channels_last, in_layout
from kitlib.validate.subjects import Family, Knobs, Subject, Variants

BLOCKS = ("space_to_depth", "depth_to_space")
TRANSPOSES = ("nhwc_to_nchw", "nchw_to_nhwc", "transpose")


def draw_images(d: Draw, name: str) -> Arguments:
    batch, *image = d.batch(), *(d.size(axis, 1, 4) for axis in ("rows", "columns", "channels"))
    if name not in BLOCKS:
        return {"x_or_shape": d.images((batch, *image), name[:4].upper())}
    block, layout = d.pick("block_size", [2, 3]), d.layout()
    image = [block**2 * image[2]] * 3 if d.theme == "alike" and image[2] < 3 else image
    if d.theme != "alike":
        factors = (block, block, 1) if name == "space_to_depth" else (1, 1, block**2)
        image = [n * factor for n, factor in zip(image, factors, strict=True)]
    d.lengths |= zip(("rows", "columns", "channels"), image, strict=True)
    return {"x": d.images((batch, *image), layout), "block_size": block, "data_format": layout}


def draw(d: Draw, name: str) -> Arguments:
    shape = d.shape()
    x, rank = d.array(shape), len(shape)
    if name == "reshape":
        shapes = [(x.size,), shape[::-1], (math.prod(shape[:-1]), shape[-1]), (1, -1)]
        return {"x": x, "shape": d.pick("shape", shapes)}
    if name == "transpose":
        return {"x": x, "perm": d.pick("perm", [None, (*range(1, rank), 0), (*range(rank),)])}
    if name == "select":
        condition = d.array(d.pick("condition's shape", [shape, shape[:1], ()]), "bool")
        return {"condition": condition, "x": x, "y": d.array(shape)}
    if name == "cast":
        dtype = d.pick("dtype", [as_dtype(n) for n in ("float32", "float64", "float16", "int32")])
        if d.theme in ("special", "large") and not (dtype.name in INEXACT and x.dtype.kind == "f"):
            raise ValueError("a value out of range has no defined result")
        return {"x": abs(x) if dtype.kind == "u" else x, "dtype": dtype}

    axis = d.pick("axis", [0, 1, -1, 2])
    if name == "unstack":
        if not -rank <= axis < rank:
            raise ValueError("no such axis")
        return {"x": x, "num": d.pick("num", [None, shape[axis]]), "axis": axis}

    def part(length: int) -> Array:
        return d.array([length if i == axis % rank else n for i, n in enumerate(shape)])

    if name == "split":
        asked = d.pick("num_or_size_splits", [2, 3, (1, 2), (2, -1, 1)])
        length = 2 * asked if isinstance(asked, int) else sum(asked) + 4 * (-1 in asked)
        return {"x": part(length), "num_or_size_splits": asked, "axis": axis}
    lengths = range(1, d.pick("arrays", [1, 2, 3, 4]) + 1)
    return {
        "values": [part(n) if name == "concat" else d.array(shape) for n in lengths],
        "axis": axis,
    }


def _shuffle(x: Array, block: int, to_depth: bool) -> Array:
    """PyTorch's pixel_unshuffle, or its pixel_shuffle, on NHWC images."""
    n, rows, columns, channels = x.shape
    if to_depth:
        blocks = x.reshape(n, rows // block, block, columns // block, block, channels)
        shape = n, rows // block, columns // block, channels * block**2
        return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(shape)
    blocks = x.reshape(n, rows, columns, channels // block**2, block, block)
    shape = n, rows * block, columns * block, channels // block**2
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(shape)


def model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    found, x = subject.run(a), next(iter(subject.arrays(a).values()))
    if knobs.get("order") == "unmoved":
        return [np.reshape(x, found[0].shape)]
    if knobs.get("order") == "unmoved within NHWC":
        return [in_layout(channels_last(x, a).reshape(channels_last(found[0], a).shape), a)]
    if knobs.get("order") == "channels first":
        to_depth = (subject.name == "space_to_depth") != subject.gradient
        return [in_layout(_shuffle(channels_last(x, a), a["block_size"], to_depth), a)]
    return found


def variants(subject: Subject) -> Variants:
    unmoved = {"order": "unmoved"}
    if subject.name in BLOCKS:
        return {
            "depth-order-crd": [{"order": "channels first"}],
            "layout-reshaped": [unmoved, {"order": "unmoved within NHWC"}],
        }
    return {"layout-reshaped": [unmoved]} if subject.name in TRANSPOSES else {}


OTHERS = ["transpose", "reshape", "select", "cast", "stack", "unstack", "split", "concat"]
FAMILIES = [
    Family(BLOCKS, draw_images, None, ["alike"], model, variants),
    Family(TRANSPOSES[:2], draw_images, None, [], model, variants),
    Family(OTHERS, draw, None, ["special", "large"], model, variants),
]
