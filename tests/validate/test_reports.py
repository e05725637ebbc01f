"""What a report says, above all of a candidate that misbehaves."""

import sys

import numpy as np
import pytest

import kitlib as kl
from kitlib.validate import progress
from tests.validate.right import quick, quick_gradient


def raises(x, y):
    total = x + y
    return total.reshape(7, 7)  # HERE


def exits(x, y):
    sys.exit(3)  # HERE


def forgets_to_return(x, y):
    np.add(x, y)  # HERE


def returns_a_list(x, y):
    return (x + y).tolist()  # HERE


def returns_text(x, y):
    return np.array(["<b>"])  # HERE


def adds_an_axis(x, y):
    return (x + y)[None]  # HERE


def makes_nan(x, y):
    logs = np.log(x + y)  # HERE
    return np.exp(logs)


def mutates(x, y):
    total = x + y
    x *= 2  # HERE
    return total


def widens(x, y):
    return (x + y).astype("float64")  # HERE


def flipped(x, w, strides=(1, 1), padding="VALID"):
    return kl.conv2d(x, w[::-1, ::-1], strides, padding)


def reads_raw_memory(x, y):
    return x.ravel("K").reshape(x.shape) + y


def noisy(x, y, rng=np.random.default_rng(0)):  # noqa: B008
    return np.where(rng.random(64).sum() > 32, np.nextafter(x + y, 9), x + y)


def wraps(params, indices, updates):
    np.add.at(result := params.copy(), indices, updates)
    return result


def biased(x, scale, offset):
    y, mean, _ = kl.batch_norm(x, scale, offset)
    return y, mean, x.astype(float).reshape(-1, x.shape[-1]).var(0).astype(x.dtype)


def unconjugated(a, b, adjoint_b):
    return kl.sparse_dense_matmul(a, b.T if adjoint_b else b)


def unsummed(upstream, x, y):
    return upstream, upstream


def reversed_stack(values, axis):
    return np.stack(values[::-1], axis)


@pytest.mark.parametrize(
    ("candidate", "phrase"),
    [
        (raises, "It raised ValueError: cannot reshape"),
        (exits, "It raised SystemExit: 3"),
        (forgets_to_return, "It returned None"),
        (returns_a_list, "It returned a list"),
        (returns_text, "an array of dtype <U3"),
        (adds_an_axis, "That is rank 2, not 1"),
        (makes_nan, "holds NaN"),
        (mutates, "It changed its input x"),
        (widens, "is float64, not float32"),
    ],
)
def test_a_report_says_what_happened_and_on_which_line(candidate, phrase):
    report = quick(candidate, "add")
    assert not report
    assert phrase in " ".join(str(report).split())
    line = next(line for line in str(report).splitlines() if "test_reports.py, line" in line)
    assert f"in {candidate.__name__}:" in line
    assert line.endswith("# HERE")


@pytest.mark.parametrize(
    ("candidate", "op", "right", "dtype"),
    [
        *[(f, "add", np.add, "float32") for f in (raises, forgets_to_return, returns_a_list)],
        *[(f, "add", np.add, "float32") for f in (adds_an_axis, makes_nan, mutates, widens)],
        (reads_raw_memory, "add", np.add, "float32"),
        (flipped, "conv2d", kl.conv2d, "bfloat16"),
        (wraps, "scatter_add", kl.scatter_add, "int64"),
        (biased, "batch_norm", kl.batch_norm, "float32"),
        (unconjugated, "sparse_dense_matmul", kl.sparse_dense_matmul, "complex64"),
        (reversed_stack, "stack", kl.stack, "float16"),
        (unsummed, "add", None, "float32"),
    ],
)
def test_the_snippet_fails_with_the_candidate_and_passes_with_right_code(
    candidate, op, right, dtype
):
    report = (quick if right else quick_gradient)(candidate, op, dtypes=[dtype])
    error = ValueError if candidate is raises else AssertionError
    with pytest.raises(error), np.errstate(invalid="ignore"):
        exec(report.repro, {candidate.__name__: candidate})

    def gradients(upstream, x, y):
        x, y = kl.constant(x), kl.constant(y)
        return kl.evaluate(kl.gradients(x + y, [x, y], upstream))

    exec(report.repro, {candidate.__name__: right or gradients})


def test_a_race_is_observed():
    report = quick(noisy, "add")
    assert "not-reproducible" in report.causes


def test_the_smallest_call_is_small_plain_and_still_fails():
    report = quick(flipped, "conv2d")
    x, filters = report.smallest["x"], report.smallest["filters"]
    assert (x.size, filters.size) in [(1, 2), (2, 2)]
    assert filters.ravel().tolist() == [1, 2]
    observed = flipped(x, filters, report.smallest["strides"], report.smallest["padding"])
    again = kl.diagnose("conv2d", report.smallest, observed)
    assert "kernel-flipped" in again.causes + again.alternatives


def test_the_text_and_the_html_hold_every_part():
    report = quick(flipped, "conv2d")
    parts = ["FAILED: flipped", "kernel-flipped", "SciPy", "expected", "got", "difference"]
    for text in (str(report), report._repr_html_()):
        for part in (*parts, "kl.assert_all_close", "Not covered", "dilations"):
            assert part in text


def test_a_users_text_stays_text_in_html():
    def hostile(x):
        raise ValueError("<script>alert(1)</script>")

    html = quick(hostile, "relu")._repr_html_()
    assert "<script>" not in html
    assert "&lt;script&gt;" in html


def test_the_same_seed_gives_the_same_report():
    first, again, other = (str(quick(flipped, "conv2d", seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_an_interrupt_is_not_swallowed():
    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quick(interrupted, "relu")


def test_a_long_run_shows_progress_and_a_short_one_does_not(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SHOW_AFTER", 600)
    quick(np.negative, "negative")
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "SHOW_AFTER", 0)
    quick(np.negative, "negative")
    assert "checking negative" in capsys.readouterr().err


def test_a_recorded_call_passes_fails_or_is_refused():
    x, w = np.float32([1, 2, 4]).reshape(1, 1, 3, 1), np.float32([1, 10]).reshape(1, 2, 1, 1)
    arguments = {"x": x, "filters": w, "padding": "valid"}
    assert kl.diagnose("conv2d", arguments, np.float32([21, 42]).reshape(1, 1, 2, 1))
    report = kl.diagnose(kl.conv2d, arguments, np.float32([12, 24]).reshape(1, 1, 2, 1))
    assert (report.passed, report.causes) == (False, ["kernel-flipped"])
    exec(report.repro, names := {})
    assert names["expected"].ravel().tolist() == [21, 42]
    assert "returned None" in str(kl.diagnose("conv2d", arguments, None))
    with pytest.raises(TypeError, match="did you mean 'strides'"):
        kl.diagnose("conv2d", arguments | {"stride": 2}, x)


def test_a_recorded_call_with_a_bad_index_should_have_raised():
    arguments = {"params": np.zeros(2), "indices": [-1], "updates": np.ones(1)}
    assert kl.diagnose("scatter_add", arguments, np.array([0, 1.0])).causes == ["index-wraps"]
