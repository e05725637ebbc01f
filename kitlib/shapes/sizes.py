"""How a sliding window changes the size of one axis."""

from collections.abc import Sequence
from typing import Any

from kitlib.shapes.attributes import Pair, Size, axis_padding, is_sequence, positive, size


def extent(kernel: int, dilation: int = 1) -> int:
    """How many cells a kernel spans once dilation has spread its taps apart."""
    return (positive("kernel", kernel) - 1) * positive("dilation", dilation) + 1


def same_padding(n: Size, kernel: int, stride: int = 1, dilation: int = 1) -> tuple[Size, Size]:
    """The zeros (before, after) that give ceil(n / stride) outputs. An odd cell goes after.

    >>> same_padding(6, kernel=3, stride=2)
    (0, 1)
    >>> same_padding(None, kernel=3), same_padding(None, kernel=3, stride=2)
    ((1, 1), (None, None))
    """
    n, span, stride = size("n", n), extent(kernel, dilation), positive("stride", stride)
    if n is None:
        return same_padding(1, kernel, 1, dilation) if 1 in (stride, span) else (None, None)
    outputs = -(-n // stride)
    total = max((outputs - 1) * stride + span - n, 0)
    return total // 2, total - total // 2


def output_size(
    n: Size, kernel: int, stride: int = 1, padding: str | int | Pair = "VALID", dilation: int = 1
) -> Size:
    """How many windows fit along an axis of n cells.

    `padding` is "SAME", "VALID", the zeros on each side, or (before, after).

    >>> output_size(7, kernel=3, stride=2), output_size(7, kernel=3, stride=2, padding="SAME")
    (3, 4)
    """
    n, span, stride = size("n", n), extent(kernel, dilation), positive("stride", stride)
    amounts = axis_padding(padding)
    if n is None:
        return None
    if amounts == "SAME":
        return -(-n // stride)
    padded = n if isinstance(amounts, str) else n + sum(amounts)
    if span > padded:
        dilated = f" (it spans {span} with dilation {dilation})" if span != kernel else ""
        with_padding = f" ({padded} with its padding)" if padded != n else ""
        raise ValueError(
            f"a kernel of size {kernel}{dilated} is larger than an input of size {n}"
            f"{with_padding}. Use padding='SAME', more padding or a smaller kernel."
        )
    return (padded - span) // stride + 1


def transposed_size(
    n: Size, kernel: int, stride: int = 1, padding: str | int | Pair = "VALID", dilation: int = 1
) -> Size:
    """The size that a transposed convolution gives n cells. Explicit padding crops.

    >>> transposed_size(3, kernel=3, stride=2), transposed_size(3, 3, 2, padding="SAME")
    (7, 6)
    """
    n, span, stride = size("n", n), extent(kernel, dilation), positive("stride", stride)
    amounts = axis_padding(padding)
    if n is None:
        return None
    if isinstance(amounts, str):
        return n * stride + (max(span - stride, 0) if amounts == "VALID" else 0)
    full = (n - 1) * stride + span
    if sum(amounts) >= full:
        raise ValueError(
            f"padding crops a transposed convolution, and {amounts} leaves nothing of its "
            f"{max(full, 0)} cells. Use less padding."
        )
    return full - sum(amounts)


def receptive_field(
    kernels: int | Sequence[int],
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
) -> int:
    """How many input cells, along one axis, one output of a stack of layers spans.

    Each argument has an entry per layer, first layer first, or is one int for all of them.

    >>> receptive_field([3, 3]), receptive_field([3, 3], strides=[2, 1])
    (5, 7)
    """
    given: list[Any] = [kernels, strides, dilations]
    lengths = {len(values) for values in given if is_sequence(values)} or {1}
    if len(lengths) > 1:
        raise ValueError(
            "kernels, strides and dilations need one entry per layer; "
            f"got {kernels!r}, {strides!r} and {dilations!r}"
        )
    layers = lengths.pop()
    columns = [values if is_sequence(values) else [values] * layers for values in given]
    field, step = 1, 1  # step: the input cells between two neighbouring cells of this layer
    for kernel, stride, dilation in zip(*columns, strict=True):
        field += (extent(kernel, dilation) - 1) * step
        step *= positive("stride", stride)
    return field
