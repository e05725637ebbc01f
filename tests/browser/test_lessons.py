"""A lesson as its reader meets it."""

import numpy as np
import pytest

from tests.browser.lab import ROOT
from tests.browser.test_explorer import assert_output
from tests.widgets.loops import pads

pytestmark = pytest.mark.browser


def array_in(explorer, name):
    cells = explorer.values(name, ":not(.kl-ghost)")
    array = np.zeros(np.add(max(cells), 1))
    for index, value in cells.items():
        array[index] = value
    return array


def test_the_convolution_lesson(lab):
    lesson = lab.open(ROOT / "notebooks" / "03-convolution.ipynb")
    assert lesson.root.locator(".jp-RenderedImage img").count() > 0
    assert "model not found" not in lesson.root.text_content()
    explorers = lesson.run()
    assert [explorer.error() for explorer in explorers] == [""] * len(explorers)

    explorer = explorers[0]
    x, w = array_in(explorer, "x"), array_in(explorer, "filters")
    for name, options in explorer.choices().items():
        start = explorer.chosen(name)
        for option in options:
            explorer.choose(name, option)
            stride, dilation = int(explorer.chosen("strides")), int(explorer.chosen("dilations"))
            word = explorer.chosen("padding")
            padding = int(word) if word.isdigit() else word
            padding = pads(padding, x.shape[1:3], w.shape[:2], stride, dilation)
            sizes = zip(x.shape[1:3], w.shape[:2], padding, strict=True)
            fits = all(n + sum(p) > (k - 1) * dilation for n, k, p in sizes)
            assert (explorer.error() == "") == fits
            if explorer.chosen("data_format") == "NCHW":
                assert np.array_equal(array_in(explorer, "x"), x.transpose(0, 3, 1, 2))
            elif fits:
                assert_output(explorer, x, w, max(explorer.values("y")), stride, dilation, padding)
        explorer.choose(name, start)
    assert lab.script_errors == []
