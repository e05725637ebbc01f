"""Time each lesson from its kernel's start to its last cell: python benchmarks/lessons.py

Memory is the kernel's peak resident size (Linux only).
"""

import os
import tempfile
import time

import nbformat
from nbclient import NotebookClient

from kitlib.workshop import lessons

PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def main() -> None:
    for lesson in lessons.shipped():
        notebook = nbformat.read(lesson, 4)
        notebook.cells.append(nbformat.v4.new_code_cell(PEAK))
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            NotebookClient(notebook).execute(cwd=folder, env=os.environ | {"KITLIB_DEVICE": "cpu"})
        seconds, kilobytes = time.perf_counter() - start, int(notebook.cells[-1].outputs[0].text)
        print(f"{lesson.stem:<28}{seconds:5.1f} s {kilobytes * 1024 / 1e6:5.0f} MB", flush=True)


if __name__ == "__main__":
    main()
