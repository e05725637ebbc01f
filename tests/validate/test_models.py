"""The validator's own parts: with no mistake switched on, each family's model is the op."""

import numpy as np
import pytest

import kitlib as kl
from kitlib.graph.op import OPS, no_gradient
from kitlib.validate.checks import Check
from kitlib.validate.comparing import expect, wrong_cells
from kitlib.validate.families import FAMILIES, any_op, find_subject
from kitlib.validate.mistakes import MISTAKES
from kitlib.validate.rounding import ROUNDINGS
from kitlib.validate.trials import OBSERVED
from tests.drawn import drawn_case

SUBJECTS = [find_subject(name) for name in FAMILIES] + [
    find_subject(name, gradient=True)
    for name, op in OPS.items()
    if name in FAMILIES and op.backward not in (None, no_gradient)
]


def test_every_op_has_a_family():
    assert set(FAMILIES) == {*OPS, "moving_statistics"}


def test_every_mistake_has_words_and_a_way_to_be_found():
    variants = {name for subject in SUBJECTS for name in any_op.variants(subject)}
    assert variants | {r.mistake for r in ROUNDINGS} | set(OBSERVED) == set(MISTAKES)


@pytest.mark.parametrize(
    "subject", [s for s in SUBJECTS if s.family.model], ids=lambda subject: subject.title
)
def test_a_model_with_no_mistake_is_the_op(subject):
    themes = ["random"] * 8 + [t for t in subject.family.themes if t != "bad index"]
    for seed, theme in enumerate(themes):
        if subject.gradient and theme == "special":
            continue
        case = drawn_case(subject, "float64", theme, seed) or drawn_case(subject, "bool", theme)
        with np.errstate(all="ignore"):
            outputs = any_op.imitate(subject, case.arguments, {})
            for y, expected in zip(outputs, expect(subject, case), strict=True):
                assert y.shape == expected.value.shape
                assert not wrong_cells(np.asarray(y), expected).any(), case.arguments


@pytest.mark.parametrize("op", ["conv2d", "add", "bias_add", "matmul", "resize", "scatter_add"])
def test_a_case_that_is_meant_to_be_non_contiguous_is(op, seed):
    subject = find_subject(op)
    check = Check(getattr(kl, op), subject, seed=seed)
    check.run()
    strided = [trial.case for trial in check.trials if trial.case.theme == "strided"]
    assert len(strided) == 6
    for case in strided:
        arrays = subject.arrays(check.candidate.prepare(case)).values()
        assert not any(x.flags.c_contiguous for x in arrays if x.size > 1)
        assert any(x.size > 1 for x in arrays)
