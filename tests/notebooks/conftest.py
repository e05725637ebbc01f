import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

ROOT = Path(__file__).resolve().parents[2]


class Copy:
    """A scratch copy of the package and its test set-up, with no lessons."""

    def __init__(self, root):
        self.root = root
        for folder in ("kitlib", "tests", "scripts"):
            shutil.copytree(ROOT / folder, root / folder)
        for file in ("conftest.py", "pyproject.toml"):
            shutil.copy(ROOT / file, root)
        (root / "notebooks").mkdir()

    def write(self, name, *sources, **metadata):
        path = self.root / "notebooks" / f"{name}.ipynb"
        cells = [new_code_cell(source) for source in sources]
        nbformat.write(new_notebook(cells=cells, metadata=metadata), path)
        return path

    def python(self, *arguments, cwd=None):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd or self.root,
            env={**inherited, "KITLIB_DEVICE": "cpu", "MPLBACKEND": "agg", "PYTHONUTF8": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )

    def record(self, *paths):
        return self.python(self.root / "scripts" / "record.py", *paths)

    def nbval(self, *arguments, cwd=None):
        """pytest's report, and the failed tests as "notebook.ipynb::name"."""
        options = ("--nbval", "-m", "", "-rfE", "--color=no")
        done = self.python("-m", "pytest", *options, *arguments, cwd=cwd)
        assert done.returncode in (0, 1), done.stdout
        lines = [x for x in done.stdout.splitlines() if x.startswith(("FAILED ", "ERROR "))]
        return done.stdout, {line.split(" - ")[0].split("notebooks/")[1] for line in lines}


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path / "a copy")
