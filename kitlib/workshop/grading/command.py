"""The `kitlib grade` command."""

import argparse
import itertools
import math
import os
import secrets
import shutil
from pathlib import Path

import psutil

from kitlib.course import catalogue
from kitlib.course.kinds import Exercise
from kitlib.workshop import lessons
from kitlib.workshop.files import command
from kitlib.workshop.grading import marks, pages
from kitlib.workshop.grading.files import MB
from kitlib.workshop.grading.running import Runner
from kitlib.workshop.grading.spreadsheet import spreadsheet
from kitlib.workshop.lessons import WorkshopError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "This runs the learners' code with your rights. It is not a sandbox."
    add = parser.add_argument
    add("submissions", type=Path, metavar="SUBMISSIONS", help="a folder, a zip or one notebook")
    add("-o", "--output", type=Path, metavar="DIR", help="a new folder (default: marks, marks-2…)")
    add("--lesson", action="append", default=[], help="mark this lesson only; may be repeated")
    add("--timeout", type=seconds, default=30, metavar="SECONDS", help="per answer (default: 30)")
    add("--memory", type=count, default=1000, metavar="MB", help="per notebook (default: 1000)")
    add("-j", "--jobs", type=count, metavar="N", help="notebooks at once (default: one per core)")
    add("--seed", type=int, help="repeat an earlier marking (default: a fresh seed)")
    add("--level", type=count, metavar="N", help="the Nth part of each path names its learner")


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be above 0; got {text}")
    return float(text)


def count(text: str) -> int:
    seconds(text)
    return int(text)


@command
def run(arguments: argparse.Namespace) -> int:
    chosen = sorted({lessons.find(word).name[:2] for word in arguments.lesson})
    if empty := [lesson for lesson in chosen if lesson not in catalogue.lessons()]:
        raise WorkshopError(f"Lesson {int(empty[0])} has no exercises.")
    seed = secrets.randbelow(2**31) if arguments.seed is None else arguments.seed
    if seed < 0:
        raise WorkshopError(f"--seed must be 0 or more; got {seed}.")
    output = _new_folder(arguments.output)
    submissions = marks.collect(arguments.submissions, chosen, arguments.level)
    if not any(submission.notebooks for submission in submissions):
        raise WorkshopError(f"{arguments.submissions} holds no notebook (.ipynb).")

    draft = output.with_name(f".kitlib-{secrets.token_hex(8)}.draft")
    (draft / "feedback").mkdir(parents=True)  # if this cannot be done, say so before the long part
    try:
        room = psutil.virtual_memory().available // (arguments.memory * MB)
        jobs = arguments.jobs or max(1, min(os.cpu_count() or 1, room))
        marks.mark(submissions, Runner(seed, arguments.timeout, arguments.memory), jobs)
        marked = chosen or marks.lessons_set(submissions)
        exercises = [exercise for lesson in marked for exercise in catalogue.lessons()[lesson]]
        _write(draft, submissions, exercises, seed)
        if output.exists() and not any(output.iterdir()):
            output.rmdir()
        output = draft.rename(_first_free(output))  # another run may have taken it meanwhile
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _summarise(submissions, exercises, output, seed)
    return 0


def _first_free(path: Path) -> Path:
    numbered = (path.with_name(f"{path.name}-{n}") for n in itertools.count(2))
    return next(p for p in itertools.chain([path], numbered) if not os.path.lexists(p))


def _new_folder(asked: Path | None) -> Path:
    if asked is None:
        return _first_free(Path("marks"))
    if asked.exists() and (not asked.is_dir() or any(asked.iterdir()) or asked.samefile(".")):
        raise WorkshopError(f"{asked} is in use, and is left alone. Give --output a new folder.")
    return asked.resolve() if asked.is_symlink() else asked


def _write(
    folder: Path, submissions: list[marks.Submission], exercises: list[Exercise], seed: int
) -> None:
    (folder / "marks.csv").write_bytes(spreadsheet(submissions, exercises))
    (folder / "class.html").write_bytes(pages.class_page(submissions, exercises, seed))
    names = pages.file_names(submission.learner for submission in submissions)
    for submission in submissions:
        page = pages.feedback(submission, exercises, seed)
        (folder / names[submission.learner]).write_bytes(page)


def _summarise(
    submissions: list[marks.Submission], exercises: list[Exercise], output: Path, seed: int
) -> None:
    for submission in submissions:
        for note in submission.notes():
            print("".join(c if c.isprintable() else "?" for c in f"{submission.learner}: {note}"))
    if any(submission.repeated() for submission in submissions):
        print("If those notebooks are different learners', see --level.")
    mean = sum(submission.passed(exercises) for submission in submissions) / len(submissions)
    learners = f"{len(submissions)} learner{'s' * (len(submissions) != 1)}"
    print(f"Marked {learners} with seed {seed}: on average {mean:.1f} of {len(exercises)} passed.")
    print(f"See {output / 'class.html'}, {output / 'marks.csv'} and {output / 'feedback'}.")
