"""Mistakes that any op can make, applied round its family's model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import in_double
from kitlib.graph.op import each
from kitlib.graph.parameters import Arguments
from kitlib.validate.subjects import Knobs, Subject, Variants

LAYOUTS = ("NHWC", "NCHW")
JOINT = {"shares"}  # knobs that stand for one choice, which decides all the outputs together
TF32_ROUNDINGS: dict[str, Any] = {
    "nearest even": np.rint,
    "away": lambda x: np.trunc(x + np.sign(x) / 2),
    "down": np.trunc,
}


def to_tf32(x: Array, how: str = "nearest even") -> Array:
    """x with 10 bits of mantissa."""
    if x.dtype.kind == "c":
        return (to_tf32(x.real, how) + 1j * to_tf32(x.imag, how)).astype(x.dtype)
    mantissa, exponent = np.frexp(in_double(x))
    return np.ldexp(TF32_ROUNDINGS[how](mantissa * 2**11), exponent - 11).astype(x.dtype)


def variants(subject: Subject) -> Variants:
    """Every form of every mistake of convention that the subject can have."""
    found: dict[str, Any] = dict(subject.family.variants(subject))
    if "data_format" in subject.defaults:
        found["layout-ignored"] = [{"layout": layout} for layout in LAYOUTS]
        sides = [("inputs", "outputs"), ("inputs",), ("outputs",)]
        reshapes = [{"reshape": (layout, *side)} for layout in LAYOUTS[::-1] for side in sides]
        found["layout-reshaped"] = [*found.get("layout-reshaped", []), *reshapes]
    if subject.gradient:
        found["gradient-not-conjugated"] = [{"unconjugated": True}]
    if subject.family.products and subject.name not in ("bias_add", "reduce_sum", "accumulate_n"):
        found["tf32-inputs"] = [{"tf32": how} for how in TF32_ROUNDINGS]
    return found


def _is_complex(arguments: Arguments) -> bool:
    values = (x for value in arguments.values() for x in each(value))
    return any(isinstance(x, np.ndarray) and x.dtype.kind == "c" for x in values)


# When a knob can make a difference, given the arguments and its setting. Others always can.
_MATTERS: dict[str, Callable[[Arguments, Any], bool]] = {
    "layout": lambda a, layout: a["data_format"] != layout,
    "reshape": lambda a, how: a["data_format"] == how[0],
    "same": lambda a, _: a["padding"] == "SAME",
    "undilated": lambda a, _: a["padding"] == "SAME" and a.get("dilations", (1, 1)) != (1, 1),
    "dilation": lambda a, _: a.get("dilations", (1, 1)) != (1, 1),
    "strides": lambda a, _: a["strides"][0] != a["strides"][1],
    "unconjugated": lambda a, _: _is_complex(a),
    "deal": lambda a, _: a["groups"] > 1,
    "cubic": lambda a, _: a["method"] == "bicubic",
    "table": lambda a, _: a["method"] == "bicubic",
    "whole cells": lambda a, _: a["method"] == "area",
    "antialias": lambda a, on: a["antialias"] != on and a["coordinates"] == "half_pixel",
    "round": lambda a, _: a["method"] == "nearest",
}


def that_matter(arguments: Arguments, knobs: Knobs) -> Knobs:
    """The knobs, less those that plainly do nothing to a call."""
    return {k: v for k, v in knobs.items() if k not in _MATTERS or _MATTERS[k](arguments, v)}


def _reshaped(subject: Subject, name: str, x: Array, a: Arguments, is_input: bool) -> Array:
    """What becomes of an image that is reshaped to the other layout, or back from it."""
    axes = "" if x is None else subject.axes(name, x.ndim, a)
    if x is None or x.ndim < 3 or axes == "HWIO":
        return x
    first = 0 if len(axes) == 3 else 1  # a lone image has no batch
    here, there = (first, -1) if a["data_format"] == "NCHW" else (-1, first)
    moved = np.moveaxis(x, here, there)
    return np.moveaxis(x.reshape(moved.shape), there, here) if is_input else moved.reshape(x.shape)


def imitate(subject: Subject, arguments: Arguments, knobs: Knobs) -> list[Array]:
    """The outputs of an implementation with some mistakes. Raises ValueError if it has none."""
    a = subject.map_floats(in_double, arguments) if subject.family.terms else arguments
    if "tf32" in knobs:
        a = subject.map_floats(lambda x: to_tf32(x, knobs["tf32"]), a)
    if "layout" in knobs:
        a = a | {"data_format": knobs["layout"]}
        subject.outputs(a)
    if "unconjugated" in knobs:  # conj(conj(upstream) · conj(f′)) is upstream · f′
        a = subject.map(lambda name, x: np.asarray(x.conj()) if "upstream" in name else x, a)
    layout, *sides = knobs.get("reshape", [None])
    if layout != a.get("data_format"):
        sides = []
    if "inputs" in sides:
        a = subject.map(lambda name, x: _reshaped(subject, name, x, a, is_input=True), a)

    found = subject.family.model(subject, a, knobs) if subject.family.model else subject.run(a)

    if "outputs" in sides:
        named = zip(subject.outputs(a), found, strict=False)
        found = [_reshaped(subject, name, y, a, is_input=False) for name, y in named]
    return [np.conj(y) for y in found] if "unconjugated" in knobs else found
