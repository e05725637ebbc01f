"""Answers as a learner would type them."""

import hashlib
import linecache
from pathlib import Path

import nbformat
import numpy as np

import kitlib as kl

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def run_cell(code):
    """Run code as a lesson's cell would, and give its variables."""
    name = f"<cell {hashlib.sha256(code.encode()).hexdigest()}>"
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    variables = {"np": np, "kl": kl, "__name__": "lesson"}
    exec(compile(code, name, "exec"), variables)
    return variables


def pasted(exercise):
    """The solution, as if copied from what `ex.solution()` shows."""
    return run_cell(exercise.shown_solution())[exercise.name]


def notebook(lesson):
    (path,) = NOTEBOOKS.glob(f"{lesson}-*.ipynb")
    return nbformat.read(path, as_version=4)


def code_cells(lesson):
    return [cell.source for cell in notebook(lesson).cells if cell.cell_type == "code"]
