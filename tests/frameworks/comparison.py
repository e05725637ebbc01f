"""Run one call in kitlib and in TensorFlow, and compare the dtypes, values and gradients."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kitlib.devices.contexts import definitions_only
from kitlib.graph.arguments import bind
from kitlib.graph.op import each, find_op
from tests import standin
from tests.helpers import assert_close, gradients_on, random_array, roundoff, run_on

ROUNDINGS = 16  # both sides round several times, and TensorFlow does so in the half types too


class Case(NamedTuple):
    theirs: Callable  # takes the op's input arrays as tensors, in order
    arguments: dict  # kitlib's, by name
    tolerance: float = 0  # where TensorFlow is coarser than the dtype
    differentiate: int | None = None  # how many outputs get a gradient; all by default


MAKERS = {}  # each op's (function that makes a case, how many to compare)


def cases_of(*names, count=30):
    """Register `make(tf, rng, dtype, name)`, which gives a random Case of one of these ops."""

    def register(make):
        MAKERS.update(dict.fromkeys(names, (make, count)))
        return make

    return register


def seeded(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def make_case(tf, name, dtype, number=0):
    make, _ = MAKERS[name]
    return make(tf, seeded(name, dtype, number), dtype, name)


def input_arrays(name, case):
    record = find_op(name)
    return [x for _, x in record.inputs.named(bind(record, **case.arguments))]


def in_tensorflow(tf, name, case):
    """TensorFlow's outputs, or None if it refuses the call."""
    tensors = [tf.constant(x) for x in input_arrays(name, case)]
    try:
        return [y.numpy() for y in each(case.theirs(*tensors))]
    except (tf.errors.OpError, ValueError, TypeError):
        return None


def in_kitlib(name, case):
    """kitlib's outputs, or None if it refuses the call."""
    try:
        return each(run_on("cpu", name, **case.arguments))
    except (ValueError, TypeError, ZeroDivisionError):
        return None


def assert_agree(ours, theirs, tolerance=0, unit=0):
    for got, expected in zip(ours, theirs, strict=True):
        assert got.dtype == expected.dtype
        error = max(roundoff(got.dtype), unit) if roundoff(got.dtype) else 0
        assert_close(got, expected, max(ROUNDINGS * error, tolerance))


def on_every_path(call):
    """`call(device)` on the CPU and the stand-in, each with the speed-ups and without."""
    with standin.installed():
        found = [call(device) for device in ("cpu", "gpu:1")]
        with definitions_only():
            return found + [call(device) for device in ("cpu", "gpu:1")]


def compare(tf, name, case, rng):
    """Assert that the two agree. Give the number of gradients that were compared."""
    tensors = [tf.constant(x) for x in input_arrays(name, case)]
    floats = [x for x in tensors if roundoff(x.dtype.as_numpy_dtype)]
    unit = max((roundoff(x.dtype.as_numpy_dtype) for x in floats), default=0)
    with tf.GradientTape() as tape:
        tape.watch(floats)
        outputs = each(case.theirs(*tensors))
    for result in on_every_path(lambda device: run_on(device, name, **case.arguments)):
        assert_agree(results := each(result), [y.numpy() for y in outputs], case.tolerance)

    upstream = [random_array(rng, y.shape, y.dtype) for y in results if roundoff(y.dtype)]
    upstream = upstream[: case.differentiate]
    if not (floats and upstream):
        return 0
    expected = tape.gradient(outputs[: len(upstream)], floats, [tf.constant(u) for u in upstream])
    dense = [tf.convert_to_tensor(dx).numpy() for dx in expected if dx is not None]
    for found in on_every_path(lambda on: gradients_on(on, name, upstream, **case.arguments)):
        assert [dx is None for dx in found] == [dx is None for dx in expected]
        assert_agree([dx for dx in found if dx is not None], dense, case.tolerance, unit)
    return len(dense)
