"""What a tensor refuses, and what it keeps apart from other tensors."""

import numpy as np
import pytest

import autograd_nts as nts


def leaf():
    return nts.tensor([1.0, 2.0], requires_grad=True)


def test_a_copy_made_under_no_grad_is_a_constant(run):
    def f(x):
        target = np.zeros_like(x)
        with nts.no_grad():
            np.copyto(target, x)
        return np.sum(target * x)

    run(f)(x := leaf()).backward()
    assert x.grad.tolist() == [1, 2]


def test_a_copy_of_a_leaf_is_no_leaf():
    x, copy = leaf(), nts.zeros(2)
    np.copyto(copy, x)
    copy *= 3
    copy.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_a_copy_has_a_gradient_of_its_own():
    y, copy = 2 * leaf(), nts.zeros(2)
    np.copyto(copy, y)
    assert [each.tolist() for each in nts.gradients(copy @ [1, 1] + y[0], [copy, y])] == [
        [1, 1],
        [2, 1],
    ]


def test_copyto_takes_a_mask():
    x, copy = leaf(), nts.ones((2, 2))
    np.copyto(copy, 3 * x, where=[[False, True], [False, False]])
    copy.sum().backward()
    assert (copy.tolist(), x.grad.tolist()) == ([[1, 6], [1, 1]], [0, 3])


def test_a_write_through_flat_lands_or_raises():
    matrix = nts.zeros((2, 2))
    matrix.flat[::3] += (x := leaf())
    np.sum(matrix * [[5, 6], [7, 8]]).backward()
    assert x.grad.tolist() == [5, 8]
    with pytest.raises(ValueError, match="needs a copy"):
        matrix.T.flat[1] = 1


def test_an_error_inside_numpy_names_the_users_line():
    with pytest.raises(TypeError, match=r"test_tensor\.py"):
        np.r_[leaf(), 1]


def test_what_is_computed_from_a_spent_loss_converts():
    loss = np.sum((x := leaf()) ** 2)
    loss.backward()
    assert float(loss / 2) == 2.5
    with pytest.raises(TypeError, match="would drop"):
        float(loss + x[0])


@pytest.mark.parametrize(("name", "hint"), [("data", "detach"), ("exp", "nts.exp"), ("add_", "=")])
@pytest.mark.parametrize("make", [nts.tensor, nts.nn.Parameter])
def test_pytorchs_spellings_name_ours(make, name, hint):
    x = make([1.0])
    with pytest.raises(AttributeError, match=hint):
        getattr(x, name)
    with pytest.raises(AttributeError, match=hint):
        setattr(x, name, x)
    assert name not in dir(x)
    assert "sum" in dir(x)
