"""Clean environments for the tests that really install the kit. uv's cache serves them all."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from tests.workshop.needs import need

ROOT = Path(__file__).resolve().parents[2]
UV = [sys.executable, "-m", "uv", "--no-python-downloads"]


def bare(home, **variables):
    """The environment variables of a user whose Jupyter settings and lessons are in `home`."""
    ours = ("PYTEST_", "JUPYTER", "PYTHON", "VIRTUAL_ENV", "KITLIB_")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
    folders = {f"JUPYTER_{kind}_DIR": str(home / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    quick = {"XDG_CACHE_HOME": str(cache), "PIP_COMPILE": "0", "KITLIB_DEVICE": "cpu"}
    return inherited | folders | quick | {"HOME": str(home), "BROWSER": "true"} | variables


def call(*command, **options):
    """The output of a command that must succeed."""
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=1200, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def clone(to):
    """A git repository of the working tree as it stands."""
    left_out = (".venv*", ".git", ".ci", ".*_cache", "__pycache__", "dist", "kitlib-lessons")
    shutil.copytree(ROOT, to, ignore=shutil.ignore_patterns(*left_out))
    (to / "kitlib/ops/planted.cu").write_text("// any kernel, whatever the kit has today\n")
    git = ["git", "-C", to, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "Copy"]):
        call(*git, *words)
    return to


def find_python(version):
    command = [*UV, "python", "find", "--system", "--no-project", version]
    found = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return need(found, f"uv installed, and Python {version} on PATH")


def environment(path, python, *requirements):
    """A new environment, with no pip in it. Gives its folder of programs."""
    call(*UV, "venv", "--no-project", f"--python={python}", path)
    call(*UV, "pip", "install", f"--python={path}", *requirements, cwd=path.parent)
    return path / "bin"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
