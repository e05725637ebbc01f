"""`kitlib lab` and `kitlib reset` keep a learner's work."""

import json

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from kitlib import cli
from kitlib.workshop import files, folder, lessons
from tests.workshop.course import FIRST, NAMES, SECOND, answer, contents, run

EDITS = {
    "answer": answer,
    "space": lambda nb: nb.cells[0].update(source=nb.cells[0].source + " "),
    "note": lambda nb: nb.cells.append(new_markdown_cell("mine")),
    "deletion": lambda nb: nb.cells.pop(),
    "move": lambda nb: nb.cells.reverse(),
    "tag": lambda nb: nb.cells[1].metadata.update(tags=["ask"]),
    "attachment": lambda nb: nb.cells[0].update(attachments={"a.png": {"image/png": "AA=="}}),
    "metadata": lambda nb: nb.metadata.update(authors=[{"name": "Zoë"}]),
}


def test_a_second_run_changes_nothing_but_missing_lessons(course):
    assert course.lab() == 0
    assert contents(course.mine) == contents(course.kit)
    course.change(FIRST, answer)
    before = contents(course.mine)
    (course.mine / SECOND).unlink()
    assert course.lab() == 0
    assert contents(course.mine) == before


@pytest.mark.parametrize("edit", EDITS)
def test_an_upgrade_refreshes_the_untouched_and_goes_beside_the_edited(course, capsys, edit):
    course.lab()
    mine = course.change(FIRST, EDITS[edit])
    course.release(2)
    course.lab()
    assert contents(course.mine) == contents(course.kit) | {
        FIRST: mine,
        "01-first.new.ipynb": (course.kit / FIRST).read_bytes(),
    }
    assert "The new version is 01-first.new.ipynb" in capsys.readouterr().out


def test_a_lesson_that_was_only_run_is_refreshed_and_its_outputs_kept(course):
    course.lab()
    ran = course.change(FIRST, run)
    course.lab()
    assert contents(course.mine) == contents(course.kit) | {FIRST: ran}
    course.release(2)
    course.lab()
    assert course.is_current(FIRST)
    assert list(contents(course.mine / "backups").values()) == [ran]


def test_the_version_beside_is_looked_after_too(course):
    course.lab()
    course.change(FIRST, answer)
    for version in (2, 3):
        course.release(version)
        course.lab()
        assert course.is_current(FIRST, "01-first.new.ipynb")
    second_try = course.change("01-first.new.ipynb", answer)
    course.release(4)
    course.lab()
    assert (course.mine / "01-first.new.ipynb").read_bytes() == second_try
    assert course.is_current(FIRST, "01-first.new-2.ipynb")
    (course.mine / "01-first.new-2.ipynb").unlink()
    course.lab()
    assert not (course.mine / "01-first.new-2.ipynb").exists()


@pytest.mark.parametrize("text", [b"", b"{", b"[]", b"\xff", b'{"metadata": 1}'])
def test_a_file_that_is_not_ours_or_is_broken_is_kept(course, text):
    course.mine.mkdir()
    (course.mine / FIRST).write_bytes(text)
    assert course.lab() == 0
    assert (course.mine / FIRST).read_bytes() == text
    assert course.is_current(FIRST, "01-first.new.ipynb")


@pytest.mark.parametrize(
    "text", [b"", b'{"format": 1, "le', b"\xff", b"[]", b'{"format": 1, "lessons": {"a": 1}}']
)
def test_with_a_damaged_state_everything_is_kept(course, capsys, text):
    course.lab()
    course.change(FIRST, answer)
    before = contents(course.mine)
    (course.mine / folder.STATE).write_bytes(text)
    course.release(2)
    assert course.lab() == 0
    assert before.items() < contents(course.mine).items()
    assert "was damaged" in capsys.readouterr().out
    assert [path.read_bytes() for path in (course.mine / "backups").iterdir()] == [text]
    assert json.loads((course.mine / folder.STATE).read_bytes())["format"] == 1


