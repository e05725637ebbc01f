"""Time `kitlib grade` on a made-up class's answers to lesson 3: python -m benchmarks.grading"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.workshop.submissions import worked, zipped

LOOPS = """
def convolve(x, filters, strides=(1, 1)):
    rows = (x.shape[1] - filters.shape[0]) // strides[0] + 1
    columns = (x.shape[2] - filters.shape[1]) // strides[1] + 1
    y = np.zeros((len(x), rows, columns, filters.shape[3]), x.dtype)
    for n, r, c, o in np.ndindex(y.shape):
        for i, j, k in np.ndindex(filters.shape[:3]):
            y[n, r, c, o] += x[n, r * strides[0] + i, c * strides[1] + j, k] * filters[i, j, k, o]
    return y
"""
ENDLESS = "def convolve(x, filters, strides):\n    while True:\n        print(x)"
CHOICES = {  # None is the solution
    "conv/shape": [None, None, "predicted_shape = (2, 4, 6, 3)", "predicted_shape = (2, 3, 5, 5)"],
    "conv/port-weights": [None, None, "def from_pytorch(w):\n    return w.T"],
    "conv/groups": [None],
    "conv/forward": [
        LOOPS,
        LOOPS,
        LOOPS.replace("filters[i, j,", "filters[-1 - i, -1 - j,"),
        LOOPS.replace(", x.dtype", ""),
        LOOPS.replace("c * strides[1]", "c * strides[0]"),
    ],
}


def export(learners: int, endless: int) -> bytes:
    """A zip as Moodle makes it. Everyone writes plain loops, and most get them wrong."""
    chooser, files = random.Random(0), {}
    for n in range(learners):
        answers = {id: chooser.choice(choices) for id, choices in CHOICES.items()}
        answers |= {"conv/forward": ENDLESS} if learners - n <= endless else {}
        folder = f"Learner {n + 1:02}_{500 + n}_assignsubmission_file"
        files[f"{folder}/03-convolution.ipynb"] = worked("03", answers)
    return zipped(files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, default=30)
    parser.add_argument("--endless", type=int, default=0, help="how many never finish")
    parser.add_argument("--output", type=Path, help="keep the results in this new folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "class.zip")
        source.write_bytes(export(arguments.learners, arguments.endless))
        output = arguments.output or Path(folder, "marks")
        command = [sys.executable, "-m", "kitlib", "grade", source, "-o", output, "--jobs", "2"]
        start = time.perf_counter()
        subprocess.run(command, check=True)
        wall, used = time.perf_counter() - start, os.times()
    print(f"{wall:.0f} s, and {used.children_user + used.children_system:.0f} s of CPU time")


if __name__ == "__main__":
    main()
