import pytest

from tests.browser.lab import open_lab


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    """JupyterLab in Chromium. `lab.open(path_or_cells).run()` gives a notebook's explorers."""
    with open_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
        assert lab.outside_requests == []
