"""Programs written against release 0.1.0 keep working, and what its users stored still opens.

The release itself wrote the files in released/. Exercise ids are held by course/test_exercises.py.
"""

import csv
import json
import shutil
from pathlib import Path

import nbformat
import pytest
from jupyter_server.extension.manager import ExtensionPackage
from traitlets.config import Config

from kitlib import cli
from kitlib.workshop import lessons, server
from tests.released.interface import interface

RELEASED = Path(__file__).parent / "released"
PROMISED = json.loads((RELEASED / "interface.json").read_bytes())
LESSON = "03-convolution.ipynb"


@pytest.fixture(scope="module")
def today():
    return interface()


@pytest.fixture
def folder(tmp_path):
    """A learner's folder from the release, with one lesson left in it and its outputs cleared."""
    shutil.copytree(RELEASED / "lessons", tmp_path / "mine")
    (tmp_path / "mine" / LESSON).with_suffix(".json").rename(tmp_path / "mine" / LESSON)
    return tmp_path / "mine"


def test_every_released_call_is_still_accepted(today):
    for name, old in PROMISED["names"].items():
        new = today["names"][name]
        positional = [p for p in old if "POSITIONAL" in p[1]]
        assert new[: len(positional)] == positional, name
        assert all(p in new for p in old), name
        added = [p for p in new if p not in old]
        assert all(default or kind.startswith("VAR_") for _, kind, *default in added), name


def test_commands_keep_their_options_and_mistakes_their_ids(today):
    for command, options in PROMISED["commands"].items():
        assert set(options) <= set(today["commands"][command]), command
    assert set(PROMISED["mistakes"]) <= set(today["mistakes"])


def test_a_hubs_settings_still_load():
    c = Config()
    exec("from kitlib.course.hub import configure\nconfigure(c)", {"c": c})
    assert c.Spawner.default_url == "/lab/tree/kitlib-lessons/01-setup-and-devices.ipynb"


def test_jupyters_settings_still_find_the_extension():
    package = ExtensionPackage(name="kitlib.course.server", enabled=True)
    assert [point.module for point in package.extension_points.values()] == [server]
    assert package.validate()


def test_a_recorded_call_still_opens_and_gives_the_same_json(capsys):
    assert cli.main(["diagnose", str(RELEASED / "call.npz"), "--op", "conv2d", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert {"summary", "alternatives", "repro", "text"} < set(report)
    assert (report["passed"], report["causes"]) == (False, ["kernel-flipped"])
    assert report["smallest"]["x"]["shape"] == [1, 6, 6, 2]


def test_a_lesson_with_no_work_in_it_is_recognised_and_refreshed(folder):
    assert cli.main(["lab", str(folder), "--no-launch"]) == 0
    assert (folder / LESSON).read_bytes() == lessons.fresh_copy(lessons.find(LESSON))


def test_a_lesson_with_work_in_it_is_kept_and_graded(folder, tmp_path):
    notebook = nbformat.read(folder / LESSON, 4)
    (cell,) = [cell for cell in notebook.cells if '"conv/shape"' in cell.source]
    cell.source = cell.source.replace("= ...", "= (2, 4, 6, 5)")
    nbformat.write(notebook, folder / LESSON)
    work = (folder / LESSON).read_bytes()
    assert cli.main(["lab", str(folder), "--no-launch"]) == 0
    assert (folder / LESSON).read_bytes() == work

    assert cli.main(["grade", str(folder / LESSON), "-o", str(tmp_path / "out")]) == 0
    with (tmp_path / "out/marks.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert row["conv/shape"] == "1"
