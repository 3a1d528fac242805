import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts import nn
from autograd_nts.debugging import profiling
from autograd_nts.debugging.clock import TimedPlan

from ..graph.examples import line_with

A, B = np.linspace(0, 1, 24).reshape(4, 6), np.linspace(-1, 0, 30).reshape(6, 5)
PRODUCT = 2 * 4 * 6 * 5


def two_products(a, b):
    c = a @ b
    return c.T @ a


def test_flops_bytes_and_calls_by_kernel_and_line(run):
    f, a, b = run(two_products), nts.tensor(A), nts.tensor(B)
    f(a, b)
    with nts.profile() as p:
        for _ in range(3):
            result = f(a, b)
    f(a, b)
    assert_allclose(result.numpy(), two_products(A, B))
    product = next(row for row in p.rows() if row.name == "matmul")
    assert (product.calls, product.flops, p.flops) == (6, 6 * PRODUCT, 6 * PRODUCT)
    line = f"test_profiling.py:{line_with('a @ b', two_products)}"
    (first,) = (row for row in p.rows("source") if row.name.endswith(line))
    assert (first.calls, first.flops, first.bytes) == (3, 3 * PRODUCT, 3 * 8 * (24 + 30 + 20))
    assert p.seconds == pytest.approx(sum(row.seconds for row in p.rows("source"))) != 0
    assert all(text in str(p) for text in ("time", "calls", "FLOPs", "bytes", "1.44 k", line))


def test_a_train_step_is_profiled_by_pass_and_module(run):
    model = nn.Sequential(nn.Linear(6, 5, bias=False))
    optimizer, before = nts.optim.SGD(model.parameters(), lr=1.0), model[0].weight.numpy()

    @run
    def step(x):
        optimizer.zero_grad()
        nts.cross_entropy(model(x), np.arange(4)).backward()
        optimizer.step()

    with nts.profile() as p:
        step(A.astype("float32"))
    assert_allclose(model[0].weight.numpy(), before - model[0].weight.grad.numpy(), atol=1e-6)
    rows = {row.name: row for row in p.rows()}
    assert rows["matmul"].flops == rows["matmul_grad"].flops == PRODUCT
    assert rows["matmul_grad"].calls == rows["cross_entropy"].calls == 1
    assert {row.name: row.flops for row in p.rows("module")}["0"] == 2 * PRODUCT


def test_the_chrome_trace_has_each_call_in_order(run, tmp_path):
    with nts.profile() as p:
        run(two_products)(nts.tensor(A), nts.tensor(B))
    p.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    first, second = (each for each in events if each["cat"] == "matmul")
    assert (first["ph"], first["name"], first["args"]["flops"]) == ("X", "matmul", PRODUCT)
    assert first["ts"] < first["ts"] + first["dur"] <= second["ts"] + 1e-3


def test_blocks_nest_and_see_only_their_thread():
    a, b = nts.tensor(A), nts.tensor(B)
    with nts.profile() as outer, nts.detect_nan(), ThreadPoolExecutor(1) as pool:
        a @ b
        with nts.profile() as inner:
            a @ b
            pool.submit(np.matmul, a, b).result()
    assert (outer.calls, inner.calls) == (2, 1)


def test_errors_keep_their_line_and_an_empty_profile_prints(run):
    with nts.profile() as p, pytest.raises(IndexError, match=r"index 9.*\n.*test_profiling"):
        run(lambda a, index: a[index])(nts.tensor(A), np.array([9]))
    assert "0 kernel calls" in str(nts.profile())
    with pytest.raises(ValueError, match="'kernel', 'source' or 'module'"):
        p.rows("line")


@pytest.fixture
def clock(monkeypatch):
    """Gives a function that makes the next steps of plans seem to take these nanoseconds."""
    lengths = []
    run = TimedPlan.run

    def scripted(self, *args):
        totals, events = run(self, *args)
        return [x._replace(nanoseconds=lengths.pop(0) if lengths else 1) for x in totals], events

    monkeypatch.setattr(TimedPlan, "run", scripted)
    return lengths.extend


