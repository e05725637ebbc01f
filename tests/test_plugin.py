"""The pytest plugin, as another project would meet it."""

import os
import subprocess
import sys

import pytest

TESTS = """
import pytest

@pytest.mark.gpu
def test_marked(): pass

def test_each_device(kitlib_device): pass
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(source, *options):
        (tmp_path / "test_theirs.py").write_text(source)
        command = [sys.executable, "-m", "pytest", "-p", "kitlib.pytest_plugin", *options]
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        return result.returncode, result.stdout + result.stderr

    return run


def test_gpu_tests_are_skipped_with_the_reason(run_pytest):
    code, output = run_pytest(TESTS, "-rs", "--strict-markers")
    assert code == 0
    assert "1 passed, 2 skipped" in output
    assert "no GPU: " in output


def test_require_gpu_fails_without_one(run_pytest):
    code, output = run_pytest(TESTS, "--require-gpu")
    assert code == 1
    assert "--require-gpu: no GPU: " in output
