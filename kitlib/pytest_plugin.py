"""kitlib's pytest plugin. It does nothing until a project uses its option, marker or fixtures."""

from collections.abc import Iterator

import pytest

import kitlib
from kitlib.devices.detection import detect
from kitlib.devices.names import default_device


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("kitlib").addoption(
        "--require-gpu",
        action="store_true",
        help="fail if there is no GPU, instead of skipping the tests that need one",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs a GPU, and is skipped without one")


def pytest_sessionstart(session: pytest.Session) -> None:
    if session.config.getoption("--require-gpu") and (reason := _why_no_gpu()):
        pytest.exit(f"--require-gpu: {reason}", returncode=pytest.ExitCode.TESTS_FAILED)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") and (reason := _why_no_gpu()):
        pytest.skip(reason)


def _why_no_gpu() -> str:
    if not detect().gpus:
        return f"no GPU: {detect().problem}. {detect().advice}"
    return "KITLIB_DEVICE=cpu keeps work off the GPU" if default_device() == "cpu" else ""


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def kitlib_device(request: pytest.FixtureRequest) -> Iterator[str]:
    """Run the test inside `kl.device("cpu")`, then inside `kl.device("gpu")`. Gives the name."""
    with kitlib.device(request.param):
        yield request.param
