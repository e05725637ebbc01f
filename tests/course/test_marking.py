"""How answers of every shape are met, with lesson 3's exercises as the examples."""

import contextlib
import dataclasses
import functools
import inspect
import sys

import numpy as np
import pytest

import kitlib as kl
from kitlib.course import learner
from kitlib.course.catalogue import find
from kitlib.course.compare import same
from kitlib.course.kinds import Judged
from kitlib.course.messages import NOT_ATTEMPTED, PASSED, WRONG
from kitlib.graph.op import OPS
from tests.course.answers import pasted, run_cell

CONV, PORT, SHAPE = map(find, ["conv/forward", "conv/port-weights", "conv/shape"])


@pytest.fixture(autouse=True)
def _fresh_kernel(monkeypatch):
    monkeypatch.setattr(learner, "_attempts", {})


def written(exercise, body, parameters=None):
    parameters = parameters or ("weights" if exercise is PORT else "x, filters, strides=(1, 1)")
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return run_cell(f"def answer({parameters}):\n{lines}")["answer"]


@pytest.mark.parametrize("exercise", [CONV, PORT], ids=["op", "function"])
@pytest.mark.parametrize(
    ("body", "state", "said"),
    [
        ("...", NOT_ATTEMPTED, "body"),
        ('"""Doc."""\npass', NOT_ATTEMPTED, "body"),
        ("raise NotImplementedError('later')", NOT_ATTEMPTED, "body"),
        ("y = ...\nreturn y", NOT_ATTEMPTED, "Fill in"),
        ("a, b = ...\nreturn a", NOT_ATTEMPTED, "Fill in"),
        ("y = np.zeros(3)\nfor i in range(3):\n    ...\nreturn y", NOT_ATTEMPTED, "Fill in"),
        ("...\ny = np.zeros(3)[..., None]", WRONG, "`return` missing"),
        ("raise SystemExit", WRONG, "exit"),
        ("raise GeneratorExit", WRONG, "GeneratorExit"),
        ("return 'text'", WRONG, ""),
        ("return [[1], [2, 3]]", WRONG, ""),
        ("return object", WRONG, ""),
    ],
)
def test_unfinished_and_odd_functions(exercise, body, state, said):
    verdict = exercise.mark(written(exercise, body))
    assert verdict.state == state
    assert said in str(verdict)


@pytest.mark.parametrize(
    "body",
    [
        "alias = kl.conv2d\nreturn alias(x, filters, strides)",
        "return kl.conv2d.__wrapped__(x, filters, strides, 'VALID', 'NHWC')",
        "return kl.conv2d(kl.constant(x), filters, strides).numpy()",
        "return kl.conv2d_transpose(x, filters, strides)",
        "return kl.layers.Conv2D(3, 1)(x)",
        "try:\n    return kl.conv2d(x, filters, strides)\nexcept BaseException:\n    return x",
        "return kl.conv2d(x, filters, strides) if strides != (1, 1) else x",
    ],
)
def test_the_kit_may_not_do_the_work(body):
    assert "kitlib's own" in CONV.mark(written(CONV, body)).body


X, W = np.ones((1, 2, 2, 1), "float32"), np.ones((1, 1, 1, 1), "float32")
TENSOR = kl.constant(X)


@pytest.mark.parametrize(
    ("use", "name", "part"),
    [
        (lambda: kl.conv2d(X, W), "conv2d", "ops"),
        (lambda: kl.relu(TENSOR), "relu", "ops"),
        (lambda: kl.scatter_add(np.ones(2), [0], [1.0]), "scatter_add", "ops"),
        (lambda: kl.reshape.__wrapped__(X, (4,)), "reshape", "ops"),
        (lambda: kl.gradients(TENSOR, TENSOR), "gradients", "graph"),
        (lambda: kl.py_func(np.sin, [X], "float32"), "py_func", "graph"),
        (lambda: kl.Variable(X).assign(X), "Variable", "graph"),
        (lambda: TENSOR.numpy()[: TENSOR.ndim], "Tensor", "graph"),
        (lambda: kl.layers.GDN(), "GDN", "layers"),
        (lambda: kl.shapes.same_padding(3, 3), "same_padding", "shapes"),
        (lambda: kl.assert_all_close(X, X), "assert_all_close", "validate"),
    ],
)
def test_allow_takes_a_name_or_a_part(use, name, part):
    others = {"ops", "graph", "layers", "shapes", "validate", "add", "constant"} - {part}
    assert allowing([name], use).passed
    assert allowing([part], use).passed
    assert f"kitlib's own `{name}`" in allowing(others, use).body


def test_every_op_is_known_by_its_own_name():
    for name in set(OPS) & set(kl.__all__):
        use = functools.partial(try_calling, getattr(kl, name))
        assert f"kitlib's own `{name}`" in allowing([], use).body
        assert allowing([name], use).passed


def test_allowing_tensors_does_not_allow_their_arithmetic():
    assert not allowing(["Tensor"], lambda: TENSOR + 1).passed
    assert allowing(["graph"], lambda: TENSOR + 1).passed


def test_a_speed_up_counts_as_an_op():
    use = functools.partial(try_calling, OPS["conv2d"].speed_ups[0])
    assert "kitlib's own" in allowing(["graph"], use).body
    assert allowing(["ops"], use).passed


def try_calling(function):
    parameters = inspect.signature(function).parameters
    with contextlib.suppress(Exception):  # it is enough that the call begins
        function(**dict.fromkeys(parameters))


def allowing(allow, use):
    def solution() -> None: ...

    def answer():
        use()

    return Judged("a/b", "B", solution, hints=[], allow=allow, judge=lambda f, _: f()).mark(answer)


