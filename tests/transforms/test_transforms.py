"""Each transform by itself: its arguments, its results and its refusals."""

import collections
import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts

X, V = np.array([1.0, 2, 3]), np.array([1.0, 0, -2])
MODES = pytest.mark.parametrize("mode", ["forward", "reverse", "auto"])
Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True)
class Box:
    content: object


def leaf(data):
    return nts.tensor(data, float, requires_grad=True)


def cubes(x):
    return np.sum(x**3)


def test_arguments_may_be_nested_containers(run):
    def f(tree):
        return tree["pair"].a * tree["list"][0].content ** 2

    found = run(nts.grad(f))({"pair": Pair(2.0, X), "list": [Box(3.0), None]})
    assert (found["pair"].a.item(), found["pair"].b.tolist()) == (9, [0, 0, 0])
    assert (found["list"][0].content.item(), found["list"][1]) == (12, None)


def test_argnums_aux_and_keywords(run):
    def f(a, b, c, *, scale):
        return scale * a * b * c, {"sum": a + b, "note": "text"}

    (value, aux), (dc, da) = run(nts.value_and_grad(f, (-1, 0), True))(2, 3, 4, scale=10)
    assert [each.item() for each in (value, aux["sum"], dc, da)] == [240, 5, 60, 120]
    assert aux["note"] == "text"
    assert not aux["sum"].requires_grad


def test_results_are_tensors_even_when_nothing_depends_on_the_input():
    value, slope = nts.value_and_grad(lambda x: 2.0)(np.ones(2, "f4"))
    assert (value.item(), slope.tolist(), slope.dtype) == (2, [0, 0], np.float32)
    assert [each.tolist() for each in nts.jvp(lambda x: V, (1.0,), (1.0,))] == [[*V], [0, 0, 0]]
    assert nts.vmap(lambda x: 2.0)(X).tolist() == [2, 2, 2]


def test_python_may_read_values_under_grad():
    def f(x):
        assert (f"{x:.1f}", x.item(), x.numpy()) == ("3.0", 3, 3)
        while x < 50:
            x = x * x
        return x

    assert nts.grad(f)(3.0).item() == nts.jvp(f, (3.0,), (1.0,))[1].item() == 108
    assert nts.jacobian(f, mode="forward")(3.0).item() == 108
    assert nts.hessian(f)(3.0).item() == 108


def test_a_function_that_writes_its_argument_leaves_the_callers_alone():
    def f(x):
        x[0] = x[1] * x[2]
        return x.sum()

    for x in (X.copy(), nts.tensor(X)):
        assert nts.grad(f)(x).tolist() == [0, 4, 3]
        assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("attempt", "kind", "words"),
    [
        (lambda: nts.grad(cubes)(np.arange(3)), TypeError, "int64"),
        (lambda: nts.jvp(cubes, (np.arange(3),), (V,)), TypeError, "int64"),
        (lambda: nts.grad(np.sin)(X), TypeError, r"shape \(3,\).*jacobian"),
        (lambda: nts.grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
        (lambda: nts.grad(cubes, has_aux=True)(X), TypeError, "pair"),
        (lambda: nts.grad(cubes, 1)(X), TypeError, "argnums=1"),
        (lambda: nts.grad(np.argmax)(X), TypeError, "must be a float"),
        (lambda: nts.grad(lambda x: None)(X), TypeError, "one scalar"),
        (lambda: nts.jvp(cubes, X, V), TypeError, "tuples"),
        (lambda: nts.jvp(cubes, (X,), (V[:2],)), ValueError, r"\(2,\)"),
        (lambda: nts.jvp(cubes, (X,), (V, V)), ValueError, "structure"),
        (lambda: nts.vjp(np.sin, X)[1](1.0), ValueError, r"\(3,\)"),
        (lambda: nts.jacobian(cubes, mode="backward"), ValueError, "'reverse'"),
        (lambda: nts.vmap(np.add)(X, V[:2]), ValueError, r"\[2, 3\]"),
        (lambda: nts.vmap(np.add, (0,))(X, V), ValueError, "in_axes"),
        (lambda: nts.vmap(np.sin, 1)(X), ValueError, r"shape \(3,\)"),
        (lambda: nts.vmap(np.sin, None)(X), ValueError, "none"),
        (lambda: nts.vmap(np.sin, 0, None)(X), ValueError, "out_axes"),
    ],
)
def test_a_misuse_is_refused_at_the_users_line(attempt, kind, words):
    with pytest.raises(kind, match=f"(?s){words}.*test_transforms.py"):
        attempt()
    assert nts.grad(cubes)(X).tolist() == [3, 12, 27]


