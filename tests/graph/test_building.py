import copy
import pickle
import re

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts
from autograd_nts import nn

from .examples import Block, W, X, chain, layer, line_with, only, training_graph


def test_nodes_carry_the_documented_attributes():
    g = nts.make_graph(layer, X, W)
    assert isinstance(g, nx.MultiDiGraph) and type(g) is nts.Graph
    assert (list(g), g.inputs, g.outputs) == ([0, 1, 2, 3, 4], [0, 1], [4])
    expected = {
        **{"op": "matmul_v2", "kernel": "matmul", "order": 0, "label": None},
        **{"code": nts.OpCode.MATH_MATRIXMUL, "name": "M_MATRIXMUL"},
        **{"shape": (2, 2), "dtype": np.float64, "layout": nts.Layout.ANY},
    }
    assert {key: g.nodes[2][key] for key in expected} == expected
    assert g.nodes[2]["source"].endswith(f"examples.py:{line_with('tanh', layer)}")
    leaves = [(g.nodes[n]["code"], g.nodes[n]["name"], g.nodes[n]["label"]) for n in g.inputs]
    assert leaves == [(0, "INPUT", "x"), (0, "INPUT", "w")]


def test_an_edge_has_the_operand_position_and_the_result_number():
    square = nts.make_graph(lambda x: x * x, X)
    assert list(square.edges(keys=True, data="output")) == [(0, 1, 0, 0), (0, 1, 1, 0)]
    g = nts.make_graph(lambda x: nts.topk(x, 2)[1] + 1, X)
    assert g.nodes[1]["shape"] == ((2, 2), (2, 2))
    assert g.nodes[1]["dtype"] == (np.float64, np.int64)
    assert [output for *_, output in g.out_edges(1, data="output")] == [1]


def test_a_gradient_keeps_the_code_and_points_to_its_node():
    g = nts.make_graph(nts.grad(lambda x: np.sum(nts.grad(layer)(x, W) ** 2)), X)
    second = g.nodes[only(g, "matmul_double_grad")]
    first = g.nodes[second["gradient_of"]]
    assert first["gradient_of"] == only(g, "matmul")
    assert [(x["op"], x["order"], x["name"]) for x in (first, second)] == [
        ("matmul_v2_grad", 1, "M_MATRIXMUL"),
        ("matmul_v2_grad_grad", 2, "M_MATRIXMUL"),
    ]
    assert second["source"] == g.nodes[only(g, "matmul")]["source"]
    assert f"double grad of {second['gradient_of']}" in str(g)


def test_making_a_graph_changes_no_state():
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Dropout())
    optimizer = nts.optim.Adam(model.parameters())
    before = {name: x.numpy() for name, x in model.state_dict().items()}
    generator = nts.random.get_state().numpy()

    def step(x):
        model(x).sum().backward()
        optimizer.step()

    g = nts.make_graph(step, X)
    for name, x in model.state_dict().items():
        assert_array_equal(x.numpy(), before[name])
    assert_array_equal(nts.random.get_state().numpy(), generator)
    assert all(x.grad is None for x in model.parameters())
    updated = {target for _, targets in g.nodes(data="updates", default=()) for target in targets}
    assert {"0.weight", "0.weight.grad", "1.running_mean"} <= updated


def test_closed_over_tensors_become_named_constants_with_their_present_values():
    weight = nts.tensor(W)
    g = nts.make_graph(nts.grad(lambda x: layer(x, weight)), X)
    weight[0, 0] = 9.0
    assert (g.nodes[1]["name"], g.nodes[1]["label"]) == ("CONSTANT", "weight")
    assert_array_equal(g.nodes[1]["value"], W)
    assert {"norm.bias", "mlp.2.weight"} <= {x for _, x in training_graph().nodes(data="label")}


def test_a_tensor_gives_its_history():
    x = nts.tensor([0.5, 2.0], requires_grad=True, name="x")
    (slope,) = nts.gradients(np.sum(np.sin(x) * [3.0, 4.0]), [x], create_graph=True)
    slope.name = "slope"
    g = slope.graph()
    assert [g.nodes[n]["label"] for n in (*g.inputs, *g.outputs)] == ["x", "slope"]
    assert g.nodes[g.outputs[0]]["gradient_of"] == only(g, "sin")
    assert_allclose(g(np.array([1.0, 3.0])).numpy(), np.cos([1.0, 3.0]) * [3, 4])


def test_a_history_outlives_backward():
    x = nts.tensor(np.linspace(0, 1, 100), requires_grad=True)
    loss = np.sum(np.exp(x) * np.arange(100.0))
    loss.backward()
    assert_allclose(loss.graph()(np.zeros(100)).item(), 4950)


