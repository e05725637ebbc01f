"""Random calls of the ops on images. TensorFlow's CPU build has no NCHW, so it is given NHWC."""

import numpy as np

from kitlib.graph.dtypes import HALF
from tests import loops
from tests.frameworks.comparison import Case, cases_of
from tests.helpers import LAYOUTS, in_layout, pick, random_array, random_sizes


def to_last(tf, x, layout):
    return tf.transpose(x, [0, *range(2, x.ndim), 1]) if layout == "NCHW" else x


def from_last(tf, y, layout):
    return tf.transpose(y, [0, y.ndim - 1, *range(1, y.ndim - 1)]) if layout == "NCHW" else y


def through_nhwc(tf, layout, function):
    return lambda x, *rest: from_last(tf, function(to_last(tf, x, layout), *rest), layout)


def their_padding(padding):
    return padding if isinstance(padding, str) else [[0, 0], *map(list, padding), [0, 0]]


def random_windows(rng, explicit=True):
    """An NHWC shape, and a kernel, strides and padding that fit it."""
    kernel, strides = random_sizes(rng, 2), random_sizes(rng, 2, most=3)
    amounts = tuple(random_sizes(rng, 2, 0, k - 1) for k in kernel)
    padding = pick(rng, "SAME", "VALID", amounts if explicit else "SAME")
    sizes = [int(rng.integers(1 if padding == "SAME" else k, 10)) for k in kernel]
    return (pick(rng, 1, 2, 3), *sizes, pick(rng, 1, 2, 3)), kernel, strides, padding


@cases_of("conv2d", "conv2d_backprop_input", "conv2d_backprop_filter", "conv2d_transpose", count=60)
def convolution(tf, rng, dtype, name):
    shape, kernel, strides, padding = random_windows(rng)
    layout, outs = pick(rng, *LAYOUTS), pick(rng, 1, 2, 4)
    sizes = loops.window_positions(shape[1:3], kernel, strides, padding, (1, 1))[0]
    x = in_layout(random_array(rng, shape, dtype), layout)
    w = random_array(rng, (*kernel, shape[3], outs), dtype)
    dy = in_layout(random_array(rng, (shape[0], *sizes, outs), dtype), layout)
    how = {"strides": [1, *strides, 1], "padding": their_padding(padding)}
    v1 = tf.compat.v1.nn

    def backprop_input(w, dy):
        dx = v1.conv2d_backprop_input(shape, w, to_last(tf, dy, layout), **how)
        return from_last(tf, dx, layout)

    def backprop_filter(x, dy):
        x, dy = to_last(tf, x, layout), to_last(tf, dy, layout)
        return v1.conv2d_backprop_filter(x, w.shape, dy, **how)

    theirs, arguments = {
        "conv2d": (
            through_nhwc(tf, layout, lambda x, w: tf.nn.conv2d(x, w, **how)),
            {"x": x, "filters": w},
        ),
        "conv2d_backprop_input": (
            backprop_input,
            {"input_sizes": x.shape, "filters": w, "out_backprop": dy},
        ),
        "conv2d_backprop_filter": (
            backprop_filter,
            {"x": x, "filter_sizes": w.shape, "out_backprop": dy},
        ),
        "conv2d_transpose": (
            through_nhwc(tf, layout, lambda x, w: tf.nn.conv2d_transpose(x, w, shape, **how)),
            {"x": dy, "filters": w, "output_shape": x.shape},
        ),
    }[name]
    return Case(theirs, arguments | {"strides": strides, "padding": padding, "data_format": layout})


@cases_of("max_pool2d", "avg_pool2d", count=90)
def pooling(tf, rng, dtype, name):
    shape, ksize, strides, padding = random_windows(rng, explicit=name == "max_pool2d")
    layout = pick(rng, *LAYOUTS)
    x = random_array(rng, shape, pick(rng, dtype, "int8")).astype(dtype)

    def pool(x):
        return getattr(tf.nn, name)(x, ksize, strides, their_padding(padding))

    arguments = {"x": in_layout(x, layout), "ksize": ksize, "strides": strides, "padding": padding}
    return Case(through_nhwc(tf, layout, pool), arguments | {"data_format": layout})


@cases_of("max_pool_with_argmax", count=90)
def argmax(tf, rng, dtype, name):
    shape, ksize, strides, padding = random_windows(rng, explicit=False)
    how = {"ksize": ksize, "strides": strides, "padding": padding}
    how["include_batch_in_index"] = pick(rng, False, True)
    x = random_array(rng, shape, pick(rng, dtype, "int8")).astype(dtype)
    return Case(lambda x: list(tf.nn.max_pool_with_argmax(x, **how)), {"x": x, **how})


@cases_of("max_unpool2d")
def unpooling(tf, rng, dtype, name):
    """TensorFlow has no such op: SegNet's ports write it with scatter_nd."""
    values = random_array(rng, random_sizes(rng, 4), dtype)
    shape, with_batch = (len(values), *random_sizes(rng, 3)), pick(rng, False, True)
    per_image = int(np.prod(shape[1:]))
    starts = np.arange(len(values)).reshape(-1, 1, 1, 1) * per_image
    indices = rng.integers(per_image, size=values.shape) + starts * with_batch

    def unpool(values, indices):
        flat = indices if with_batch else indices + starts
        return tf.reshape(tf.scatter_nd(flat[..., None], values, [len(starts) * per_image]), shape)

    arguments = {"values": values, "indices": indices, "output_shape": shape}
    return Case(unpool, arguments | {"include_batch_in_index": with_batch})


