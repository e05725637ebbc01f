import os

import pytest

# oneDNN replaces TensorFlow's own kernels with ones that differ on NaN, padding and layouts.
# TensorFlow reads this once, so it is set before any test can import it.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session")
def tf():
    """TensorFlow, with its ops on the CPU."""
    tensorflow = pytest.importorskip("tensorflow")
    tensorflow.config.set_visible_devices([], "GPU")
    return tensorflow


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")
