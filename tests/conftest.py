from contextlib import nullcontext

import pytest

from kitlib.devices.contexts import definitions_only
from tests import standin


@pytest.fixture(params=["cpu", "stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """A device's name: the CPU, the stand-in's second GPU, and a real GPU where there is one."""
    if request.param == "stand-in":
        with standin.installed():
            yield "gpu:1"  # not the current one, so that forgetting to switch to it shows
    else:
        yield {"cpu": "cpu", "gpu": "gpu:0"}[request.param]


@pytest.fixture
def cupy():
    """The stand-in, installed."""
    with standin.installed() as module:
        yield module


@pytest.fixture(params=["default", "definitions"])
def both_paths(request):
    """Run a test with the speed-ups, and again without."""
    with definitions_only() if request.param == "definitions" else nullcontext():
        yield
