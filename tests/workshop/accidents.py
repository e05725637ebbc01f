"""Run an upgrade and a reset in processes that are killed part-way, or that race each other.

python accidents.py kill|race PACKAGE FOLDER
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from kitlib import cli
from kitlib.workshop import lab, lessons, reset  # noqa: F401  (imported once, before any fork)


def spawn(folder, prepare):
    if pid := os.fork():
        return pid
    prepare()
    status = cli.main(["lab", str(folder), "--no-launch"]) or cli.main(["reset", "2", str(folder)])
    os._exit(status)


def status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def die_at(step, folder):
    """Die just before the given one of all the things that are done to the folder."""
    steps = itertools.count()

    def hook(event, details):
        if details and str(details[0]).startswith(str(folder)) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def die_in_mid_write():
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


def kill(folder):
    """Leave a copy of the folder, as it was left, for each moment of death."""
    copy = shutil.copytree(folder, folder.with_name("killed-writing"))
    assert status_of(spawn(copy, die_in_mid_write)) == -signal.SIGXFSZ
    for step in itertools.count():
        copy = shutil.copytree(folder, folder.with_name(f"killed-{step}"))
        status = status_of(spawn(copy, lambda step=step, copy=copy: die_at(step, copy)))
        if status == 0:
            return
        assert status == -signal.SIGKILL


def race(folder):
    gate, opener = os.pipe()
    runners = [spawn(folder, lambda: os.read(gate, 1)) for _ in range(8)]
    os.write(opener, b"." * len(runners))
    assert [status_of(pid) for pid in runners] == [0] * len(runners)


if __name__ == "__main__":
    lessons.PACKAGE = Path(sys.argv[2])
    {"kill": kill, "race": race}[sys.argv[1]](Path(sys.argv[3]))
