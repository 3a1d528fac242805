"""Loops and branches, to ONNX Runtime and back."""

import io
import warnings

import numpy as np
import pytest

import autograd_nts as nts

from ..graph.loops import CASES, FORMS, LOOPS, P, chosen, garch, root
from ..sweeps import sampled
from .helpers import assert_same, exported, in_runtime, kinds, written
from .test_export import always_careful

# Their gradients keep stacks whose length the data decides.
WHILE_LOOPS = ("nested", "idle", "roots", "traced bound")


@pytest.mark.parametrize(("name", "form"), sampled(CASES, 7))
def test_loops_and_their_derivatives_give_our_numbers_in_the_runtime_and_come_back(name, form):
    model = exported(f := FORMS[form](LOOPS[name]), P)
    for p in (P, P * 0.1):
        assert_same(in_runtime(model, p), expected := nts.jit(f)(p))
    twin = nts.onnx.load(model)
    assert_same(twin(p), expected)
    if form in ("value", "jvp", "vmap") or name not in WHILE_LOOPS:
        assert_same(nts.jit(twin)(p), expected)
    assert_same(in_runtime(always_careful(model), p), expected)


def test_a_viewer_sees_scan_loop_and_if():
    assert kinds(exported(garch, P)).count("Scan") == 1
    assert kinds(exported(nts.grad(garch), P)).count("Scan") == 2
    assert kinds(exported(root, 2.0)).count("Loop") == kinds(exported(chosen, P)).count("If") == 1


def test_too_many_passes_are_an_error_in_the_runtime_and_a_long_gradient_is_not():
    with pytest.raises(Exception, match="max_steps=3"):
        in_runtime(exported(lambda a: root(a, max_steps=3), 2.0), 1e9)

    def total(x):
        return nts.while_loop(lambda y: y < 500, lambda y: y + x, np.float64(0))

    assert_same(in_runtime(exported(nts.grad(total), 1.0), 2.0**-4), 8000.0)


def masked(x):
    return np.sum(np.where(x > 0, np.sqrt(x), 0))


def signs(x):
    return nts.grad(masked)(x) >= 0


@pytest.mark.parametrize(
    "f",
    [
        signs,
        lambda x: nts.scan(lambda _, y: (None, signs(y)), None, x)[1],
        lambda x: nts.cond(x[1] > 0, signs, lambda y: y > 0, x),
    ],
)
def test_the_rule_for_zeros_holds_where_no_nan_would_reach_a_result(f, run):
    model = exported(f, x := np.array([0.0, 4.0]))
    assert in_runtime(model, x)[0].tolist() == run(nts.onnx.load(model))(x).tolist() == [True, True]


POWERS = """powers (double x, int64 most) => (double last, double[n] all) {
    one = Constant<value = double {1}>()
    ten = Constant<value = double {10}>()
    start = Less(one, ten)
    last, all = Loop(most, start, one) <body = pass (int64 i, bool go, double y)
        => (bool again, double next, double seen) {
        next = Mul(y, x)
        again = Less(next, ten)
        seen = Identity(y)
    }>
}"""


def test_a_loop_ends_by_its_count_or_its_condition_and_has_a_gradient():
    model = nts.onnx.load(written(POWERS))
    for most, passes in ((0, 0), (2, 2), (9, 4)):
        assert_same(model(2.0, most), (2.0**passes, 2.0 ** np.arange(passes)))
    assert nts.grad(lambda x: model(x, 9)[0])(2.0).item() == 4 * 2**3


def test_what_cannot_be_compiled_says_why():
    with pytest.raises(TypeError, match=r"Loop: .*length of what it stacks.*outside jit"):
        nts.jit(nts.onnx.load(written(POWERS)))(2.0, 9)


COUNTED = """counted (double[n] x) => (double last, double[n] all) {
    length = Size(x)
    yes = Constant<value = bool {1}>()
    one = Constant<value = double {1}>()
    last, all = Loop(length, yes, one) <body = pass (int64 i, bool go, double y)
        => (bool again, double next, double seen) {
        factor = Gather(x, i)
        next = Mul(y, factor)
        again = Identity(go)
        seen = Identity(next)
    }>
}"""
GROWING = """growing (double[2] x) => (double[8] last) {
    two = Constant<value = int64 {2}>()
    last = Loop(two, "", x) <body = pass (int64 i, bool go, double[n] y)
        => (bool again, double[m] next) {
        next = Concat<axis = 0>(y, y)
        again = Identity(go)
    }>
}"""


def operators(f, *args):
    return [op for _, op in nts.make_graph(f, *args).nodes(data="op")]


def test_a_counted_loop_is_one_node_unless_its_shapes_change(run):
    model, x = nts.onnx.load(written(COUNTED)), 1 + np.sin(np.arange(300.0)) / 9
    assert_same(run(model)(x), (x.prod(), x.cumprod()))
    assert_same(run(nts.grad(lambda x: model(x)[0]))(x), x.prod() / x)
    assert operators(model, x).count("scan") == 1 and "    next = Mul(y, factor)" in str(model)
    assert_same(run(nts.onnx.load(written(GROWING)))(x[:2]), np.tile(x[:2], 4))


def test_a_scripted_model_of_pytorchs_compiles_with_its_gradient():
    torch = pytest.importorskip("torch")

    def theirs(x):
        y = x[0]
        for i in range(x.size(0)):
            y = y * x[i] if x[i].sum() > 0 else y.cos()
        while y.abs().sum() < 20:
            y = y * 2
        return y

    x, file = torch.sin(torch.arange(12.0)).reshape(6, 2).requires_grad_(), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(torch.jit.script(theirs), (x,), file, dynamo=False)
    theirs(x).sum().backward()
    model = nts.onnx.load(file.getvalue())
    assert {"scan", "while_loop"} <= {*operators(model, x.detach().numpy())}
    assert_same(nts.jit(nts.grad(lambda x: model(x).sum()))(x.detach().numpy()), x.grad)
