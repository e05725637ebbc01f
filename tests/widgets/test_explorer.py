"""The widget: its controls, its errors and what stands in for it."""

import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

import kitlib as kl
from kitlib.widgets import explorer as explorer_module
from kitlib.widgets import still
from tests.widgets.loops import loop_conv, loop_max_pool

X = np.arange(60, dtype=np.float32).reshape(1, 5, 6, 2) % 7
W = np.arange(36, dtype=np.float32).reshape(3, 3, 2, 2) % 3 - 1

CALLS = {
    "conv2d": (kl.conv2d, X, W, [1, 2, 1, 1], ((0, 0), (1, 0), (0, 2), (0, 0))),
    "transpose": (kl.conv2d_transpose, X, W),
    "backprop_input": (kl.conv2d_backprop_input, (1, 5, 6, 2), W, X, 1, "SAME"),
    "backprop_filter": (kl.conv2d_backprop_filter, X, W.shape, X, 1, "SAME"),
    "bias_add": (kl.bias_add, X, [1.0, -1.0]),
    "stack": (kl.stack, [X[0, 0], X[0, 1]]),
    "unstack": (kl.unstack, X[0]),
    "layout": (kl.nhwc_to_nchw, X),
    "argmax": (kl.max_pool_with_argmax, X, 3, 2, "SAME"),
    "resize": (kl.resize, X, (4, 7)),
    "batch_norm": (kl.batch_norm, X, W[0, 0, 0], W[0, 1, 0]),
    "scatter": (kl.scatter_add, X[0, 0], [1, 4, 1], W[0, :, 0]),
    "loop": (loop_conv, X[0, :, :, 0], W[:, :, 0, 0]),
    "pool": (loop_max_pool, X[0, :, :, 0]),
    "large": (kl.conv2d, np.tile(X, (1, 8, 8, 1)), W[..., :1]),
    "empty": (kl.conv2d, X[:0], W),
    "scalar": (np.multiply, np.array(2.0), X[0, 0]),
    "complex": (np.multiply, X[0, 0] + 1j, X[0, 1] - 2j),
    "boolean": (np.logical_and, X[0, 0] > 2, X[0, 1] > 2),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_control_at_its_ends(name):
    function, *arguments = CALLS[name]
    explorer = kl.explore(function, *arguments)
    assert explorer._scene["error"] == explorer._scene["note"] == ""
    assert "image/png" in explorer._repr_mimebundle_()[0]
    start = {control["name"]: control["value"] for control in explorer._scene["controls"]}
    for control, values in explorer._controls().items():
        for position in {0, len(values) - 1} - {start[control]}:
            explorer._settings = {control: position}
            scene = json.loads(json.dumps(explorer._scene, allow_nan=False))
            shown = next(c for c in scene["controls"] if c["name"] == control)
            assert shown["value"] == position
            assert bool(scene["error"]) != any(panel["output"] for panel in scene["panels"])
            assert scene["note"] == ""


def test_every_device_gives_the_same_scene_and_text(device):
    host = kl.explore(kl.conv2d, X, W, padding="SAME")
    with kl.device(device):
        x, w = kl.to_device(X, device), kl.to_device(W, device)
        there = kl.explore(kl.conv2d, x, w, padding="SAME")
        for explorer in (host, there):
            explorer._move("strides", 2)
    assert there._scene == host._scene
    assert repr(there) == repr(host)


def test_a_control_reaches_the_op():
    explorer = kl.explore(kl.conv2d, X, W)
    explorer._move("strides", 2)
    explorer._move("padding", "SAME")
    np.testing.assert_array_equal(
        explorer._view.trace.operands[2].array, kl.conv2d(X, W, 2, "SAME")
    )
    assert explorer._scene["panels"][0]["margins"] == "padding: top 1, bottom 1, right 1"


@pytest.mark.parametrize("name", ["conv2d", "transpose", "backprop_input", "backprop_filter"])
def test_the_layout_changes_memory_and_leaves_the_grids(name):
    def grids(scene):
        return [
            [[scene["cells"][i]["text"] for i in row] for row in plane["cells"]]
            for panel in scene["panels"]
            for plane in panel["planes"]
        ]

    explorer = kl.explore(*CALLS[name])
    before = explorer._scene
    explorer._move("data_format", "NCHW")
    after = explorer._scene
    assert grids(after) == grids(before)
    k = int(name == "backprop_input")
    stored = {c["offset"]: float(c["text"]) for c in after["cells"] if c["panel"] == k}
    assert [stored[i] for i in range(X.size)] == X.transpose(0, 3, 1, 2).ravel().tolist()


def test_an_impossible_setting_shows_the_ops_error_and_recovers():
    explorer = kl.explore(kl.conv2d, X, W)
    with pytest.raises(ValueError, match="conv2d") as raised:
        kl.conv2d(X, W, dilations=3)
    explorer._move("dilations", 3)
    assert explorer._scene["error"] == f"ValueError: {raised.value}"
    explorer._move("padding", "SAME")
    assert explorer._scene["error"] == ""


def test_a_learners_error_names_their_line():
    def mine(x):
        return x[99]

    assert re.search(r"(?s)IndexError.*in mine.*x\[99\]", kl.explore(mine, X)._scene["error"])
    assert "returned None" in kl.explore(lambda x: None, X)._scene["error"]


def test_a_fault_in_the_callback_is_shown_and_raised(monkeypatch):
    explorer = kl.explore(kl.conv2d, X, W)
    monkeypatch.setattr(explorer_module, "Scene", lambda trace: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        explorer._move("strides", 2)
    assert "ZeroDivisionError" in explorer._scene["fault"]


def test_misuse_is_refused_at_once():
    with pytest.raises(TypeError, match=r"'stride'.*conv2d\(x, filters, strides"):
        kl.explore(kl.conv2d, X, W, stride=2)
    with pytest.raises(TypeError, match="without calling the op"):
        kl.explore(kl.conv2d(X, W))
    with pytest.raises(TypeError, match="no arrays"):
        kl.explore(abs, 3)
    with pytest.raises(ValueError, match="conv3"):
        kl.explore("conv3", X, W)


def test_the_stand_ins_hold_the_values_and_a_picture():
    data, _ = kl.explore(lambda x, f: f(x), np.array([1.0, 2.0]), np.sqrt)._repr_mimebundle_()
    assert data["text/plain"].splitlines() == [
        "f(x, f=…)",
        "x (2,)",
        "y (2,)",
        "   0     1",
        " | 1  1.41",
    ]
    assert Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).width > 100
    assert "application/vnd.jupyter.widget-view+json" in data


def test_the_digest_ignores_noise_and_notices_a_shift():
    def digest(x):
        return repr(kl.explore(np.copy, x))

    x = np.random.default_rng(0).random((40, 50))
    assert digest(x) == digest(x * (1 + 1e-7))
    assert digest(x) != digest(np.roll(x, 1))


def test_the_page_loads_nothing():
    for widget in (kl.explore(kl.conv2d, X, W), kl.views.broadcasting()):
        source = (widget._esm + widget._css).replace('NS("http://www.w3.org/2000/svg"', "")
        assert not re.search(r"https?:|import\b|url\(|innerHTML", source)


def test_the_static_form_needs_no_kernel_and_keeps_text_as_text(monkeypatch):
    def mine(x):
        raise ValueError("</script><b>")

    monkeypatch.setenv("KITLIB_STATIC", "1")
    data, _ = kl.explore(mine, X)._repr_mimebundle_()
    assert set(data) == {"text/plain", "text/html"}
    assert data["text/html"].count("</script>") == 1
    assert "<b>" not in data["text/html"]


def test_a_moved_value_names_its_source_in_the_still_picture(monkeypatch):
    monkeypatch.setattr(still, "as_png", lambda panels, heading, caption: (heading, caption))
    heading, caption = kl.explore(kl.nhwc_to_nchw, X)._picture()
    assert heading == "nhwc_to_nchw(x)"
    assert caption.splitlines()[0] == "y[0, 0, 0, 1] = x[0, 0, 1, 0] = 2"


def test_the_still_picture_pads_a_convolution_with_zeros_and_pooling_with_nothing(monkeypatch):
    monkeypatch.setattr(still, "as_png", lambda panels, heading, caption: panels[0])
    x, w = np.ones((1, 4, 4, 1), np.float32), np.ones((3, 3, 1, 1), np.float32)
    for op, kernel, text in [(kl.conv2d, w, "0"), (kl.max_pool2d, 3, "")]:
        (plane,) = kl.explore(op, x, kernel, 1, "SAME")._picture().planes()
        assert {cell.text for row in plane.cells for cell in row if cell.ghost} == {text}