def test_nodes_that_look_alike_each_have_their_own_time(run, clock):
    def f(x, w):
        for _ in range(3):
            x = x @ w
        return x

    x, w, compiled = nts.ones((80, 80)), nts.eye(80), run(f)
    clock([100, 700, 200] * 2)
    with nts.profile() as p:
        compiled(x, w), compiled(x, w)
    for g in (nts.make_graph(f, x, w), nts.jit(f).graph(x, w)):
        first, second, third = (n for n, name in g.nodes(data="kernel") if name == "matmul")
        expected = [((second,), 1400e-9, 2), ((third,), 400e-9, 2), ((first,), 200e-9, 2)]
        assert p.timings(g) == expected


def test_a_fused_kernel_has_one_time_for_all_its_nodes(clock):
    def f(x):
        np.cos(x)
        return np.exp(np.sin(x)) + np.sin(x)

    clock([5000])
    with nts.profile() as p:
        nts.jit(f)(np.ones(5000))
    g = nts.make_graph(f, np.ones(5000))  # 1 cos is dead, and 4 sin repeats 2
    assert p.timings(g) == [((2, 3, 5), 5e-6, 1)]
    assert g.to_dot(profile=p).count("time: 5 µs shared") == 3


def test_the_modules_of_two_models_stay_apart(run):
    first, second = (nn.Sequential(nn.Linear(6, 6, bias=False)) for _ in range(2))
    with nts.profile() as p:
        run(lambda x: second(first(x)))(nts.tensor(A, "float32"))
    assert {row.name for row in p.rows("module")} == {"Sequential.0", "Sequential_2.0"}


def test_kernels_in_a_loop_count_in_every_pass_and_a_branch_only_if_taken(run, monkeypatch):
    def f(x, w):
        def step(i, y):
            return nts.cond(i % 4 == 0, lambda: np.tanh(y @ w), lambda: y + 1)

        return nts.cond(x[0, 0] > 9, np.exp, lambda x: nts.fori_loop(0, 100, step, x), x)

    monkeypatch.setattr(profiling, "MOST_EVENTS", 50)
    x, w = nts.ones((40, 40)), nts.eye(40)
    with nts.profile() as p:
        result = run(f)(x, w)
    assert_allclose(result.numpy(), f(x, w).numpy())
    rows = {row.name: row for row in p.rows()}
    assert (rows["matmul"].calls, rows["matmul"].flops) == (25, 25 * 2 * 40**3)
    assert "exp" not in rows and sum(len(events) for events, *_ in p._events) == 50
    g = nts.make_graph(f, x, w)
    whole, inner = p.timings(g), p.timings(g, bodies=True)
    assert g.nodes[whole[0].nodes[0]]["op"] == "switch"
    assert sum(x.seconds for x in whole) == pytest.approx(sum(x.seconds for x in inner))
    calls = {body.nodes[node]["kernel"]: x.calls for x in inner for body, node in x.nodes}
    assert (calls["matmul"], calls["tanh"]) == (25, 25)


def test_a_small_loop_is_timed_whole_and_its_passes_are_counted(run, tmp_path):
    def halve(x):
        return nts.while_loop(lambda y: y > 1, lambda y: y / 2, x)

    def sines(x):
        return nts.fori_loop(0, 10**6, lambda _, y: np.sin(y), x)

    with nts.profile() as p:
        run(sines)(1.0)
    assert p.flops == max(row.calls for row in p.rows()) == 10**6
    p.export_chrome_trace(tmp_path / "trace.json")
    assert len(json.loads((tmp_path / "trace.json").read_text())["traceEvents"]) < 10
    with nts.profile() as p:
        assert run(nts.vmap(halve))(2.0 ** np.arange(200)).tolist() == [1] * 200
    assert p.flops == sum(range(200))


def test_a_compiled_graph_says_how_often_each_kernel_runs():
    step = nts.jit(lambda x: nts.fori_loop(0, 12, lambda _, y: y @ x, x))
    g = step.graph(np.eye(40))
    (product,) = (x for x in g.graph["kernels"] if x["kind"] == "matmul")
    assert (product["passes"], product["flops"]) == ((12,), 2 * 40**3)
    assert "scan: matmul" in str(g)
