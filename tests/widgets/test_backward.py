"""Both passes of every family, against Jacobians taken one cell at a time by a plain loop."""

import numpy as np
import pytest

import kitlib as kl
from kitlib.widgets import pullback
from tests.widgets.families import FAMILIES, NUMPY, W, X, distinct
from tests.widgets.loops import conv_pairs, pads


def trace_of(explorer):
    trace = explorer._view.trace
    assert (trace.error, trace.note) == ("", "")
    return trace


def slopes(call, k):
    """{(output, its index, index into input k): slope}, where that is not zero."""
    arrays = [a.astype(float) if a.dtype.kind == "f" else a for _, a, _ in call.inputs]
    found = {}
    for index in np.ndindex(arrays[k].shape):
        ends = []
        for step in (1e-5, -1e-5):
            nudged = [a.copy() for a in arrays]
            nudged[k][index] += step
            ends.append(call.run(nudged))
        for n, (high, low) in enumerate(zip(*ends, strict=True)):
            for place in np.ndindex(high.shape):
                if abs(slope := (high[place] - low[place]) / 2e-5) > 1e-7:
                    found[n, place, index] = slope
    return found


def value(trace, term):
    cells = (trace.operands[k].array[i] if trace.stored((k, i)) else 0 for k, i in term.cells)
    return term.factor * np.prod(list(cells))


