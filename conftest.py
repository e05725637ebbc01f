"""Make plain `pytest --nbval` validate the notebooks as docs/notebooks.md describes."""

import os

import pytest

NBVAL_DEFAULT_TIMEOUT = 2000
CELL_TIMEOUT = 120
STAND_IN_SAMPLE = {"03-convolution", "16-on-the-gpu"}  # the other stand-in runs are exhaustive

# Tests download nothing unless they are asked to. Kernels inherit this too.
os.environ.setdefault("HF_HUB_OFFLINE", "1")


def pytest_configure(config):
    option = config.option
    if not hasattr(option, "nbval"):  # nbval is not installed, or is switched off
        return
    option.nbval_current_env = not option.nbval_kernel_name
    if option.nbval_cell_timeout == NBVAL_DEFAULT_TIMEOUT:
        option.nbval_cell_timeout = CELL_TIMEOUT


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path, parent):
    """Replace nbval's one run of each notebook with our two."""
    collectors = yield
    if file_path.suffix != ".ipynb" or not collectors:
        return collectors
    from tests.notebooks.runs import Run, StandInRun

    run = Run.from_parent(parent, path=file_path)
    stand_in = StandInRun.from_parent(parent, path=file_path, nodeid=f"{run.nodeid}::stand-in")
    if file_path.stem not in STAND_IN_SAMPLE:
        stand_in.add_marker("exhaustive")
    return [run, stand_in]
