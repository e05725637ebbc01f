"""Where a window stands at each step along one padded axis."""

from typing import Any

import numpy as np

from kitlib.devices.contexts import force_cpu
from kitlib.draw.canvas import Canvas
from kitlib.ops.conv import conv2d
from kitlib.shapes.attributes import axis_padding
from kitlib.shapes.sizes import extent, output_size, same_padding
from kitlib.widgets.views.view import Drawing, View, count

LEFT, CELL, ROW = 52, 38, 29


def padding_ruler(
    n: int = 6, kernel: int = 3, stride: int = 2, padding: Any = "SAME", dilation: int = 1
) -> View:
    """One axis of n cells with its padding, and under it the cells that each output reads.

    The arguments are those of `kl.shapes.output_size`.

    >>> padding_ruler(6, kernel=3, stride=2, padding="VALID")
    padding_ruler(n=6, kernel=3, stride=2, padding='VALID', dilation=1)
    2 outputs; padding 0 before and 0 after; never read: 5
    """
    amounts = axis_padding(padding)
    if not isinstance(amounts, str):
        count("padding_ruler: the padding", max(1, *amounts), 16)
    return View(
        "padding_ruler",
        _draw,
        n=(count("padding_ruler: n", n, 48), range(1, 17)),
        kernel=(count("padding_ruler: kernel", kernel, 16), range(1, 6)),
        stride=(count("padding_ruler: stride", stride, 48), range(1, 5)),
        padding=(amounts if isinstance(amounts, str) else padding, ["VALID", "SAME", 1, 2]),
        dilation=(count("padding_ruler: dilation", dilation, 8), range(1, 4)),
    )


def cells_read(n: int, kernel: int, stride: int, padding: Any, dilation: int) -> np.ndarray:
    """[output, tap]: the cell that conv2d reads there, or -1 for padding."""
    numbered = np.arange(1.0, n + 1).reshape(1, 1, n, 1)
    one_tap_each = np.eye(kernel).reshape(1, kernel, 1, kernel)
    amounts = axis_padding(padding)
    both_axes = amounts if isinstance(amounts, str) else ((0, 0), amounts)
    with force_cpu():
        y = conv2d(numbered, one_tap_each, (1, stride), both_axes, dilations=(1, dilation))
    return y[0, 0].astype(int) - 1


def _draw(n: int, kernel: int, stride: int, padding: Any, dilation: int) -> Drawing:
    same: Any = same_padding(n, kernel, stride, dilation)
    amounts = axis_padding(padding)
    named = {"SAME": same, "VALID": (0, 0)}
    before, after = named[amounts] if isinstance(amounts, str) else amounts
    canvas, error = Canvas(), ""
    try:
        output_size(n, kernel, stride, padding, dilation)
    except ValueError as impossible:
        error = f"ValueError: {impossible}"
    reads = [] if error else cells_read(n, kernel, stride, padding, dilation).tolist()
    unread = sorted(set(range(n)).difference(*reads))

    def cell(position: int, top: float, height: float, index: int, fill: Any) -> None:
        corner, size = (LEFT + CELL * (before + position), top), (CELL - 3, height)
        if index < 0:
            canvas.box(corner, size, "pad", "paper", "muted", dashed=True)
        else:
            canvas.box(corner, size, str(index), fill)

    canvas.text((LEFT - 10, 19), "x", anchor="end", bold=True)
    for i in range(-before, n + after):
        cell(i, 2, 34, i if 0 <= i < n else -1, "well" if i in unread else 0.7)
        if i in unread:
            middle = LEFT + CELL * (before + i + 0.5) - 1.5
            canvas.line([(middle - 14, 32), (middle + 14, 6)])
    for output, taps in enumerate(reads):
        top, first = 52 + ROW * output, output * stride
        canvas.text((LEFT - 10, top + 12), f"y[{output}]", anchor="end")
        ends = (first, first + (kernel - 1) * dilation)
        canvas.line([(LEFT + CELL * (end + 0.5), top + 12) for end in ends])
        for tap, index in enumerate(taps):
            cell(first + tap * dilation - before, top, ROW - 5, index, -0.55)
    if error:
        return Drawing(canvas, error=error)
    outputs, span = len(reads), extent(kernel, dilation)
    summary = f"{outputs} output{'s' * (outputs != 1)}; padding {before} before and {after} after"
    summary += f"; never read: {', '.join(map(str, unread))}" if unread else ""
    rule = "floor((n + padding − span) / stride) + 1"
    figures = f"floor(({n} + {before + after} − {span}) / {stride}) + 1"
    spans = f"span = (kernel − 1)·dilation + 1 = {span}"
    return Drawing(canvas, summary, f"{spans}\noutputs = {rule} = {figures} = {outputs}")
