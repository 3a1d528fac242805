import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nts as nts
from autograd_nts import nn, optim


def valley(x, y):
    return (1 - x) ** 2 + 100 * (y - x * x) ** 2


def descent(loss, start, run=lambda f: f, **settings):
    p = [nn.Parameter(np.float64(each)) for each in start]
    optimizer = optim.LBFGS(p, **settings)

    @run
    def closure():
        optimizer.zero_grad()
        (value := loss(*p)).backward()
        return value

    return optimizer, closure, lambda: [each.item() for each in p]


def test_it_finds_the_end_of_rosenbrocks_valley(run):
    optimizer, closure, position = descent(
        valley, (-1.2, 1), run, max_iter=60, line_search_fn="strong_wolfe"
    )
    assert optimizer.step(closure).item() == pytest.approx(24.2)
    assert_allclose(position(), 1, 1e-4)


def test_a_line_search_steps_back_from_nan():
    optimizer, closure, position = descent(
        lambda x: x - np.log(x), [20], line_search_fn="Strong_Wolfe", max_iter=50
    )
    optimizer.step(closure)
    assert_allclose(position(), 1, 1e-4)


def test_a_divergence_raises_and_puts_the_parameters_back():
    optimizer, closure, position = descent(lambda x: x - np.log(x), [20])
    with pytest.raises(FloatingPointError, match="strong_wolfe"):
        optimizer.step(closure)
    assert position() == [20]


def test_it_resumes_from_a_file(tmp_path):
    optimizer, closure, position = descent(valley, (-1.2, 1), max_iter=4, history_size=3)
    optimizer.step(closure)
    nts.save(optimizer, tmp_path / "state")
    resumed, other_closure, other_position = descent(valley, position())
    resumed.load_state_dict(nts.load(tmp_path / "state"))
    optimizer.step(closure)
    resumed.step(other_closure)
    assert position() == other_position()


def test_its_step_cannot_be_compiled():
    optimizer, closure, _ = descent(valley, (0, 0))
    with pytest.raises(RuntimeError, match="compile only its closure"):
        nts.jit(lambda: optimizer.step(closure))()
