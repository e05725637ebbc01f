"""The exported site and a learner's copy, as they look in Chromium."""

import subprocess
import sys
from urllib.parse import unquote, urldefrag

import pytest

from kitlib import cli
from kitlib.workshop import lessons
from tests.browser.lab import QUIET, Explorer, Notebook, find_chromium, open_lab

pytestmark = pytest.mark.browser
LESSON = "04-padding-arithmetic"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my site")
    command = [sys.executable, "-m", "kitlib", "export", folder, "--run", "3"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    assert "shown as its source" not in result.stderr
    return folder


@pytest.fixture
def page(site):
    """A tab that must end with no script error, and no request for anything but the site."""
    from playwright.sync_api import sync_playwright

    requests, errors = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
        browser.close()
    assert requests
    assert [url for url in requests if not url.startswith((site.as_uri(), "data:", "blob:"))] == []
    assert errors == []


def test_every_page_has_its_pictures_formulas_and_links(site, page):
    places, links, formulas, pictures = set(), set(), 0, 0
    page.goto((site / "index.html").as_uri())
    while True:
        here = unquote(page.url)
        every = page.eval_on_selector_all
        places |= {
            here,
            *(f"{here}#{unquote(name)}" for name in every("[id]", "a => a.map(e => e.id)")),
        }
        links |= set(every("a[href]", "a => a.map(e => e.href)"))
        widths = every("img", "a => a.map(e => e.naturalWidth)")
        assert all(widths), here
        formulas, pictures = formulas + page.locator("math").count(), pictures + len(widths)
        prose = every(".prose :is(p, li, td):not(:has(code))", "a => a.map(e => e.textContent)")
        assert [text for text in prose if "$" in text] == [], here
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), here
        if not page.locator('[rel="next"]').count():
            break
        page.goto(page.locator('[rel="next"]').evaluate("a => a.href"))
    visited = {urldefrag(place).url for place in places}
    assert len(visited) == len({lessons.INDEX, *(path.name for path in lessons.shipped())})
    assert {unquote(link) for link in links if link.startswith("file:")} - places == set()
    assert min(formulas, pictures) > 3


def test_a_fraction_is_drawn_as_one(site, page):
    page.goto((site / f"{LESSON}.html").as_uri())
    above, below = (part.bounding_box() for part in page.locator("mfrac > *").all()[:2])
    assert above["y"] + above["height"] <= below["y"]


def test_pointing_at_a_cell(site, page):
    page.goto((site / "03-convolution.html").as_uri())
    assert page.locator(".notice").count() == 0
    explorer = Explorer(page.locator(".kl-explorer").first)
    x, y = explorer.values("x"), explorer.values("y")
    windows = []
    for index in (min(y), max(y)):
        explorer.point("y", index)
        terms, total = explorer.written_sum()
        assert total == y[index] == sum(a * b for a, b in terms)
        windows.append(explorer.lit("x"))
        assert sorted(a for a, _ in terms) == sorted(x[cell] for cell in windows[-1])
    assert windows[0] != windows[1]


def test_a_lesson_that_was_run_and_saved_opens_well_the_next_day(tmp_path):
    """Its twin outside the learner's folder shows what would happen without the kit's help."""
    lesson = lessons.find(LESSON)
    mine = f"mine/{lesson.name}"
    with open_lab(tmp_path) as lab:
        cli.main(["lab", str(lab.folder / "mine"), "--no-launch"])
        twin = lab.open(["import ipywidgets; ipywidgets.IntSlider()"])
        twin.run()
        lab.command("docmanager:save")
        notebook = reopen(lab, mine)
        assert notebook.run()
        lab.command("docmanager:save")
        saved = (lab.folder / mine).read_bytes()
        assert saved != lesson.read_bytes()
        assert lessons.fingerprint(saved) == lessons.fingerprint(lesson.read_bytes())

        lab.page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        lab.page.reload()
        lab.page.wait_for_function("window.jupyterapp")
        lab.page.evaluate("jupyterapp.restored.then(() => null)")
        reopen(lab, twin.name).root.get_by_text("model not found").wait_for()
        notebook = reopen(lab, mine)
        pictures = notebook.root.locator(".jp-OutputArea img[src^='data:image/png']")
        pictures.nth(lesson.read_text(encoding="utf-8").count('"image/png"') - 1).wait_for()
        assert notebook.root.get_by_text("Loading widget").count() == 0
        assert notebook.root.get_by_text("model not found").count() == 0
        assert lab.outside_requests == []


def reopen(lab, path):
    lab.command("docmanager:open", path=path)
    lab.page.wait_for_function(
        """path => {
            const context = jupyterapp.shell.currentWidget?.context;
            return context?.path === path
                && context.sessionContext.session?.kernel?.connectionStatus === "connected";
        }""",
        arg=path,
    )
    return Notebook(lab, path)
