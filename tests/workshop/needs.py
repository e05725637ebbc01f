"""What the heavier tests need of the machine. In CI, what is missing is a failure."""

import os
import shutil
import subprocess

import pytest


def need(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def tool(name):
    return need(shutil.which(name), f"{name} on PATH")


def unshared(*kinds):
    """The start of a command that runs with mounts or a network of its own."""
    command = [tool("unshare"), *kinds, *(["--map-root-user"] if os.geteuid() else [])]
    need(subprocess.call([*command, "true"]) == 0, "root, or leave to make user namespaces")
    return command
