"""A type checker accepts a natural program, and catches misspelt names in it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import kitlib as kl

PROGRAM = """
import numpy as np

import kitlib as kl

x, w = np.ones((1, 6, 6, 3), "float32"), kl.Variable(np.ones((3, 3, 3, 2), "float32"))
y = kl.conv2d(kl.constant(x), w, strides=2, padding="SAME")
loss = kl.reduce_sum(kl.max_pool2d(y, (2, 2), [1, 1], padding=1) * 2 + 1, axis=[0, 1])
print(loss.numpy().shape, kl.gradients(loss, [w]), kl.add([1, 2], 3).tolist())
w.assign_sub(w * 0.1)
w.assign(kl.constant([1.0]))
z, mean, variance = kl.batch_norm(x, [1.0] * 3, [0.0] * 3, epsilon=1e-5)
print(kl.layers.Conv2D(8, 3, strides=(2, 1))(kl.resize(z, (4, 4))).numpy())
report = kl.check(lambda x: np.maximum(x, 0), "relu")
print(report.passed)

kl.conv2d(x, w, stride=2)  # call-arg
kl.conv2D(x, w)  # attr-defined
kl.softmax(x, axis="last")  # arg-type
"""


def test_mypy_objects_to_the_mistakes_and_to_nothing_else(tmp_path, monkeypatch):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.setenv("MYPYPATH", str(Path(kl.__file__).parents[1]))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "program.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = [(str(n), line.partition("# ")[2]) for n, line in lines if "# " in line]
    assert re.findall(r"(?m)^program.py:(\d+): error: .*\[([\w-]+)\]$", said) == expected, said


def test_the_package_says_that_it_has_types():
    assert (Path(kl.__file__).parent / "py.typed").is_file()