def test_a_newer_state_is_left_alone(course, capsys):
    course.lab()
    before = contents(course.mine)
    (course.mine / folder.STATE).write_text('{"format": 2}')
    course.release(2)
    assert course.lab() == cli.main(["reset", "1", str(course.mine)]) == 1
    assert capsys.readouterr().err.count("Upgrade kitlib") == 2
    assert (course.mine / folder.STATE).read_text() == '{"format": 2}'
    assert contents(course.mine) == before


def test_format_1_is_still_understood(course):
    """Never change this state: learners' folders hold ones like it."""
    course.mine.mkdir()
    cell = {"cell_type": "code", "metadata": {"tags": ["a"]}, "source": ["x = 1\n", "x × 2"]}
    (course.mine / FIRST).write_text(json.dumps({"metadata": {"kitlib": 1}, "cells": [cell]}))
    known = ["d8fee3ec5f68ccfd93d6bcd43e7591b4ba46868334bf97bd9110b99f25c4e175"]
    (course.mine / folder.STATE).write_text(json.dumps({"format": 1, "lessons": {FIRST: known}}))
    course.lab()
    assert course.is_current(FIRST)


def test_a_save_during_the_upgrade_wins(course, monkeypatch, capsys):
    course.lab()
    course.release(2)
    monkeypatch.setattr(files.os, "fsync", lambda _: (course.mine / NAMES[0]).write_text("mine"))
    assert course.lab() == 1
    assert "saved just now" in capsys.readouterr().err
    assert (course.mine / NAMES[0]).read_text() == "mine"


def test_a_copy_never_holds_a_view_of_a_dead_widget(course):
    data = {lessons.WIDGET_VIEW: {"model_id": "gone"}, "image/png": "AA=="}
    course.ship(FIRST, new_code_cell("w", outputs=[new_output("display_data", data)]))
    course.lab()
    assert nbformat.read(course.mine / FIRST, 4).cells[0].outputs[0].data == {"image/png": "AA=="}


def test_unusable_folders_are_refused(course, capsys):
    assert cli.main(["lab", str(course.kit), "--no-launch"]) == 1
    assert cli.main(["reset", "1", str(course.kit)]) == 1
    assert capsys.readouterr().err.count("the kit's own notebooks") == 2
    assert sorted(path.name for path in course.kit.iterdir()) == list(NAMES)
    course.mine.write_text("a file")
    assert course.lab() == 1
    assert "A file is in the way" in capsys.readouterr().err


def test_a_folder_in_use_is_waited_for_but_not_for_ever(course, monkeypatch, capsys):
    monkeypatch.setattr(folder, "PATIENCE", 0.1)
    with folder.opened(course.mine):
        assert course.lab() == 1
    assert "Another kitlib" in capsys.readouterr().err
    assert contents(course.mine) == {}


def test_each_reset_keeps_its_own_backup(course, monkeypatch):
    course.lab()
    monkeypatch.setattr(folder.time, "strftime", lambda _: "same-second")
    versions = set()
    for word, edit in zip(["1", "first", FIRST], EDITS.values(), strict=False):
        versions.add(course.change(FIRST, edit))
        assert cli.main(["reset", word, str(course.mine)]) == 0
        assert course.is_current(FIRST)
    assert cli.main(["reset", str(course.mine / FIRST)]) == 0  # nothing more to keep
    assert sorted(contents(course.mine / "backups").values()) == sorted(versions)


def test_reset_needs_a_lesson_and_a_folder(course, capsys):
    assert cli.main(["reset", "1"]) == 1
    assert "not a folder of lessons" in capsys.readouterr().err
    assert cli.main(["reset", "9"]) == 1
    assert "02-second" in capsys.readouterr().err


def test_the_usual_folder_is_the_one_you_are_in_or_at_home(course, tmp_path, monkeypatch):
    assert cli.main(["lab", "--no-launch"]) == 0
    assert contents(tmp_path / "home/kitlib-lessons") == contents(course.kit)
    course.lab()
    course.change(FIRST, answer)
    (course.mine / "inner").mkdir()
    monkeypatch.chdir(course.mine / "inner")
    assert cli.main(["reset", "1"]) == 0
    assert course.is_current(FIRST)
