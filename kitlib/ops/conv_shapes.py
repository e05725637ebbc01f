"""The shape rules of the convolutions in `conv.py`, and their error messages."""

from typing import Any

from kitlib.graph.dtypes import FLOAT, is_inexact
from kitlib.graph.rules import (
    Spec,
    check_channels,
    check_rank,
    check_shape,
    image_shape,
    same_dtype,
)
from kitlib.ops.windows import window_counts
from kitlib.shapes.attributes import Padding, Pair, Shape, per_axis
from kitlib.shapes.broadcasting import agree, compatible, known, product
from kitlib.shapes.layouts import as_nhwc, from_nhwc
from kitlib.shapes.sizes import transposed_size

DTYPES = (*FLOAT, "int32")


def _check_filters(filters: Shape, groups: int, last_two: tuple[str, str]) -> None:
    check_rank("filters", filters, "rows", "columns", *last_two)
    if 0 in filters[:2]:
        raise ValueError(f"filters must have at least one row and column; got shape {filters}")
    if (filters[3] or 0) % groups:
        raise ValueError(
            f"groups={groups} must divide the {filters[3]} {last_two[1]} of filters {filters}"
        )


def _convolved(
    x: Shape,
    filters: Shape,
    strides: Pair,
    padding: Padding,
    data_format: str,
    dilations: Pair,
    groups: int,
    name: str = "x",
) -> Shape:
    """The shape of conv2d's output."""
    batch, rows, columns, channels = image_shape(name, x, data_format)
    _check_filters(filters, groups, ("in channels", "out channels"))
    wanted = product(filters[2], groups)
    if not agree(channels, wanted):
        mend = "Filters are [rows, columns, in channels / groups, out channels]."
        if channels and filters[2] and channels % filters[2] == 0:
            mend += f" For a grouped convolution, pass groups={channels // filters[2]}."
        elif product(filters[1], groups) == channels:
            mend += " PyTorch's [out, in, rows, columns] needs .transpose(2, 3, 1, 0)."
        who = f"a filter of shape {filters}" + (f" in {groups} groups" if groups > 1 else "")
        check_channels(name, x, data_format, wanted, who, mend)
    sizes = window_counts((rows, columns), filters[:2], strides, padding, dilations)
    return from_nhwc((batch, *sizes, filters[3]), data_format)


def _input_shape(
    sizes: Shape, filters: Shape, given: Shape, names: tuple[str, str], **geometry: Any
) -> Shape:
    """`sizes`, once it is clear that convolving them gives the shape `given`."""
    data_format = geometry["data_format"]
    image_shape(names[1], given, data_format)
    batch, rows, columns, channels = image_shape(names[0], sizes, data_format)
    if None in (rows, columns):
        raise ValueError(f"{names[0]} must give the rows and columns; got {sizes}")
    expected = _convolved(sizes, filters, name=names[0], **geometry)
    check_shape(names[1], given, expected, f"which is what conv2d makes of {names[0]}={sizes}")
    channels = known(channels, product(filters[2], geometry["groups"]))
    return from_nhwc((known(batch, given[0]), rows, columns, channels), data_format)


def _check_winograd(filters: Spec, strides: Pair, dilations: Pair, groups: int, **_: Any) -> None:
    rules = [
        (compatible(filters.shape[:2], (3, 3)), "3×3 filters", f"shape {filters.shape}"),
        (strides == (1, 1), "strides of 1", strides),
        (dilations == (1, 1), "dilations of 1", dilations),
        (groups == 1, "one group", f"groups={groups}"),
    ]
    for holds, needed, got in rules:
        if not holds:
            raise ValueError(
                f"algorithm='winograd' needs {needed}; got {got}. Use algorithm='gemm'."
            )
    if not is_inexact(filters):
        raise TypeError(
            f"algorithm='winograd' divides, so it needs floats; got {filters.dtype}. "
            "Use algorithm='gemm'."
        )


def conv2d(x: Spec, filters: Spec, algorithm: str = "gemm", **geometry: Any) -> Spec:
    shape = _convolved(x.shape, filters.shape, **geometry)
    dtype = same_dtype(DTYPES, x=x, filters=filters)
    if algorithm == "winograd":
        _check_winograd(filters, **geometry)
    return Spec(shape, dtype)


def backprop_input(input_sizes: Shape, filters: Spec, out_backprop: Spec, **geometry: Any) -> Spec:
    names = ("input_sizes", "out_backprop")
    shape = _input_shape(input_sizes, filters.shape, out_backprop.shape, names, **geometry)
    return Spec(shape, same_dtype(DTYPES, filters=filters, out_backprop=out_backprop))


def backprop_filter(x: Spec, filter_sizes: Shape, out_backprop: Spec, **geometry: Any) -> Spec:
    if None in filter_sizes:
        raise ValueError(f"filter_sizes must all be known; got {filter_sizes}")
    expected = _convolved(x.shape, filter_sizes, **geometry)
    check_shape("out_backprop", out_backprop.shape, expected, "the shape of conv2d's output")
    return Spec(filter_sizes, same_dtype(FLOAT, x=x, out_backprop=out_backprop))


def transpose(x: Spec, filters: Spec, output_shape: Shape | None, **geometry: Any) -> Spec:
    data_format, groups = geometry["data_format"], geometry["groups"]
    image_shape("x", x.shape, data_format)
    _check_filters(filters.shape, groups, ("out channels", "in channels"))
    mend = "A transposed convolution's filters are [rows, columns, out channels, in channels]."
    who = f"a filter of shape {filters.shape}"
    check_channels("x", x.shape, data_format, filters.shape[3], who, mend)
    dtype = same_dtype(DTYPES, x=x, filters=filters)
    if output_shape is not None:
        names = ("output_shape", "x")
        return Spec(_input_shape(output_shape, filters.shape, x.shape, names, **geometry), dtype)
    batch, *sizes, _ = as_nhwc(x.shape, data_format)
    steps = geometry["strides"], per_axis(geometry["padding"]), geometry["dilations"]
    axes = zip(sizes, filters.shape[:2], *steps, strict=True)
    sizes = [None if k is None else transposed_size(n, k, s, p, d) for n, k, s, p, d in axes]
    return Spec(from_nhwc((batch, *sizes, product(filters.shape[2], groups)), data_format), dtype)
