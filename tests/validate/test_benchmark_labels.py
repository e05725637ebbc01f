"""The labels of benchmarks/verdicts, proven against the ops alone, without the validator."""

import functools
import inspect

import numpy as np
import pytest

import kitlib as kl
from benchmarks.verdicts import KERNELS
from benchmarks.verdicts.blocks import Windows, memory

KINDS = {"argument", "input", "output", "size", "value", "region", "state", "memory"}
TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 5e-5,
    "complex64": 5e-5,
    "float64": 1e-11,
}
GUARD = 16
RIGHT = [kernel for kernel in KERNELS if kernel.is_right]
WRONG = [kernel for kernel in KERNELS if not kernel.is_right]


def several(result):
    return [np.asarray(x) for x in (result if isinstance(result, tuple | list) else [result])]


def expected_of(kernel, arguments):
    op, arguments = getattr(kl, kernel.op), dict(arguments)
    if not kernel.gradient:
        return several(op(**arguments))
    upstream = arguments.pop("upstream")
    floats = {
        name: kl.constant(x)
        for name, x in arguments.items()
        if isinstance(x, np.ndarray) and x.dtype.name in TOLERANCES
    }
    y = op(**arguments | floats)
    slopes = kl.gradients(y[0] if isinstance(y, tuple) else y, list(floats.values()), upstream)
    return several([kl.evaluate(slope) for slope in slopes])


def close(observed, expected, accuracy):
    if (observed.shape, observed.dtype.name) != (expected.shape, expected.dtype.name):
        return False
    if expected.dtype.name not in TOLERANCES:
        return np.array_equal(observed, expected)
    tolerance = TOLERANCES[expected.dtype.name] * accuracy
    dtype = complex if expected.dtype.kind == "c" else float
    observed, expected = observed.astype(dtype), expected.astype(dtype)
    finite = abs(expected[np.isfinite(expected)])
    typical = finite.mean() if finite.size else 0
    return np.allclose(observed, expected, tolerance, tolerance * typical, equal_nan=True)


def poisoned(shape, dtype):
    size = int(np.prod(shape))
    cells = np.full(size + 2 * GUARD, np.nan if dtype.name in TOLERANCES else 99).astype(dtype)
    return cells[GUARD : GUARD + size].reshape(shape)


def guarded(x):
    if not (isinstance(x, np.ndarray) and x.flags.c_contiguous):
        return x
    copy = poisoned(x.shape, x.dtype)
    copy[...] = x
    return copy


def untouchable(inputs, out, results):
    """The bytes that a call must leave alone."""
    cells = [memory(x, GUARD, GUARD) for x in inputs]
    if out is not None:
        around = memory(out, GUARD, GUARD)
        cells += [around[:GUARD], around[-GUARD:]]
    return [x.tobytes() for x in cells + results]


def fault(kernel, calls):
    """How a fresh kernel departs from the op over some calls, or None."""
    function, earlier = kernel.fresh(), []
    for call in calls:
        try:
            expected = expected_of(kernel, call)
        except ValueError as error:
            if "out of range" not in str(error) and "must be" not in str(error):
                raise
            expected = None
        call = {name: guarded(x) for name, x in call.items()}
        inputs = [x for x in call.values() if isinstance(x, np.ndarray)]
        if "out" in inspect.signature(function).parameters:
            like = expected[0] if expected else inputs[0]
            call["out"] = poisoned(like.shape, like.dtype)
        before = untouchable(inputs, call.get("out"), earlier)
        try:
            result = function(**call)
        except NotImplementedError:
            return "skips"
        except ValueError:
            if expected is None:
                continue
            raise
        if expected is None:
            return "accepts a bad index"
        if untouchable(inputs, call.get("out"), earlier) != before:
            return "writes where it must not"
        observed = several(call["out"] if result is None else result)
        accuracy = 0 if kernel.op == "round" else kernel.options.get("accuracy", 1)
        if not all(close(*pair, accuracy) for pair in zip(observed, expected, strict=True)):
            return "differs"
        earlier += observed
    return None


