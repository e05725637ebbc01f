import operator

import numpy as np
import pytest

import kitlib as kl
from tests.graph.values import value_of
from tests.helpers import FLOATS, assert_same

START = np.float32([[8, 1], [2, 6], [4, 3]])
SCATTERS = {
    "update": lambda old, new: new,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "complex64"])
def test_assignments(device, kitlib_mode, dtype):
    v = kl.Variable(kl.to_device(np.zeros(2, dtype), device))
    for method, value, expected in [
        (v.assign, [5, 7], [5, 7]),
        (v.assign_add, np.ones(2, dtype), [6, 8]),
        (v.assign_sub, v, [0, 0]),
    ]:
        assert_same(value_of(method(value)), np.array(expected, dtype))
        assert_same(v.numpy(), np.array(expected, dtype))
    assert v.device == device


@pytest.mark.parametrize("name", SCATTERS)
def test_scatters_change_the_variable(device, kitlib_mode, name):
    indices, updates = [2, 0, 2], np.float32([[2, 4], [1, 2], [8, 1]])
    expected = START.copy()
    for index, row in zip(indices, updates, strict=True):
        expected[index] = SCATTERS[name](expected[index], row)
    v = kl.Variable(kl.to_device(START, device))
    change = getattr(v, f"scatter_{name}")(indices, updates)
    assert_same(v.numpy(), START if kitlib_mode == "graph" else expected)
    assert_same(value_of(change), expected)
    assert_same(v.numpy(), expected)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda v: v.assign(START[0]), ValueError, "^assign: value must have shape"),
        (lambda v: v.assign_add(START.astype("float64")), TypeError, "^assign_add: variable is"),
        (lambda v: v.scatter_update([0, 3], 0.0), ValueError, "^scatter_update: indices.*3"),
        (lambda v: v.scatter_add([0, -1], 1.0), ValueError, "^scatter_add: indices.*-1"),
        (lambda v: v.scatter_div([0, 1], 0.0), ZeroDivisionError, "^scatter_div: updates"),
    ],
)
def test_a_refused_change_changes_nothing(device, kitlib_mode, change, error, message):
    v = kl.Variable(kl.to_device(START, device))
    with pytest.raises(error, match=message):
        kl.evaluate(change(v))
    assert_same(v.numpy(), START)


def test_bad_indices_can_be_skipped():
    v = kl.Variable([0, 0])
    assert v.scatter_add([-1, 1, 2], 5, out_of_range="skip") is v
    assert v.numpy().tolist() == [0, 5]


def test_booleans_can_be_assigned_but_not_added():
    flag = kl.Variable(True)
    assert not flag.assign(False)
    with pytest.raises(TypeError, match="assign_add: variable is bool"):
        flag.assign_add(True)


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow"])
def test_augmented_assignment_would_lose_the_variable_so_it_is_refused(name):
    with pytest.raises(TypeError, match="assign_sub"):
        getattr(operator, name)(kl.Variable(1.0), 2.0)


def test_a_variable_shares_no_memory(kitlib_mode):
    first, second = START.copy(), START.copy()
    v, fed = kl.Variable(first), kl.placeholder("float32", None)
    first[...] = 0
    assert_same(v.numpy(), START)
    kl.evaluate(v.assign(fed), {fed: second})[...] = second[...] = 0
    assert_same(v.numpy(), START)


def test_an_eager_result_keeps_the_value_that_it_read():
    v = kl.Variable([3.0])
    same, y = kl.reshape(v, (1,)), v * v
    v.scatter_update([0], 10.0)
    assert (float(same), float(y), float(kl.gradients(y, v)[0])) == (3, 9, 6)


def test_a_run_reads_the_values_at_its_start_and_applies_every_change():
    v = kl.Variable(1)
    with kl.graph_mode():
        changes = [v.assign_add(10), v.assign_add(v)]
        twice = v * 2
    assert kl.evaluate([changes, twice, v]) == [[11, 12], 2, 1]
    assert kl.evaluate([changes, twice, v]) == [[22, 34], 24, 12]


def test_a_graph_reads_a_variable_afresh_from_any_device(device, kitlib_mode):
    v = kl.Variable(1.0)
    with kl.device(device):
        x = kl.placeholder("float32", ())
        y = x * v
    kl.evaluate(v.assign(5))
    assert value_of(y, {x: 2}) == 10
