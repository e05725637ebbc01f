"""The lessons are committed with their outputs, and with nothing of the machine that ran them."""

import itertools
import re
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from kitlib.workshop.lessons import fresh_copy
from kitlib.workshop.site.pages import Site
from scripts.record import fold_answers, tidy
from tests.notebooks.stored import faults

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def test_there_are_lessons():
    assert LESSONS


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_lesson_is_recorded(path):
    assert list(faults(path)) == [], f"run: python scripts/record.py notebooks/{path.name}"


@pytest.mark.parametrize("path", LESSONS[1:], ids=lambda path: path.stem)
def test_a_learners_copy_shows_no_answer_and_no_scaffolding(path):
    cells = nbformat.reads(fresh_copy(path).decode(), as_version=4).cells
    for cell, following in itertools.pairwise(cells):
        if "**Predict" in cell.source.replace("**Predict**", ""):
            assert following.metadata["jupyter"]["outputs_hidden"], cell.source
            assert following.outputs[0].get("data") == {}, cell.source
    for cell in cells:
        if cell.cell_type == "code":
            assert not re.search(r"(?m)^\s*assert\b|\bplt\.", cell.source), cell.source
        else:
            assert cell.source.count("<details>") == cell.source.count("</details>")


def test_only_answers_are_folded_and_the_site_folds_them_too(recwarn):
    stale = {"jupyter": {"outputs_hidden": True, "source_hidden": True}, "collapsed": True}
    cells = [
        new_markdown_cell("**Predict:** what?"),
        new_markdown_cell("A hint."),
        new_code_cell("a", outputs=[printed("the answer")]),
        new_code_cell("b", outputs=[printed("the next result")], metadata=stale),
    ]
    notebook = new_notebook(cells=cells)
    tidy(notebook)
    fold_answers(notebook)
    assert [cell.metadata for cell in notebook.cells[2:]] == [
        {"jupyter": {"outputs_hidden": True}, "collapsed": True},
        {"jupyter": {"source_hidden": True}},
    ]
    page = Site({"a.ipynb": "A"}).page("a.ipynb", notebook, was_run=True)
    shut = re.sub(r"(?s)<details.*?</details>", "", page)
    assert ("the answer" in page, "the answer" in shut) == (True, False)
    assert "the next result" in shut
    assert not [warning for warning in recwarn if "mimetype" in str(warning.message)]


def printed(text):
    return new_output("stream", text=text)


def shown(kind, value):
    return new_output("display_data", data={kind: value})


def written(tmp_path, metadata=None, **last_cell):
    cells = [
        new_code_cell("print(1)", execution_count=1, outputs=[printed("1 on /gpu:0")]),
        new_code_cell("print(2)", **{"execution_count": 2, "outputs": [printed("2")], **last_cell}),
    ]
    nbformat.write(new_notebook(cells=cells, metadata=metadata or {}), tmp_path / "a.ipynb")
    return tmp_path / "a.ipynb"


def test_a_clean_notebook_passes(tmp_path):
    assert list(faults(written(tmp_path))) == []


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ({"execution_count": None}, "cell 1 was not run"),
        ({"execution_count": 7}, "cell 1 was run out of order"),
        ({"outputs": []}, "cell 1 has had its output cleared"),
        ({"outputs": [new_output("error", ename="E", evalue="", traceback=[])]}, "an error"),
        ({"outputs": [shown("application/vnd.jupyter.widget-view+json", {})]}, "a widget view"),
        ({"metadata": {"widgets": {}}}, "holds widget state"),
        ({"outputs": [shown("image/png", "A" * 1_000_000)]}, "is over 1 MB"),
        ({"outputs": [printed("saved in /home/me/a.png")]}, "a path of one machine"),
        ({"outputs": [shown("text/plain", r"'C:\Users\me'")]}, "a path of one machine"),
    ],
)
def test_damage_is_refused(tmp_path, damage, fault):
    (found,) = faults(written(tmp_path, **damage))
    assert fault in found


def test_a_notebook_with_no_outputs_is_refused(tmp_path):
    nbformat.write(
        new_notebook(cells=[new_code_cell("1", execution_count=1)]), tmp_path / "a.ipynb"
    )
    assert list(faults(tmp_path / "a.ipynb")) == ["has no outputs"]
