import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import autograd_nts as nts

from .examples import W, X, layer, line_with, only


@pytest.fixture
def g():
    """Nodes: 0 x, 1 w, 2 matmul, 3 tanh, 4 sum."""
    return nts.make_graph(layer, X, W)


def test_a_graph_is_a_function_to_every_transform(g, run):
    slope = np.cosh(X @ W) ** -2 @ W.T
    assert_allclose(run(g)(X, W).item(), layer(X, W))
    assert_allclose(run(nts.grad(g))(X, W).numpy(), slope)
    assert_allclose(run(nts.jvp)(g, (X, W), (X, 0 * W))[1].item(), np.sum(slope * X))
    batched = run(nts.vmap(g, (0, None)))(np.stack([X, -X]), W)
    assert_allclose(batched.numpy(), [layer(X, W), -layer(X, W)])


def test_a_graph_has_the_derivatives_of_its_function_however_it_was_made():
    def slope(x):
        return nts.gradients(np.sin(x.requires_grad_()), [x])[0]

    with nts.no_grad():
        sine = nts.make_graph(np.sin, 1.0)
    assert_allclose(nts.grad(sine)(0.5).item(), np.cos(0.5))
    for f in (slope, nts.grad(np.sin)):
        assert_allclose(nts.grad(nts.make_graph(f, 1.0))(0.5).item(), -np.sin(0.5))


def test_arguments_and_results_keep_their_containers():
    def f(p, power, scale):
        return {"y": [p["a"] ** power * scale], "note": "kept"}

    g = nts.make_graph(f, {"a": X}, 2, scale=1.0)
    assert [g.nodes[n]["label"] for n in g.inputs] == ["p.a", "scale"]
    result = g({"a": -X}, 2, scale=3.0)
    assert result["note"] == "kept"
    assert_allclose(result["y"][0].numpy(), 3 * X**2)
    with pytest.raises(ValueError, match="made for the argument 2, not 3"):
        g({"a": X}, 3, scale=1.0)


def test_arguments_that_do_not_fit_are_refused(g):
    assert_allclose(g(X.tolist(), np.asfortranarray(W)).item(), layer(X, W))
    with pytest.raises(ValueError, match=r"node 1 .*\(3, 2\).*\(2, 3\)"):
        g(X, X)
    with pytest.raises(TypeError, match="2 inputs"):
        g(X)


def test_a_sparse_argument_must_keep_its_pattern(tmp_path):
    matrix, other = (scipy.sparse.csr_array(np.eye(3, k=k)) for k in (1, -1))
    g = nts.make_graph(lambda s: s @ W, matrix)
    assert_allclose(g(2 * matrix).numpy(), 2 * matrix @ W)
    g.save(tmp_path / "g")
    for each in (g, nts.Graph.load(tmp_path / "g")):
        with pytest.raises((TypeError, ValueError)):
            each(other)


def test_op_alone_decides_what_runs(g, run):
    g.nodes[2].update(kernel="add_raw", name="M_SUM", shape=(7,))
    g.nodes[3]["op"] = "sin"
    value, slope = run(nts.value_and_grad(g))(X, W)
    assert_allclose(value.item(), np.sin(X @ W).sum())
    assert_allclose(slope.numpy(), np.cos(X @ W) @ W.T)
    assert "M_SIN" in str(g) and "M_TANH" not in str(g)
    g.check()
    assert (g.nodes[2]["shape"], g.nodes[3]["kernel"]) == ((2, 2), "sin")


@pytest.mark.parametrize("axis", [0, -1, [1], np.int64(1)])
def test_settings_can_be_edited(g, axis):
    g.nodes[4]["attrs"]["axis"] = axis
    assert_allclose(g(X, W).numpy(), np.tanh(X @ W).sum(np.ravel(axis)[0]))


def test_an_op_can_replace_one_with_optional_operands():
    g = nts.make_graph(nts.layer_norm, X)
    g.nodes[g.outputs[0]].update(op="sin", attrs={})
    g.remove_nodes_from(set(g) - {*g.inputs, *g.outputs})
    assert_allclose(g(X).numpy(), np.sin(X))


