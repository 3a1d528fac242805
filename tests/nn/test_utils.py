import numpy as np
import pytest
from numpy.testing import assert_allclose

from autograd_nts import nn


def with_gradients(*gradients):
    parameters = [nn.Parameter(np.zeros(len(each), "f4")) for each in gradients]
    for each, gradient in zip(parameters, gradients, strict=True):
        each.grad = gradient
    return [*parameters, nn.Parameter(1.0)]


@pytest.mark.parametrize(
    ("scale", "order", "norm"), [(1, 2, 13), (1, 1, 19), (1, "inf", 12), (1e30, 2, 13), (0, 2, 13)]
)
def test_the_joint_norm_is_clipped(run, scale, order, norm):
    p = with_gradients([3 * scale, -4 * scale], [12 * scale])
    found = run(lambda: nn.utils.clip_grad_norm_(iter(p), 2, order))()
    assert_allclose(found, norm * scale, 1e-6)
    assert_allclose(p[0].grad, np.array([6, -8]) / norm * bool(scale), 1e-5)
    assert p[2].grad is None


def test_small_gradients_stay_and_values_can_be_clipped():
    p = with_gradients([3, -4])
    nn.utils.clip_grad_norm_(p, 6)
    nn.utils.clip_grad_value_(p[0], 3.5)
    assert p[0].grad.tolist() == [3, -3.5]


def test_a_norm_that_is_not_finite_can_be_an_error(run):
    p = with_gradients([np.inf, 1])
    with pytest.raises(ValueError, match="not finite"):
        run(lambda: nn.utils.clip_grad_norm_(p, 1, error_if_nonfinite=True))()
    assert p[0].grad.tolist() == [np.inf, 1]


def test_parameters_go_to_a_vector_and_back():
    model = nn.Linear(2, 2)
    nn.utils.vector_to_parameters(np.arange(6), model.parameters())
    assert model.weight.tolist() == [[0, 1], [2, 3]]
    assert nn.utils.parameters_to_vector(model.parameters()).tolist() == [*range(6)]