def test_a_pullback_serves_again_and_under_later_transforms():
    y, pullback = nts.vjp(lambda a, b: {"y": a * b}, X, 2.0)
    for _ in range(2):
        da, db = pullback({"y": V})
        assert (y["y"].tolist(), da.tolist(), db.item()) == ([2, 4, 6], [2, 0, -4], -5)
    assert nts.grad(lambda v: pullback({"y": v})[1])(V).tolist() == [1, 2, 3]
    assert nts.grad(lambda s: s * pullback({"y": V})[1])(1.0).item() == -5
    assert nts.vmap(pullback)({"y": np.eye(3)})[1].tolist() == [1, 2, 3]


def test_a_tensor_that_outlives_its_transform_is_a_constant():
    kept = []
    nts.grad(lambda x: kept.append(x * x) or x)(3.0)
    nts.jvp(lambda x: kept.append(x * x) or x, (3.0,), (1.0,))
    for nine in kept:
        assert float(nine) == nts.grad(nine.__mul__)(1.0).item() == 9
        assert nts.jvp(nine.__mul__, (1.0,), (1.0,))[1].item() == 9


@MODES
def test_a_jacobian_has_the_results_shape_and_then_the_arguments(mode, run):
    a, b = np.arange(6.0).reshape(2, 3), np.arange(3.0)
    found = run(nts.jacobian(lambda a, b: {"y": a @ b, "b": 2 * b[0]}, (0, 1), mode))(a, b)
    assert_allclose(found["y"][0].numpy(), np.einsum("ij,k->ijk", np.eye(2), b), strict=True)
    assert_allclose(found["y"][1].numpy(), a, strict=True)
    assert_allclose(found["b"][0].numpy(), np.zeros((2, 3)), strict=True)
    assert found["b"][1].tolist() == [2, 0, 0]


@MODES
def test_a_jacobian_runs_the_function_once(mode):
    masks = []

    def f(x):
        masks.append(nts.random.normal(size=3))
        return x * masks[-1], "aux"

    found, aux = nts.jacobian(f, mode=mode, has_aux=True)(X)
    assert (len(masks), aux) == (1, "aux")
    assert_allclose(found.numpy(), np.diag(masks[0].numpy()))


def test_hessians_and_their_products(run):
    def f(x, s=2.0):
        return s * x[0] * cubes(x)

    hessian = 2 * np.array([[12.0, 12, 27], [12, 12, 0], [27, 0, 18]])
    assert_allclose(run(nts.hessian(f))(X).numpy(), hessian)
    assert_allclose(run(lambda x, v: nts.hvp(f, x, v))(X, V).numpy(), hessian @ V)
    (_, mixed), (_, by_s) = run(nts.hessian(f, (0, 1)))(X, 2.0)
    assert (mixed.tolist(), by_s.item()) == ([39, 12, 27], 0)


def test_vmap_takes_and_places_any_axes(run):
    a = np.arange(24.0).reshape(2, 3, 4)

    def f(tree, shared, *, scale):
        return tree["a"] @ shared * scale + tree["b"], shared

    batched = nts.vmap(f, ({"a": -2, "b": 0}, None), (1, None))
    y, shared = run(batched)({"a": a, "b": X}, np.ones(4), scale=V)
    assert_allclose(y.numpy(), a.sum(2) * V + X, strict=True)
    assert shared.shape == (4,)


def test_vmap_runs_the_function_once_and_takes_an_empty_batch():
    calls = []
    assert nts.vmap(lambda x: calls.append(x.shape) or x.sum())(np.ones((0, 2))).shape == (0,)
    assert calls == [(2,)]


def test_vmap_refuses_to_write_a_batch_into_outer_state():
    total = nts.zeros(())
    with pytest.raises(ValueError, match="return it"):
        nts.vmap(total.__iadd__)(X)
    assert total.item() == 0


SLOPES = {
    "grad": lambda f, x: nts.grad(f)(x),
    "vjp": lambda f, x: nts.vjp(f, x)[1](1.0)[0],
    "jvp": lambda f, x: nts.jvp(f, (x,), (1.0,))[1],
    "forward": lambda f, x: nts.jacobian(f, mode="forward")(x),
    "reverse": lambda f, x: nts.jacobian(f, mode="reverse")(x),
    "vmap": lambda f, x: nts.vmap(nts.grad(f))(x[None])[0],
    "jit": lambda f, x: nts.jit(nts.grad(f))(x),
    "checkpoint": lambda f, x: nts.grad(nts.checkpoint(f))(x),
}


