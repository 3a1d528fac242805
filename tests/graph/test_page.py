"""The page under a real mouse and keyboard: in Chromium, and in Firefox if geckodriver is there."""

import os
import re
import shutil
from itertools import combinations

import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts import nn

from .examples import TEXTS, X, chain, labelled_graph, only, training_graph
from .loops import P, nested

webdriver = pytest.importorskip("selenium.webdriver")
ScrollOrigin = pytest.importorskip("selenium.webdriver.common.actions.wheel_input").ScrollOrigin
WebDriverWait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait
CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
FIREFOX, GECKO = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="Chromium is not installed")
ENTER, TAB = webdriver.Keys.ENTER, webdriver.Keys.TAB
FLAGS = [
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"),
    *("disable-background-networking", "disable-component-update"),
    *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),  # root cannot start it else
]


@pytest.fixture(scope="module", params=["chromium", *["firefox"] * bool(FIREFOX and GECKO)])
def browser(request):
    if request.param == "firefox":
        options = webdriver.FirefoxOptions()
        options.binary_location = FIREFOX
        options.add_argument("-headless")
        driver = webdriver.Firefox(options, webdriver.FirefoxService(GECKO))
    else:
        options = webdriver.ChromeOptions()
        options.binary_location = CHROMIUM
        for flag in FLAGS:
            options.add_argument(f"--{flag}")
        driver = webdriver.Chrome(options, webdriver.ChromeService(DRIVER))
    with driver:
        driver.set_window_size(1200, 1000)
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    """Opens a graph's page, and gives a function from a selector to its elements."""

    def show(graph, **options):
        graph.draw(tmp_path / "graph.html", **options)
        browser.get((tmp_path / "graph.html").as_uri())
        return lambda selector: browser.find_elements("css selector", selector)

    yield show
    assert browser.name == "firefox" or browser.get_log("browser") == []


def click(shape):
    """With the mouse, since geckodriver does not think that an SVG group can be clicked on."""
    webdriver.ActionChains(shape.parent, duration=0).click(shape).perform()


def lines(shape):
    return [x.text for x in shape.find_elements("tag name", "text")]


def boxes(browser):
    script = "return [...document.querySelectorAll('.node')].map((x) => x.getBoundingClientRect())"
    return browser.execute_script(script)


@pytest.mark.parametrize("across", [False, True])
def test_every_node_has_a_place_of_its_own(browser, show, across):
    show(g := training_graph(), across=across)
    found = boxes(browser)
    assert len(found) == len(g)
    assert_apart(found)


def assert_apart(found):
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
    click(find(f"#n{only(g, 'tanh_grad')}")[0])
    details = find("#details")[0].text
    for text in ("M_TANH", f"grad of {only(g, 'tanh')}", "float32[2,4]", "mlp.1", "examples.py:"):
        assert text in details
    next(x for x in find(".module > text") if x.text == "− mlp").click()
    assert len(find(".node")) == len(g) - 14
    click(find(".folded")[0])
    assert len(find(".node")) == len(g)


def test_search_opens_the_module_of_a_match(show):
    find = show(g := training_graph(), fold=0)
    find("#search")[0].send_keys("TANH")
    assert (find("#found")[0].text, len(find(".folded.match"))) == ("2 found", 1)
    find("#search")[0].send_keys(ENTER)
    assert find(".selected")[0].get_attribute("id") == f"n{only(g, 'tanh')}"


def test_labels_stay_text(browser, show):
    find = show(labelled_graph())
    shown = browser.execute_script("return document.getElementById('view').textContent")
    assert all(text in shown for text in TEXTS)
    click(find("#n1")[0])
    assert TEXTS[1] in find("#details")[0].text and TEXTS[1] in browser.title
    assert browser.execute_script("return window.ran") is None


def test_a_long_graph_opens_folded_and_can_be_searched(show):
    find = show(nts.make_graph(lambda x: nts.erf(chain(3000)(x)), 1.0))
    assert not find(".node")
    find("#search")[0].send_keys("erf", ENTER)
    assert find(".selected")[0].get_attribute("id") == "n3001"


def in_sight(browser, selector):
    """The texts of these elements that lie wholly on the canvas, with nothing over their middle."""
    script = """
        const room = document.getElementById("canvas").getBoundingClientRect();
        return [...document.querySelectorAll(arguments[0])].filter((each) => {
            const box = each.getBoundingClientRect();
            const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
            return box.left >= room.left && box.right <= room.right && box.top >= room.top
                && box.bottom <= room.bottom && each.contains(top);
        }).map((each) => each.textContent);"""
    return browser.execute_script(script, selector)


@pytest.fixture(scope="module")
def step():
    """The graph of a compiled train step with Adam, and its profile."""
    layers = (x for _ in range(5) for x in (nn.Linear(3, 3), nn.Tanh()))
    model = nn.Sequential(*layers)
    optimizer, x = nts.optim.Adam(model.parameters()), X.astype("float32")

    @nts.jit
    def train(x):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()

    with nts.profile() as p:
        train(x)
    return train.graph(x), p


@pytest.mark.parametrize("across", [False, True])
def test_a_train_step_opens_on_its_model_and_folding_keeps_the_place(browser, show, step, across):
    find = show(g := step[0], across=across)
    assert len(in_sight(browser, ".node")) > 10 and boxes(browser)[0]["height"] > 20
    assert len(in_sight(browser, "#n0")) == 1
    assert [lines(x)[0] for x in find(".folded")] == ["+ optimizer"]
    find("#search")[0].send_keys("tanh_grad", ENTER)
    find("#fold")[0].click()
    assert "layer 9" in in_sight(browser, ".selected")[0]
    assert not any("weight" in x.text for x in find(".node"))
    find("#unfold")[0].click()
    assert "tanh_grad" in in_sight(browser, ".selected")[0]
    assert len(find(".node")) >= len(g) and not find(".folded")
    find("#close")[0].click()
    for button in ("#fold", "#unfold"):
        find(button)[0].click()
        assert len(in_sight(browser, ".node, .folded")) > 3


