"""When each batch is loaded and used, without prefetching and with it.

The clock is a model, so that the picture is the same on every machine. Its one rule is that of
`prefetch_to_devices`: a load may start only while fewer than `buffer_size` batches are waiting.
"""

from typing import NamedTuple

from kitlib.draw import number
from kitlib.draw.canvas import Canvas
from kitlib.shapes import attributes
from kitlib.widgets.views.view import Drawing, View, count

LEFT, WIDTH, BAR = 84, 720, 28
SLOW_EVERY, SLOW_BY = 4, 3


class Step(NamedTuple):
    load: tuple[float, float]  # start and end
    compute: tuple[float, float]


def prefetch_timeline(
    load: float = 3, compute: float = 4, buffer_size: int = 2, uneven: bool = False, steps: int = 8
) -> View:
    """Loading and computing on one clock. Times are in milliseconds for each batch.

    With `uneven`, every fourth batch takes three times as long to load.

    >>> prefetch_timeline(load=3, compute=4)
    prefetch_timeline(load=3, compute=4, buffer_size=2, uneven=False, steps=8)
    56 ms without prefetching, 35 ms with it
    """
    for name, time in (("load", load), ("compute", compute)):
        if not attributes.number(f"prefetch_timeline: {name}", time) > 0:
            raise ValueError(f"prefetch_timeline: {name} must be a time above 0; got {time}")
    return View(
        "prefetch_timeline",
        _draw,
        load=(load, range(1, 9)),
        compute=(compute, range(1, 9)),
        buffer_size=(count("prefetch_timeline: buffer_size", buffer_size, 32), range(1, 5)),
        uneven=(attributes.flag("prefetch_timeline: uneven", uneven), [False, True]),
        steps=(count("prefetch_timeline: steps", steps, 32), []),
    )


def schedule(loads: list[float], compute: float, buffer_size: int) -> list[Step]:
    """With a `buffer_size` of 0, one thread loads and computes in turn."""
    steps: list[Step] = []
    loader_free = device_free = 0.0
    for i, load in enumerate(loads):
        if not buffer_size:
            loader_free = device_free
        elif i >= buffer_size:  # there is room once an earlier batch has been taken
            loader_free = max(loader_free, steps[i - buffer_size].compute[0])
        loading = (loader_free, loader_free + load)
        start = max(device_free, loading[1])
        loader_free, device_free = loading[1], start + compute
        steps.append(Step(loading, (start, device_free)))
    return steps


def _draw(load: float, compute: float, buffer_size: int, uneven: bool, steps: int) -> Drawing:
    slow = [uneven and i % SLOW_EVERY == SLOW_EVERY - 1 for i in range(steps)]
    loads = [load * SLOW_BY if is_slow else load for is_slow in slow]
    plans = [schedule(loads, compute, size) for size in (0, buffer_size)]
    before, after = (plan[-1].compute[1] for plan in plans)
    canvas, unit = Canvas(), WIDTH / before
    for k, (title, plan) in enumerate(zip(["without", "with"], plans, strict=True)):
        top, total = 26 + 112 * k, plan[-1].compute[1]
        canvas.text((0, top - 16), f"{title} prefetching", bold=True)
        for lane, name in enumerate(Step._fields):
            y, fill = top + (BAR + 6) * lane, (-0.7, 0.7)[lane]
            canvas.text((LEFT - 8, y + BAR / 2), name, anchor="end")
            canvas.box((LEFT, y), (unit * total, BAR), edge=None)
            for i, step in enumerate(plan):
                start, end = step[lane]
                width = unit * (end - start)
                tip = f"batch {i}: {number(start)} to {number(end)} ms"
                label = str(i) if width > 9 * len(str(i)) else ""
                canvas.box((LEFT + unit * start, y), (width, BAR), label, fill, "paper", tip=tip)
        right = LEFT + unit * total
        canvas.line([(right, top - 6), (right, top + 2 * BAR + 12)], "ink", 2)
        canvas.text((right, top - 16), f"{number(total)} ms", anchor="end", bold=True)
    busy = [f"{steps * compute / total:.0%}" for total in (before, after)]
    return Drawing(
        canvas,
        f"{number(before)} ms without prefetching, {number(after)} ms with it",
        f"The device is busy for {busy[0]} of the time, then {busy[1]}. This is a model, not a "
        "measurement.",
    )
