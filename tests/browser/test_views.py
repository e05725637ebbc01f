"""The views in real JupyterLab, and the widgets on a page with no kernel."""

import numpy as np
import pytest

import kitlib as kl
from kitlib.widgets.static import as_static_html
from tests.browser.test_explorer import W, X, assert_output
from tests.browser.widgets import Explorer

pytestmark = pytest.mark.browser

ARGUMENTS = {
    "graph": "kl.relu(kl.constant(1.0))",
    "jacobian": "kl.multiply, [np.ones(2), np.ones(2)]",
    "moving_statistics": "steps=10",
}


@pytest.fixture(scope="module")
def views(lab):
    names = kl.views.__all__
    calls = [f"display(kl.views.{name}({ARGUMENTS.get(name, '')}))" for name in names]
    cells = ["import numpy as np, kitlib as kl\n" + "\n".join(calls)]
    return dict(zip(names, lab.open(cells).run(), strict=True))


@pytest.mark.parametrize("name", kl.views.__all__)
def test_each_control_redraws_its_view(lab, views, name):
    view = views[name]
    assert view.heading().startswith(name)
    assert view.root.locator("svg > *").count() > 5
    for control, options in view.choices().items():
        option = options[view.chosen(control) == options[0]]
        view.choose(control, option)
        assert f"{control}={option}" in view.heading().replace("'", "")
    for control, last in view.sliders().items():
        view.slide(control, last)
        assert f"{control}={view.control(control).locator('.kl-range').text_content()}," in (
            view.heading()
        )
    assert (lab.script_errors, lab.outside_requests) == ([], [])


def test_the_ruler_by_keyboard(lab, views):
    ruler = views["padding_ruler"]
    for name, value in {"kernel": 2, "stride": 2, "padding": "SAME", "dilation": 1}.items():
        ruler.choose(name, value)
    ruler.slide("n", 3)  # the fourth position: four cells
    lab.page.keyboard.press("ArrowLeft")
    ruler.settle()
    rows = [["x", "0", "1", "2", "pad"], ["y[0]", "0", "1"], ["y[1]", "2", "pad"]]
    assert ruler.root.locator("svg text").all_text_contents() == [t for row in rows for t in row]


def test_a_views_ink_follows_the_theme(lab, views):
    def brightness():
        text = views["padding_ruler"].root.locator("svg text").first
        return int(text.evaluate("node => getComputedStyle(node).fill")[4:].split(",")[0])

    light = brightness()
    lab.theme("Dark")
    dark = brightness()
    lab.theme("Light")
    assert light < 60 < 200 < dark


def test_pointing_works_in_a_file_with_no_kernel(lab, tmp_path):
    widgets = [kl.explore(kl.conv2d, X, W, 2, 1), kl.explore(kl.relu, np.ones(2))]
    file = tmp_path / "page.html"
    shown = [*widgets, kl.views.broadcasting()]
    html = "".join(as_static_html(w._script, w._json, repr(w)) for w in shown)
    file.write_text(f'<meta charset="utf-8">{html}', encoding="utf-8")
    page, seen = lab.page.context.browser.new_page(offline=True), []
    page.on("request", lambda request: seen.append(request.url))
    page.on("pageerror", seen.append)
    page.goto(file.as_uri())
    explorer = Explorer(page.locator(".kl-widget").first)
    assert_output(explorer, X, W, (0, 2, 1, 0), 2, 1, [(1, 1)] * 2)
    assert [page.locator(s).count() for s in (".kl-widget", "svg", ".kl-control")] == [3, 1, 0]
    page.close()
    assert seen == [file.as_uri()]