def test_a_compiled_graph_is_optimised_and_shows_its_kernels():
    def f(x, w):
        np.cos(x)
        return np.exp(np.sin(x @ w)) + np.sin(x @ w)

    g = nts.jit(f).graph(X, W)
    assert [name for _, name in g.nodes(data="kernel")][2:] == ["matmul", "sin", "exp", "add_raw"]
    assert g.nodes[3]["fused"] == g.nodes[4]["fused"] == g.nodes[5]["fused"] != ()
    assert "3 sin, 4 exp, 5 add_raw" in str(g)
    assert_allclose(g(2 * X, W).numpy(), f(2 * X, W))


def test_a_compiled_step_gives_its_graph_without_running():
    model = nn.Linear(3, 2)
    optimizer, before = nts.optim.SGD(model.parameters(), lr=0.1), model.weight.numpy()

    @nts.jit
    def step(x, times):
        loss = times * model(x).sum()
        loss.backward()
        optimizer.step()
        return loss

    g = step.graph(X, 2)
    assert_array_equal(model.weight.numpy(), before)
    assert g.nodes[only(g, "matmul_grad")]["fused"]
    assert_allclose(g(X, 2).item(), 2 * np.sum(X @ before.T + model.bias.numpy()), rtol=1e-5)
    with pytest.raises(ValueError, match="made for the argument 2, not 3"):
        g(X, 3)


def test_a_compiled_graph_keeps_two_custom_gradients_apart():
    def scaled(factor):
        f = nts.custom_vjp(lambda x: x)
        f.defvjp(lambda x: (x, None), lambda _, dy: (factor * dy,))
        return f

    two, three = scaled(2.0), scaled(3.0)
    assert nts.grad(nts.jit(lambda x: two(x) + three(x)).graph(1.0))(1.0).item() == 5


def test_networkx_works_on_it():
    g = nts.make_graph(nts.grad(layer, (0, 1)), X, W)
    assert nx.is_directed_acyclic_graph(g)
    assert nx.ancestors(g, only(g, "tanh")) == {0, 1, only(g, "matmul")}
    assert nx.dag_longest_path(g)[-1] == g.outputs[1] == only(g, "matmul_grad")
    assert "tanh" in str(g.subgraph([only(g, "tanh")])) + str(g.reverse())
    for twin in (g.copy(), copy.deepcopy(g), pickle.loads(pickle.dumps(g))):
        assert_allclose(twin(X, W)[1].numpy(), X.T @ np.cosh(X @ W) ** -2)


def test_the_listing_is_aligned_with_one_node_a_line():
    g = training_graph()
    _, head, *lines = str(g).splitlines()
    assert [int(line.split()[0]) for line in lines] == list(nx.lexicographical_topological_sort(g))
    starts = {each[0]: each.start() for each in re.finditer(r"\S+", head)}
    product = only(g, "tanh") + 1
    gradient = next(n for n, of in g.nodes(data="gradient_of") if of == product)
    (weight,) = (n for n, label in g.nodes(data="label") if label == "mlp.2.weight")
    expected = {
        **{"operator": "M_MATRIXMUL", "kernel": "matmul", "result": "float32[2,3]"},
        **{"inputs": f"{product - 1} {weight}", "role": "forward", "module": "mlp.2"},
        "source": f"examples.py:{line_with('self.norm(x)', Block)}",
    }
    assert {key: lines[product][starts[key] :].split("  ")[0] for key in expected} == expected
    assert lines[product][starts["consumers"] :].startswith(f"{product + 1} ")
    assert lines[gradient][starts["role"] :].startswith(f"grad of {product} ")
    assert lines[weight][starts["label"] :] == "mlp.2.weight"


def test_a_label_cannot_break_a_line_or_steer_the_terminal():
    g = nts.make_graph(np.sin, nts.tensor(X, name="a\nb\x1b[2J"))
    assert r"a\nb\x1b[2J" in str(g) and len(str(g).splitlines()) == 4


def test_a_deep_graph_prints_a_summary_and_lists_on_request():
    model = nn.Sequential(nn.Tanh())
    g = nts.make_graph(lambda x: model(chain(3000)(x)), 0.5)
    assert re.search(r"^M_SIN +3,000 +3,000$", str(g), re.M)
    assert re.search(r"^module.*\n\(none\) +3,001.*\n0 +1 +1$", str(g), re.M)
    assert len(g.listing().splitlines()) == 2 + len(g) == 3004
    assert_allclose(g(0.5).item(), np.tanh(chain(3000)(0.5)))


def test_make_graph_names_the_way_for_a_tensor():
    with pytest.raises(TypeError, match=r"t\.graph\(\)"):
        nts.make_graph(nts.tensor(1.0))


def test_a_history_names_the_tensors_that_need_no_gradient():
    w = nts.tensor([1.0, 2.0], requires_grad=True, name="w")
    g = (nts.tensor([3.0, 4.0], name="data") * w).graph()
    assert [label for _, label in g.nodes(data="label")] == ["w", "data", None]
