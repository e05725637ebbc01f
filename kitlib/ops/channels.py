"""One value per channel: bias_add, and the helpers that normalisation shares with it."""

from kitlib.devices.arrays import Array
from kitlib.graph.defining import gradient_of, op
from kitlib.graph.dtypes import NUMBER, widen
from kitlib.graph.op import Rounding
from kitlib.graph.parameters import Input, Layout
from kitlib.graph.rules import Spec, check_channels, check_rank
from kitlib.ops.reductions import reduce_sum
from kitlib.shapes.layouts import channel_axis


def along_channels(vector: Array, x: Array, data_format: str) -> Array:
    """A vector with one value per channel, shaped so that it broadcasts against x."""
    trailing = x.ndim - 1 - channel_axis(x.ndim, data_format)
    return widen(vector).reshape(vector.shape + (1,) * trailing)


def channel_sums(x: Array, data_format: str) -> Array:
    """The sum over every axis but the channels."""
    channels = channel_axis(x.ndim, data_format)
    return reduce_sum(widen(x), tuple(axis for axis in range(x.ndim) if axis != channels))


def check_per_channel(x: Spec, data_format: str, **vectors: Spec) -> None:
    if len(x.shape) < 2:
        raise ValueError(f"x must have a batch axis and a channel axis; got shape {x.shape}")
    for name, vector in vectors.items():
        (length,) = check_rank(name, vector.shape, "channels")
        check_channels("x", x.shape, data_format, length, f"{name} of shape {vector.shape}")


def _bias_add_shape(x: Spec, bias: Spec, data_format: str) -> Spec:
    check_per_channel(x, data_format, bias=bias)
    return Spec(x.shape, x.dtype)


@op(_bias_add_shape, NUMBER, Rounding.PRODUCTS)
def bias_add(x: Input, bias: Input, data_format: Layout = "NHWC") -> Array:
    """Add one number to each channel: y[n, ..., k] = x[n, ..., k] + bias[k].

    >>> bias_add([[1, 2], [3, 4]], [10, 20]).tolist()
    [[11, 22], [13, 24]]
    """
    return widen(x) + along_channels(bias, x, data_format)


@gradient_of(bias_add)
def _bias_add_backward(
    upstream: Array, x: Array, bias: Array, data_format: str
) -> tuple[Array, Array]:
    return upstream, channel_sums(upstream, data_format)
