"""Small tools that many tests share."""

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np

import kitlib as kl
from kitlib.devices.arrays import device_of
from kitlib.graph.arguments import bind
from kitlib.graph.op import each, find_op, like

FLOATS = ["float16", "bfloat16", "float32", "float64"]
LAYOUTS = ["NHWC", "NCHW"]
ROUNDOFF = {"float16": 2**-11, "bfloat16": 2**-8, "float32": 2**-24, "float64": 2**-53}


def run_on(device, op, /, *args, **kwargs):
    """Call an op with its inputs on a device, check that the result is there, and fetch it."""
    record = find_op(op)
    arguments = bind(record, *args, **kwargs)
    result = record.function(**record.inputs.map(lambda _, x: kl.to_device(x, device), arguments))
    assert all(device_of(y) == device for y in each(result))
    return like(result, map(kl.to_numpy, each(result)))


def in_layout(x, layout):
    """An NHWC array, of any rank, in a layout."""
    return np.ascontiguousarray(np.moveaxis(x, -1, 1)) if layout == "NCHW" else x


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


def random_array(rng, shape, dtype="float64"):
    """Signed values of about unit size. Integers are small, so that there are ties."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iub":
        low, high = {"i": (-9, 10), "u": (0, 10), "b": (0, 2)}[dtype.kind]
        return np.asarray(rng.integers(low, high, shape)).astype(dtype)
    real, imag = rng.standard_normal((2, *shape))
    return np.asarray(real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


def random_sizes(rng, count, least=1, most=4):
    return tuple(rng.integers(least, most + 1, count).tolist())


def pick(rng, *options):
    return options[rng.integers(len(options))]


def doubled(x):
    """Floats and complex numbers in double precision; anything else as it is."""
    kind = np.asarray(x).dtype.kind
    return np.asarray(x, {"f": float, "V": float, "c": complex}.get(kind))


def roundoff(dtype):
    """The largest relative error of one rounding: 0 for integers and booleans."""
    name = np.dtype(dtype).name
    return ROUNDOFF.get({"complex64": "float32", "complex128": "float64"}.get(name, name), 0)


def assert_close(got, expected, tolerance):
    """Equal shapes, and errors within a fraction of the largest finite value expected (or of 1)."""
    got, expected = doubled(got), doubled(expected)
    assert got.shape == expected.shape
    if not tolerance:
        np.testing.assert_array_equal(got, expected)
        return
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * scale)


def gradients_on(device, op, upstream, /, *args, **kwargs):
    """The gradient of each float input of an op, given that of its first outputs."""
    record = find_op(op)
    tensors = record.inputs.map(
        lambda _, x: kl.constant(kl.to_device(x, device)), bind(record, *args, **kwargs)
    )
    xs = [x for _, x in record.inputs.named(tensors) if roundoff(x.dtype)]
    ys = each(record.function(**tensors))[: len(each(upstream))]
    found = kl.gradients(ys, xs, [kl.to_device(dy, device) for dy in each(upstream)])
    return [None if dx is None else dx.numpy() for dx in found]


def assert_rounded(got, exact, dtype, roundings=16):
    """A result of a dtype: right to a few roundings of its accumulator, and one of its own."""
    assert got.dtype == dtype
    accumulator = min(roundoff(dtype), ROUNDOFF["float32"])
    assert_close(got, exact, roundoff(dtype) + roundings * accumulator)
