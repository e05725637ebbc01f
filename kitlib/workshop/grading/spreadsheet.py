"""The marks as a CSV file in which no learner's text can become a formula."""

import csv
import io
import re

from kitlib.course.kinds import Exercise
from kitlib.course.messages import NOT_ATTEMPTED, PASSED, WRONG
from kitlib.workshop.grading.marks import Submission

CELLS = {PASSED: "1", WRONG: "0", NOT_ATTEMPTED: ""}


def inert(text: str) -> str:
    """Put an apostrophe before a formula, even after a `;`, where some locales start a new cell.

    >>> print(inert("=1+1"), inert("Anne-Marie"), inert("a;@b"))
    '=1+1 Anne-Marie a;'@b
    """
    text = re.sub(r"[\x00-\x1f\x7f]", " ", text)
    return re.sub(r'(^|;)(?=[\s"]*[=+\-@＝＋－＠])', r"\1'", text)


def spreadsheet(submissions: list[Submission], exercises: list[Exercise]) -> bytes:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["learner", "id", "passed", "out of", *(e.id for e in exercises), "notes"])
    for submission in submissions:
        marks = [CELLS[submission.best(exercise)[0].state] for exercise in exercises]
        totals = [submission.passed(exercises), len(exercises)]
        notes = inert(" ".join(submission.notes()))
        table.writerow([*map(inert, submission.learner), *totals, *marks, notes])
    return text.getvalue().encode("utf-8-sig", "replace")  # the mark tells Excel that it is UTF-8
