"""`register_hook` and `retain_grad`."""

import numpy as np
import pytest

import autograd_nts as nts


def leaf(data):
    return nts.tensor(data, float, requires_grad=True)


def test_hooks_on_a_leaf_see_each_whole_gradient_in_order(run):
    w = leaf([1, 2])
    step = run(lambda: (np.sum(w * w) + w.sum()).backward())

    def added():
        w.grad = None
        step()
        return w.grad.tolist()

    assert added() == [3, 5]
    first = w.register_hook(lambda g: np.minimum(g, 4))
    with w.register_hook(lambda g: g * 10):
        assert added() == [30, 40]
        first.remove()
        assert added() == [30, 50]
    assert added() == [3, 5]


@pytest.mark.parametrize("stage", [lambda f: f, nts.jit, nts.checkpoint, nts.vmap])
@pytest.mark.parametrize("outer", [lambda f: f, nts.jit])
def test_a_hook_on_an_intermediate_covers_all_its_uses(stage, outer):
    def f(x):
        h = x * 2
        early = h * h
        h.register_hook(lambda g: -g)
        h.register_hook(lambda g: g + 1)
        h.register_hook(lambda g: g * 100).remove()
        return early + h

    w = leaf([1, 2])
    outer(lambda: stage(f)(w).sum().backward())()
    assert w.grad.tolist() == [-8, -16]


@pytest.mark.filterwarnings("ignore:jit runs")
@pytest.mark.parametrize("inside", [False, True])
def test_a_hook_that_keeps_the_gradient_runs_at_every_call(inside):
    w, seen = leaf(3), []

    @nts.jit
    def f(x):
        h = w * x
        h.register_hook(seen.append)
        return (h * h).backward() if inside else h * h

    for x in (1.0, 2.0, 3.0):
        y = f(x)
        inside or y.backward()
    assert [g.item() for g in seen] == [6, 12, 18]


def test_a_hook_acts_once_on_a_pass_that_is_made_again():
    w = leaf([0, 4])
    root = np.sqrt(w)
    root.register_hook(lambda g: g * 2), w.register_hook(lambda g: g * 3)
    np.where([False, True], root, 0).sum().backward()
    assert w.grad.tolist() == [0, 1.5]


def test_retain_grad(run):
    w = leaf([1, 2])

    @run
    def f():
        h = w * 2
        h.retain_grad(), h.retain_grad(), h.register_hook(lambda g: g + 1)
        np.sum(h * h).backward()
        return h.grad

    assert (f().tolist(), w.grad.tolist()) == ([5, 9], [10, 18])


def test_misuse_names_the_cause():
    with pytest.raises(RuntimeError, match="requires_grad"):
        nts.ones(2).register_hook(print)
    w = leaf([1, 2])
    w.register_hook(lambda g: g[0])
    with pytest.raises(ValueError, match=r"hook gave shape \(\)"):
        w.sum().backward()


def test_a_gradient_that_runs_inside_a_compiled_call_is_never_left_out():
    h, y = nts.jit(lambda x: (h := x * 2, h * h))(leaf(3))
    for use in (lambda: nts.gradients(y, h), h.retain_grad, lambda: h.register_hook(print)):
        with pytest.raises(RuntimeError, match="inside the function"):
            use()
    assert nts.gradients(h * 5, h)[0].item() == 5


def test_a_tensor_that_requires_gradients_from_inside_jit_gets_them():
    f = nts.jit(lambda x: np.sum(x.requires_grad_() ** 2), strict=True)
    for n in (1.0, 2.0):
        f(x := nts.full(2, n)).backward()
        assert x.grad.tolist() == [2 * n] * 2
