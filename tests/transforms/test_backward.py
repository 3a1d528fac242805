"""The tape: `backward`, `gradients`, and what may happen to tensors between the two passes."""

import math

import numpy as np
import pytest

import autograd_nts as nts


def leaf(data):
    return nts.tensor(data, float, requires_grad=True)


def test_backward_adds_into_the_grad_of_leaves_only():
    x, unused = leaf([1, 2]), leaf(5)
    for times in (1, 2):
        square = x * x
        square.sum().backward()
        assert x.grad.tolist() == [2 * times, 4 * times]
    assert (square.grad, unused.grad, x.grad.requires_grad) == (None, None, False)


def test_a_second_pass_needs_retain_graph():
    x = leaf(3)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    assert x.grad.item() == 12


def test_create_graph_makes_the_grad_differentiable():
    x = leaf(2)
    (x**3).backward(create_graph=True)
    first, x.grad = x.grad, None
    first.backward()
    assert (first.item(), x.grad.item()) == (12, 12)


def test_a_cotangent_weighs_the_result():
    x = leaf([1, 2])
    (x * x).backward([10, 1])
    assert x.grad.tolist() == [20, 4]


def test_a_gradient_has_its_inputs_shape_and_dtype():
    narrow, wide = nts.tensor([[1], [2]], "f4", requires_grad=True), leaf([1, 2, 3])
    (narrow * wide).sum().backward()
    assert (narrow.grad.tolist(), narrow.grad.dtype) == ([[6], [6]], np.float32)
    assert (wide.grad.tolist(), wide.grad.dtype) == ([3, 3, 3], np.float64)


def test_two_leaves_never_share_a_grad():
    a, b = leaf([1, 2]), leaf([3, 4])
    (a + b).sum().backward()
    a.grad *= 5
    assert b.grad.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("attempt", "kind", "words"),
    [
        (lambda y: y.backward(), RuntimeError, r"shape \(2,\), and only a scalar"),
        (lambda y: y.backward(np.ones(3)), ValueError, r"\(3,\) does not fit .* \(2,\)"),
        (lambda y: y.detach().sum().backward(), RuntimeError, "requires_grad"),
        (lambda y: nts.gradients(y.sum(), nts.ones(2)), RuntimeError, "not differentiable"),
        (lambda y: y @ np.ones(3), ValueError, r"\(2,\).*\(3,\)"),
        (lambda y: y.sum(axis=1), ValueError, "axis"),
        (lambda y: y[np.array([2])], IndexError, "index 2"),
        (lambda y: nts.cross_entropy(y[None], np.array([2])), IndexError, "2"),
    ],
)
def test_an_error_names_the_line_and_leaves_the_tape_whole(attempt, kind, words):
    x = leaf([1, 2])
    y = x * x
    with pytest.raises(
        kind, match=rf"(?s){words}.*test_backward.py:{attempt.__code__.co_firstlineno}"
    ):
        attempt(y)
    assert x.grad is None
    y.sum().backward()
    assert x.grad.tolist() == [2, 4]


def test_a_pass_that_fails_half_way_can_be_made_again():
    def broken(*_):
        raise ZeroDivisionError

    a, b = leaf(0), leaf(3)
    y = np.sin(a) + b * b
    with nts.kernels.override("sin_grad", broken), pytest.raises(ZeroDivisionError):
        y.backward()
    assert (a.grad, b.grad) == (None, None)
    y.backward()
    assert (a.grad.item(), b.grad.item()) == (1, 6)


def test_gradients_lists_one_per_tensor_and_writes_no_grad():
    x, unused = leaf(3), leaf([1, 2])
    h = 2 * x
    found = nts.gradients(h * h, [x, h, unused, x])
    assert [each.tolist() for each in found] == [24, 12, [0, 0], 24]
    assert x.grad is None


def test_gradients_reach_any_order(run):
    @run
    def derivatives(x):
        found = [x**3]
        for _ in range(5):
            found += nts.gradients(found[-1], [x], create_graph=True)
        return found

    assert [each.item() for each in derivatives(leaf(2))] == [8, 12, 12, 6, 0, 0]


def test_an_enclosing_transform_sees_through_gradients(run):
    def slope(x):
        return nts.gradients(x**3, [x])[0]

    assert run(nts.grad(slope))(2.0).item() == 12
    assert run(lambda x: nts.jvp(nts.grad(slope), (x,), (1.0,))[1])(2.0).item() == 6
    batched = nts.vmap(lambda x: slope(x.requires_grad_()))
    assert run(batched)(np.array([1.0, 2])).tolist() == [3, 12]


def test_no_grad_is_a_block_and_a_decorator_and_ends_on_an_error():
    x = leaf(1)
    assert not nts.no_grad()(lambda: x * 2)().requires_grad
    with pytest.raises(KeyError), nts.no_grad():
        assert not (x * 2).requires_grad
        raise KeyError
    assert (x * 2).requires_grad


@pytest.mark.parametrize("make", [np.array, nts.tensor])
def test_changing_an_operand_afterwards_corrupts_nothing(make):
    x, buffer = leaf([1, 2]), make([3.0, 4])
    y = x * buffer
    buffer[:] = 0
    y.sum().backward()
    assert x.grad.tolist() == [3, 4]


def test_changing_a_result_or_a_leaf_afterwards_corrupts_nothing():
    x = leaf([0, 1])
    y = np.exp(x)
    loss = y.sum()
    y[0] = 100
    with nts.no_grad():
        x += 50
    loss.backward()
    assert x.grad.tolist() == pytest.approx([1, math.e])


def test_a_leaf_changes_in_place_only_under_no_grad(run):
    x = leaf([1, 2])
    with pytest.raises(RuntimeError, match="no_grad"):
        run(lambda: x.__iadd__(1))()
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize("convert", [float, np.asarray, math.exp])
def test_a_conversion_never_drops_a_gradient(convert):
    y = leaf(1) * 2
    for differentiate in (convert, nts.grad(convert), lambda x: nts.jvp(convert, (x,), (1.0,))):
        with pytest.raises(TypeError, match=r"\.item\(\)"):
            differentiate(y)
    with nts.no_grad():
        convert(y)
    y.backward()
    convert(y)


def test_a_chain_of_200_000_operators_differentiates_and_is_freed():
    x = y = leaf(1)
    for _ in range(100_000):
        y = y + 1e-6 * y
    y.backward()
    del y
    assert x.grad.item() == pytest.approx((1 + 1e-6) ** 100_000, rel=1e-9)
