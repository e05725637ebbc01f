"""How much memory and time does a class need? Run one lesson in many kernels at once.

python benchmarks/classroom.py [--learners 30] [--lesson 3]

Memory is the proportional set size, which splits shared libraries among their users (Linux only).
"""

import argparse
import asyncio
import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
import psutil
from nbclient import NotebookClient

from kitlib.workshop import lessons

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "KITLIB_DEVICE": "cpu"}


def megabytes(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e6


def server_megabytes(scratch: Path) -> float:
    """The resident size of one idle JupyterLab server, which each learner also has."""
    command = [sys.executable, "-m", "kitlib", "lab", str(scratch / "lessons"), "--"]
    command += ["--no-browser", "--port=0"]
    environment = os.environ | ONE_THREAD | {"JUPYTER_RUNTIME_DIR": str(scratch / "runtime")}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as server:
        try:
            next(line for line in server.stderr if "is running at" in line)
            time.sleep(2)
            return psutil.Process(server.pid).memory_info().rss / 1e6
        finally:
            server.terminate()


async def learner(lesson: Path, folder: Path, everyone_done: asyncio.Barrier) -> float:
    """Run the lesson, and keep the kernel until the class has been measured. Gives seconds."""
    folder.mkdir()
    client = NotebookClient(nbformat.read(lesson, 4), timeout=1800, startup_timeout=1800)
    manager = client.create_kernel_manager()
    manager.transport, manager.ip = "ipc", str(folder / "kernel")
    start = time.monotonic()
    await client.async_start_new_kernel(cwd=folder, env=os.environ | ONE_THREAD)
    try:
        await client.async_start_new_kernel_client()
        for index, cell in enumerate(client.nb.cells):
            await client.async_execute_cell(cell, index)
        seconds = time.monotonic() - start
        await everyone_done.wait()
    finally:
        await manager.shutdown_kernel(now=True)
        if client.kc:
            client.kc.stop_channels()
    return seconds


async def classroom(lesson: Path, size: int, scratch: Path) -> None:
    done, kernels = asyncio.Barrier(size + 1), psutil.Process().children
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(learner(lesson, scratch / str(n), done)) for n in range(size)]
        peak = 0.0
        while done.n_waiting < size:
            await asyncio.sleep(2)
            peak = max(peak, megabytes(kernels()))
        processor = statistics.mean(sum(kernel.cpu_times()[:2]) for kernel in kernels())
        await done.wait()
    seconds = [task.result() for task in tasks]
    server = server_megabytes(scratch)
    print(f"{size} kernels at once on {lesson.stem}, {os.cpu_count()} cores")
    print(f"memory per kernel, at the class's peak  {peak / size:6.0f} MB")
    print(f"memory of an idle JupyterLab server     {server:6.0f} MB")
    print(f"memory per learner                      {peak / size + server:6.0f} MB")
    print(f"processor time per kernel               {processor:6.1f} s")
    print(f"wait for Run All, median and longest    {statistics.median(seconds):6.0f} s", end="")
    print(f", {max(seconds):.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--learners", type=int, default=30)
    parser.add_argument("--lesson", type=lessons.find, default="3")
    arguments = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # each kernel takes dozens of files
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(classroom(arguments.lesson, arguments.learners, Path(scratch)))
