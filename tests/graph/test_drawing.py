import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_nts as nts
from autograd_nts import nn

from .examples import TEXTS, W, X, chain, labelled_graph, layer, only, training_graph

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
SVG = "{http://www.w3.org/2000/svg}"


def laid_out(dot):
    """Graphviz's nodes and clusters by name. It must have nothing to warn of."""
    done = subprocess.run(["dot", "-Tjson0"], input=dot, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return {each["name"]: each for each in json.loads(done.stdout)["objects"]}


@needs_graphviz
def test_a_gradient_stands_to_the_right_of_its_node():
    g = training_graph()
    boxes = laid_out(g.to_dot())
    place = {n: [*map(float, boxes[f"n{n}"]["pos"].split(","))] for n in g}
    pairs = [(x["gradient_of"], n) for n, x in g.nodes(data=True) if x["order"]]
    assert len(pairs) == 8
    assert all(place[a][1] == place[b][1] and place[a][0] < place[b][0] for a, b in pairs)
    modules = {x["label"] for name, x in boxes.items() if re.match(r"cluster_\d", name)}
    assert modules == {"norm", "mlp", "mlp.0", "mlp.1", "mlp.2"}


class Tangle(nn.Module):
    """Applies its layers in any order, with skips, and some more than once."""

    def __init__(self, plan):
        super().__init__()
        inner = nn.Sequential(nn.Tanh(), nn.Linear(3, 3))
        self.plan, self.layers = plan, nn.ModuleList([nn.Linear(3, 3), nn.LayerNorm(3), inner])

    def forward(self, x):
        values = [x]
        for number, first, second in self.plan:
            a, b = values[first % len(values)], values[second % len(values)]
            values.append(self.layers[number](a) if number < 3 else 2 * a * b)
        return sum(values[2:], values[1]).sum()


@needs_graphviz
@settings(max_examples=20)
@given(
    st.lists(st.tuples(*[st.integers(0, 4)] * 3), min_size=1, max_size=5),
    st.integers(1, 2),
    st.sampled_from([None, None, 0, 1]),
    st.booleans(),
)
def test_graphviz_lays_out_tangled_models(plan, order, fold, across):
    model = Tangle(plan)

    def step(x):
        (model(x) if order == 1 else (nts.grad(model)(x) ** 2).sum() + model(x)).backward()

    g = nts.make_graph(step, nts.tensor(X, "float32", requires_grad=True))
    assert "n0" in laid_out(g.to_dot(fold=fold, across=across))


@needs_graphviz
def test_images_are_written_and_their_labels_stay_text(tmp_path):
    g = labelled_graph()
    for name in ("g.svg", "g.PNG", "g.pdf"):
        g.draw(tmp_path / name)
    assert (tmp_path / "g.PNG").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "g.pdf").read_bytes().startswith(b"%PDF")
    root = ElementTree.parse(tmp_path / "g.svg").getroot()
    shown = {each.text for each in root.iter(f"{SVG}text")}
    assert {TEXTS[0], TEXTS[1], f"“{TEXTS[2]}”"} <= shown
    assert not list(root.iter(f"{SVG}script"))


def test_mermaid_has_every_edge_and_its_labels_stay_text():
    g = nts.make_graph(nts.grad(lambda x, w: layer(x * x, w)), X, W)
    arrows = re.findall(r"n(\d+) -\.?-> n(\d+)", g.to_mermaid())
    assert sorted((int(a), int(b)) for a, b in arrows) == sorted(g.edges())
    labels = "\n".join(re.findall(r'[(\[]"(.*)"[)\]]', labelled_graph().to_mermaid()))
    assert not set(labels.replace("<br>", "")) & set('"<>&`$\\{|')
    shown = re.sub(r"#(\d+);", lambda each: chr(int(each[1])), labels)
    assert all(text in shown for text in TEXTS)


def test_folding_leaves_one_box_for_each_pass_of_a_module():
    text = training_graph().to_mermaid(fold=0)
    assert re.findall(r'"mlp<br>(\d+) nodes"\):::(\w+)', text) == [
        ("9", "forward"),
        ("5", "gradient"),
    ]
    assert "tanh" not in text
    with pytest.raises(ValueError, match="levels of modules"):
        training_graph().to_dot(fold="mlp")


def test_without_graphviz_images_say_so_and_the_rest_works(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    g = nts.make_graph(layer, X, W)
    with pytest.raises(RuntimeError, match=r"needs Graphviz.*graph\.html"):
        g.draw(tmp_path / "g.svg")
    with pytest.raises(ValueError, match=r"\.svg, \.png"):
        g.draw(tmp_path / "g.txt")
    for name in ("g.html", "g.dot", "g.mmd"):
        g.draw(str(tmp_path / name))
    assert sorted(each.suffix for each in tmp_path.iterdir()) == [".dot", ".html", ".mmd"]
    page = (tmp_path / "g.html").read_text("utf-8")
    assert not re.search(r"https?:|\ssrc=|\shref=", page)
    assert page in html.unescape(g._repr_mimebundle_()["text/html"])


@needs_graphviz
def test_a_notebook_gets_a_picture_and_a_huge_graph_is_refused(tmp_path):
    assert "tanh" in nts.make_graph(layer, X, W)._repr_mimebundle_()["image/svg+xml"]
    with pytest.raises(ValueError, match="too many for one picture"):
        nts.make_graph(chain(2000), 1.0).draw(tmp_path / "g.svg")


def test_a_profile_colours_the_nodes_that_it_timed(run):
    x, w = nts.tensor(X), nts.tensor(W)
    with nts.profile() as p:
        run(layer)(x, w)
    g = nts.make_graph(layer, x, w)
    fills = dict(re.findall(r"style n(\d+) fill:(#\w+)", g.to_mermaid(profile=p)))
    assert fills["0"] == "#FFFFFF" and "#F88D62" in fills.values()
    assert re.search(rf"n{only(g, 'matmul')} .*time: [\d.]+ .?s", g.to_dot(profile=p))
    with pytest.raises(ValueError, match="timed none"):
        nts.make_graph(np.cos, X).to_dot(profile=p)
