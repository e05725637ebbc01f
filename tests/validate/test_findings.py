"""A fault that no catalogue lists is caught, and the findings say what it is."""

import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import kitlib as kl


def pads_before_on_both_sides(x, ksize, strides, padding):
    amounts = padding if isinstance(padding, str) else [(a, a) for a, _ in padding]
    return kl.avg_pool2d(x, ksize, strides, amounts)


def window_as_stride(x, ksize, strides):
    return kl.max_pool2d(x, ksize, ksize)


def first_columns(a, b):
    return a[..., :96] @ b[..., :96, :]


def whole_tiles_of_terms(a, b):
    terms = a.shape[-1] // 4 * 4
    return a[..., :terms] @ b[..., :terms, :]


def one_grid(x):
    y = np.zeros(x.size, x.dtype)
    y[:65535] = -x.ravel()[:65535]
    return y.reshape(x.shape)


def first_rows(upstream, x, bias):
    return upstream, upstream[:512].sum(tuple(range(x.ndim - 1)), "float64").astype(x.dtype)


def through_exp(x):
    return np.exp(x) / (1 + np.exp(x))


def last_row_doubled(a, b):
    y = a @ b
    y[..., -1:, :] *= 2
    return y


def stale_bias(x, bias, kept={}):  # noqa: B006
    return x + kept.setdefault(bias.shape, bias.copy())


def bias_by_identity(x, bias, kept={}):  # noqa: B006
    return x + kept.setdefault(id(bias), (bias, bias.copy()))[1]


def one_buffer(x, y, kept={}):  # noqa: B006
    return np.add(x, y, out=kept.setdefault(np.broadcast(x, y).shape, np.asarray(x + y)))


def never_reset(x, y, kept={}):  # noqa: B006
    if kept.get("shapes") != (x.shape, y.shape):
        kept.update(shapes=(x.shape, y.shape), total=np.zeros_like(x + y))
    kept["total"] = kept["total"] + x * y
    return np.array(kept["total"])


def after(x):
    return as_strided(x.reshape(-1), (x.size + 1,))[x.size :]


def reads_past_y(x, y):
    return np.fmax(np.maximum(x, y), after(y)[0]) + 0 * np.maximum(x, y) if y.size else x + y


def writes_past_out(x, out):
    np.negative(x, out=out)
    after(out)[...] = 0 if out.size else after(out)


def adds_into_out(a, b, out):
    out += a @ b


def leaves_the_first_cell(x):
    y = np.empty(x.shape, x.dtype)
    np.negative(x.ravel()[1:], out=y.reshape(-1)[1:])
    return y


def narrow(x, dtype):
    return x.astype(dtype).astype(x.dtype)


FINITE = {"where": lambda **call: all(np.isfinite(x).all() for x in call.values())}
# (candidate, op, options, the kind, subject and value of a finding)
QUICK = [
    (pads_before_on_both_sides, "avg_pool2d", {}, "argument", "padding", (0, 0, 2, 2)),
    (window_as_stride, "max_pool2d", {}, "argument", "strides", "ksize"),
    (lambda x, axis: kl.softmax(x), "softmax", {}, "argument", "axis", -1),
    (
        lambda x, b, g, inverse: kl.gdn(x, b, g, not inverse),
        "gdn",
        {},
        "argument",
        "inverse",
        "negated",
    ),
    (lambda x, s, o: kl.batch_norm(x, o, s), "batch_norm", {}, "input", "scale", "offset"),
    (lambda x, b: x - b, "bias_add", {}, "input", "bias", "negated"),
    (lambda x, w: kl.conv2d(x, w[:, ::-1]), "conv2d", {}, "input", "filters", "flipped"),
    (
        lambda a, b: narrow(a, "float16") @ narrow(b, "float16"),
        "matmul",
        {},
        "input",
        "a",
        "float16",
    ),
    (lambda x: np.exp(x) / 2, "exp", {}, "output", "output", 0.5),
    (lambda x: np.tanh(x) + 1, "tanh", {}, "output", "output", 1),
    (lambda x: np.clip(x, 0, 6), "relu", {}, "output", "output", 6),
    (lambda a, b: (a @ b).swapaxes(-1, -2), "matmul", {}, "output", "output", "transposed"),
    (
        lambda x: x.sum(),
        "reduce_mean",
        {},
        "output",
        "output",
        "the number of inputs for each output",
    ),
    (whole_tiles_of_terms, "matmul", {}, "size", "inner size", 1),
    (last_row_doubled, "matmul", {}, "region", "output", -1),
    (stale_bias, "bias_add", {}, "state", "bias", "stale"),
    (bias_by_identity, "bias_add", {}, "state", "bias", "stale"),
    (one_buffer, "add", {}, "state", "output", "overwritten"),
    (never_reset, "multiply", {}, "state", "output", "stale"),
    (reads_past_y, "maximum", FINITE, "memory", "y", "read"),
    (writes_past_out, "negative", {}, "memory", "out", "write"),
    (adds_into_out, "matmul", {}, "memory", "out", "uninitialised"),
    (leaves_the_first_cell, "negative", {}, "memory", "out", "unwritten"),
]
FULL = [
    (first_columns, "matmul", {}, "size", "inner size", 97),
    (one_grid, "negative", {}, "size", "values in x", 65536),
    (first_rows, "bias_add", {"gradient": True}, "size", "batch", 513),
    (through_exp, "sigmoid", {}, "value", "x", pytest.approx(88.72, abs=0.01)),
    (lambda a, b: np.where(a != a, 0, a) @ b, "matmul", {}, "value", "a", "nan"),
    (
        lambda x: -narrow(x, "float32"),
        "negative",
        {"dtypes": "int32"},
        "value",
        "x",
        pytest.approx(2**24, rel=0.5),
    ),
]


