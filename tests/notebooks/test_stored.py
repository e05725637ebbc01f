"""The lessons are committed with their outputs, and with nothing of the machine that ran them."""

from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from tests.notebooks.stored import faults

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def test_there_are_lessons():
    assert LESSONS


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_lesson_is_recorded(path):
    assert list(faults(path)) == [], f"run: python scripts/record.py notebooks/{path.name}"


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
