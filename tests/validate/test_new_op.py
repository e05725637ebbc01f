"""A new op is one definition. With nothing more, everything works on it."""

import math
from typing import Annotated

import numpy as np
import pytest

import kitlib as kl
from kitlib.devices.arrays import array_module
from kitlib.graph.defining import gradient_of, op
from kitlib.graph.dtypes import FLOAT, widen
from kitlib.graph.op import OPS, Rounding
from kitlib.graph.parameters import Axis, Epsilon, Indices, Input, one_of
from kitlib.graph.rules import Spec, check_axis, check_shape
from kitlib.ops.elementwise import elementwise
from kitlib.ops.segments import check_range
from tests.validate import right as r


@pytest.fixture(scope="module", autouse=True)
def new_ops():
    before = set(OPS)

    @elementwise(FLOAT, lambda xp, x, slope: xp.where(x > 0, 1, slope))
    def trial_leaky(x: Input, slope: float = 0.25):
        return array_module(x).where(x > 0, x, slope * x)

    def norm_shape(x, gain, epsilon):
        check_shape("gain", gain.shape, x.shape[-1:], "one for each of x's last axis")
        check_axis(-1, len(x.shape))
        return Spec(x.shape, x.dtype)

    @op(norm_shape, FLOAT)
    def trial_norm(x: Input, gain: Input, epsilon: Epsilon = 1e-5):
        x = widen(x)
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * widen(gain)

    @gradient_of(trial_norm)
    def _(upstream, x, gain, epsilon):
        inverse = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)
        dz, z = upstream * gain, x * inverse
        dx = inverse * (dz - z * (dz * z).mean(-1, keepdims=True))
        return dx, (upstream * z).sum(tuple(range(x.ndim - 1)))

    def running_shape(x, axis, start):
        check_axis(axis, len(x.shape))
        return Spec(x.shape, x.dtype)

    @op(running_shape, FLOAT, Rounding.PRODUCTS)
    def trial_running(
        x: Input, axis: Axis = 0, start: Annotated[str, one_of("near", "far")] = "near"
    ):
        flip = np.flip if start == "far" else lambda x, axis: x
        return flip(flip(widen(x), axis).cumsum(axis), axis)

    def rows_shape(table, rows):
        check_axis(0, len(table.shape))
        return Spec(rows.shape + table.shape[1:], table.dtype)

    @op(rows_shape, FLOAT, Rounding.EXACT)
    def trial_rows(table: Input, rows: Indices):
        check_range("rows", rows, len(table))
        return table[rows]

    yield
    for name in set(OPS) - before:
        del OPS[name]


def norm(x, gain, epsilon):
    squares = np.einsum("...k,...k->...", *[x.astype("float32")] * 2)[..., None]
    return (x * gain.astype("float32") / np.sqrt(squares / x.shape[-1] + epsilon)).astype(x.dtype)


def running(x, axis, start):
    y = np.moveaxis(x, axis, 0)[:: -1 if start == "far" else 1]
    return np.moveaxis(np.add.accumulate(y)[:: -1 if start == "far" else 1], 0, axis)


def test_right_code_passes():
    assert kl.check(lambda x, slope: np.maximum(x, 0) + slope * np.minimum(x, 0), "trial_leaky")
    assert kl.check(norm, kl.trial_norm, dtypes=["float16", "float32"], effort="quick")
    assert kl.check(running, "trial_running", effort="quick")


def test_wrong_code_fails_with_a_finding():
    (finding,) = kl.check(lambda x, gain, epsilon: norm(x, gain, 0.05), "trial_norm").findings
    assert finding[:3] == ("argument", "epsilon", 0.05)

    def first_block(x):
        return np.concatenate([x[:128].cumsum(0), x[128:].cumsum(0)])

    assert kl.check(first_block, "trial_running").findings[0][::2] == ("size", 129)
    assert kl.check(lambda table, rows: table[rows].copy(), "trial_rows").causes == ["index-wraps"]


def test_its_gradient_can_be_checked():
    def leaky(upstream, x, slope):
        return upstream * np.where(x > 0, 1, slope).astype(x.dtype)

    assert kl.check_gradient(leaky, "trial_leaky", effort="quick")
    assert not kl.check_gradient(lambda upstream, x: upstream, "trial_leaky", effort="quick")

    def held(upstream, x, gain):  # leaves out the path through the root
        return upstream * gain, (upstream * x).sum(tuple(range(x.ndim - 1)))

    assert not kl.check_gradient(held, "trial_norm", effort="quick")


def test_it_runs_in_a_graph_and_in_the_explorer():
    x = kl.placeholder("float32", (None, 2))
    y = kl.trial_norm(x, [1.0, 2.0], epsilon=0)
    (dx,) = kl.gradients(y, x)
    value, slope = kl.evaluate([y, dx], {x: [[3, 4]]})
    root = math.sqrt(12.5)
    assert y.shape == (None, 2)
    np.testing.assert_allclose(value, [[3 / root, 8 / root]], rtol=1e-6)
    np.testing.assert_allclose(slope, [[(1 - 33 / 25) / root, (2 - 44 / 25) / root]], rtol=1e-5)
    assert "trial_running" in repr(kl.explore("trial_running", np.float32([1, 2, 3])))


def test_a_second_op_of_one_name_is_an_error():
    def relu(x: Input):
        return x

    with pytest.raises(ValueError, match="already an op called 'relu'"):
        elementwise(FLOAT)(relu)
    assert kl.relu([-1.0]).tolist() == [0]


def test_a_parameter_must_say_what_it_is():
    def unclear(x: Input, how="so"):
        return x

    with pytest.raises(TypeError, match="'how' needs an annotation"):
        elementwise(FLOAT)(unclear)


@pytest.mark.parametrize("name", ["softmax", "batch_norm", "reduce_sum"])
def test_a_fault_in_a_speed_up_cannot_condemn_right_code(name, monkeypatch):

    def spoilt(**arguments):
        result = OPS[name].forward(**arguments)
        return (result[0] + 1, *result[1:]) if isinstance(result, tuple) else result + 1

    monkeypatch.setattr(OPS[name], "speed_ups", [spoilt])
    for code in (r.softmax, r.batch_norm, r.moving, r.softmax_backward, r.add_backward):
        assert code.check().passed
    assert not kl.check(getattr(kl, name), name, effort="quick")  # so the fault was planted
