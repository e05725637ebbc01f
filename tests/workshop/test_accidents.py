"""Real kills, races, full disks and read-only folders cost a learner nothing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kitlib.workshop import files
from tests.workshop.course import FIRST, INDEX, SECOND, answer, contents, run
from tests.workshop.needs import unshared

pytestmark = pytest.mark.skipif(os.name == "nt", reason="forks, and mounts disks")


@pytest.fixture
def work(course):
    """The versions that must survive, just before an upgrade and a reset of the second lesson."""
    course.lab()
    work = {course.change(FIRST, answer), course.change(SECOND, answer), course.change(INDEX, run)}
    course.release(2)
    return work


def accident(kind, course):
    script = Path(__file__).with_name("accidents.py")
    command = [sys.executable, script, kind, course.kit.parent, course.mine]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=300)


def test_a_kill_at_any_moment(course, work, tmp_path):
    whole = work | set(contents(course.kit).values())
    accident("kill", course)
    assert [p.stat().st_size for p in (tmp_path / "killed-writing").rglob(files.DRAFTS)] == [100]
    remains = list(tmp_path.glob("killed-*"))
    assert len(remains) > 30
    for course.mine in remains:
        assert work <= set(contents(course.mine).values()) <= whole
        assert {INDEX, FIRST, SECOND} <= set(contents(course.mine))
        assert course.lab() == 0
        assert set(contents(course.mine).values()) == whole
        assert course.is_current(INDEX)
        assert not list(course.mine.rglob(files.DRAFTS))
        assert not list(course.mine.rglob("*.json"))[1:]  # no damaged state among the backups


def test_runs_at_once(course, work):
    accident("race", course)
    assert sorted(contents(course.mine).values()) == sorted(
        [*work, *contents(course.kit).values(), (course.kit / SECOND).read_bytes()]
    )


@pytest.mark.install
@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("cat /dev/zero > disk/filler 2> /dev/null || true", "Free some space"),
        ("mount -o remount,ro disk", "Choose a folder that you can write to"),
        ("chmod -R a-w disk/mine", "Choose a folder that you can write to"),
    ],
    ids=["full", "read-only disk", "read-only folder"],
)
def test_a_disk_that_takes_no_more(course, work, tmp_path, trouble, message):
    """On a small disk of its own, and without root's right to ignore permissions."""
    program = (
        "import sys, pathlib; from kitlib import cli; from kitlib.workshop import lessons;"
        "lessons.PACKAGE = pathlib.Path('kit').resolve();"
        "commands = ['lab disk/mine --no-launch', 'reset 2 disk/mine'];"
        "print(*(cli.main(command.split()) for command in commands))"
    )
    script = f"""
        mkdir disk; mount -t tmpfs -o size=256k none disk; cp -r "$1" disk/mine
        {trouble}
        setpriv --bounding-set=-dac_override "$2" -c "$3"
        cp -r disk/mine after; chmod -R u+w after"""
    command = [
        *unshared("--mount"),
        "sh",
        "-ec",
        script,
        "sh",
        course.mine,
        sys.executable,
        program,
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stdout) == (0, "1 1\n"), result.stderr
    assert result.stderr.count(message) == len(result.stderr.splitlines()) == 2
    assert contents(tmp_path / "after") == contents(course.mine)
    assert not list((tmp_path / "after").rglob(files.DRAFTS))
