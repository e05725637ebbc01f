"""What `kitlib lab` tells Jupyter, and what the server extension does on a save."""

import os
from types import SimpleNamespace

import pytest

from kitlib import cli
from kitlib.workshop import lab, lessons, server
from tests.workshop.course import FIRST, INDEX, run


@pytest.fixture
def launched(monkeypatch):
    options = []
    monkeypatch.setattr(lab, "launch", lambda given: options.__setitem__(slice(None), given))
    return options


@pytest.mark.parametrize("user", [0, 1000])
def test_jupyter_stays_on_loopback_and_keeps_its_token(course, launched, monkeypatch, user):
    monkeypatch.setattr(os, "geteuid", lambda: user, raising=False)
    assert cli.main(["lab", str(course.mine)]) == 0
    assert {"--ServerApp.ip=127.0.0.1", f"--ServerApp.root_dir={course.mine}"} < set(launched)
    assert ("--ServerApp.allow_root=True" in launched) == (user == 0)
    assert not [option for option in launched if "token" in option.split("=")[0]]


def test_a_newcomer_gets_the_first_lesson_and_later_the_map(course, launched):
    course.lab()
    cli.main(["lab", str(course.mine)])
    assert f"--LabApp.default_url=/lab/tree/{FIRST}" in launched
    course.change(FIRST, run)
    cli.main(["lab", str(course.mine)])
    assert f"--LabApp.default_url=/lab/tree/{INDEX}" in launched


@pytest.mark.parametrize("before", [[], ["here"]])
def test_options_after_two_dashes_go_to_jupyter_and_win(course, launched, tmp_path, before):
    theirs = ["--ip", "localhost", "--port=9", "--allow-root"]
    cli.main(["lab", *before, "--", *theirs])
    assert launched[-4:] == theirs
    assert not [option for option in launched if ".ip=" in option or ".allow_root=" in option]
    assert (tmp_path / (before[0] if before else "home/kitlib-lessons") / FIRST).exists()


@pytest.mark.parametrize("words", [["--no-launch", "here"], ["here", "--no-launch", "--", "-y"]])
def test_no_launch_only_copies(course, launched, tmp_path, words):
    assert cli.main(["lab", *words]) == 0
    assert launched == []
    assert (tmp_path / "here" / FIRST).exists()


@pytest.mark.parametrize("words", [["--port=9"], ["here", "--port=9"], ["here", "there"]])
def test_a_stray_word_is_refused_with_the_usage(course, capsys, tmp_path, words):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["lab", *words])
    assert "usage: kitlib" in capsys.readouterr().err
    assert not (tmp_path / "here").exists()


@pytest.mark.parametrize(
    ("path", "saved_state", "stays"),
    [
        ("/Zoë's lessons/a.ipynb", {}, False),
        ("Zoë's lessons/backups/a.ipynb", {"another": {}}, False),
        ("Zoë's lessons/a.ipynb", {"mine": {}}, True),
        ("elsewhere/a.ipynb", {}, True),
    ],
)
def test_a_save_drops_views_only_in_a_folder_of_lessons(course, tmp_path, path, saved_state, stays):
    course.lab()
    data = {lessons.WIDGET_VIEW: {"model_id": "mine"}, "image/png": "AA=="}
    metadata = {"widgets": {lessons.WIDGET_STATE: {"state": saved_state}}}
    notebook = {"metadata": metadata, "cells": [{}, {"outputs": [{"text": ""}, {"data": data}]}]}
    model = {"type": "notebook", "content": notebook}
    server.keep_still_pictures(model, path, SimpleNamespace(root_dir=str(tmp_path)))
    assert list(data) == [lessons.WIDGET_VIEW] * stays + ["image/png"]