@pytest.mark.parametrize("name", FAMILIES)
def test_links_gradients_and_sums(name):
    explorer = kl.explore(*FAMILIES[name])
    forward = trace_of(explorer)
    for cell in filter(forward.stored, forward.sums):
        total = sum(value(forward, term) for term in forward.sums[cell])
        assert total == pytest.approx(forward.operands[cell[0]].array[cell[1]], abs=1e-4)

    explorer._move("pass", "backward")
    for k, (target, x, _) in enumerate(forward.call.inputs):
        if x.dtype.kind != "f":
            continue
        if "gradient of" in explorer._controls():
            explorer._move("gradient of", target)
        trace = trace_of(explorer)
        assert ("finite differences" in trace.method) == (name in NUMPY)
        names = [operand.name for operand in trace.operands[: trace.count]]
        want = {index: {} for index in np.ndindex(x.shape)}
        for (n, place, index), slope in slopes(forward.call, k).items():
            assert (k, index) in forward.feeds[forward.count + n, place]
            if (dy := f"d{forward.operands[forward.count + n].name}") in names:
                cell = (names.index(dy), place)
                want[index][cell] = slope * trace.operands[cell[0]].array[place]

        assert trace.operands[-1].name == f"d{target}"
        for index, parts in want.items():
            got = dict.fromkeys(parts, 0)
            for term in trace.sums[trace.count, index]:
                got[term.cells[0]] = got.get(term.cells[0], 0) + value(trace, term)
            assert got == pytest.approx(dict.fromkeys(got, 0) | parts, rel=1e-3, abs=1e-4)
            assert set(got) <= trace.feeds[trace.count, index]
            dx = trace.operands[-1].array[index]
            assert dx == pytest.approx(sum(parts.values()), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("name", ["conv2d", "unpool", "concat", "sparse", "select", "loop_conv"])
def test_every_device_gives_the_same_backward_pass(name, device):
    def there(x):
        if isinstance(x, list):
            return list(map(there, x))
        return kl.to_device(x, device) if isinstance(x, np.ndarray | kl.SparseTensor) else x

    host = kl.explore(*FAMILIES[name], backward=True)
    with kl.device(device):
        dy = there(host._view.trace.operands[0].array)
        other = kl.explore(*map(there, FAMILIES[name]), backward=True, upstream=dy)
    assert (other._scene, repr(other)) == (host._scene, repr(host))


def test_a_convolutions_gradients_pair_the_cells_that_met_padding_included():
    padding = pads("SAME", (4, 5), (3, 2), 2)
    meetings = [
        (place, *pair)
        for place in np.ndindex(1, 2, 3, 1)
        for pair in conv_pairs(place, W.shape, 2, 1, padding)
    ]
    for target, order in (("x", (1, 0, 2)), ("filters", (2, 0, 1))):
        trace = trace_of(kl.explore(kl.conv2d, X, W, 2, "SAME", backward=target))
        got = [(i, t.cells[0][1], t.cells[1][1]) for (_, i), ts in trace.sums.items() for t in ts]
        assert sorted(got) == sorted(tuple(meeting[i] for i in order) for meeting in meetings)


def test_the_layout_leaves_the_gradient_the_same_picture():
    for upstream in ({}, {"upstream": distinct(1, 2, 2, 2)}):
        explorer = kl.explore(kl.avg_pool2d, X, 2, 2, backward=True, **upstream)
        before = explorer._view.trace.operands[-1].array
        explorer._move("data_format", "NCHW")
        after = trace_of(explorer).operands[-1].array
        np.testing.assert_array_equal(after, before.transpose(0, 3, 1, 2))
        explorer._move("strides", 1)  # which the given upstream no longer fits
        assert trace_of(explorer).operands[0].array.shape == (1, 2, 3, 4)


def test_a_window_owns_up_to_the_outputs_beyond_it():
    x, w = distinct(1, 30, 30, 1) % 5, distinct(3, 3, 1, 1)
    scene = kl.explore(kl.conv2d, x, w, backward="filters")._view
    dy, dw = scene.trace.operands[0].array, scene.trace.operands[-1].array
    shown = scene.trace.windows[0]
    assert dw[0, 0, 0, 0] == (x[:, :28, :28] * dy).sum()
    assert float(scene.rest((2, (0, 0, 0, 0)))) == pytest.approx(
        dw[0, 0, 0, 0] - (x[shown] * dy[shown]).sum(), rel=1e-3
    )


def shifted_sum(x, w):
    """A learner's convolution of one plane, in NumPy."""
    height, width = np.subtract(x.shape, w.shape) + 1
    x = np.asarray(x)
    return sum(
        x[u : u + height, v : v + width] * np.asarray(w)[u, v] for u, v in np.ndindex(w.shape)
    )


# The tall kernel reaches beyond the piece that is cut out round the window.
@pytest.mark.parametrize("kernel", [(3, 3), (23, 1)])
def test_a_learners_function_has_a_backward_pass_on_a_large_image(kernel):
    x, w = distinct(90, 80) % 7, distinct(*kernel)
    explorer = kl.explore(shifted_sum, x, w, backward=True)
    dy, want = trace_of(explorer).operands[0].array, np.zeros(x.shape)
    for u, v in np.ndindex(kernel):
        want[u : u + dy.shape[0], v : v + dy.shape[1]] += dy * w[u, v]
    for row in (40, 0, 82):
        explorer._move("x rows", row)
        trace = trace_of(explorer)
        shown = trace.windows[-1]
        assert shown[0] == slice(row, row + 8)
        np.testing.assert_allclose(trace.operands[-1].array[shown], want[shown], atol=1e-3)
    assert "dx on show (8, 8)" in repr(explorer)


def test_so_has_one_that_is_not_linear_or_not_local():
    x = distinct(60, 50) / 1000
    trace = trace_of(kl.explore(lambda x: np.square(x - np.mean(x)), x, backward=True))
    pulled = 2 * trace.operands[0].array * (x - x.mean())
    shown = trace.windows[-1]
    want = (pulled - pulled.mean())[shown]
    np.testing.assert_allclose(trace.operands[-1].array[shown], want, atol=1e-4)


def test_the_weights_gradient_counts_the_whole_of_a_large_image(monkeypatch):
    monkeypatch.setattr(pullback, "MOST_SLOPES", 100)
    x, w = distinct(60, 50) % 7, distinct(2, 2)
    trace = trace_of(kl.explore(shifted_sum, x, w, backward="w"))
    dy = trace.operands[0].array
    want = [[(x[u : u + 59, v : v + 49] * dy).sum() for v in (0, 1)] for u in (0, 1)]
    np.testing.assert_allclose(trace.operands[-1].array, want, rtol=1e-5)


def test_a_learners_wrong_rule_is_drawn_as_it_is():
    def double(x):
        return kl.py_func(lambda x: 2 * x, [x], x.dtype, x.shape, gradient=lambda dy, x: 3 * dy)

    trace = trace_of(kl.explore(double, np.ones(2), backward=True, upstream=[1, 5]))
    assert trace.operands[-1].array.tolist() == [3, 15]
    assert [terms[0].factor for terms in trace.sums.values()] == [3, 3]


@pytest.mark.parametrize("function", [kl.multiply, np.multiply])
def test_complex_gradients_take_the_conjugate(function):
    explorer = kl.explore(function, np.array([1 + 2j]), np.array([3 - 1j]), backward=True)
    assert trace_of(explorer).operands[-1].array == pytest.approx([3 + 1j])


@pytest.mark.parametrize("x", [0.0, 1e-6, 1e6])
def test_finite_differences_suit_the_size_of_a_value_and_a_float32_result(x):
    def cube(x):
        return np.float32(np.asarray(x) ** 3)

    dx = kl.explore(cube, np.array([x]), backward=True)._view.trace.operands[-1].array
    assert dx == pytest.approx([3 * x**2], rel=1e-3, abs=1e-4 * (x == 0))


def test_where_there_is_no_gradient():
    assert "pass" not in kl.explore(kl.less, X, X)._controls()
    assert "No gradient" in kl.explore(kl.floor, X, backward=True)._scene["method"]
    with pytest.raises(TypeError, match="astype"):
        kl.explore(kl.square, np.arange(3), backward=True)
    with pytest.raises(ValueError, match=r"one of \['x', 'filters'\]; got 'w'"):
        kl.explore(kl.conv2d, X, W, backward="w")
    with pytest.raises(ValueError, match=r"shape of y, \(1, 2, 4, 1\); got \(2,\)"):
        kl.explore(kl.conv2d, X, W, upstream=[1, 2])


def test_a_function_keeps_its_own_parameter_called_upstream():
    explorer = kl.explore(lambda x, upstream: x * upstream, X, upstream=X)
    assert explorer._scene["heading"] == "f(x, upstream)"
