import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts.core.operator import operator_named

LARGE, SMALL = np.random.default_rng(0).uniform(1, 2, (3, 3, 3)), np.array([1.0, 2.0, 4.0])
FUNCTIONS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}


def placed(name, axis):
    return lambda x, y: operator_named(f"elementwise_{name}")(x, y, axis=axis)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_either_operand_is_placed(name, run):
    f, plain = run(placed(name, 1)), FUNCTIONS[name]
    np.testing.assert_array_equal(f(LARGE, SMALL).numpy(), plain(LARGE, SMALL[:, None]))
    np.testing.assert_array_equal(f(SMALL, LARGE).numpy(), plain(SMALL[:, None], LARGE))


@pytest.mark.parametrize("name", ["sub", "div"])
def test_derivatives(name):
    assert nts.gradcheck(placed(name, 1), LARGE, SMALL)


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_vmap(axes):
    x, y = LARGE[0] if axes[0] is None else LARGE, SMALL if axes[1] is None else LARGE[1]
    expected = x * y[..., None]
    np.testing.assert_array_equal(nts.vmap(placed("mul", 0), axes)(x, y).numpy(), expected)


def test_a_python_scalar_stays_weak():
    x = LARGE.astype("f4")
    assert placed("mul", 1)(x, 2.0).dtype == np.float32
    assert nts.grad(lambda s: placed("add", 1)(x, s).sum())(2.0).item() == x.size


@pytest.mark.parametrize("axis", [-2, 3])
def test_an_axis_that_leaves_no_room_is_refused(axis):
    with pytest.raises(ValueError, match="axis must be from -1 to 2"):
        placed("add", axis)(LARGE, SMALL)
