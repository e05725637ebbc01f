import pytest

from kitlib.workshop import lessons
from tests.workshop.course import Course


@pytest.fixture
def course(tmp_path, monkeypatch):
    """A kit of three tiny notebooks, and a learner with an empty home folder."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lessons, "PACKAGE", tmp_path / "kit")
    return Course(tmp_path)
