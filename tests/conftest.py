import pytest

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