@pytest.mark.parametrize("slope", SLOPES)
def test_a_transforms_result_trains_what_it_receives_and_closes_over(slope, run):
    w, x = leaf(3), leaf(2)

    @run
    def step():
        found = SLOPES[slope](lambda x: w**2 * x**3, x)
        assert w.grad is x.grad is None
        found.backward()

    step()
    assert (w.grad.item(), x.grad.item()) == (72, 108)


@pytest.mark.parametrize("slope", SLOPES)
def test_transforms_work_under_no_grad(slope, run):
    w = leaf(3)
    with nts.no_grad():
        found = run(lambda x: SLOPES[slope](lambda x: w * x**3, x))(leaf(2))
    assert (found.item(), found.requires_grad) == (36, False)


@pytest.mark.parametrize("slope", SLOPES)
@pytest.mark.parametrize("stage", [lambda f: f, nts.jit, nts.checkpoint])
def test_no_grad_inside_a_function_stops_its_derivative(slope, stage):
    def f(x):
        with nts.no_grad():
            constant = x * x
        return constant * x

    assert SLOPES[slope](stage(f), nts.tensor(3.0)).item() == 9


@pytest.mark.parametrize("number", [3.0, np.float64(3)])
def test_a_number_never_changes_in_place(number, run):
    def f(x):
        total = x
        total += x * x
        return total * x

    f = run(f)
    assert float(f(number)) == nts.vmap(f)(np.array([number])).item() == 36
    for slope in ("grad", "jvp", "forward", "jit", "checkpoint"):
        assert SLOPES[slope](f, number).item() == 33
    assert nts.hessian(f)(number).item() == 20


def test_a_shared_array_takes_a_batched_index():
    assert nts.vmap(lambda table, i: table[i], (None, 0))(X, np.array([2, 0])).tolist() == [3, 1]


def test_a_checkpoint_repeats_its_draws_and_changes_state_once(run):
    calls = nts.zeros(())

    @nts.checkpoint
    def f(x):
        calls[...] += 1
        return nts.dropout(x)

    both = run(nts.grad(lambda x: (np.sum(y := f(x)), y), has_aux=True))
    (first, y), (second, _) = both(np.ones(64)), both(np.ones(64))
    assert first.tolist() == y.tolist() != second.tolist()
    assert calls.item() == 2


def test_a_checkpoint_may_read_its_values():
    def halved(x):
        while x.max() > 1:
            x = x / 2
        return x

    f = nts.checkpoint(lambda x: np.sum(nts.checkpoint(halved)(x[x > 0]) ** 2) * x[0].item())
    assert nts.grad(f)(np.array([-1.0, 4.0])).tolist() == [0, -0.5]
    assert nts.grad(f)(np.array([-1.0, 2.0])).tolist() == [0, -1]
    with pytest.raises(RuntimeError, match="not known while jit"):
        nts.jit(nts.checkpoint(halved))(np.ones(2))


def test_checkpoints_that_differ_only_in_a_float_share_their_program():
    f, x = nts.checkpoint(lambda x, t: x * t), leaf(2)
    found = [f(x, t) for t in (0.25, 0.75)]
    assert [y.item() for y in found] == [0.5, 1.5]
    first, second = (y.graph() for y in found)
    assert first.nodes[first.outputs[0]]["attrs"] == second.nodes[second.outputs[0]]["attrs"]


def test_forward_mode_lets_a_rule_read_its_residuals_but_not_the_cotangent():
    sine = nts.custom_vjp(lambda x: nts.tensor(np.sin(x.numpy())))
    sine.defvjp(lambda x: (sine(x), x), lambda x, dy: (dy * np.cos(x.numpy()),))
    assert nts.jvp(sine, (0.0,), (3.0,))[1].item() == 3
    sine.defvjp(lambda x: (sine(x), x), lambda x, dy: (dy.numpy() * np.cos(x.numpy()),))
    with pytest.raises(RuntimeError, match="not known while jvp"):
        nts.jvp(sine, (0.0,), (3.0,))


def test_gradcheck_names_the_order_that_is_wrong():
    @nts.custom_vjp
    def square(x):
        return x * x

    square.defvjp(lambda x: (x * x, x), lambda x, dy: (2 * nts.stop_gradient(x) * dy,))
    assert nts.gradcheck(square, X, order=1)
    with pytest.raises(AssertionError, match="order 2"):
        nts.gradcheck(square, X)
    assert nts.gradcheck(lambda d, n: np.sin(d["x"]) * n, {"x": X.astype("f4")}, 2, order=3)
