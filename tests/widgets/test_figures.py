"""The views that are images: what their SVG holds, and what they say to a screen reader."""

import base64
import io
import re
from xml.etree import ElementTree

import matplotlib
import ml_dtypes
import numpy as np
import pytest
from PIL import Image

import kitlib as kl

views = kl.views
SVG = "{http://www.w3.org/2000/svg}"


def tag(figure):
    return ElementTree.fromstring(figure._repr_html_().split("<style>")[0][:-1] + "/>")


def drawing(figure):
    return ElementTree.fromstring(base64.b64decode(tag(figure).get("src").split(",")[1]))


def words(figure):
    return [node.text for node in drawing(figure).iter(SVG + "text")]


def pixels(figure):
    """Each picture, as the RGBA bytes that the browser gets."""
    links = [
        n.get("{http://www.w3.org/1999/xlink}href") for n in drawing(figure).iter(SVG + "image")
    ]
    return [np.array(Image.open(io.BytesIO(base64.b64decode(s.split(",")[1])))) for s in links]


def test_pictures_keep_every_pixel_and_share_one_scale():
    photo = np.random.default_rng(0).integers(0, 256, (2, 5, 3), np.uint8)
    grey = np.float32([[0, 0.5], [1, 0.25]])
    arrays = {"bytes": photo, "floats": photo / 255 * 2, "a": grey, "b": grey[:, :, None] / 2}
    as_bytes, doubled, a, b = pixels(views.pictures(arrays))
    assert np.array_equal(as_bytes[..., :3], photo)
    assert np.allclose(doubled[..., :3], np.minimum(2.0 * photo, 255), atol=1)
    assert np.allclose(a[..., 0], 255 * grey, atol=1)
    assert np.allclose(b[..., 0], 255 * grey / 2, atol=1)


@pytest.mark.parametrize("limits", [None, (-2, 6)])
def test_zero_is_clear_and_the_signs_differ(limits):
    negative, zero, positive = pixels(views.pictures({"x": [[-2, 0, 2]]}, limits=limits))[0][0]
    assert zero[3] < 5
    assert negative[2] > negative[0]
    assert positive[0] > positive[2]


def test_numbers_and_classes_are_written_and_told():
    labels = {"a": np.array([[0, 1], [1, 1]])}
    figure = views.pictures(labels, classes=["sky", "sea"], alt="A coast.")
    assert {"sky", "sea"} <= set(words(figure))
    assert tag(figure).get("alt") == "A coast. Pictures: a (2×2), 25% sky, 75% sea."
    figure = views.pictures(labels, numbers={"a": [[17, -0.0], [2.25, 40]]})
    assert {"17", "2.25", "40"} <= set(words(figure))
    assert "17 0 / 2.25 40" in tag(figure).get("alt")


def test_odd_values_are_drawn_without_a_warning(recwarn):
    odd = np.array([[np.nan, np.inf], [-np.inf, 1]])
    arrays = {"odd": odd, "colour": np.dstack([odd] * 3), "mask": odd > 0, "tall": np.ones((9, 1))}
    arrays |= {"tensor": kl.constant(odd), "bfloat16": odd.astype(ml_dtypes.bfloat16)}
    assert len(pixels(views.pictures(arrays))) == 6
    views.plot({"odd": odd.ravel(), "none": np.full(4, np.nan)}, kind="bars")
    assert not recwarn.list


def test_users_text_stays_text_and_their_settings_stay_theirs():
    text = '_<b a="1">$x$ & fill: #14181f </svg>'
    before = dict(matplotlib.rcParams)
    for figure in (views.pictures({text: [[1]]}, alt=text), views.plot({text: [1]}, alt=text)):
        assert text in words(figure)
        assert tag(figure).get("alt").startswith(text)
    assert dict(matplotlib.rcParams) == before


def test_a_chart_tells_its_ends_and_extremes_and_keeps_room_for_gaps():
    losses = np.full(1000, np.nan)
    losses[:8] = [5, 9, 4, 3, 0.5, 2, 2, 1]
    figure = views.plot({"loss": losses}, axes=("step", "error"), log="y")
    assert "loss is 5 at 0, 9 at 1, 0.5 at 4, 1 at 7." in tag(figure).get("alt")
    assert {"step", "error", "loss", "1000"} <= set(words(figure))
    again = views.plot({"loss": losses}, axes=("step", "error"), log="y")
    assert again._repr_html_() == figure._repr_html_()
    bars = views.plot({"p": [0.25, 0.75]}, ["cat", "dog"], kind="bars")
    assert "0.25 at cat, 0.75 at dog" in tag(bars).get("alt")


def test_a_network_has_its_layers_shapes_and_arcs():
    def conv(x, size, channels, stride):
        filters = kl.Variable(np.ones((size, size, x.shape[3], channels), np.float32))
        return kl.conv2d(x, 2 * filters, stride, "SAME")

    x = kl.relu(kl.placeholder("float32", (None, 8, 6, 3)))
    y = kl.relu(conv(conv(kl.relu(conv(x, 3, 5, 2)), 3, 5, 1), 3, 5, 1) + conv(x, 1, 5, 2))
    values, indices = kl.max_pool_with_argmax(y, 1, (2, 1))
    figure = views.network(
        x, kl.max_unpool2d(kl.tanh(conv(values, 1, 5, 1)), indices, (1, 4, 3, 5))
    )
    assert repr(figure) == (
        "A network: input (?×8×6×3); conv2d + relu, conv2d, conv2d, add + relu (?×4×3×5);"
        " max_pool_with_argmax, conv2d + tanh (?×2×3×5); max_unpool2d (1×4×3×5)."
        " Arcs: layer 0 to 4 through conv2d; layer 5 to 7"
    )
    assert {"conv2d + relu", "?×2×3×5"} <= set(words(figure))


def test_a_square_has_no_arc():
    x = kl.constant([1.0, 2.0])
    assert "Arcs" not in repr(views.network(x, x * x))


X = kl.constant([1.0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: views.pictures(np.eye(2)), "expected a dictionary"),
        (lambda: views.pictures({}), "an empty one"),
        (lambda: views.pictures({"x": np.ones((1, 4, 4, 3))}), "take x[0]"),
        (lambda: views.pictures({"x": np.ones((0, 4))}), "is empty"),
        (lambda: views.pictures({"x": [[1j]]}), "is complex"),
        (lambda: views.pictures({"x": [[1]]}, limits=(1, 1)), "(lowest, highest)"),
        (lambda: views.pictures({"x": [[2]]}, classes=["a", "b"]), "2 is not a class"),
        (lambda: views.pictures({"x": [[1]]}, numbers={"y": [[1]]}), "no picture has that"),
        (lambda: views.plot({"y": [1, 2]}, [1, 2, 3]), "the same length"),
        (lambda: views.plot({"y": [1]}, kind="pie"), "kind must be"),
        (lambda: views.plot({"y": [1]}, log="z"), "log must be"),
        (lambda: views.plot({"y": [1]}, axes="xy"), "two names"),
        (lambda: views.network(np.ones(1), X), "expected two tensors"),
        (lambda: views.network(kl.relu(X), X), "not computed from x"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        call()
