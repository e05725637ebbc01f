"""What the tests of docs/departures.md share."""

import numpy as np

SHOWN = set()


def shows(topic):
    """Tie a test to its row on the page."""
    SHOWN.add(topic)
    return lambda test: test


def row(*values, dtype="float32"):
    return np.array(values, dtype).reshape(1, 1, -1, 1)


def ones(*shape):
    return np.ones(shape, "float32")