def samples(op, array, rng, n):
    """Calls of an op in which some axis has n cells. `array` makes values of a shape."""
    windows = [
        {"strides": (1, 1), "padding": "VALID"},
        {"strides": (1, 1), "padding": "SAME", "dilations": (1, 2)},
        {"strides": (2, 3), "padding": "SAME"},
        {"strides": (2, 1), "padding": ((0, 1), (2, 1))},
    ]
    images = [(n, 4, 5, 2), (2, n + 3, 6, 2), (1, 4, 5, max(n, 1))]
    if op.startswith("conv2d") or "pool" in op:
        for shape, window in ((shape, window) for shape in images for window in windows):
            x, sizes = array(*shape), (3, 3, shape[3], 2)
            if "pool" in op:
                yield {"x": x, "ksize": (2, 3), **window}
            elif op == "conv2d_backprop_filter":
                window = {key: window[key] for key in ("strides", "padding")}
                dy = array(len(x), *Windows(shape, (3, 3), **window).size, 2)
                yield {"x": x, "filter_sizes": sizes, "out_backprop": dy, **window}
            elif op == "conv2d_transpose":
                yield {"x": x, "filters": array(3, 3, 2, shape[3]), **window}
            else:
                yield {"x": x, "filters": array(*sizes), **window}
    elif op == "resize":
        yield {"x": array(1, 2, n + 1, 2), "size": (4, 2 * n + 2)}
        for coordinates in ("half_pixel", "asymmetric", "align_corners"):
            yield {"x": array(n, 5, 7, 1), "size": (9, 4), "coordinates": coordinates}
    elif op in ("batch_norm", "gdn", "bias_add"):
        for shape in [(n, 3), (2, 3, 3, max(n // 8, 1))]:
            x, c = array(*shape), shape[-1]
            if op == "batch_norm":
                call = {"x": x, "scale": array(c), "offset": array(c), "epsilon": 0.01}
                yield from (call, call | {"mean": array(c), "variance": abs(array(c))})
            elif op == "gdn":
                yield {"x": x, "beta": abs(array(c)) + 1, "gamma": abs(array(c, c))}
            else:
                yield {"x": x, "bias": array(c)}
    elif op == "softmax":
        yield from ({"logits": array(n, 3)}, {"logits": array(2, n + 1, 3), "axis": 1})
    elif op == "sparse_softmax_cross_entropy":
        yield {"logits": array(n, 3), "labels": rng.integers(0, 3, n)}
        yield {"logits": array(3, n + 1), "labels": rng.integers(0, n + 1, 3)}
        yield {"logits": array(2, 3), "labels": np.array([1, -1])}
    elif op.startswith("reduce"):
        for axis in (None, 1, (0, -1)):
            yield {"x": abs(array(2, n, 3)), "axis": axis, "keepdims": axis == 1}
    elif op.startswith("scatter"):
        for rows, indices in [
            (4, rng.integers(0, 4, n)),
            (n + 1, np.array([[n], [0]])),
            (4, np.array([4])),
        ]:
            yield {
                "params": array(rows, 3),
                "indices": indices,
                "updates": array(*indices.shape, 3),
            }
    elif op == "sparse_dense_matmul":
        a = kl.SparseTensor(rng.integers(0, 4, (n, 2)), array(n), (4, 5))
        yield from (
            {"a": a, "b": array(5, 3)},
            {"a": a, "b": array(3, 4), "adjoint_a": True, "adjoint_b": True},
        )
    elif op == "matmul":
        for a, b in [((n, 3), (3, 2)), ((3, n), (n, 4)), ((2, 1, 2, 3), (3, 3, n))]:
            yield {"a": array(*a), "b": array(*b)}
    elif op in ("accumulate_n", "concat", "stack"):
        yield {"values": [array(n, 2) for _ in range(3)], "axis": -1}
    elif op == "select":
        yield {"condition": rng.random(n) < 0.5, "x": array(n, 2), "y": array(n, 2)}
    elif op == "split":
        yield {"x": array(2, n + 3), "num_or_size_splits": (1, -1, 2), "axis": 1}
    elif op == "transpose":
        yield {"x": array(2, n, 3), "perm": (1, 2, 0)}
    elif op == "space_to_depth":
        yield {"x": array(n, 4, 6, 2), "block_size": 2}
    elif "y" in inspect.signature(getattr(kl, op)).parameters:
        yield from ({"x": array(n, 3), "y": array(*shape)} for shape in [(n, 3), (n, 1), ()])
    else:
        yield from ({"x": array(n, 3)}, {"x": array()})


def values(rng, dtype, style, *shape):
    if dtype.startswith("int"):
        return np.asarray(rng.integers(1, 99, shape) * rng.choice([-1, 1], shape)).astype(dtype)
    x = rng.standard_normal(shape)
    x = np.array(x + 1j * rng.standard_normal(shape) if "complex" in dtype else x, dtype)
    if style == "special" and x.size > 8 and "complex" not in dtype:
        x.flat[rng.integers(x.size)] = rng.choice([np.nan, np.inf, -np.inf])
    return np.asfortranarray(x)[::-1] if style == "strided" and shape else x


def calls_for(kernel, n, style):
    rng, only = np.random.default_rng(n), kernel.options.get("only", {})
    names = inspect.signature(kernel.function).parameters
    for dtype in kernel.options.get("dtypes", ["float32"]):
        array = functools.partial(values, rng, dtype, style)
        for call in samples(kernel.op, array, rng, n):
            call = {name: x for name, x in call.items() if name in names}
            call |= {name: choices[0] for name, choices in only.items()}
            if kernel.gradient:
                try:
                    y = several(getattr(kl, kernel.op)(**call))[0]
                except ValueError:  # a bad index has no gradient
                    continue
                call["upstream"] = array(*y.shape)
            yield call


@pytest.mark.parametrize("kernel", WRONG, ids=lambda kernel: kernel.name)
def test_a_wrong_kernel_fails_on_its_witness(kernel):
    witness = kernel.witness
    assert kernel.body.__doc__
    assert set(kernel.findings) <= KINDS
    assert isinstance(witness, list) == ("state" in kernel.findings)
    if isinstance(witness, list):
        assert not any(fault(kernel, [call]) for call in witness), "each call alone is right"
    assert fault(kernel, witness if isinstance(witness, list) else [witness])


@pytest.mark.parametrize("kernel", RIGHT, ids=lambda kernel: kernel.name)
def test_a_right_kernel_agrees_with_the_op(kernel):
    for n, style in [(0, "plain"), (5, "plain"), (5, "strided"), (6, "special"), (1031, "plain")]:
        if not (kernel.gradient and style == "special"):
            assert fault(kernel, calls_for(kernel, n, style)) is None, (n, style)


def test_the_kernels_are_many_and_mostly_beyond_the_catalogue():
    assert len({kernel.name for kernel in KERNELS}) == len(KERNELS)
    assert len(RIGHT) >= 55
    assert len(WRONG) >= 130
    assert sum(bool(kernel.causes) for kernel in WRONG) <= len(WRONG) / 6
