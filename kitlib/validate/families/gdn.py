"""Generalised divisive normalisation."""

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.op import Op
from kitlib.graph.parameters import Arguments
from kitlib.shapes.layouts import channel_axis
from kitlib.validate.draws import Draw
from kitlib.validate.families.any_op import reading
from kitlib.validate.families.norm import draw_channels
from kitlib.validate.imitating import write
from kitlib.validate.mistakes import Mistake, instead
from kitlib.validate.subjects import Family, Subject, Terms


def draw(d: Draw, op: Op) -> Arguments:
    x, channels, layout = draw_channels(d, [3, 4, 4, 4, 5])
    how = {"inverse": d.pick("inverse", [False, True]), "data_format": layout}
    return {"x": x, "beta": d.positive([channels]), "gamma": d.positive([channels] * 2), **how}


def terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms]:
    channels = len(a["beta"])
    if not subject.gradient:
        return [Terms(channels + 2, abs(outputs[0]))]
    # On magnitudes, dx is a direct term plus or minus a sum: twice the first covers a minus.
    positive = subject.map_floats(abs, a)
    dx, *parameters = subject.run(positive)
    axis = channel_axis(dx.ndim, a["data_format"])
    norm = np.moveaxis(np.moveaxis(a["x"] ** 2, axis, -1) @ a["gamma"] + a["beta"], -1, axis)
    direct = positive["upstream"] * norm ** (a["inverse"] - 0.5)
    count = channels + 2 + dx.size / max(channels, 1)
    return [Terms(channels + 4, abs(dx) + 2 * direct), *(Terms(count, abs(p)) for p in parameters)]


_READS = reading(lambda a: {"gamma": a["gamma"].T})
_WRITES = instead(
    write, lambda right, subject, a, found: right(subject, a, [*found[:2], found[2].T])
)
GAMMA_TRANSPOSED = Mistake(
    "gamma-transposed",
    "gamma is read the other way round",
    """gamma[j, i] is the weight of channel j in the norm of channel i, so the norm is beta + x² @
    gamma. The code uses the transpose, as ports that apply gamma with a 1×1 PyTorch convolution
    do.""",
    [_READS],
)


def mistakes(subject: Subject) -> list[Mistake]:
    """A backward pass can transpose the gamma that it reads, the one that it writes, or both."""
    return [GAMMA_TRANSPOSED.made_by(_READS, *[_READS + _WRITES, _WRITES] * subject.gradient)]


def letters(subject: Subject, name: str, rank: int, a: Arguments) -> str:
    return "IO" if name.endswith("gamma") else a["data_format"] * (rank == 4)


FAMILY = Family(
    ["gdn"],
    draw,
    terms,
    ["alike"],
    mistakes=mistakes,
    branch=lambda a: a["inverse"],
    letters=letters,
    spreads=lambda subject, a: True,
)
