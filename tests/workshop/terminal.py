"""Commands run as in a terminal: watched, interrupted and asked for pages."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time
from http.client import HTTPConnection

import pytest

from tests.workshop.installs import bare, free_port

LESSON = "01-setup-and-devices.ipynb"


@contextlib.contextmanager
def started(home, *command, **variables):
    """The running command, which is killed if it hangs or is left."""
    keyboard, terminal = os.openpty()  # Jupyter handles Ctrl-C only when it has a terminal
    with subprocess.Popen(
        command,
        cwd=home,
        env=bare(home, **variables),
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
    pytest.fail(f"it ended without printing {pattern!r}:\n{seen}")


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


def assert_serves_lessons(home, *lab):
    """The command opens the user's copy on the first lesson, on loopback, behind a token."""
    port = free_port()
    with started(home, *lab, "--", f"--port={port}", "--port-retries=0") as process:
        link = rf"http://127\.0\.0\.1:{port}/lab/tree/{LESSON}\?token=(\w{{32,}})"
        output = wait_for(process, link)
        assert "kitlib.course.server | extension was successfully loaded" in output
        token = re.search(link, output)[1]
        wait_until_listening(process, port)
        assert get(port, f"/api/contents/{LESSON}")[0] == 403
        assert get(port, f"/api/contents/{LESSON}?token=wrong")[0] == 403
        status, body = get(port, f"/api/contents/{LESSON}?token={token}")
        assert (status, json.loads(body)["type"]) == (200, "notebook")
        (file,) = (home / "RUNTIME").glob("jpserver-*.json")
        info = json.loads(file.read_bytes())
        assert (info["hostname"], info["root_dir"]) == ("127.0.0.1", str(home / "kitlib-lessons"))
        os.killpg(process.pid, signal.SIGINT)
        wait_for(process, "interrupted")  # the first Ctrl-C only asks
        assert "Traceback" not in press_ctrl_c(process)
        assert process.returncode == 0
