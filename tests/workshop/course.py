"""A small course that can be upgraded, and what learners do to their copies of it."""

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from kitlib import cli

INDEX, FIRST, SECOND = NAMES = ("00-index.ipynb", "01-first.ipynb", "02-second.ipynb")


class Course:
    def __init__(self, root):
        self.kit, self.mine = root / "kit/notebooks", root / "Zoë's lessons"
        self.kit.mkdir(parents=True)
        self.release(1)

    def release(self, version):
        for name in NAMES:
            self.ship(name, new_markdown_cell(f"# {name} × {version}"), new_code_cell("1 + 1"))

    def ship(self, name, *cells):
        nbformat.write(new_notebook(cells=list(cells)), self.kit / name)

    def lab(self):
        return cli.main(["lab", str(self.mine), "--no-launch"])

    def change(self, name, how):
        """Alter the learner's copy, and give its new contents."""
        notebook = nbformat.read(self.mine / name, 4)
        how(notebook)
        nbformat.write(notebook, self.mine / name)
        return (self.mine / name).read_bytes()

    def is_current(self, name, copy=None):
        return (self.mine / (copy or name)).read_bytes() == (self.kit / name).read_bytes()


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.ipynb")}


def answer(notebook):
    notebook.cells[1].source += "  # my answer"


def run(notebook):
    """What JupyterLab leaves after Shift+Enter through a lesson, and a look at the inspector."""
    notebook.metadata.language_info = {"name": "python", "version": "3.13.1"}
    code = notebook.cells[1]
    code.execution_count, code.outputs = 7, [new_output("stream", text="2")]
    code.metadata.update(trusted=True, editable=True, tags=[], slideshow={"slide_type": ""})
    notebook.cells.append(new_code_cell())
