"""A lesson as its reader meets it."""

import nbformat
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

    explorer = next(e for e in explorers if e.heading().startswith("conv2d(x, filters"))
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
            if explorer.chosen("pass") == "backward":
                assert array_in(explorer, "dx").shape == x.shape
            elif explorer.chosen("data_format") == "NCHW":
                assert np.array_equal(array_in(explorer, "x"), x.transpose(0, 3, 1, 2))
            elif fits:
                assert_output(explorer, x, w, max(explorer.values("y")), stride, dilation, padding)
        explorer.choose(name, start)
    assert (lab.script_errors, lab.outside_requests) == ([], [])


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.stem)
def test_a_lesson_reads_whole_with_no_network(lab, path):
    """Running it adds only widgets, and the other tests show that those request nothing."""
    lesson = nbformat.read(path, as_version=4)
    seen = lab.read(lesson)
    requested, lab.outside_requests[:] = list(lab.outside_requests), []
    outputs = [output for cell in lesson.cells for output in cell.get("outputs", [])]
    assert seen.pop("images") >= sum("image/png" in output.get("data", ()) for output in outputs)
    assert (seen, requested) == ({"drawn": True, "broken": [], "bad_formulas": []}, [])


def test_a_request_or_a_bad_formula_would_be_noticed(lab):
    elsewhere = lab.address.replace("127.0.0.1", "localhost")  # our own server by another name
    script = {"text/html": f"<script>fetch('{elsewhere}/b').catch(() => 0)</script>"}
    cells = [
        nbformat.v4.new_markdown_cell(f"![]({elsewhere}/a.png) $x^1^2$"),
        nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", script)]),
    ]
    seen = lab.read(nbformat.v4.new_notebook(cells=cells))
    requested, lab.outside_requests[:] = set(lab.outside_requests), []
    assert requested == {f"{elsewhere}/a.png", f"{elsewhere}/b"}
    assert (len(seen["broken"]), len(seen["bad_formulas"])) == (1, 1)
