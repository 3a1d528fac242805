import json
import pickle
import shutil
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts import nn
from autograd_nts.core.trees import flatten

from ..sweeps import EVERYTHING, sampled
from .examples import TEXTS, X, only
from .loops import CASES, FORMS, LOOPS, P, garch, nested
from .test_storing import contents, places


def powers(x):
    return nts.scan(lambda y, _: (y * x, None), x, length=3)[0]


def either(x):
    return nts.cond(x > 0, np.sin, np.exp, x)


def same(found, expected):
    for a, b in zip(flatten(found)[0], flatten(expected)[0], strict=True):
        assert_allclose(a.numpy(), b.numpy(), rtol=1e-12)


@pytest.mark.parametrize(("name", "form"), sampled(CASES, 7))
def test_loops_and_their_derivatives_run_draw_and_are_stored(name, form, tmp_path):
    g = nts.make_graph(f := FORMS[form](LOOPS[name]), P)
    g.save(tmp_path / "g.nts")
    twin = nts.Graph.load(tmp_path / "g.nts")
    assert contents(twin) == contents(g) and str(twin) == str(g) and twin.to_dot() == g.to_dot()
    assert "cannot run" not in str(g)
    same(nts.jit(twin)(P * 0.9), nts.jit(f)(P * 0.9))


def test_a_loop_is_one_node_and_its_body_is_a_graph_that_runs():
    g = nts.make_graph(nts.grad(garch), P)
    node = g.nodes[only(g, "scan")]
    assert (node["code"], node["attrs"]["length"]) == (nts.OpCode.FUNC_SCAN, 7)
    body = node["body"]
    assert isinstance(body, nts.Graph)
    assert g.nodes[only(g, "scan_grad")]["body"] is body
    found = body(2.0, 3.0, P)
    assert_allclose([x.item() for x in found], [0.4 + 0.9 + 1.6, np.log(2) + 4.5])
    (loop,) = (x for _, x in powers(nts.tensor(2.0, requires_grad=True)).graph().nodes("body") if x)
    assert only(loop, "multiply_raw")


def test_the_listing_and_the_drawings_show_each_body_once(tmp_path):
    g = nts.make_graph(nts.grad(nested), P)
    loop, gradient = only(g, "scan"), only(g, "scan_grad")
    g.nodes[loop]["body"].nodes[0]["label"] = TEXTS[1]
    assert f"\n    Body of {loop} scan, also of {gradient}:\n" in (text := str(g))
    assert "\n            True branch of" in text and "3 passes" in text and "-> go on" in text
    assert text.count("M_COS") == g.to_mermaid().count("M_COS") == g.summary().count("M_COS") == 1
    assert g.to_dot().count("lhead=") == g.to_mermaid().count("-.-> s") == 5
    assert "M_COS" not in g.to_mermaid(fold=2) and "</script>" not in g.to_dot()
    if shutil.which("dot"):
        g.draw(tmp_path / "g.svg")
        assert "false branch of" in (tmp_path / "g.svg").read_text("utf-8")


def test_an_edit_to_a_body_reaches_its_gradient_and_compiled_code_but_no_copy():
    g = nts.make_graph(nts.value_and_grad(powers), 2.0)
    compiled, copies = nts.jit(g), [g.copy(), deepcopy(g), pickle.loads(pickle.dumps(g))]
    assert [x.item() for x in compiled(2.0)] == [16, 32]
    for each in (g, *copies):
        assert [x.item() for x in each(2.0)] == [16, 32]
        body = each.nodes[only(each, "scan")]["body"]
        body.nodes[only(body, "multiply_raw")]["op"] = "elementwise_add"
        assert [x.item() for x in each(2.0)] == [8, 4]
    assert [x.item() for x in compiled(2.0)] == [8, 4]


def test_a_branch_can_be_replaced_and_a_checkpoint_edited():
    g = nts.make_graph(either, 1.0)
    compiled = nts.jit(g)
    assert compiled(-1.0).item() == np.exp(-1)
    g.nodes[only(g, "switch")]["branches"][0] = nts.make_graph(lambda x: 3 * x, 1.0)
    assert (compiled(-1.0).item(), nts.grad(g)(-1.0).item()) == (-3, 3)
    g = nts.make_graph(nts.checkpoint(np.sin), X)
    program = g.nodes[only(g, "checkpoint")]["program"]
    program.nodes[only(program, "sin")]["op"] = "square"
    assert_allclose(g(X).numpy(), X**2)


