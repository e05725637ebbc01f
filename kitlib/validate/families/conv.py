"""Convolution, its gradients and its transpose."""

import math
from collections.abc import Sequence

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.parameters import Arguments
from kitlib.shapes.attributes import per_axis
from kitlib.shapes.layouts import as_nhwc, from_nhwc
from kitlib.shapes.sizes import extent, transposed_size
from kitlib.shapes.windows import window_counts
from kitlib.validate.draws import Draw
from kitlib.validate.families import geometry
from kitlib.validate.families.geometry import Axis, channels_last, in_layout, taps, with_border
from kitlib.validate.subjects import Family, Knobs, Subject, Variants, sums_of_products


def draw(d: Draw, name: str) -> Arguments:
    alike = d.theme == "alike"  # where an op that mixes up two axes still runs
    k_rows = d.pick("kernel rows", [2, 3] if alike else [1, 2, 3, 3, 4], "kernel")
    k_columns = k_rows if alike else d.pick("kernel columns", [1, 2, 3, 3, 5], "kernel")
    (rows, columns), how = geometry.draw_windows(d, (k_rows, k_columns))
    groups = how["groups"] = d.pick("groups", [1] if alike else [1, 2, 1, 3, 1])
    most = 5 if groups == 1 else 3
    inner = d.size("channels per group", 3 if alike else 1, most)
    outer = inner if alike else d.size("filters per group", 1, most)
    if alike:
        rows = columns = inner * groups
        d.lengths |= {"rows": rows, "columns": columns}

    layout, sizes = how["data_format"], (k_rows, k_columns, inner, outer * groups)
    image = d.batch(), rows, columns, inner * groups
    if name == "conv2d":
        return {"x": d.images(image, layout), "filters": d.array(sizes), **how}
    counts = window_counts(image[1:3], sizes[:2], how["strides"], how["padding"], how["dilations"])
    small = d.array(from_nhwc((image[0], *counts, sizes[3]), layout))
    if name == "conv2d_backprop_filter":
        return {"x": d.images(image, layout), "filter_sizes": sizes, "out_backprop": small, **how}
    how["filters"], shape = d.array(sizes), from_nhwc(image, layout)
    if name == "conv2d_backprop_input":
        return {"input_sizes": shape, "out_backprop": small, **how}
    d.lengths |= zip(("rows", "columns"), as_nhwc(small.shape, layout)[1:3], strict=True)
    return {"x": small, "output_shape": d.pick("output_shape", [None, None, shape]), **how}


