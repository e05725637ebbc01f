import numpy as np

from tests.validate.written.common import as_asked, channels_last, wide


def batch_norm(x, scale, offset, epsilon, data_format):
    z = wide(channels_last(x, data_format))
    axes = tuple(range(z.ndim - 1))
    count = np.prod(z.shape[:-1]).item()
    mean = z.mean(axis=axes)
    var = ((z - mean) ** 2).mean(axis=axes)
    y = (z - mean) / np.sqrt(var + epsilon) * scale + offset
    return as_asked(y.astype(x.dtype), data_format), mean, var * count / max(count - 1, 1)


def by_channel(x, scale, offset, epsilon=1e-3):
    y = np.empty_like(x)
    means, variances = np.zeros((2, x.shape[-1]), wide(x).dtype)
    for k in range(x.shape[-1]):
        values = wide(x[..., k])
        means[k], variances[k] = values.mean(), values.var(ddof=min(values.size - 1, 1))
        y[..., k] = scale[k] * (values - means[k]) / np.sqrt(values.var() + epsilon) + offset[k]
    return y, means, variances


def welford(x, scale, offset, epsilon):
    rows = wide(x).reshape(-1, x.shape[-1])
    mean, squares = np.zeros((2, x.shape[-1]), rows.dtype)
    for count, row in enumerate(rows, 1):
        step = row - mean
        mean += step / count
        squares += step * (row - mean)
    y = (wide(x) - mean) * (scale / np.sqrt(squares / len(rows) + epsilon)) + offset
    if not len(rows):
        return x.copy(), mean + np.nan, squares + np.nan
    return y.astype(x.dtype), mean, squares / max(len(rows) - 1, 1)


def scale_and_shift(x, scale, offset, mean, variance, epsilon):
    """Folded into one multiply and one add, as inference engines do."""
    rows = wide(x).reshape(-1, x.shape[-1])
    returned = variance
    if mean is None:
        mean, variance = rows.mean(axis=0), rows.var(axis=0)
        returned = variance * (len(rows) / max(len(rows) - 1, 1))
    gain = scale * (variance + epsilon) ** -0.5
    return (wide(x) * gain + (offset - mean * gain)).astype(x.dtype), mean, returned


def backward(dy, x, scale, offset, epsilon):
    axes = tuple(range(x.ndim - 1))
    dy, z = wide(dy), wide(x)
    std = np.sqrt(z.var(axis=axes) + epsilon)
    z = (z - z.mean(axis=axes)) / std
    dx = scale / std * (dy - dy.mean(axis=axes) - z * (dy * z).mean(axis=axes))
    return dx.astype(x.dtype), (dy * z).sum(axis=axes), dy.sum(axis=axes)


def backward_in_steps(dy, x, scale, offset, epsilon):
    """The chain rule, as the batch norm paper sets it out."""
    rows, dy = wide(x).reshape(-1, x.shape[-1]), wide(dy).reshape(-1, x.shape[-1])
    m = len(rows)
    centred = rows - rows.mean(axis=0)
    var = (centred**2).mean(axis=0) + epsilon
    dz = dy * scale
    dvar = (dz * centred).sum(axis=0) * -0.5 * var**-1.5
    dmean = -dz.sum(axis=0) / np.sqrt(var) - 2 * dvar * centred.mean(axis=0)
    dx = dz / np.sqrt(var) + dvar * 2 * centred / m + dmean / m
    return dx.reshape(x.shape).astype(x.dtype), (dy * centred / np.sqrt(var)).sum(0), dy.sum(0)


def moving(x, moving_mean, moving_variance, decay, data_format):
    rows = wide(channels_last(x, data_format))
    rows = rows.reshape(-1, rows.shape[-1])
    if not len(rows):
        return moving_mean, moving_variance
    mean, var = rows.mean(axis=0), rows.var(axis=0, ddof=min(len(rows) - 1, 1))
    return decay * moving_mean + (1 - decay) * mean, decay * moving_variance + (1 - decay) * var


def moving_by_steps(x, moving_mean, moving_variance, decay):
    rows = wide(x).reshape(-1, x.shape[-1])
    mean, variance = moving_mean.copy(), moving_variance.copy()
    if len(rows):
        mean -= (1 - decay) * (mean - rows.mean(axis=0))
        variance -= (1 - decay) * (variance - rows.var(axis=0, ddof=min(len(rows) - 1, 1)))
    return mean, variance


def gdn(x, beta, gamma, inverse, data_format):
    z = wide(channels_last(x, data_format))
    norm = np.sqrt(wide(beta) + np.einsum("...j,ji->...i", z * z, wide(gamma)))
    return as_asked((z * norm if inverse else z / norm).astype(x.dtype), data_format)


def gdn_short(x, beta, gamma):
    return (wide(x) * (wide(x) ** 2 @ wide(gamma) + wide(beta)) ** -0.5).astype(x.dtype)


def gdn_backward(dy, x, beta, gamma):
    z, dy, g = wide(x).reshape(-1, len(beta)), wide(dy).reshape(-1, len(beta)), wide(gamma)
    norm = wide(beta) + z**2 @ g
    dnorm = -0.5 * dy * z * norm**-1.5
    dx = dy / np.sqrt(norm) + 2 * z * (dnorm @ g.T)
    return [d.astype(x.dtype) for d in (dx.reshape(x.shape), dnorm.sum(0), (z**2).T @ dnorm)]


def bias_add(x, bias, data_format):
    return as_asked(channels_last(x, data_format) + bias, data_format)
