"""A compiled function does to tensors what the function itself would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nts as nts

pytestmark = pytest.mark.usefixtures("both_ways")


def leaf(data):
    return nts.tensor(data, float, requires_grad=True)


def descend(w, rate=0.25):
    w.grad = None
    loss = np.sum(w * w)
    loss.backward()
    with nts.no_grad():
        w -= rate * w.grad
    return loss


def test_closed_over_tensors_are_read_and_written_live(run):
    total, scale = nts.zeros(2), nts.tensor(1.0)

    @run
    def add(x):
        total[...] += scale * x
        return total.sum()

    assert add(np.ones(2)).item() == 2
    scale *= 10
    assert add(np.ones(2)).item() == 22
    total[0] = 0
    assert add(np.ones(2)).item() == 31
    assert total.tolist() == [10, 21]


@pytest.mark.parametrize("passed", [False, True])
def test_a_step_leaves_parameters_and_gradients_as_eager_mode_does(run, passed):
    w = leaf([4, -8])
    step = run(descend if passed else lambda _: descend(w))
    assert [step(w).item() for _ in range(3)] == [80, 20, 5]
    assert (w.tolist(), w.grad.tolist(), w.requires_grad) == ([0.5, -1], [2, -4], True)


def test_gradients_add_up_until_they_are_cleared(run):
    w = leaf([1, 2])
    accumulate = run(lambda x: np.sum(w * x).backward())
    clear = run(lambda: setattr(w, "grad", None))
    for expected in (1, 2, 3):
        accumulate(np.ones(2))
        assert w.grad.tolist() == [expected] * 2
    clear()
    assert w.grad is None
    accumulate(np.ones(2))
    assert w.grad.tolist() == [1, 1]


def test_what_the_caller_holds_never_changes(run):
    w = leaf([4, -8])
    step = run(lambda: (descend(w), w.detach()))
    loss, returned = step()
    gradient, detached, pending = w.grad, w.detach(), np.sum(w**3)
    step()
    assert (loss.item(), returned.tolist()) == (80, [2, -4])
    assert (gradient.tolist(), detached.tolist()) == ([8, -16], [2, -4])
    assert nts.gradients(pending, w)[0].tolist() == [12, 48]


def test_a_steady_step_follows_what_is_done_between_calls():
    def history(run):
        model = nts.nn.Linear(2, 1, dtype=float)
        model.load_state_dict({"weight": [[1.0, 2]], "bias": [3.0]})
        optimizer, kept = nts.optim.SGD(model.parameters(), 0.1, momentum=0.5), []

        @run
        def step(x):
            optimizer.zero_grad()
            np.sum(model(x) ** 2).backward()
            optimizer.step()

        for action in [
            lambda: kept.append(model.weight.detach()),
            lambda: kept.append(model.weight.grad),
            lambda: kept.append(model.weight.grad.detach()),
            lambda: kept.append(model.weight.grad[0]),
            lambda: kept.append(model.weight[0]),
            lambda: kept.append(model.state_dict()["bias"]),
            optimizer.zero_grad,
            lambda: setattr(optimizer, "lr", 0.05),
            lambda: optimizer.param_groups[0].update(momentum=0.25),
            lambda: model.load_state_dict({"weight": [[3.0, 2]], "bias": [1.0]}),
            lambda: model.bias.requires_grad_(False),
            lambda: model.bias.requires_grad_(True),
        ]:
            action()
            for _ in range(3):
                step(np.array([0.5, -1]))
                yield [x.numpy().sum() for x in (*model.parameters(), model.weight.grad, *kept)]

    for found, expected in zip(history(nts.jit), history(lambda f: f), strict=True):
        assert_allclose(found, expected, rtol=1e-9)


def test_a_view_follows_the_state(run):
    w = leaf([4, -8])
    with nts.no_grad():
        first = w[:1]
    step = run(lambda: descend(w))
    for expected in (2, 1, 0.5):
        step()
        assert first.tolist() == [expected]


def test_results_belong_to_the_caller():
    f = nts.jit(lambda x: (x, np.zeros(2)))
    x = np.ones(2)
    same, constant = f(x)
    x[:] = constant[:] = 5
    assert same.tolist() == [1, 1]
    assert f(x)[1].tolist() == [0, 0]


def test_tensors_that_share_memory_part_when_written(run):
    a = nts.ones(2)
    b = a.detach()

    @run
    def change():
        a[...] += 1
        b[...] *= 5

    change(), change()
    assert (a.tolist(), b.tolist()) == ([3, 3], [25, 25])


def test_state_may_be_swapped(run):
    a, b = nts.tensor([1.0, 2]), nts.tensor([3.0, 4])

    @run
    def swap():
        old = a.copy()
        a[...] = b[::-1]
        b[...] = old

    swap()
    assert (a.tolist(), b.tolist()) == ([4, 3], [1, 2])


@pytest.mark.parametrize("make", [np.array, nts.tensor])
def test_a_change_to_an_argument_reaches_the_caller(run, make):
    @run
    def double(x):
        x *= 2

    whole = make([1.0, 2, 3])
    double(whole), double(whole[1:]), double(whole[1:])
    assert whole.tolist() == [2, 16, 24]


def test_an_array_that_cannot_be_written_is_refused_before_any_change():
    count = nts.zeros(())

    @nts.jit
    def double(x, y):
        count[...] += 1
        x *= 2
        return x + y

    x = np.ones(2)
    with pytest.raises(ValueError, match="reaches it twice"):
        double(x, x[::-1])
    with pytest.raises(ValueError, match="read-only"):
        double(np.broadcast_to(1.0, 2), x)
    assert count.item() == 0


def test_an_argument_may_also_be_closed_over(run):
    state, other = nts.tensor([1.0, 2]), nts.tensor([5.0, 5])

    @run
    def f(x):
        state[...] += 1
        return x * 10

    assert f(other).tolist() == [50, 50]
    assert f(state).tolist() == [30, 40]
    assert f(state[:]).tolist() == [40, 50]
    assert f(other).tolist() == [50, 50]


def test_parameters_may_be_passed_in_and_updated_through_a_closure(run):
    w = leaf([4, -8])

    @run
    def step(params):
        w.grad = None
        np.sum(params[0] ** 2).backward()
        with nts.no_grad():
            w[...] -= 0.25 * w.grad

    for _ in range(2):
        step([w])
    assert w.tolist() == [1, -2]


def test_one_tensor_may_be_two_arguments(run):
    @run
    def f(a, b):
        a += 1
        return b * 1

    x, y = nts.zeros(()), nts.zeros(())
    assert [f(x, y).item(), f(x, x).item(), f(y, y).item(), f(x, y).item()] == [0, 2, 1, 1]


def test_an_array_argument_may_be_differentiated_by_backward(run):
    w = leaf(3)

    @run
    def step(points):
        x = nts.asarray(points).requires_grad_()
        (slope,) = nts.gradients(np.sum(w * x**2), x, create_graph=True)
        slope.sum().backward()

    step(np.array([1.0, 2])), step(np.array([3.0, 4]))
    assert w.grad.item() == 20


def test_a_change_of_requires_grad_lasts(run):
    x, w = nts.tensor(2.0), leaf(3)

    @run
    def swap_roles():
        x.requires_grad_(), w.requires_grad_(False)
        (x * w).backward()

    swap_roles(), swap_roles()
    assert (x.requires_grad, w.requires_grad, x.grad.item(), w.grad) == (True, False, 6, None)


def test_a_parameter_that_is_frozen_for_a_while_stays_a_leaf(run):
    w = leaf([4, -8])

    @run
    def step():
        w.requires_grad_(False)
        w.requires_grad_(True)
        descend(w)

    step(), step()
    w.grad = None
    w.sum().backward()
    assert (w.tolist(), w.grad.tolist()) == ([1, -2], [1, 1])


@pytest.mark.parametrize("stage", [lambda f: f, nts.jit, nts.checkpoint])
class TestResultsAreDifferentiableAsTheFunctionsAre:
    def test_in_arguments_and_closures(self, stage):
        w, x = leaf(3), leaf(2)
        stage(lambda x: w * x**2)(x).backward()
        assert (w.grad.item(), x.grad.item()) == (4, 12)

    def test_not_through_no_grad(self, stage):
        w = leaf(3)

        def f():
            with nts.no_grad():
                constant = w * w
            return constant, constant * w

        constant, product = stage(f)()
        product.backward()
        assert (constant.requires_grad, w.grad.item()) == (False, 9)

    def test_after_a_parameter_is_clipped(self, stage):
        w = leaf([5, 1])

        def f():
            with nts.no_grad():
                w[...] = np.minimum(w, 2)
            return np.sum(w * w)

        stage(f)().backward()
        assert (w.tolist(), w.grad.tolist()) == ([2, 1], [4, 2])

    def test_only_while_a_parameter_is_not_frozen(self, stage):
        w = leaf(3)

        def f():
            frozen = w.requires_grad_(False) * 100
            return frozen + w.requires_grad_() ** 2

        stage(f)().backward()
        assert w.grad.item() == 6

    def test_through_a_change_to_an_intermediate(self, stage):
        w = leaf([3])
        h = w * 2

        def f(h):
            h *= w

        stage(f)(h)
        h.backward()
        assert (h.item(), w.grad.item()) == (18, 12)

    def test_but_not_under_no_grad(self, stage):
        w = leaf(3)
        f = stage(lambda: w * w)
        with nts.no_grad():
            assert not f().requires_grad
        assert f().requires_grad

    def test_but_not_once_a_tensor_is_frozen(self, stage):
        w = leaf(3)
        f = stage(lambda: w * w)
        assert f().requires_grad
        w.requires_grad_(False)
        assert not f().requires_grad


def test_what_follows_from_a_released_loss_is_a_plain_number():
    w, total = leaf([4, -8]), nts.zeros(())

    @nts.jit
    def step():
        loss = descend(w)
        total[...] += loss
        return loss / 2

    assert [float(step()), float(step()), float(total)] == [40, 10, 100]


@pytest.mark.parametrize("stage", [nts.jit, nts.checkpoint])
def test_a_path_that_leaves_the_trace_is_refused(stage):
    x = leaf(3)
    h = x * 2
    with pytest.raises(RuntimeError, match="computed outside"):
        stage(lambda: (h * x).backward())()
    with pytest.raises(RuntimeError, match="computed outside"):
        stage(lambda x: nts.gradients(h * x, x))(x)
    with pytest.raises(RuntimeError, match="computed outside"):
        stage(lambda x, h: nts.vmap(lambda v: nts.gradients(h, x, v))(np.ones(2)))(x, h)
    unrelated = leaf(5) * 2
    assert stage(lambda x: nts.gradients(unrelated * x, x))(x)[0].item() == 10


def test_gradients_knows_a_tensor_that_comes_by_two_ways(run):
    w, other = leaf(3), leaf(5)
    f = run(lambda x: nts.gradients(x * w, w)[0])
    assert [f(other).item(), f(w).item(), f(other).item()] == [5, 6, 5]


def test_a_later_call_cannot_hide_a_path_outside_the_trace():
    x = leaf(3)
    f = nts.jit(lambda h: nts.gradients(h * x, x)[0])
    assert f(leaf(5) * 2).item() == 10
    with pytest.raises(RuntimeError, match="computed outside"):
        f(x * 2)


def test_random_numbers_are_drawn_afresh_and_as_in_eager_mode():
    def draw():
        return nts.random.normal(size=3)

    expected = [draw().numpy() for _ in range(3)]
    nts.seed(0)
    compiled = nts.jit(draw)
    assert_allclose([compiled().numpy(), draw().numpy(), compiled().numpy()], expected)
    assert len(np.unique(expected)) == 9


def test_a_failed_step_changes_nothing(run):
    w, table = leaf([4, -8]), nts.tensor([1.0, 2])

    @run
    def step(index):
        np.sum(w * table[index]).backward()
        with nts.no_grad():
            w[...] -= w.grad

    for gradient, parameter in [(None, [4, -8]), ([1, 2], [3, -10])]:
        with pytest.raises(IndexError, match="index 7"):
            step(np.array([0, 7]))
        assert_array_equal(w.numpy(), parameter)
        assert w.grad is None if gradient is None else w.grad.tolist() == gradient
        step(np.array([0, 1]))


def test_a_compiled_step_that_fails_at_its_end_changes_nothing():
    w = leaf([4, -8])
    step = nts.jit(lambda index: (descend(w), w.detach()[index]))
    step(np.array(0))
    with pytest.raises(IndexError):
        step(np.array(2))
    assert (w.tolist(), w.grad.tolist()) == ([2, -4], [8, -16])


def test_an_array_that_is_changed_may_not_be_closed_over_too():
    array = np.zeros(2)
    with pytest.raises(ValueError, match="reaches it twice"):
        nts.jit(lambda x: x.__iadd__(1) * array)(array)