def _slots(shape: Sequence[int], groups: int, knobs: Knobs) -> Array:
    """[rows, columns, all in channels, all out channels]: which flat filter cell joins each pair.

    Channels of different groups get the cell after the last, which holds 0.
    """
    slots = np.arange(math.prod(shape)).reshape(shape)
    slots = slots[::-1, ::-1] if "flip" in knobs else slots
    for knob, (a, b) in {"swap kernel": (0, 1), "swap channels": (2, 3)}.items():
        swapped, how = slots.swapaxes(a, b), knobs.get(knob)
        if how == "flattened":
            slots = swapped.reshape(slots.shape)
        elif how == "unflattened":
            slots = slots.reshape(swapped.shape).swapaxes(a, b)
        elif how == "square only" and swapped.shape != slots.shape:
            raise ValueError("the swap reads outside the filters")
        elif how:
            slots = swapped
    if knobs.get("channels first") == "patches":
        slots = slots.reshape(np.moveaxis(slots, 2, 0).shape).transpose(1, 2, 0, 3)
    elif knobs.get("channels first") == "filters":
        slots = np.moveaxis(slots, 2, 0).reshape(slots.shape)
    inner, total = slots.shape[2:]
    k, o, (ins, outs) = np.arange(inner * groups), np.arange(total), knobs.get("deal", ("", ""))
    in_group, place = (k % groups, k // groups) if ins else (k // inner, k % inner)
    out_group = o % groups if outs else o // (total // groups)
    column = out_group * (total // groups) + o // groups if outs == "results" else o
    joined = in_group[:, None] == out_group
    if knobs.get("overwrite", ("", False))[1]:  # each filter overwrites the one before
        joined &= (o + 1) % (total // groups) == 0
    return np.where(joined, slots[:, :, place[:, None], column], slots.size)


def _convolve(x: Array, weights: Array, windows: list[Axis]) -> Array:
    x = with_border(x)
    return sum(x[at] @ weights[i, j] for i, j, at in taps(windows))


def _stamp(dy: Array, slots: Array, filters: Array, windows: list[Axis], knobs: Knobs) -> Array:
    rows, columns = windows
    dx = np.zeros((len(dy), rows.size + 1, columns.size + 1, slots.shape[2]), dy.dtype)
    weights, (order, _) = np.append(filters, 0)[slots], knobs.get("overwrite", ("", False))
    for i, j, at in taps(windows)[:: -1 if order == "by pixel" else 1]:
        dx[at] = dy @ weights[i, j].T + (0 if order else dx[at])
    return dx[:, :-1, :-1]


def _correlate(x: Array, dy: Array, slots: Array, shape: Array, windows: list[Axis]) -> Array:
    x, dw = with_border(x), np.zeros(math.prod(shape) + 1)
    for i, j, at in taps(windows):
        dw[slots[i, j]] = np.tensordot(x[at], dy, ((0, 1, 2), (0, 1, 2)))
    return dw[:-1].reshape(shape)


def _transposed_sizes(x: Array, kernel: Array, a: Arguments, knobs: Knobs) -> list[int]:
    each_axis = x.shape[1:3], kernel, *geometry.effective(a, knobs), per_axis(a["padding"])
    sizes = []
    for n, k, s, d, padding in zip(*each_axis, strict=True):
        size, full = transposed_size(n, k, s, padding, d) or 0, (n - 1) * s + extent(k, d)
        if padding == "SAME" and not geometry.keeps_same_size(knobs):
            size = full - sum(geometry.same_amounts(size, k, s, d, knobs))
        sizes.append(min(size, full) if padding in knobs.get("short", ()) else size)
    return sizes


def model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    """Every op here is the forward pass, one of its two gradients, or two of the three."""
    name, shape = subject.name, a["filters"].shape if "filters" in a else a["filter_sizes"]
    if subject.gradient and name.startswith("conv2d_backprop"):
        return subject.run(a)
    slots = _slots(shape, a["groups"], knobs)
    transposed = name == "conv2d_transpose"
    big_name, small_name = ("upstream", "x") if transposed else ("x", "upstream")
    big, small = (
        None if x is None else channels_last(x, a)
        for x in (a.get(big_name), a.get("out_backprop", a.get(small_name)))
    )
    if big is not None:
        sizes = big.shape[1:3]
    elif asked := a.get("input_sizes") or a.get("output_shape"):
        sizes = as_nhwc(asked, a["data_format"])[1:3]
    else:
        sizes = _transposed_sizes(small, slots.shape[:2], a, knobs)
    windows = geometry.axes(sizes, slots.shape[:2], a, knobs, getattr(small, "shape", ())[1:3])

    found = []
    if (name == "conv2d" and not subject.gradient) or (transposed and subject.gradient):
        found.append(in_layout(_convolve(big, np.append(a["filters"], 0)[slots], windows), a))
    elif "filters" in a:
        found.append(in_layout(_stamp(small, slots, a["filters"], windows, knobs), a))
    if big is not None and small is not None:
        found.append(_correlate(big, small, slots, shape, windows))
    return found


def variants(subject: Subject) -> Variants:
    swaps = ("flattened", "unflattened", "whole", "square only")
    deals = [(i, o) for i in ("turns", "") for o in ("turns", "results", "") if i or o]
    found = {
        "kernel-flipped": [{"flip": True}],
        **geometry.VARIANTS,
        "kernel-transposed": [{"swap kernel": how} for how in swaps],
        "patch-order": [{"channels first": which} for which in ("patches", "filters")],
        "channels-swapped": [{"swap channels": how} for how in swaps if how != "whole"],
        "groups-interleaved": [{"deal": how} for how in deals],
    }
    if subject.name == "conv2d" and not subject.gradient:
        return found
    if subject.name in ("conv2d_transpose", "conv2d_backprop_input"):
        found = {"transpose-crop-side": found.pop("same-extra-first"), **found}
    if subject.name == "conv2d_transpose":
        found["transpose-size-short"] = [{"short": ("VALID",)}, {"short": ("VALID", "SAME")}]
    orders = [(order, filters) for order in ("by pixel", "by tap") for filters in (False, True)]
    return found | {
        "overlap-overwritten": [{"overwrite": how} for how in orders],
        "backprop-ignores-stride": [{"unit steps": True}],
    }


FAMILY = Family(
    ["conv2d", "conv2d_backprop_input", "conv2d_backprop_filter", "conv2d_transpose"],
    draw,
    sums_of_products,
    ["alike"],
    model,
    variants,
    products=True,
)