def test_an_op_is_never_allowed_in_its_own_exercise():
    exercise = dataclasses.replace(CONV, allow=["ops", "conv2d"])
    assert "kitlib's own `conv2d`" in exercise.mark(functools.partial(kl.conv2d)).body


def test_the_guard_works_under_a_debugger_which_keeps_its_hook():
    before, debugger = sys.gettrace(), lambda *_: None
    sys.settrace(debugger)
    try:
        assert "kitlib's own" in CONV.mark(functools.partial(kl.conv2d)).body
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)


def test_sizes_and_devices_may_come_from_the_kit():
    solution = pasted(CONV)

    def answer(x, filters, strides):
        kl.shapes.output_size(x.shape[1], filters.shape[0])
        return kl.to_numpy(solution(x, filters, strides))

    assert CONV.mark(answer).passed
    assert (
        "`same_padding`"
        in find("padding/same").mark(lambda *a, **k: kl.shapes.same_padding(3, 3)).body
    )


def test_a_hard_case_cannot_be_dodged():
    solution = pasted(CONV)

    def skipping(x, filters, strides):
        if strides == (2, 1):
            raise NotImplementedError
        return solution(x, filters, strides)

    assert not CONV.mark(skipping).passed
    assert "Keep the parameters" in CONV.mark(lambda x, filters: solution(x, filters)).body
    assert "whatever its input" in CONV.mark(lambda *a, **k: np.ones((1, 1, 1, 1))).body


def test_an_error_is_shown_with_its_line():
    assert "running `b = a / 0`" in PORT.mark(written(PORT, "a = 1\nb = a / 0\nreturn b")).body


def test_an_interrupt_reaches_the_learner():
    with pytest.raises(KeyboardInterrupt):
        CONV.mark(written(CONV, "raise KeyboardInterrupt"))


def test_only_the_first_call_prints(capsys):
    assert PORT.mark(written(PORT, "print('hello')\nreturn weights.transpose(2, 3, 1, 0)")).passed
    assert capsys.readouterr().out == "hello\n"


def test_a_mistake_is_named_only_if_it_explains_every_case():
    half_right = PORT.mark(lambda w: w.T if w.size < 10 else w.transpose(2, 3, 1, 0))
    assert (half_right.state, half_right.causes) == (WRONG, ())
    assert PORT.mark(lambda w: w.T).causes


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        ([2, 4, 6, 5], PASSED),
        (np.array([2, 4, 6, 5]), PASSED),
        ((2, ..., 6, 5), NOT_ATTEMPTED),
        (None, NOT_ATTEMPTED),
        *[(odd, WRONG) for odd in (0, "2, 4, 6, 5", {}, {2}, [[2], [4, 6]], np.eye(9), kl.conv2d)],
    ],
)
def test_predictions_of_any_type(answer, state):
    verdict = SHAPE.mark(answer)
    assert verdict.state == state
    assert "raised" not in verdict.body


def test_what_counts_as_the_same_value():
    assert same("same", "SAME", 0)
    assert same(np.float32, np.dtype("float32"), 0)
    assert same([None, 3], (None, 3), 0)
    assert same(np.nan, np.nan, 0)
    assert not same(0, None, 0)
    assert not same(1000.4, 1000, 1e-3)
    assert not same(np.ones((3, 1)), np.ones(3), 1e-3)
    assert not same(0, 1e-9, 1e-3)


def test_a_judged_answer_may_return_nothing():
    def positive(n: int) -> None:
        assert n > 0

    exercise = Judged("a/b", "B", positive, hints=[], judge=lambda answer, rng: answer(1))
    assert exercise.mark(lambda n: None).passed
    assert exercise.mark(lambda n: "It is wrong.").body == "It is wrong."


def test_a_learners_text_stays_text():
    html = SHAPE.mark("<b>`<i>`").message("<u>").html()
    assert not {"<i>", "<u>", "<b>`"} & {html[i : i + n] for i in range(len(html)) for n in (3, 4)}


def test_each_call_gives_one_more_hint_and_a_rerun_gives_the_same(capsys):
    for _ in range(2):
        ex = kl.exercise("conv/forward")
        for seen in (1, 2, 3, 3):
            ex.hint()
            said = capsys.readouterr().out
            assert said.count("Hint ") == seen
            assert (f"`ex.hint({seen + 1})`" in said) == (seen < 3)
    kl.exercise("conv/forward").hint(2)
    assert capsys.readouterr().out == f"Hint 2 of 3\n{CONV.hints[1]}\n"
    with pytest.raises(ValueError, match="hints 1 to 3"):
        kl.exercise("conv/forward").hint(0)


def test_a_solution_is_shown_ready_to_paste(capsys):
    kl.exercise("conv/forward").solution()
    assert "\ndef convolve(x, filters, strides=(1, 1)):\n" in capsys.readouterr().out


def test_progress_follows_the_latest_check_in_this_lesson(capsys):
    kl.exercise("setup/slide").check([0, 5, -3])
    assert kl.exercise("conv/shape").check((2, 4, 6, 5)).passed
    kl.exercise("conv/port-weights").check(pasted(PORT))
    kl.exercise("conv/port-weights").check(np.transpose)
    capsys.readouterr()
    kl.progress()
    assert capsys.readouterr().out.splitlines()[:4] == [
        "1 of 4 exercises passed",
        "✓ The shape of a convolution: passed",
        "✗ Bring weights from PyTorch: not yet",
        "○ Fix a grouped convolution: not attempted",
    ]


def test_an_unknown_id_gets_a_suggestion():
    with pytest.raises(ValueError, match="did you mean 'conv/forward'"):
        kl.exercise("conv/foward")
