"""Batch norm, its moving statistics, and GDN."""

from typing import Any

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.devices.contexts import setting
from kitlib.graph.dtypes import FLOAT, accumulator
from kitlib.graph.op import OPS, Op
from kitlib.graph.parameters import ONE, Arguments, Attribute, Inputs
from kitlib.graph.rules import Spec, same_dtype
from kitlib.graph.tensor import mode
from kitlib.layers import BatchNorm
from kitlib.ops.channels import along_channels, check_per_channel
from kitlib.shapes.attributes import number
from kitlib.shapes.layouts import channel_axis
from kitlib.validate.draws import Draw
from kitlib.validate.subjects import Family, Knobs, Subject, Terms, Variants

LARGE_MEANS = {"bfloat16": 100, "float16": 1000, "float32": 4000, "float64": 1e8}
OWN_EPSILONS = (1e-5, 1e-3, 0, 1e-8, 1e-6, 1e-7, 1e-4, 1e-12, 2e-5, 1e-2, 0.1)


def moving_statistics(
    x: Array,
    moving_mean: Array,
    moving_variance: Array,
    decay: float = 0.999,
    data_format: str = "NHWC",
) -> tuple[Array, Array]:
    """(moving_mean, moving_variance) after one training pass of a fused BatchNorm layer."""
    with setting(mode, "graph", False):
        layer = BatchNorm(decay, data_format=data_format)
        layer(x, is_training=False)
        layer.moving_mean.assign(moving_mean)
        layer.moving_variance.assign(moving_variance)
        layer(x)
        return layer.moving_mean.numpy(), layer.moving_variance.numpy()


def _moving_shape(x: Spec, decay: float, data_format: str, **moving: Spec) -> tuple[Spec, ...]:
    check_per_channel(x, data_format, **moving)
    dtype = same_dtype([accumulator(same_dtype(FLOAT, x=x)).name], **moving)
    return tuple(Spec(vector.shape, dtype) for vector in moving.values())


MOVING_STATISTICS = Op(
    "moving_statistics",
    Inputs(x=ONE, moving_mean=ONE, moving_variance=ONE),
    _moving_shape,
    moving_statistics,
    attributes={
        "decay": Attribute(number),
        "data_format": OPS["batch_norm"].attributes["data_format"],
    },
    outputs=("moving_mean", "moving_variance"),
)


def draw_channels(d: Draw, ranks: list[int], least_batch: int = 1) -> tuple[Array, int, str]:
    """An array with a batch and channels, the number of its channels, and its layout."""
    layout, rank, channels = d.layout(), d.pick("rank", ranks), d.size("channels", 1, 4)
    names = ("rows", "columns", "layers")[: rank - 2]
    shape = [channels if d.theme == "alike" else d.size(name, 1, 4) for name in names]
    shape.insert(0, d.batch(low=least_batch))
    shape.insert(channel_axis(rank, layout), channels)
    return d.array(shape), channels, layout


def draw(d: Draw, name: str) -> Arguments:
    moving = name == "moving_statistics"
    x, channels, layout = draw_channels(d, [2, 4] if moving else [2, 4, 3, 4, 4, 5], least_batch=2)
    if d.dtype.name in FLOAT and d.theme != "integers":
        mean = LARGE_MEANS[d.dtype.name] if d.theme == "large" else 0.5
        x = ((x.astype(float) + mean) * (0.02 if d.theme == "faint" else 1)).astype(d.dtype)
    wide = accumulator(d.dtype)
    mean, variance = d.array([channels], wide), d.positive([channels], wide)
    if moving:
        if not x.size:
            raise ValueError("an empty batch has no statistics")
        how = {"decay": d.pick("decay", [0.75, 0.9, 0.99, 0.999]), "data_format": layout}
        return {"x": x, "moving_mean": mean, "moving_variance": variance, **how}

    # A candidate may take `is_training`, the statistics, both or neither.
    training = said = d.pick("is_training", [True, True, False])
    takes_statistics = d.pick("mean", [True]) and d.pick("variance", [True])
    if said is None:
        training = not takes_statistics or d.pick("trains", [True, True, False])
    if (training and not x.size) or not (training or takes_statistics):
        raise ValueError("there are no statistics to normalise with")
    how = {"epsilon": d.pick("epsilon", [1e-3, 1e-5, 0.05]), "is_training": said}
    if not training:
        how |= {"mean": mean, "variance": variance * wide.type(4e-4 if d.theme == "faint" else 1)}
    scale, offset = d.array([channels], wide), d.array([channels], wide)
    return {"x": x, "scale": scale, "offset": offset, "data_format": layout, **how}


def other_axes(a: Arguments) -> tuple[int, ...]:
    """Every axis of x but the channels."""
    rank = a["x"].ndim
    return tuple(axis for axis in range(rank) if axis != channel_axis(rank, a["data_format"]))


def _spread(a: Arguments, name: str) -> Array:
    return along_channels(a[name], a["x"], a["data_format"])


def terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms]:
    def mean(values: Array) -> Array:
        return values.sum(other_axes(a), keepdims=True) / count

    x, training = a["x"], a.get("mean") is None
    count = max(np.prod([x.shape[axis] for axis in other_axes(a)]), 1)
    centred = x - (mean(x) if training else _spread(a, "mean"))
    level = mean(abs(x)) if training else abs(_spread(a, "mean"))
    variance = mean(centred**2) if training else _spread(a, "variance")
    # A running variance, such as Welford's, rounds each x − mean as coarsely as it rounds x.
    scatter = 2 * variance + 2 * mean(abs(x * centred)) if training else variance
    statistics = [level.ravel(), scatter.ravel()]
    if subject.name == "moving_statistics":
        olds = zip(statistics, (a["moving_mean"], a["moving_variance"]), strict=True)
        return [Terms(count, (1 - a["decay"]) * s + (s + abs(old)) / count**0.5) for s, old in olds]

    inverse = 1 / np.sqrt(variance + a["epsilon"])
    gain, doubt = abs(_spread(a, "scale")) * inverse, 1 + scatter * inverse**2
    normal = abs(centred) * inverse
    blurred = (abs(x) + level) * inverse + normal * doubt  # the terms of the normalised x
    if not subject.gradient:
        y = abs(_spread(a, "scale")) * blurred + abs(_spread(a, "offset"))
        return [Terms(count if training else 1, size) for size in (y, *statistics)]
    dy = abs(a["upstream"])
    through = mean(dy) * doubt + blurred * mean(dy * normal) + normal * mean(dy * blurred)
    sums = mean(dy * blurred), mean(dy), gain * mean(dy), gain * inverse * mean(dy * blurred)
    sizes = [gain * (dy * doubt + through * training), *(count * s.ravel() for s in sums)]
    return [Terms(count, size) for size in sizes[: len(outputs)]]


def _variance(x: Array, axes: tuple[int, ...] | None, unbiased: bool) -> Array:
    variance = x.var(axes, keepdims=True)
    count = x.size // variance.size
    return variance * count / max(count - 1, 1) if unbiased else variance


def model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    x, axes, training = a["x"], other_axes(a), a.get("mean") is None
    if not x.size:
        return subject.run(a)
    mean = x.mean(axes)
    returned = _variance(x, axes, unbiased="returns biased" not in knobs).ravel()
    if subject.name == "moving_statistics":
        keep = 1 - a["decay"] if "reversed" in knobs else a["decay"]
        news = {"moving_mean": mean, "moving_variance": returned}
        return [keep * a[name] + (1 - keep) * new for name, new in news.items()]
    epsilon = knobs.get("epsilon", a["epsilon"])
    if subject.gradient:
        if training and "held" in knobs:
            a = a | {"mean": mean, "variance": x.var(axes), "is_training": None}
        return subject.run(a | {"epsilon": epsilon})

    if training:
        over = {None: axes, "batch": (0,), "image": axes[1:], "all": None}[knobs.get("axes")]
        centre = x.mean(over, keepdims=True)
        variance = _variance(x, over, unbiased="unbiased" in knobs)
        # Over too few values the variance can be tiny, and the candidate's rounding is magnified.
        unknown = (variance < x.var(axes, keepdims=True) / 20) & (over != axes)
        statistics = [mean, returned] if over == axes else [None, None]
    else:
        centre, variance, unknown = _spread(a, "mean"), _spread(a, "variance"), False
        statistics = [a["mean"], a["variance"]]
    root = np.sqrt(variance) + epsilon if "outside" in knobs else np.sqrt(variance + epsilon)
    y = _spread(a, "scale") * (x - centre) / root + _spread(a, "offset")
    return [np.ma.array(y, mask=np.broadcast_to(unknown, y.shape)), *statistics]


def variants(subject: Subject) -> Variants:
    biased: Any = {"returns-biased": [{"returns biased": True}]}
    if subject.name == "moving_statistics":
        return {"momentum-reversed": [{"reversed": True}], **biased}
    own: Any = {"epsilon-ignored": [{"epsilon": value} for value in OWN_EPSILONS]}
    if subject.gradient:
        return {"gradient-ignores-statistics": [{"held": True}], **own}
    return {
        "normalises-unbiased": [{"unbiased": True}],
        **biased,
        "epsilon-outside-root": [{"outside": True}],
        **own,
        "wrong-axes": [{"axes": over} for over in ("batch", "image", "all")],
    }


def draw_gdn(d: Draw, name: str) -> Arguments:
    x, channels, layout = draw_channels(d, [3, 4, 4, 4, 5])
    how = {"inverse": d.pick("inverse", [False, True]), "data_format": layout}
    return {"x": x, "beta": d.positive([channels]), "gamma": d.positive([channels] * 2), **how}


def gdn_terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms]:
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


def gdn_model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    read, written = knobs.get("transpose", (False, False))
    found = subject.run(a | {"gamma": a["gamma"].T} if read else a)
    return [*found[:2], found[2].T] if written else found


def gdn_variants(subject: Subject) -> Variants:
    """A backward pass can transpose the gamma that it reads, the one that it writes, or both."""
    forms = [(True, False), (True, True), (False, True)] if subject.gradient else [(True, False)]
    return {"gamma-transposed": [{"transpose": how} for how in forms]}


BATCH_NORM = Family(
    ["batch_norm", "moving_statistics"],
    draw,
    terms,
    ["large", "faint", "alike"],
    model,
    variants,
    branch=lambda a: a.get("mean") is None,
)
GDN = Family(
    ["gdn"], draw_gdn, gdn_terms, ["alike"], gdn_model, gdn_variants, branch=lambda a: a["inverse"]
)
