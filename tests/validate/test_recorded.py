"""One recorded call may not prove a cause, but `diagnose` never hides the true one behind another.

Two mistakes can give the same bytes on one call. Then the report must name both.
"""

import numpy as np
import pytest

import kitlib as kl
from kitlib.validate.candidates import quietly
from kitlib.validate.checks import Check
from kitlib.validate.families import find_subject
from kitlib.validate.signatures import match
from tests.drawn import drawn_case
from tests.validate import bugs
from tests.validate import right as r


def record(code, **arguments):
    """Diagnose what the code returns."""
    function, subject = code.build(), find_subject(code.op)
    full = subject.map(lambda _, x: x.copy(), subject.bind(arguments))
    with np.errstate(all="ignore"):
        return kl.diagnose(code.op, arguments, match(function, subject, ()).call(function, full))


FORWARD = [code for code in bugs.SINGLES + bugs.PAIRS if not code.gradient]


@pytest.mark.parametrize("code", FORWARD, ids=str)
def test_a_small_call_gets_no_false_cause(code, seed):
    subject = find_subject(code.op)
    check = Check(code.build(), subject, **code.options)
    themes = ["random", "integers", *(t for t in subject.family.themes if t != "bad index")]
    for theme in themes:
        case = drawn_case(subject, check.dtypes[0], theme, seed, check.only)
        try:
            with quietly():
                result = check.candidate.call(check.candidate.prepare(case))
        except (ValueError, IndexError):  # a wrong implementation need not run
            continue
        report = kl.diagnose(code.op, case.arguments, result)
        false, missed = {*report.causes} - {*code.causes}, {*code.causes} - {*report.causes}
        assert len(false) <= len(missed & {*report.alternatives}), report


rng = np.random.default_rng(0)
PHOTOGRAPH = kl.load_image(size=(96, 128))[None]
FEATURES = np.maximum(rng.standard_normal((2, 28, 28, 64), np.float32), 0)
FILTERS = rng.standard_normal((3, 3, 64, 64), np.float32) / 24
STEM = {"x": PHOTOGRAPH, "filters": rng.standard_normal((7, 7, 3, 16), np.float32) / 12}
STEM |= {"strides": 2, "padding": "SAME"}
BLOCK = {"x": FEATURES, "filters": FILTERS, "strides": 2, "padding": "SAME"}
POOL = {"x": FEATURES - 1, "ksize": 3, "strides": 2, "padding": "SAME"}
NORM = {"x": FEATURES, "scale": FILTERS[0, 0, 0] + 1, "offset": FILTERS[0, 0, 1]}
SHRINK = {"x": PHOTOGRAPH, "size": (41, 75)}

REAL = [
    (r.im2col, bugs.FLIPPED_MATRIX, BLOCK),
    (r.im2col, bugs.TRANSPOSED, STEM),
    (r.im2col, bugs.SYMMETRIC, BLOCK),
    (r.im2col, bugs.SYMMETRIC, STEM),
    (r.im2col, bugs.TF32, BLOCK),
    (r.stamps, bugs.CROP_SIDE, BLOCK | {"x": FEATURES[:, :14, :14]}),
    (r.max_by_slices, bugs.PADS_ZERO, POOL),
    (r.average_by_slices, bugs.COUNTS_PADDING, POOL | {"x": PHOTOGRAPH}),
    (r.argmax_loops, bugs.LAST_WINS, POOL | {"x": FEATURES[:1, :, :, :4]}),
    (r.bilinear_gather, bugs.ASYMMETRIC, SHRINK),
    (r.bilinear_gather, bugs.LINSPACE, SHRINK),
    (r.by_matrices, bugs.ALWAYS_FILTERS, SHRINK),
    (r.by_matrices, bugs.COEFFICIENT, SHRINK | {"method": "bicubic"}),
    (r.batch_norm, bugs.OWN_EPSILON, NORM),
    (r.batch_norm, bugs.BIASED, NORM),
    (r.space_to_depth, bugs.CRD, {"x": PHOTOGRAPH, "block_size": 2}),
]


@pytest.mark.parametrize(("code", "mistake", "call"), REAL, ids=[m[0] for _, m, _ in REAL])
def test_a_call_of_real_size(code, mistake, call):
    assert record(code, **call).passed
    report = record(code.make(mistake), **call)
    assert report.causes == [mistake[0]], report


@pytest.mark.parametrize(
    ("op", "call"),
    [("conv2d", BLOCK), ("avg_pool2d", POOL), ("resize", SHRINK), ("batch_norm", NORM)],
)
@pytest.mark.parametrize("factor", [1.0005, 0])
def test_a_nameless_fault_of_real_size_blames_nothing(op, call, factor):
    result = getattr(kl, op)(**call)
    y = result[0] if op == "batch_norm" else result
    y[:, -1] *= factor
    report = kl.diagnose(op, call, result)
    assert (report.passed, report.causes) == (False, [])
    assert "the last row" in str(report)


@pytest.mark.parametrize("edits", [(), r.FLOAT32_POSITIONS], ids=["exact", "float32"])
def test_either_rounding_of_a_position_is_right(edits):
    assert record(
        r.nearest.bug(None, *edits), x=PHOTOGRAPH[:, :2, :14], size=(41, 46), method="nearest"
    ).passed
