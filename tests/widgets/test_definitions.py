"""The explorer and the views show the ops' definitions, whatever a speed-up would give."""

import numpy as np
import pytest

import kitlib as kl
from kitlib.graph.op import OPS

X = np.arange(16.0).reshape(1, 4, 4, 1)
W = np.arange(4.0).reshape(2, 2, 1, 1)
WIDGETS = {
    "op": lambda: kl.explore(kl.conv2d, X, W),
    "backward": lambda: kl.explore(kl.max_pool2d, X, 2, 2, backward=True),
    "function": lambda: kl.explore(lambda x: kl.relu(kl.conv2d(x, W)), X),
    "ruler": kl.views.padding_ruler,
    "samples": kl.views.sample_positions,
    "broadcasting": kl.views.broadcasting,
    "moving": kl.views.moving_statistics,
    "jacobian": lambda: kl.views.jacobian(lambda x: kl.conv2d(x, W), [X]),
}


def scenes(widget):
    """As it opens, and after each control has been moved to its last setting."""
    found = [widget._scene]
    for name in widget._controls():
        widget._move(name, widget._controls()[name][-1])
        found.append(widget._scene)
    return found


@pytest.mark.parametrize("make", WIDGETS.values(), ids=WIDGETS)
def test_a_fault_in_a_speed_up_does_not_show(make, monkeypatch):
    right, used = scenes(make()), []

    def broken(*args, **kwargs):
        used.append(True)
        return np.zeros(())

    for op in OPS.values():
        monkeypatch.setattr(op, "speed_ups", [broken])
        monkeypatch.setattr(op, "backward_speed_ups", [broken])
    assert scenes(make()) == right
    assert not used
    assert not kl.conv2d(X, W).any()  # anywhere else, the fault does show
