"""What every op owes its inputs: it takes views and empty arrays, and changes nothing."""

import numpy as np
import pytest

import kitlib as kl
from kitlib.devices.arrays import current, on_gpu
from kitlib.graph.arguments import bind
from kitlib.graph.op import each, find_op, no_gradient
from tests.helpers import assert_close, assert_same, run_on
from tests.ops.calls import IDS, calls

CALLS = calls()


def strided(x, device):
    """x's values in a view that skips cells, runs backwards and has its axes reversed."""
    base = kl.to_device(np.zeros([2 * n for n in x.shape[::-1]], x.dtype), device)
    with current(device):
        view = base.T[(slice(None, None, -2),) * x.ndim]
        view[...] = kl.to_device(x, device)
    return view


def forward_and_backward(record, arguments, device):
    outputs = each(record.function(**arguments))
    if record.backward in (None, no_gradient) or outputs[0].dtype.kind not in "fc":
        return outputs
    with current(device):
        upstream = [y.copy() for y in outputs]
        gradients = record.run_backward(upstream, arguments)
    for given, y in zip(upstream, outputs, strict=True):
        assert_same(kl.to_numpy(given), kl.to_numpy(y))
    return outputs + gradients


@pytest.mark.parametrize(("name", "args"), CALLS, ids=IDS)
def test_views_give_the_same_results_and_inputs_stay_as_they_were(device, name, args):
    record = find_op(name)
    given = bind(record, *args)
    results = []
    for place in (lambda x: kl.to_device(x.copy(), device), lambda x: strided(x, device)):
        arguments = record.inputs.map(lambda _, x, place=place: place(x), given)
        results.append(forward_and_backward(record, arguments, device))
        inputs = [x for _, x in record.inputs.named(arguments)]
        for after, (_, before) in zip(inputs, record.inputs.named(given), strict=True):
            assert_same(kl.to_numpy(after), before)
        for y in each(record.function(**arguments)):
            assert y.flags.c_contiguous
            assert on_gpu(y) or not any(np.shares_memory(y, x) for x in inputs)
    for plain, through_view in zip(*results, strict=True):
        assert_close(kl.to_numpy(through_view), kl.to_numpy(plain), 1e-6)


@pytest.mark.parametrize("empty", ["batch", "channels"])
def test_empty_arrays_give_what_the_shape_rule_says(device, empty):
    for name, args in calls(**{empty: 0}):
        record = find_op(name)
        arguments = bind(record, *args)
        specs = each(record.shape(**arguments))
        results = each(run_on(device, name, *args))
        assert [(y.shape, y.dtype) for y in results] == specs, name

        tensors = record.inputs.map(lambda _, x: kl.constant(kl.to_device(x, device)), arguments)
        xs = [x for _, x in record.inputs.named(tensors)]
        for x, dx in zip(xs, kl.gradients(each(record.function(**tensors)), xs), strict=True):
            assert dx is None or dx.numpy().shape == x.shape, name