def test_an_edit_that_does_not_fit_is_refused():
    g = nts.make_graph(powers, X)
    node = g.nodes[only(g, "scan")]
    mistakes = {
        r"does not fit.*\n.*\n.*gives \[float64\[\]\]": nts.make_graph(lambda y, x: y.sum(), X, X),
        "in its body, node 2 is a constant of more": nts.make_graph(lambda y, x: y * X, X, X),
        "body": np.sin,
    }
    node["body"].remove_node(0)
    for message, body in {
        "in its body, node 0 is among the inputs": node["body"],
        **mistakes,
    }.items():
        node["body"] = body
        with pytest.raises(ValueError, match=rf"node \d \(scan\).*{message}"):
            g(X)
        assert "cannot run" in str(g) and "cannot run" in g.to_dot()


def test_a_gradient_rule_in_a_body_is_kept():
    clipped = nts.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, dy: (dy / 2,))
    g = nts.make_graph(lambda x: nts.fori_loop(0, 3, lambda _, y: clipped(y), x), 1.0)
    assert nts.grad(g)(1.0).item() == 1 / 8


def test_a_training_loop_shows_its_layers():
    model = nn.Sequential(nn.Linear(3, 2), nn.Tanh())
    optimizer = nts.optim.Adam(model.parameters())

    def step(_, x):
        optimizer.zero_grad()
        (loss := model(x).sum()).backward()
        optimizer.step()
        return None, loss.detach()

    train = nts.jit(lambda xs: nts.scan(step, None, xs)[1])
    g = train.graph(xs := np.stack([X, -X, X]).astype("float32"))
    body = g.nodes[only(g, "scan")]["body"]
    assert {x for _, x in body.nodes(data="module")} == {"", "0", "1", "optimizer"}
    assert "operands of" in (drawing := g.to_mermaid()) and "constant<br>" not in drawing
    assert_allclose(g(xs).numpy(), train(xs).numpy(), rtol=1e-5)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_bodies_open_for_ever(version):
    """Version 1 holds `grad(checkpoint(np.sin))`, and version 2 `grad(powers)` as well."""
    g = nts.Graph.load(Path(__file__).with_name(f"bodies-{version}.nts"))
    assert_allclose(flatten(g(0.5))[0], [np.cos(0.5), 0.5][:version])


def damaged(path, f, change):
    """The graph of `f` from a file that was changed, and that has no checksum to show it."""
    nts.make_graph(f, P).save(path)
    with safetensors.safe_open(path, "numpy") as file:
        document = json.loads(file.metadata()["graph"])
    change(document)
    metadata = {"format": "autograd_nts.graph", "version": "1", "graph": json.dumps(document)}
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), path, metadata)
    return nts.Graph.load(path)


def setting(op, **changes):
    return lambda document: next(x for x in document["nodes"] if x["op"] == op)["attrs"].update(
        changes
    )


def longer_cotangent(document):
    document["nodes"][-1]["operands"][-2] = [0, 0]


DAMAGE = [
    *(("does not fit", setting(op, length=8)) for op in ("scan", "scan_grad")),
    *(("does not fit", setting(op, carries=2)) for op in ("scan", "scan_grad")),
    ("must be a count", setting("scan_grad", max_steps=-1)),
    ("must be a count", setting("scan", checkpoints=0.5)),
    ("cotangents", longer_cotangent),
    ("does not fit", lambda document: document["bodies"][0]["outputs"].__setitem__(0, [2, 0])),
    ("body 0: node 3", lambda document: document["bodies"][0]["nodes"][3].update(op="os.system")),
    ("does not contain its body 0", lambda document: document.pop("bodies")),
]


@pytest.mark.parametrize(("message", "change"), DAMAGE)
def test_damaged_loops_are_refused(tmp_path, message, change):
    with pytest.raises(ValueError, match=message):
        damaged(tmp_path / "g.nts", nts.grad(garch), change)


@settings(max_examples=4000 if EVERYTHING else 40)
@given(
    st.sampled_from(
        [("garch", "grad"), ("garch", "vmap of grad"), ("chosen", "grad"), ("idle", "jvp")]
    ),
    st.randoms(use_true_random=False),
    st.sampled_from([None, True, -1, 0, 1, 2, 9, 2**70, "x", [], {}]),
)
def test_any_changed_number_gives_an_error_or_a_graph_that_runs(
    tmp_path_factory, case, draws, value
):
    def change(document):
        container, key = draws.choice([(x, n) for x, n in places(document) if type(x[n]) is int])
        container[key] = value

    try:
        g = damaged(tmp_path_factory.getbasetemp() / "loop", FORMS[case[1]](LOOPS[case[0]]), change)
        results = g(*(np.ones(g.nodes[x]["shape"]) for x in g.inputs))
    except ValueError:
        return
    assert "cannot run" not in str(g) + g.to_dot()
    assert all(x.numpy().shape == x.shape for x in flatten(results)[0])