def test_nodes_can_be_removed_and_added_in_a_copy(g, run):
    edited = g.copy()
    edited.remove_node(3)
    edited.add_node(9, op="constant", value=2.0)
    edited.add_node(8, op="elementwise_mul")
    edited.add_edges_from([(2, 8, 0), (9, 8, 1), (8, 4, 0)])
    edited.outputs.append(2)
    total, product = run(edited)(X, W)
    assert_allclose(total.item(), 2 * np.sum(X @ W))
    assert_allclose(product.numpy(), X @ W)
    assert_allclose(g(X, W).item(), layer(X, W))


def test_jit_follows_later_edits():
    g = nts.make_graph(lambda x: layer(x, W), X)
    fast, (weight,) = nts.jit(g), (n for n, op in g.nodes(data="op") if op == "constant")
    assert_allclose(fast(X).item(), layer(X, W))
    g.nodes[only(g, "tanh")]["op"] = "sin"
    assert_allclose(fast(X).item(), np.sin(X @ W).sum())
    g.nodes[weight]["value"][:] = -W
    assert_allclose(fast(X).item(), -np.sin(X @ W).sum())
    g.nodes[weight]["value"] = 2 * W
    g.nodes[g.outputs[0]]["attrs"]["axis"] = 0
    assert_allclose(fast(X).numpy(), np.sin(2 * X @ W).sum(0))


def rewire(g, old, new, node, key):
    g.remove_edge(old, node, key)
    g.add_edge(new, node, key)


BREAKS = {
    r"node 2 .*cycle, among the nodes 2, 3": lambda g: rewire(g, 0, 3, 2, 0),
    r"node 3 .*cycle": lambda g: g.add_edge(3, 3, 1),
    r"node 2 .*operand 0 is missing": lambda g: g.remove_edge(0, 2),
    r"node 2 .*operand is missing": lambda g: g.remove_edge(1, 2),
    r"node 4 .*operand is missing": lambda g: g.remove_node(3),
    r"node 2 .*\(2, 3\) by \(2, 3\)": lambda g: rewire(g, 1, 0, 2, 1),
    r"node 3 .*both operand 0": lambda g: g.add_edge(0, 3),
    r"node 3 .*no result 1": lambda g: g.edges[2, 3, 0].update(output=1),
    r"node 3 .*no operator is named 'tanhh'": lambda g: g.nodes[3].update(op="tanhh"),
    r"node 4 .*axis 5": lambda g: g.nodes[4]["attrs"].update(axis=5),
    r"node 4 is among the outputs": lambda g: g.remove_node(4),
    r"node 7 .*set its op": lambda g: rewire(g, 2, 7, 3, 0),
}


@pytest.mark.parametrize("message", BREAKS)
def test_a_broken_graph_names_the_node_and_still_prints(g, message, run):
    BREAKS[message](g)
    for attempt in (lambda: run(g)(X, W), g.check):
        with pytest.raises(ValueError, match=message):
            attempt()
    assert "matmul" in str(g) and "matmul" in g.to_dot() and "matmul" in g.to_mermaid()


def test_an_index_out_of_range_names_the_line_that_was_traced(run):
    def pick(x, index):
        return x[index]

    g = nts.make_graph(pick, X, np.array([0]))
    with pytest.raises(IndexError, match=f"test_running.py:{line_with('x[index]', pick)}"):
        run(g)(X, np.array([2]))


@pytest.mark.parametrize("copy", [True, False])
def test_inputs_and_outputs_follow_nodes_that_are_renamed(copy):
    original = nts.make_graph(lambda a, b: a - b, 1.0, 2.0)
    g = original.copy()
    for renaming in ({0: 7, 2: 0}, {1: 2, 0: 1}, {7: 0, 2: 7}):
        g = nx.relabel_nodes(g, renaming, copy=copy)
    assert (g.inputs, g.outputs, g(5.0, 2.0).item()) == ([0, 7], [1], 3)
    assert nx.relabel_nodes(original, {0: 1, 1: 0})(5.0, 2.0).item() == 3
    assert original.inputs == [0, 1]
