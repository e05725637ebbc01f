"""Mistakes that any op can make, applied round its family's model."""

from typing import Any

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.arguments import Arguments
from kitlib.validate.subjects import Knobs, Subject, Variants, in_double

LAYOUTS = ("NHWC", "NCHW")


def to_tf32(x: Array, how: str = "nearest even") -> Array:
    """x with 10 bits of mantissa."""
    if x.dtype.kind == "c":
        return (to_tf32(x.real, how) + 1j * to_tf32(x.imag, how)).astype(x.dtype)
    mantissa, exponent = np.frexp(in_double(x))
    steps = mantissa * 2**11
    steps = (
        np.rint(steps) if how == "nearest even" else steps + np.sign(steps) / 2 * (how == "away")
    )
    return np.ldexp(np.trunc(steps), exponent - 11).astype(x.dtype)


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
        found["tf32-inputs"] = [{"tf32": how} for how in ("nearest even", "away", "down")]
    return found


def _channels_moved(x: Array, layout: str, back: bool = False) -> Array:
    """x with its channels where the other layout has them, or back from there."""
    return np.moveaxis(x, 1, -1) if (layout == "NCHW") != back else np.moveaxis(x, -1, 1)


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

    def is_reshaped(name: str, x: Array, side: str) -> bool:
        is_image = x is not None and x.ndim > 2 and subject.axes(name, x.ndim, a) != "HWIO"
        return side in sides and a["data_format"] == layout and is_image

    def reshaped_input(name: str, x: Array) -> Array:
        if not is_reshaped(name, x, "inputs"):
            return x
        return _channels_moved(x.reshape(_channels_moved(x, layout).shape), layout, back=True)

    a = subject.map(reshaped_input, a) if sides else a
    found = subject.family.model(subject, a, knobs) if subject.family.model else subject.run(a)
    if sides:
        found = [
            _channels_moved(y, layout).reshape(y.shape) if is_reshaped(name, y, "outputs") else y
            for name, y in zip(subject.outputs(a), found, strict=False)
        ]
    return [np.conj(y) for y in found] if "unconjugated" in knobs else found
