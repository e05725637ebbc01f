"""start.py for real, in a scratch copy of the checkout: interrupted, resumed, served, moved."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from http.client import HTTPConnection
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.install,
    pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals to a process group"),
]
ROOT = Path(__file__).resolve().parent.parent
LESSON = "notebooks/01-setup-and-devices.ipynb"


@contextlib.contextmanager
def started(root, *arguments, **variables):
    """start.py as a terminal would run it, from another folder; killed if it hangs or is left."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "JUPYTER"))}
    home = root.parent / "jupyter"
    folders = {f"JUPYTER_{kind}_DIR": str(home / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    keyboard, terminal = os.openpty()  # Jupyter handles Ctrl-C only when it has a terminal
    with subprocess.Popen(
        [sys.executable, root / "start.py", *arguments],
        cwd=root.parent,
        env={**inherited, **folders, "KITLIB_DEVICE": "cpu", "BROWSER": "true", **variables},
        stdin=terminal,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        start_new_session=True,
    ) as process:

        def kill():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

        watchdog = threading.Timer(1200, kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            kill()
            os.close(keyboard)
            os.close(terminal)


def wait_for(process, pattern):
    """The output so far, once a line matches."""
    seen = ""
    for line in process.stdout:
        seen += line
        if re.search(pattern, line):
            return seen
    pytest.fail(f"start.py ended without printing {pattern!r}:\n{seen}")


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)
    return process.communicate(timeout=60)[0]


def get(port, path):
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()


def wait_until_listening(process, port):
    """Jupyter prints its link a moment before it opens the port."""
    while process.poll() is None:
        with contextlib.suppress(ConnectionRefusedError):
            return get(port, "/api")
        time.sleep(0.1)
    pytest.fail(f"the server ended:\n{process.stdout.read()}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_a_newcomers_day(tmp_path):
    root = tmp_path / "my café kit"
    shutil.copytree(ROOT, root, ignore=shutil.ignore_patterns(".*", "__pycache__"))

    # Ctrl-C during the downloads, then a power cut while pip writes the packages.
    with started(root) as process:
        wait_for(process, "^Collecting|^Processing")
        assert "Stopped. Run this again" in press_ctrl_c(process)
        assert process.returncode == 130
    with started(root) as process:
        assert "did not finish" in wait_for(process, "^Installing collected packages")

    with started(root, "test", "-q", LESSON, "kitlib/images.py") as process:
        output = process.communicate()[0]
        assert process.returncode == 0, output
        assert "did not finish" in output
        assert re.search(r"\d+ passed", output)
    with started(root, "test", "-k", "no_test_has_this_name", "kitlib/images.py") as process:
        assert "Installing" not in process.communicate()[0]
        assert process.returncode == pytest.ExitCode.NO_TESTS_COLLECTED

    port = free_port()
    with started(root, JUPYTER_PORT=str(port), JUPYTER_PORT_RETRIES="0") as process:
        link = rf"http://127\.0\.0\.1:{port}/lab/tree/{LESSON}\?token=(\w{{32,}})"
        token = re.search(link, wait_for(process, link))[1]
        wait_until_listening(process, port)
        assert get(port, f"/api/contents/{LESSON}")[0] == 403
        assert get(port, f"/api/contents/{LESSON}?token=wrong")[0] == 403
        status, body = get(port, f"/api/contents/{LESSON}?token={token}")
        assert (status, json.loads(body)["type"]) == (200, "notebook")
        (info,) = (tmp_path / "jupyter/RUNTIME").glob("jpserver-*.json")
        assert json.loads(info.read_bytes())["hostname"] == "127.0.0.1"
        os.killpg(process.pid, signal.SIGINT)
        wait_for(process, "interrupted")  # the first Ctrl-C only asks
        assert "Traceback" not in press_ctrl_c(process)
        assert process.returncode == 0

    (root / ".venv/notes.txt").write_text("mine")
    root = root.rename(tmp_path / "moved")
    with started(root, "test", "kitlib/images.py") as process:
        output = process.communicate()[0]
        assert process.returncode == 0, output
    assert (root / ".venv-old-1/notes.txt").read_text() == "mine"
    where = [root / ".venv/bin/python", "-I", "-c", "import kitlib; print(kitlib.__file__)"]
    assert Path(subprocess.check_output(where, text=True).strip()).is_relative_to(root.resolve())
