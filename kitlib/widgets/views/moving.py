"""How a batch norm layer's moving statistics approach those of the data."""

import functools

import numpy as np

from kitlib.devices.contexts import force_cpu
from kitlib.draw import number
from kitlib.draw.canvas import Canvas
from kitlib.layers import BatchNorm
from kitlib.shapes import attributes
from kitlib.widgets.views.view import Drawing, View, count

MEAN, VARIANCE, BATCH = 5.0, 4.0, 32  # of the data
WIDTH, HEIGHT, TOP = 330, 190, 30


def moving_statistics(decay: float = 0.99, zero_debias: bool = False, steps: int = 100) -> View:
    """A BatchNorm layer's moving statistics, on batches of 32 with mean 5 and variance 4.

    >>> moving_statistics(decay=0.99, steps=10)
    moving_statistics(decay=0.99, zero_debias=False, steps=10)
    after 10 steps: moving mean 0.47 (data 5), moving variance 1.31 (data 4)
    """
    decay = attributes.number("moving_statistics: decay", decay, most=1)
    zero_debias = attributes.flag("moving_statistics: zero_debias", zero_debias)
    return View(
        "moving_statistics",
        _draw,
        decay=(decay, [0.5, 0.9, 0.99, 0.999]),
        zero_debias=(zero_debias, [False, True]),
        steps=(count("moving_statistics: steps", steps, 5000), [10, 30, 100, 300]),
    )


def batches(steps: int) -> np.ndarray:
    return np.random.default_rng(0).normal(MEAN, VARIANCE**0.5, (steps, BATCH, 1))


@functools.lru_cache(maxsize=64)
def history(decay: float, zero_debias: bool, steps: int) -> np.ndarray:
    """[step, 2]: the layer's moving mean and variance after each step."""
    found = []
    with force_cpu():
        layer = BatchNorm(decay, zero_debias_moving_mean=zero_debias)
        for batch in batches(steps):
            layer(batch)
            found.append([float(layer.moving_mean), float(layer.moving_variance)])
    return np.array(found)


def _draw(decay: float, zero_debias: bool, steps: int) -> Drawing:
    canvas, moving, data = Canvas(), history(decay, zero_debias, steps), batches(steps)[..., 0]
    _plot(canvas, 24, "mean", MEAN, data.mean(1), moving[:, 0])
    _plot(canvas, WIDTH + 110, "variance", VARIANCE, data.var(1, ddof=1), moving[:, 1])
    mean, variance = (number(value) for value in moving[-1].round(2))
    summary = (
        f"after {steps} steps: moving mean {mean} (data {MEAN:g}), "
        f"moving variance {variance} (data {VARIANCE:g})"
    )
    share = f"The starting values, 0 and 1, still have a weight of {decay**steps:.1%}."
    if zero_debias:
        share += " Zero-debiasing takes it out of the mean only."
    return Drawing(canvas, summary, f"{share}\nEach dot is one batch; the line is what is kept.")


def _plot(
    canvas: Canvas, left: float, name: str, truth: float, each: np.ndarray, moving: np.ndarray
) -> None:
    steps, highest = len(moving), 2 * int(max(each.max(), 7) // 2 + 1)

    def at(step: float, value: float) -> tuple[float, float]:
        return left + WIDTH * step / steps, TOP + HEIGHT * (1 - value / highest)

    canvas.text((left, 10), f"moving {name}", bold=True)
    for value in range(0, highest + 1, 2):
        canvas.line([at(0, value), at(steps, value)], "line")
        canvas.text((left - 7, at(0, value)[1]), str(value), "muted", "end", 13)
    for step in sorted({0, steps // 2, steps}):
        canvas.text((at(step, 0)[0], TOP + HEIGHT + 14), str(step), "muted", "middle", 13)
    canvas.text((left + WIDTH / 2, TOP + HEIGHT + 32), "training step", "muted", "middle", 13)
    for step, value in enumerate(each, 1):
        canvas.dot(at(step, value), "blue", 2.5 if steps <= 100 else 1.5)
    canvas.line([at(0, truth), at(steps, truth)], "ink", 1.5, dashed=True)
    canvas.text((left + WIDTH + 6, at(0, truth)[1]), "data", size=13)
    canvas.line([at(step, value) for step, value in enumerate(moving, 1)], "orange", 3)
    canvas.dot(at(steps, moving[-1]), "orange")
