"""Every exercise of the course, found by scanning `kitlib/course/exercises/`."""

import difflib
import functools
import importlib
import pkgutil

from kitlib.course import exercises
from kitlib.course.kinds import Exercise


@functools.cache
def lessons() -> dict[str, list[Exercise]]:
    """Each lesson's exercises in order, by the two digits that start its notebook's name."""
    names = sorted(module.name for module in pkgutil.iter_modules(exercises.__path__))
    modules = {name: importlib.import_module(f"{exercises.__name__}.{name}") for name in names}
    return {
        name.removeprefix("lesson_"): module.EXERCISES
        for name, module in modules.items()
        if name.startswith("lesson_")
    }


@functools.cache
def by_id() -> dict[str, Exercise]:
    return {exercise.id: exercise for listed in lessons().values() for exercise in listed}


def lesson_of(exercise: Exercise) -> str:
    return next(lesson for lesson, listed in lessons().items() if exercise in listed)


def find(id: str) -> Exercise:
    if not isinstance(id, str):
        raise TypeError(f"an exercise's id is a string such as 'conv/forward'; got {id!r:.60}")
    if id not in by_id():
        near = difflib.get_close_matches(id, by_id(), 3)
        fix = f"did you mean {' or '.join(map(repr, near))}?" if near else "copy it from a lesson"
        raise ValueError(f"there is no exercise {id!r:.60}: {fix}")
    return by_id()[id]
