"""From a class's files to each learner's marks."""

from collections import Counter
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from pathlib import Path

from tqdm import tqdm

from kitlib.course import catalogue
from kitlib.course.kinds import Exercise
from kitlib.course.messages import NOT_ATTEMPTED, PASSED, WRONG, Verdict
from kitlib.workshop.grading import statements
from kitlib.workshop.grading.answers import Answer, answers, lessons_in
from kitlib.workshop.grading.files import File, files_in
from kitlib.workshop.grading.learners import Learner, owners
from kitlib.workshop.grading.running import Runner

RANK = {NOT_ATTEMPTED: 0, WRONG: 1, PASSED: 2}
MISSING = Verdict(NOT_ATTEMPTED, "No answer to this exercise was found.")


@dataclass
class Notebook:
    path: str
    lessons: list[str] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    verdicts: dict[Answer, Verdict] = field(default_factory=dict)
    fault: str = ""

    def attempted(self) -> set[str]:
        """The lessons in which it holds some work."""
        tried = [a.id for a, verdict in self.verdicts.items() if verdict.state != NOT_ATTEMPTED]
        return {catalogue.lesson_of(catalogue.find(id)) for id in tried}


@dataclass
class Submission:
    """All that one learner handed in."""

    learner: Learner
    notebooks: list[Notebook] = field(default_factory=list)

    def best(self, exercise: Exercise) -> tuple[Verdict, Answer | None]:
        versions: list[tuple[Verdict, Answer | None]] = [
            (verdict, answer)
            for notebook in self.notebooks
            for answer, verdict in notebook.verdicts.items()
            if answer.id == exercise.id
        ]
        return max(versions, key=lambda pair: RANK[pair[0].state], default=(MISSING, None))

    def passed(self, exercises: Iterable[Exercise]) -> int:
        return sum(self.best(exercise)[0].passed for exercise in exercises)

    def repeated(self) -> dict[str, int]:
        counts = Counter(lesson for notebook in self.notebooks for lesson in notebook.attempted())
        return {lesson: count for lesson, count in sorted(counts.items()) if count > 1}

    def notes(self) -> list[str]:
        """What a person should look at before trusting the mark."""
        notes = [
            f"{notebook.path} {notebook.fault}." for notebook in self.notebooks if notebook.fault
        ]
        if not self.notebooks:
            notes.append("No notebook was handed in.")
        elif not notes and not any(notebook.lessons for notebook in self.notebooks):
            notes.append("No notebook holds any of the exercises.")
        return notes + [
            f"{count} notebooks hold work on lesson {int(lesson)}: the best of each answer counts."
            for lesson, count in self.repeated().items()
        ]


def collect(source: Path, lessons: Collection[str], level: int | None) -> list[Submission]:
    """Read everything, and run nothing. With no `lessons`, all of them count."""
    files, notebooks = [], []
    for file in files_in(source):
        notebooks.append(_read(file, lessons) if file.data is not None or file.fault else None)
        files.append(replace(file, data=file.data and b""))  # a class's pictures add up
    root = (
        source.resolve().parent.name
        if source.is_file() and len(files) == 1
        else source.resolve().name
    )
    found: dict[Learner, Submission] = {}
    for learner, notebook in zip(owners(files, root, level), notebooks, strict=True):
        if learner:
            found.setdefault(learner, Submission(learner)).notebooks += (
                [notebook] if notebook else []
            )
    return sorted(found.values(), key=lambda submission: str(submission.learner).casefold())


def _read(file: File, wanted: Collection[str]) -> Notebook:
    notebook = Notebook("/".join(file.parts), fault=file.fault)
    if file.data is None:
        return notebook
    try:
        cells = statements.code_cells(file.data)
        found = lessons_in("\n".join(cells))
        notebook.lessons = [lesson for lesson in found if lesson in wanted or not wanted]
        exercises = [e for lesson in notebook.lessons for e in catalogue.lessons()[lesson]]
        notebook.answers = answers(statements.statements(cells), exercises) if exercises else []
        if exercises and any(len(cell) > statements.MAX_CELL for cell in cells):
            notebook.fault = (
                f"has a cell of over {statements.MAX_CELL} characters, which was skipped"
            )
    except ValueError as error:
        notebook.fault = str(error)
    except RecursionError:
        notebook.fault = "has code that is nested too deeply to read"
    return notebook


def mark(submissions: list[Submission], runner: Runner, jobs: int) -> None:
    notebooks = [n for submission in submissions for n in submission.notebooks if n.answers]
    with ThreadPoolExecutor(jobs) as pool:
        try:
            running = {pool.submit(runner.run, n.answers): n for n in notebooks}
            for done in tqdm(as_completed(running), "Marking", len(running), unit="notebook"):
                notebook = running[done]
                notebook.verdicts = dict(zip(notebook.answers, done.result(), strict=True))
        finally:
            runner.cancelled.set()


def lessons_set(submissions: list[Submission]) -> list[str]:
    """The lessons that anyone worked on; a whole course folder has many that nobody opened."""
    notebooks = [notebook for submission in submissions for notebook in submission.notebooks]
    attempted = {lesson for notebook in notebooks for lesson in notebook.attempted()}
    return sorted(attempted or {lesson for notebook in notebooks for lesson in notebook.lessons})
