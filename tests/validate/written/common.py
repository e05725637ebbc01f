import numpy as np


def wide(x):
    """Half types are computed in float32."""
    return x.astype(np.float32) if x.dtype.name in ("float16", "bfloat16") else x


def channels_last(x, data_format):
    return np.moveaxis(x, 1, -1) if data_format == "NCHW" else x


def as_asked(y, data_format):
    return np.moveaxis(y, -1, 1) if data_format == "NCHW" else y


def nhwc_shape(shape, data_format):
    return tuple(shape[i] for i in (0, 2, 3, 1)) if data_format == "NCHW" else tuple(shape)


def plan_axis(n, k, s, d, padding, axis):
    """(cells before, cells after, outputs) along one axis."""
    span = (k - 1) * d + 1
    if padding == "SAME":
        total = max((-(-n // s) - 1) * s + span - n, 0)
        before, after = total // 2, total - total // 2
    else:
        before, after = (0, 0) if padding == "VALID" else padding[axis]
    return before, after, (n + before + after - span) // s + 1


def plan(size, kernel, strides, dilations, padding):
    return [plan_axis(size[a], kernel[a], strides[a], dilations[a], padding, a) for a in (0, 1)]


def tf32(x):
    """Round float32 to 10 mantissa bits, as a tensor core does."""
    bits = np.ascontiguousarray(x).view(np.uint32)
    return ((bits + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(np.float32)


def raw(x):
    """What a C kernel sees when it is handed a pointer and a shape: the values in memory order."""
    return x.ravel(order="K").reshape(x.shape)