def resize_case(tf, rng, dtype, method, coordinates, antialias):
    x = random_array(rng, (pick(rng, 1, 2), *random_sizes(rng, 2, most=14), pick(rng, 1, 3)), dtype)
    size, layout = random_sizes(rng, 2, most=20), pick(rng, *LAYOUTS)
    size = (size[0] + 1, size[1]) if size == x.shape[1:3] else size
    one_image = layout == "NHWC" and rng.random() < 0.3

    def resize(x):
        if coordinates == "half_pixel":
            y = tf.image.resize(x, size, method, antialias=antialias)
        else:
            y = tf.compat.v1.image.resize(x, size, method, coordinates == "align_corners")
        return tf.cast(y, x.dtype) if x.dtype.is_floating else y  # kitlib's floats keep their dtype

    # TensorFlow computes in float32, and reads most bicubic weights from a table of 1,024.
    tolerance = 2e-3 if method == "bicubic" and not antialias else 1e-5
    has_gradient = method != "area" and (dtype not in HALF or method != "bicubic")
    has_gradient &= dtype == "float32" or method == "nearest" or not antialias
    arguments = {"x": x[0] if one_image else in_layout(x, layout), "size": size, "method": method}
    arguments |= {"coordinates": coordinates, "antialias": antialias, "data_format": layout}
    return Case(through_nhwc(tf, layout, resize), arguments, tolerance, int(has_gradient))


@cases_of("resize", count=30)
def resize(tf, rng, dtype, name):
    coordinates = pick(rng, "half_pixel", "asymmetric", "align_corners")
    return resize_case(tf, rng, dtype, "bilinear", coordinates, antialias=False)


@cases_of("batch_norm", count=120)
def batch_norm(tf, rng, dtype, name):
    """The fused op, on x as [values, 1, 1, channels]. It has no float64, so that is spelt out."""
    shape = (pick(rng, 3, 5), *random_sizes(rng, rng.integers(1, 5), most=3))
    layout, training, epsilon = pick(rng, *LAYOUTS), rng.random() < 0.6, pick(rng, 1e-3, 0.1)
    scale, offset, mean, root = random_array(
        rng, (4, shape[-1]), "float64" if dtype == "float64" else "float32"
    )

    def unfused(x, scale, offset, *given):
        count = len(x)
        mean, variance = given or tf.nn.moments(x, [0, 1, 2])
        y = tf.nn.batch_normalization(x, mean, variance, offset, scale, epsilon)
        return y, mean, variance if given else variance * count / (count - 1)

    def fused(x, *vectors):
        return tf.compat.v1.nn.fused_batch_norm(x, *vectors, epsilon=epsilon, is_training=training)

    def normalise(x, *vectors):
        rows = tf.reshape(to_last(tf, x, layout), [-1, 1, 1, shape[-1]])
        y, *statistics = (unfused if dtype == "float64" else fused)(rows, *vectors)
        return [from_last(tf, tf.reshape(y, shape), layout), *statistics]

    arguments = {"x": in_layout(random_array(rng, shape, dtype), layout)}
    arguments |= {"scale": scale, "offset": offset, "epsilon": epsilon, "data_format": layout}
    arguments |= {} if training else {"mean": mean, "variance": root**2 + 0.1}
    # The fused op has no gradient through its statistics, whether they go in or come out.
    return Case(normalise, arguments, 0, None if dtype == "float64" else int(training))


@cases_of("gdn", count=60)
def gdn(tf, rng, dtype, name):
    """TensorFlow 2 has no GDN: this is tf.contrib's formula in its ops."""
    shape, layout = random_sizes(rng, rng.integers(2, 6)), pick(rng, *LAYOUTS)
    beta, gamma = rng.uniform(0.5, 2, shape[-1]), rng.uniform(0, 1, shape[-1:] * 2)
    inverse = pick(rng, False, True)

    def formula(x, beta, gamma):
        tf.floor(x)  # refuses all but real floats, as the layer did
        root = tf.sqrt(tf.nn.bias_add(tf.tensordot(tf.square(x), gamma, 1), beta))
        return x * root if inverse else x / root

    arguments = {"x": in_layout(random_array(rng, shape, dtype), layout), "inverse": inverse}
    arguments |= {"beta": beta.astype(dtype), "gamma": gamma.astype(dtype), "data_format": layout}
    return Case(through_nhwc(tf, layout, formula), arguments)


@cases_of("bias_add")
def bias_add(tf, rng, dtype, name):
    shape, layout = random_sizes(rng, rng.integers(2, 6)), pick(rng, *LAYOUTS)
    x, bias = (
        in_layout(random_array(rng, shape, dtype), layout),
        random_array(rng, shape[-1:], dtype),
    )
    arguments = {"x": x, "bias": bias, "data_format": layout}
    return Case(lambda x, bias: tf.nn.bias_add(x, bias, layout), arguments)


@cases_of("space_to_depth", "depth_to_space", count=45)
def blocks(tf, rng, dtype, name):
    b, layout = pick(rng, 2, 3, 4), pick(rng, *LAYOUTS)
    factors = (1, b, b, 1) if name == "space_to_depth" else (1, 1, 1, b * b)
    x = random_array(rng, np.multiply(random_sizes(rng, 4, most=3), factors), dtype)
    theirs = through_nhwc(tf, layout, lambda x: getattr(tf.nn, name)(x, b))
    return Case(theirs, {"x": in_layout(x, layout), "block_size": b, "data_format": layout})


@cases_of("nhwc_to_nchw", "nchw_to_nhwc", count=15)
def layouts(tf, rng, dtype, name):
    move = from_last if name == "nhwc_to_nchw" else to_last
    x = random_array(rng, random_sizes(rng, 4), dtype)
    return Case(lambda x: move(tf, x, "NCHW"), {"x_or_shape": x})