def microseconds(text):
    number, unit = re.search(r"([\d.]+) (.?)s\b", text).groups()
    return float(number) * {"µ": 1, "m": 1e3, "": 1e6}[unit]


def test_a_ranked_list_leads_to_the_slowest_node_and_folded_boxes_have_sums(browser, show, step):
    g, p = step
    find, timings = show(g, profile=p, fold=0), p.timings(g)
    ranked = [microseconds(x.get_attribute("textContent")) for x in find("li span:nth-child(2)")]
    assert ranked == pytest.approx([1e6 * x.seconds for x in timings], rel=0.01)
    (optimizer,) = (x for x in find(".folded") if "optimizer" in x.text)
    inside = (x for x in timings if all(g.nodes[n]["module"] == "optimizer" for n in x.nodes))
    own = lines(optimizer)[2]
    assert microseconds(own) == pytest.approx(1e6 * sum(x.seconds for x in inside), rel=0.01)
    assert "rgb(248,141,98)" in [x.get_attribute("fill") for x in find("rect")]
    assert microseconds(find("#scale")[0].text) >= microseconds(own)
    find("li button")[0].click()
    assert find(".selected")[0].get_attribute("id") == f"n{timings[0].nodes[0]}"
    assert in_sight(browser, ".selected")


def test_details_link_to_the_forward_node_never_cover_their_own_and_close(browser, show):
    find = show(g := training_graph())
    (box,) = find(f"#n{only(g, 'tanh_grad')}")
    to_the_edge = 1150 - box.rect["x"] - box.rect["width"]
    webdriver.ActionChains(browser).drag_and_drop_by_offset(box, to_the_edge, 0).perform()
    click(box)
    assert "tanh_grad" in in_sight(browser, ".selected")[0]
    next(x for x in find("#details button") if x.text.startswith("grad of")).click()
    assert find(".selected")[0].get_attribute("id") == f"n{only(g, 'tanh')}"
    find("#close")[0].click()
    assert not find("#details")[0].is_displayed() and not find(".selected")


def test_buttons_and_a_pinch_zoom(browser, show):
    find = show(training_graph())
    widths = [boxes(browser)[0]["width"]]
    for button in ("#zoom-in", "#zoom-out"):
        find(button)[0].click()
        widths.append(boxes(browser)[0]["width"])
    assert widths[1] > 1.2 * widths[0] and widths[2] == pytest.approx(widths[0], abs=1)
    actions = webdriver.ActionChains(browser).w3c_actions
    for side in (-1, 1):
        finger = actions.add_pointer_input("touch", f"finger {side}")
        finger.create_pointer_move(0, 500 + 50 * side, 400)
        finger.create_pointer_down(button=0)
        finger.create_pointer_move(50, 500 + 100 * side, 400)
        finger.create_pointer_up(0)
    actions.perform()
    assert boxes(browser)[0]["width"] == pytest.approx(2 * widths[0], rel=0.05)


def test_tab_brings_each_node_into_sight(browser, show):
    find = show(nts.make_graph(chain(40), 1.0))
    click(find("#n0")[0])
    webdriver.ActionChains(browser).send_keys(TAB * 40).perform()
    assert browser.switch_to.active_element.get_attribute("id") == "n40"
    assert in_sight(browser, "#n40") and not in_sight(browser, "#n0")


def test_a_search_for_a_line_finds_no_longer_number(show):
    g = nts.make_graph(lambda x: np.cos(np.sin(x)), 1.0)
    g.nodes[1]["source"], g.nodes[2]["source"] = "file.py:1", "file.py:11"
    find = show(g)
    find("#search")[0].send_keys("file.py:1")
    assert [x.get_attribute("id") for x in find(".match")] == ["n1"]


def test_two_graphs_share_a_notebook_also_if_they_load_out_of_sight(browser, step, tmp_path):
    cells = (x._repr_mimebundle_()["text/html"] for x in (step[0], nts.make_graph(chain(99), 1.0)))
    (tmp_path / "cells.html").write_text(
        f"<meta charset=utf-8><body hidden>{''.join(cells)}", "utf-8"
    )
    browser.get((tmp_path / "cells.html").as_uri())
    browser.execute_script("document.body.hidden = false")
    for number, text in enumerate(("matmul", "sin")):
        frame = browser.find_elements("tag name", "iframe")[number]
        browser.execute_script("arguments[0].scrollIntoView()", frame)
        browser.switch_to.frame(frame)
        WebDriverWait(browser, 20).until(lambda x, text=text: text in str(in_sight(x, ".node")))
        browser.switch_to.default_content()


def test_a_body_folds_open_beside_its_loop(browser, show):
    find = show(g := nts.make_graph(nts.grad(nested), P), fold=0)
    (body,) = find(".folded")
    assert lines(body)[0] == f"+ body of {only(g, 'scan')} scan"
    click(body)
    inputs = [x for x in in_sight(browser, ".node") if x.startswith(("carry 0", "xs[i]"))]
    assert inputs and len(find(".folded")) == 2
    find("#unfold")[0].click()
    assert len(find(".arrow.body")) == 5 and not find(".folded")
    assert_apart(boxes(browser))
    find("#search")[0].send_keys("F_SWITCH", ENTER)
    next(x for x in find("#details button") if x.text.startswith("true branch")).click()
    assert "sin" in in_sight(browser, ".selected")[0]
