"""Finding answers in notebooks that learners have rearranged. They are marked in this process."""

import pytest

from kitlib.course import catalogue
from kitlib.course.messages import NOT_ATTEMPTED, PASSED, WRONG
from kitlib.workshop.grading import answers, statements, worker
from kitlib.workshop.grading.marks import RANK
from tests.course.answers import code_cells
from tests.workshop.submissions import cell

ID = "conv/port-weights"
OPEN, CHECK = f'ex = kl.exercise("{ID}")', "ex.check(from_pytorch)"
RIGHT = "def from_pytorch(weights):\n    return weights.transpose(2, 3, 1, 0)"
BY_ORDER = "def from_pytorch(weights):\n    return weights.transpose(order)"
STUB = "def from_pytorch(weights):\n    ..."


def found(cells, exercises):
    return answers.answers(statements.statements(cells), exercises)


def state(*cells):
    versions = found(cells, [catalogue.find(ID)])
    states = [worker.mark(a.id, a.statements, a.expression, 0).state for a in versions]
    return max(states, key=RANK.get, default=NOT_ATTEMPTED)


PASSING = {
    "no check": [OPEN, RIGHT],
    "only the function": [RIGHT],
    "broken check": [f"{OPEN}\n{RIGHT}\nex.check(from_pytorch"],
    "broken line above": [f"x = = 1\n{OPEN}\n{RIGHT}\n{CHECK}"],
    "cells reversed": [CHECK, RIGHT, OPEN],
    "renamed": [OPEN, RIGHT.replace("from_pytorch", "mine"), "ex.check(answer=mine)"],
    "inline": [f"kl.exercise('{ID}').check(lambda w: w.transpose(2, 3, 1, 0))"],
    "stub left below": [RIGHT, cell(ID, STUB)],
    "experiment afterwards": [cell(ID), cell(ID, "from_pytorch = np.transpose")],
    "magics": [f"%%time\n!ls\n{OPEN}\nex?\n{RIGHT}\n%time {CHECK}"],
    "magic in a function": [RIGHT.replace("    return", "    !echo\n    %time 1\n    return")],
    "timed value": ["%%capture\n%time order = (2, 3, 1, 0)\n%timeit -n 1 1 / 0", BY_ORDER],
    "magic in a broken cell": [f"%time order = (2, 3, 1, 0)\nx = = 1\n{BY_ORDER}\nprint('"],
    "bad indentation below": [f"%matplotlib inline\n{RIGHT}\nif x:\n    a\n  b"],
    "pasted with prompts": [">>> " + RIGHT.replace("\n", "\n... ")],
    "loop variable of that name": ["order = (2, 3, 1, 0)", "_ = [order for order in 5]", BY_ORDER],
    "value set inside a loop": ["[order := n for n in [(2, 3, 1, 0)]]", BY_ORDER],
    "indented": ["  " + RIGHT.replace("\n", "\n  ")],
    "value from a later cell": [cell(ID, BY_ORDER), "order = (2, 3, 1, 0)"],
    "value changed later": ["order = (2, 3, 1, 0)", cell(ID, BY_ORDER), "order = 0"],
    "value built up": ["order = [0]", "for n in (1, 3, 2):\n  order.insert(0, n)", BY_ORDER],
    "import": ["from numpy import *", "from_pytorch = lambda w: transpose(w, (2, 3, 1, 0))"],
    "other cells fail": ["raise SystemExit", "weights = 1 / 0", "\0", "(" * 999, cell(ID)],
}


@pytest.mark.parametrize("cells", PASSING.values(), ids=PASSING)
def test_a_right_answer_is_found(cells):
    assert state(*cells) == PASSED


@pytest.mark.parametrize(
    "code",
    [
        "def from_pytorch(weights)\n    return weights",
        "from_pytorch = missing",
        "from_pytorch = lambda w: kl.transpose(w, (2, 3, 1, 0))",
        "from_pytorch = np.transpose\nprint('✓ Passed')",
    ],
)
def test_a_wrong_answer_is_not_yet(code):
    assert state(cell(ID, code)) == WRONG


def test_an_answers_own_variables_bring_in_no_other_cell():
    code = "def from_pytorch(w):\n    return [(lambda j: j)(k) for k in w] + [shared]"
    (answer,) = found(["w = j = k = slow()", "shared = 1", code], [catalogue.find(ID)])
    assert answer.statements == ("shared = 1", code)


def test_a_moved_check_stays_with_its_own_exercise():
    cells = [OPEN, RIGHT, 'ex = kl.exercise("conv/shape")', CHECK]
    assert [answer.id for answer in found(cells, catalogue.lessons()["03"])] == [ID]


@pytest.mark.parametrize("lesson", catalogue.lessons(), ids="lesson_{}".format)
def test_a_lesson_as_shipped_is_not_attempted_and_runs_no_picture(lesson):
    cells, exercises = code_cells(lesson), catalogue.lessons()[lesson]
    assert answers.lessons_in("\n".join(cells)) == [lesson]
    versions = found(cells, exercises)
    assert [answer.id for answer in versions] == [exercise.id for exercise in exercises]
    for answer in versions:
        assert not any("plt." in code or "explore(" in code for code in answer.statements)
        verdict = worker.mark(answer.id, answer.statements, answer.expression, 0)
        assert verdict.state == NOT_ATTEMPTED, verdict
