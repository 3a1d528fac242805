import numpy as np
import pytest

import autograd_nts as nts
from autograd_nts import fluid

from .names.test_aliases import DEPRECATED, LIVE


def arrays(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape) for shape in shapes]


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a.numpy(), b, atol=1e-12, strict=True)


X, Y, DOUT = (2, 3), (3, 4), (2, 4)


def test_every_live_entry_is_an_attribute():
    assert all(callable(getattr(fluid, name)) for name in LIVE)
    assert not hasattr(fluid, "nothing")


@pytest.mark.parametrize(("name", "replacement"), DEPRECATED.items())
def test_a_deprecated_name_gives_its_replacement(name, replacement):
    for use in (lambda: fluid.run(name, np.ones(2)), lambda: getattr(fluid, name)):
        with pytest.raises(LookupError, match=f"deprecated: use '{replacement}'"):
            use()
    assert not hasattr(fluid, name)


def test_fills():
    filled = fluid.run("fill_constant", shape=[2], dtype="int32", value=7)
    assert (filled.dtype, filled.tolist()) == (np.int32, [7, 7])
    assert fluid.fill_any_like(filled, 2.5).tolist() == [2, 2]
    assert fluid.run("fill_any_like", filled, value=2.5, dtype="float32").tolist() == [2.5, 2.5]


def test_an_empty_list_of_axes_reduces_all():
    assert fluid.reduce_sum([[1.0, 2.0]], []).tolist() == 3
    assert fluid.run("reduce_mean", [[1.0, 2.0]], 1).tolist() == [1.5]


def test_the_node_has_the_fluid_name_and_the_aliased_kernel():
    graph = nts.make_graph(lambda x, y: fluid.elementwise_mul(x, y, 0), *arrays(X, (2,)))
    (node,) = [x for _, x in graph.nodes(data=True) if x["code"]]
    assert (node["op"], node["kernel"]) == ("elementwise_mul", "multiply_raw")
    assert node["name"] == "M_MULTIPLYDIM"


@pytest.mark.parametrize(("name", "sign"), [("add", 1), ("sub", -1)])
def test_elementwise_gradients(run, name, sign):
    x, y, dout = arrays((2, 3, 4), (3,), (2, 3, 4))
    found = run(lambda *args: fluid.run(f"elementwise_{name}_grad", *args, axis=1))(x, y, dout)
    assert_close(found, [dout, sign * dout.sum((0, 2))])


def test_matmul_gradients_of_three_orders(run):
    x, y, dout, ddx, ddy, d_dx, d_dy, d_ddout = args = arrays(X, Y, DOUT, X, Y, X, Y, DOUT)
    assert_close(run(fluid.matmul_v2_grad)(*args[:3]), [dout @ y.T, x.T @ dout])
    second = [dout @ ddy.T, ddx.T @ dout, ddx @ y + x @ ddy]
    assert_close(run(fluid.matmul_v2_grad_grad)(*args[:5]), second)
    third = [
        *(d_ddout @ ddy.T, ddx.T @ d_ddout, d_dx @ ddy + ddx @ d_dy),
        *(dout @ d_dy.T + d_ddout @ y.T, d_dx.T @ dout + x.T @ d_ddout),
    ]
    assert_close(run(fluid.matmul_v2_triple_grad)(*args), third)


def test_a_gradient_honours_transposes_and_is_differentiable():
    x, y, dout = arrays(X[::-1], Y, DOUT)

    def gradient(*args):
        return fluid.matmul_v2_grad(*args, trans_x=True)

    assert_close(gradient(x, y, dout), [y @ dout.T, x @ dout])
    assert nts.gradcheck(gradient, x, y, dout)


def test_an_absent_operand_counts_as_zero_and_gets_no_gradient():
    x, y, dout, ddx, d_ddout = arrays(X, Y, DOUT, X, DOUT)
    found = fluid.matmul_v2_grad_grad(x, y, dout, ddx, None)
    assert_close(found, [0 * x, ddx.T @ dout, ddx @ y])
    *found, absent = fluid.matmul_v2_triple_grad(x, y, dout, ddx, None, None, None, d_ddout)
    assert_close(found, [0 * x, ddx.T @ d_ddout, 0 * dout, d_ddout @ y.T])
    assert absent is None
    assert_close(fluid.matmul_v2_grad_grad(x, y, None, ddx, None), [0 * x, 0 * y, ddx @ y])


def test_gradients_of_reshaping_work_with_and_without_attributes():
    x, dout, ddx = arrays((2, 3, 4), (2, 12), (2, 3, 4))
    found = [
        fluid.reshape2_grad(x, dout),
        fluid.reshape2_grad(x, dout, shape=[0, -1]),
        fluid.flatten_contiguous_range_grad(x, dout),
        fluid.flatten_contiguous_range_grad(x, dout, start_axis=1, stop_axis=2),
    ]
    assert_close(found, [dout.reshape(x.shape)] * 4)
    assert_close(fluid.reshape2_grad_grad(x, dout, ddx), [0 * x, ddx.reshape(dout.shape)])


def test_gradients_that_only_the_pattern_names():
    x, dout = arrays(X, (2,))
    assert_close([fluid.run("reduce_mean_grad", x, dout, dim=1)], [np.outer(dout, [1 / 3] * 3)])


@pytest.mark.parametrize(
    ("name", "shapes", "attrs", "error", "message"),
    [
        ("nothing", [X], {}, LookupError, "choose from elementwise_add"),
        ("matmul_v2", [X], {}, TypeError, "takes 2 operands, not 1"),
        ("matmul_v2_grad_grad", [X, Y, DOUT], {}, TypeError, "takes 5 operands, not 3"),
        ("matmul_v2_grad", [X, Y, (4,)], {}, ValueError, r"operand 2 needs the shape \(2, 4\)"),
        ("matmul_v2_grad_grad", [X, Y, DOUT, Y, X], {}, ValueError, "operand 3 needs"),
        ("matmul_v2", [X, Y], {"transpose_x": True}, TypeError, "transpose_x"),
        ("reshape2", [X], {"shape": [2, 3, 0]}, ValueError, "copies a length"),
        ("reshape2", [X], {"shape": [-1, -1]}, ValueError, "cannot reshape"),
        ("reshape2", [X], {}, TypeError, "give the shape"),
        ("flatten_contiguous_range_grad", [X, (5,)], {}, ValueError, "no flattening"),
        ("elementwise_add", [X, (3,)], {"axis": 0}, ValueError, "2 != 3"),
    ],
)
def test_errors_name_the_cause_and_the_line(name, shapes, attrs, error, message):
    with pytest.raises(error, match=rf"{message}.*\n  at test_fluid.py"):
        fluid.run(name, *arrays(*shapes), **attrs)