@pytest.mark.parametrize(
    ("candidate", "op", "options", "kind", "subject", "value", "effort"),
    [(*row, "quick") for row in QUICK] + [(*row, "full") for row in FULL],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_finding(candidate, op, options, kind, subject, value, effort):
    options = dict(options)
    check = kl.check_gradient if options.pop("gradient", False) else kl.check
    report = check(candidate, op, effort=effort, **options)
    assert (report.passed, report.causes) == (False, []), report
    assert (kind, subject, value) in [finding[:3] for finding in report.findings], report
    assert len(report.findings) <= 3
    for finding in report.findings:
        assert finding.text in " ".join(str(report).split())


@pytest.mark.parametrize(
    ("candidate", "op", "right"),
    [
        (writes_past_out, "negative", lambda x, out: np.negative(x, out=out)),
        (one_buffer, "add", np.add),
        (stale_bias, "bias_add", kl.bias_add),
    ],
)
def test_the_snippet_repeats_a_fault_of_memory_or_state(candidate, op, right):
    code = kl.check(candidate, op, effort="quick").repro
    with pytest.raises(AssertionError):
        exec(code, {candidate.__name__: candidate})
    exec(code, {candidate.__name__: right})


@pytest.mark.parametrize("chance", [0.2, 0.5])
def test_a_race_is_not_taken_for_state(chance):
    luck = np.random.default_rng(0)
    report = kl.check(lambda x: -x + (luck.random() < chance), "negative", effort="quick")
    assert report.causes == ["not-reproducible"]
    assert "state" not in [finding.kind for finding in report.findings]


def test_an_error_just_over_the_bound_is_not_put_down_to_a_mistake_that_does_nothing():
    a, b = np.float16([[1, -1] * 128]), np.float16([[1], [1], [2], [2]] * 64)
    bound = 4 * 256**0.5 * 2**-24 * 384  # the right sum is 0
    report = kl.diagnose("matmul", {"a": a, "b": b}, np.float16([[1.5 * bound]]))
    assert (report.passed, report.causes, report.findings) == (False, [], [])


def test_a_finding_leads_the_report_and_is_in_its_html_and_json(tmp_path):
    (tmp_path / "mine.py").write_text("def f(a, b):\n    return a[..., :32] @ b[..., :32, :]\n")
    command = [
        "check",
        f"{tmp_path / 'mine.py'}:f",
        "--op",
        "matmul",
        "--effort",
        "quick",
        "--json",
    ]
    run = subprocess.run([sys.executable, "-m", "kitlib", *command], capture_output=True, text=True)
    printed = json.loads(run.stdout)
    words = "Right while the inner size has a length of up to 32, wrong from 33."
    assert printed["findings"] == [
        {"kind": "size", "subject": "inner size", "value": 33, "text": words}
    ]
    assert printed["text"].split("\n\n")[1] == f"Found\n  {words}"
    report = kl.check(lambda a, b: a[..., :32] @ b[..., :32, :], "matmul", effort="quick")
    assert words in report._repr_html_()


rng = np.random.default_rng(0)
X, W = (
    rng.standard_normal((4, 40, 41, 16), "float32"),
    rng.standard_normal((3, 3, 16, 8), "float32"),
)
CALL = {"x": X, "filters": W, "strides": 2, "padding": "SAME"}


@pytest.mark.parametrize(
    ("spoil", "finding"),
    [
        (lambda y: 0 * y, ("output", "output", 0)),
        (lambda y: y * np.float32(0.25), ("output", "output", 0.25)),
        (lambda y: y.transpose(0, 3, 1, 2), ("output", "output", (0, 3, 1, 2))),
        (lambda y: kl.conv2d(X, W[::-1], 2, "SAME"), ("input", "filters", "flipped")),
        (lambda y: kl.conv2d(X, W, 2), ("argument", "padding", "VALID")),
        (
            lambda y: kl.conv2d(narrow(X, "float16"), narrow(W, "float16"), 2, "SAME"),
            ("input", "x", "float16"),
        ),
        (lambda y: y * (np.arange(8) < 6), ("region", "output", 6)),
    ],
)
def test_one_large_call_supports_some_findings(spoil, finding):
    report = kl.diagnose("conv2d", CALL, spoil(kl.conv2d(**CALL)).astype("float32"))
    assert (report.causes, [found[:3] for found in report.findings]) == ([], [finding]), report


def test_one_call_of_an_elementwise_op_shows_the_values_that_fail():
    x = np.linspace(-100, 100, 201, dtype="float32")
    with np.errstate(all="ignore"):
        report = kl.diagnose("sigmoid", {"x": x}, through_exp(x))
    assert [finding[:3] for finding in report.findings] == [("value", "x", 88)]
