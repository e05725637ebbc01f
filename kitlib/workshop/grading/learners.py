"""Who handed in each file, from its path."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kitlib.workshop.grading.files import NOTEBOOK, File, Parts
from kitlib.workshop.lessons import shipped

EXPORTS = {
    "Moodle": r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_.*",
    "Blackboard": r".+_(?P<name>[^_]+)_attempt_\d{4}(-\d\d){5}.*(?P<id>)",
    "Brightspace": r"(?P<id>\d+)-\d+ - (?P<name>.+?) - .*",
    "Canvas": r"(?P<name>[^_\s]+)_(?:(?:LATE|late)_)?(?P<id>\d{2,})_\d{3,}_.+",
}


class Learner(NamedTuple):
    name: str
    id: str = ""  # the course system's, which tells namesakes apart

    def __str__(self) -> str:
        return f"{self.name} ({self.id})" if self.id else self.name


def owners(files: Sequence[File], root: str, level: int | None = None) -> list[Learner | None]:
    """Each file's learner, or None for a stray file such as the export's own index.

    `level` says which part of a path is the learner's name, counting from 1.
    """
    handed_in = [file.parts for file in files if file.data is not None or file.fault]
    depth = level - 1 if level else _wrapping(handed_in)
    wrappers = {parts[:depth] for parts in handed_in}
    found: list[Learner | None] = []
    for file in files:
        exported = None if level else _exported(file.parts)
        is_work = file.data is not None or file.fault
        in_a_folder = len(file.parts) > depth + 1 and file.parts[:depth] in wrappers
        if exported or not (is_work or in_a_folder):
            found.append(exported)
        else:
            found.append(Learner(_name((root, *file.parts[: depth + 1]))))
    return found


def _exported(parts: Parts) -> Learner | None:
    for part in parts:
        for pattern in EXPORTS.values():
            if match := re.fullmatch(pattern, part):
                return Learner(match["name"], match["id"])
    return None


def _wrapping(paths: Sequence[Parts]) -> int:
    """How many folders hold everything, and so name nobody."""
    depth = 0
    while all(len(p) > depth + 1 for p in paths) and len({p[depth] for p in paths}) == 1:
        depth += 1
    return depth


def _name(parts: Parts) -> str:
    """The last part without its ending and its lesson's name; if nothing is left, its folder."""
    *above, last = parts
    stem = name = re.sub(r"(?i)\.zip$", "", NOTEBOOK.sub("", last))
    for lesson in shipped():
        name = re.sub(rf"(?i)[\s_-]*{re.escape(lesson.stem)}[\s_-]*", " ", name).strip()
    if not name and above:
        return _name(tuple(above))
    return name if re.search(r"[^\W\d]|\d{3}", name) else stem
