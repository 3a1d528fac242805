"""The page, in a real browser, under a real mouse and keyboard."""

import os
import shutil
from itertools import combinations

import pytest

import autograd_nts as nts

from .examples import TEXTS, chain, labelled_graph, only, training_graph

webdriver = pytest.importorskip("selenium.webdriver")
ScrollOrigin = pytest.importorskip("selenium.webdriver.common.actions.wheel_input").ScrollOrigin
CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="Chromium is not installed")
FLAGS = [
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"),
    *("disable-background-networking", "disable-component-update", "window-size=1200,1000"),
    *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),  # root cannot start it else
]


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    for flag in FLAGS:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    """Opens a graph's page, and gives a function from a selector to its elements."""

    def show(graph, **options):
        graph.draw(tmp_path / "graph.html", **options)
        browser.get((tmp_path / "graph.html").as_uri())
        return lambda selector: browser.find_elements("css selector", selector)

    yield show
    assert browser.get_log("browser") == []


def boxes(browser):
    script = "return [...document.querySelectorAll('.node')].map((x) => x.getBoundingClientRect())"
    return browser.execute_script(script)


@pytest.mark.parametrize("across", [False, True])
def test_every_node_has_a_place_of_its_own(browser, show, across):
    show(g := training_graph(), across=across)
    found = boxes(browser)
    assert len(found) == len(g)
    for a, b in combinations(found, 2):
        sides = [("right", "left"), ("bottom", "top")]
        assert any(a[end] <= b[start] or b[end] <= a[start] for end, start in sides)


def test_dragging_pans_and_the_wheel_zooms(browser, show):
    (box,) = show(training_graph())("#n0")
    before = boxes(browser)[0]
    webdriver.ActionChains(browser).drag_and_drop_by_offset(box, 60, 40).perform()
    after = boxes(browser)[0]
    assert (after["x"] - before["x"], after["y"] - before["y"]) == pytest.approx((60, 40), abs=1)
    origin = ScrollOrigin.from_element(box)
    webdriver.ActionChains(browser).scroll_from_origin(origin, 0, -200).perform()
    assert boxes(browser)[0]["width"] > 1.2 * before["width"]


def test_a_click_shows_details_and_folds_modules(show):
    find = show(g := training_graph())
    find(f"#n{only(g, 'tanh_grad')}")[0].click()
    details = find("#details")[0].text
    for text in ("M_TANH", f"grad of {only(g, 'tanh')}", "float32[2,4]", "mlp.1", "examples.py:"):
        assert text in details
    next(x for x in find(".module > text") if x.text == "− mlp").click()
    assert len(find(".node")) == len(g) - 14
    find(".folded")[0].click()
    assert len(find(".node")) == len(g)


def test_search_opens_the_module_of_a_match(show):
    find = show(g := training_graph(), fold=0)
    find("#search")[0].send_keys("TANH")
    assert (find("#found")[0].text, len(find(".folded.match"))) == ("2 found", 1)
    find("#search")[0].send_keys("\n")
    assert find(".selected")[0].get_attribute("id") == f"n{only(g, 'tanh')}"


def test_labels_stay_text(browser, show):
    find = show(labelled_graph())
    shown = browser.execute_script("return document.getElementById('view').textContent")
    assert all(text in shown for text in TEXTS)
    find("#n1")[0].click()
    assert TEXTS[1] in find("#details")[0].text and TEXTS[1] in browser.title
    assert browser.execute_script("return window.ran") is None


def test_a_long_graph_opens_folded_and_can_be_searched(show):
    find = show(nts.make_graph(lambda x: nts.erf(chain(3000)(x)), 1.0))
    assert not find(".node")
    find("#search")[0].send_keys("erf\n")
    assert find(".selected")[0].get_attribute("id") == "n3001"
