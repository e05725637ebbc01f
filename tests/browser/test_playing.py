"""The explorer in motion, on a page with no kernel, as on the static site."""

import itertools

import numpy as np
import pytest

import kitlib as kl
from kitlib.widgets.static import as_static_html
from tests.browser.widgets import Explorer
from tests.widgets.loops import conv_pairs, loop_max_pool, padded_value

pytestmark = pytest.mark.browser

X = np.arange(12.0).reshape(1, 3, 4, 1) * 5 % 12 - 4
W = np.arange(9.0).reshape(3, 3, 1, 1) % 5 - 2
MOVING = "node => node.getAnimations({ subtree: true }).length"


@pytest.fixture
def shown(lab):
    page, errors = lab.page.context.browser.new_page(offline=True), []
    page.on("pageerror", errors.append)
    page.clock.install()

    def show(widget):
        page.set_content(as_static_html(widget._script, widget._json, repr(widget)))
        return Explorer(page.locator(".kl-widget"))

    yield show
    page.close()
    assert errors == []


def test_the_window_slides_and_the_output_fills_in(shown):
    explorer = shown(kl.explore(kl.conv2d, X, W, 2, 1))
    whole = explorer.values("y")
    filled = dict.fromkeys(whole)
    for index in np.ndindex(1, 2, 2, 1):
        explorer.press("Step")
        pairs = conv_pairs(index, W.shape, 2, 1, [(1, 1)] * 2)
        products = [(padded_value(X, source), W[tap]) for source, tap in pairs]
        filled[index] = sum(a * b for a, b in products)
        assert explorer.framed("x") == {source for source, _ in pairs}
        assert explorer.written_sum() == (products, filled[index])
        assert explorer.values("y") == filled
    explorer.press("Step back")
    assert explorer.values("y") == whole | {(0, 1, 1, 0): None}
    explorer.point("x", (0, 0, 0, 0))
    assert (explorer.values("y"), explorer.framed("x")) == (whole, set())


@pytest.mark.parametrize("backward", [False, True])
def test_stamps_add_up_as_they_land(shown, backward):
    x, total = X[:, :2, :2], np.zeros((1, 5, 5, 1))
    if backward:
        explorer = shown(kl.explore(kl.conv2d, total, W, 2, backward=True, upstream=x))
    else:
        explorer = shown(kl.explore(kl.conv2d_transpose, x, W, 2))
    for i, j in itertools.product(range(2), repeat=2):
        explorer.press("Step")
        total[0, 2 * i : 2 * i + 3, 2 * j : 2 * j + 3] += x[0, i, j] * W[..., 0]
        assert explorer.values("dx" if backward else "y") == dict(np.ndenumerate(total))


def test_pooling_takes_the_largest_and_sends_the_gradient_back_to_it(shown):
    y, winners = loop_max_pool(X[0, :, :, 0], 2, 1, 0)
    explorer = shown(kl.explore(kl.max_pool2d, X, 2, 1))
    explorer.press("Step")
    assert list(explorer.values("y").values()) == [y[0, 0], *[None] * 5]
    assert (
        explorer.root.locator(".kl-line").text_content() == "y[0, 0, 0, 0] = max(−4, 1, 4, −3) = 4"
    )

    explorer = shown(kl.explore(kl.max_pool2d, X, 2, 1, backward=True))
    dy, dx = explorer.values("dy"), np.zeros(X.shape)
    for i, j in np.ndindex(y.shape):
        explorer.press("Step")
        dx.flat[winners[i, j]] += dy[0, i, j, 0]
        assert explorer.values("dx") == dict(np.ndenumerate(dx))
        assert explorer.framed("x") == {(0, i + u, j + v, 0) for u, v in np.ndindex(2, 2)}


def test_it_plays_when_asked_pauses_and_stops_at_the_end(shown):
    explorer = shown(kl.explore(kl.conv2d, X, W, padding="SAME"))
    clock, whole = explorer.root.page.clock, explorer.values("y")
    clock.run_for(60_000)
    assert explorer.values("y") == whole
    explorer.press("Play")
    clock.run_for(2_000)
    explorer.press("Pause")
    paused = explorer.values("y")
    assert paused[0, 0, 1, 0] is not None
    assert paused[0, 2, 3, 0] is None
    clock.run_for(60_000)
    assert explorer.values("y") == paused
    explorer.press("Play")
    clock.run_for(60_000)
    assert explorer.values("y") == whole
    assert explorer.root.get_by_role("button", name="Play").count() == 1


@pytest.mark.parametrize("motion", ["no-preference", "reduce"])
def test_reduced_motion_steps_without_gliding(shown, motion):
    explorer = shown(kl.explore(kl.conv2d, X, W))
    explorer.root.page.emulate_media(reduced_motion=motion)
    step = explorer.root.get_by_role("button", name="Step", exact=True)
    step.click()
    moving = step.evaluate(f"step => (step.click(), ({MOVING})(step.closest('.kl-widget')))")
    assert (moving > 0) == (motion != "reduce")
    assert explorer.lit("y") == {(0, 0, 1, 0)}
