"""Run a notebook's answers in a process and a folder of their own, within limits."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from kitlib.course import saved
from kitlib.course.messages import WRONG, Verdict
from kitlib.workshop.grading.answers import Answer
from kitlib.workshop.grading.files import MB
from kitlib.workshop.lessons import PACKAGE, WorkshopError

POLL, POLLS_PER_FAMILY_COUNT, START_UP = 0.05, 10, 120
SETTINGS = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    **{"VECLIB_MAXIMUM_THREADS": "1", "KITLIB_DEVICE": "cpu", "MPLBACKEND": "Agg"},
    "PYTHONUTF8": "1",
    saved.SWITCH: "off",
}


@dataclass(frozen=True)
class Runner:
    seed: int
    seconds: float  # for each answer
    megabytes: float
    cancelled: threading.Event = field(default_factory=threading.Event)

    def run(self, answers: list[Answer]) -> list[Verdict]:
        """A verdict for each answer. After one that ends its process, a new process goes on."""
        verdicts: list[Verdict] = []
        while len(verdicts) < len(answers) and not self.cancelled.is_set():
            with tempfile.TemporaryDirectory(
                prefix="kitlib-", ignore_cleanup_errors=True
            ) as folder:
                verdicts += self._attempt(answers[len(verdicts) :], Path(folder))
        return verdicts

    def _attempt(self, answers: list[Answer], folder: Path) -> list[Verdict]:
        job, results, log, scratch = (folder / n for n in ("job", "results", "log", "scratch"))
        listed = [dataclasses.asdict(answer) for answer in answers]
        job.write_text(json.dumps({"seed": self.seed, "answers": listed}), encoding="ascii")
        scratch.mkdir()
        path = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
        temporary = dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(scratch))
        with (
            results.open("w+b") as reported,
            log.open("w+b") as errors,
            subprocess.Popen(
                [sys.executable, "-m", "kitlib.workshop.grading.worker", job, results],
                cwd=scratch,
                env={**os.environ, **SETTINGS, **temporary, "PYTHONPATH": path},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            ) as process,
        ):
            try:
                fault = self._watch(process, reported.fileno())
            finally:
                _kill(process)
            lines = reported.read().split(b"\n")[:-1]  # the last is empty, or was cut short
            if not lines and not self.cancelled.is_set():
                errors.seek(0)
                why = errors.read().decode(errors="replace").strip()[-1000:] or fault
                raise WorkshopError(f"Python could not start to mark a notebook: {why}")
        verdicts = [_verdict(line) for line in lines[1:]]
        return [*verdicts, Verdict(WRONG, fault, causes=(fault,))][: len(answers)]

    def _watch(self, process: subprocess.Popen[bytes], results: int) -> str:
        """Wait until it ends or must be ended, and say what that means for its current answer."""
        size, polls, deadline = 0, 0, time.monotonic() + START_UP
        while process.poll() is None and not self.cancelled.wait(POLL):
            if (now := os.fstat(results).st_size) != size:
                size, deadline = now, time.monotonic() + self.seconds
            if time.monotonic() > deadline:
                return f"It did not finish in {self.seconds:g} seconds. Is there an endless loop?"
            if polls % POLLS_PER_FAMILY_COUNT == 0:
                family = _family(process)
            polls += 1
            if sum(map(_resident, family)) > self.megabytes * MB:
                return f"It needed more than {self.megabytes:g} MB of memory."
        return "It crashed Python, or made it exit."


def _verdict(line: bytes) -> Verdict:
    try:
        fields = json.loads(line)
        return Verdict(**{**fields, "causes": tuple(fields["causes"])})
    except (ValueError, TypeError, LookupError):
        return Verdict(WRONG, "It disturbed the marking, and its result could not be read.")


def _family(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    try:
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    except psutil.Error:
        return []


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def _kill(process: subprocess.Popen[bytes]) -> None:
    """End the worker, and whatever it started."""
    for member in _family(process) if process.poll() is None else []:
        with contextlib.suppress(psutil.Error):
            member.kill()
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
