import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd_nts.kernels import ALIASES, resolve, select

LIVE = {
    "elementwise_add": "add_raw",
    "elementwise_add_grad": "add_grad",
    "elementwise_div": "divide_raw",
    "elementwise_mul": "multiply_raw",
    "elementwise_sub": "subtract_raw",
    "elementwise_sub_grad": "subtract_grad",
    "fill_any_like": "full_like",
    "fill_constant": "full",
    "flatten_contiguous_range": "flatten",
    "flatten_contiguous_range_grad": "flatten_grad",
    "matmul_v2": "matmul",
    "matmul_v2_grad": "matmul_grad",
    "matmul_v2_grad_grad": "matmul_double_grad",
    "matmul_v2_triple_grad": "matmul_triple_grad",
    "reduce_mean": "mean_raw",
    "reduce_sum": "sum_raw",
    "reshape2": "reshape",
    "reshape2_grad": "reshape_grad",
    "reshape2_grad_grad": "reshape_double_grad",
}
DEPRECATED = {
    "flatten": "flatten_contiguous_range",
    "flatten_grad": "flatten_contiguous_range_grad",
    "matmul": "matmul_v2",
    "matmul_grad": "matmul_v2_grad",
    "matmul_grad_grad": "matmul_v2_grad_grad",
    "mean": "reduce_mean",
    "reshape": "reshape2",
    "reshape_grad": "reshape2_grad",
    "sum": "reduce_sum",
}


def test_the_table_is_paddles_and_read_only():
    assert dict(ALIASES) == LIVE | dict.fromkeys(DEPRECATED, "deprecated")
    with pytest.raises(TypeError):
        ALIASES["mine"] = "add_raw"


@pytest.mark.parametrize(("name", "kernel"), LIVE.items())
def test_one_look_up_gives_a_kernel_that_exists(name, kernel):
    assert resolve(name) == kernel
    assert callable(select(kernel))


@pytest.mark.parametrize(("name", "replacement"), DEPRECATED.items())
def test_a_deprecated_name_gives_its_replacement(name, replacement):
    with pytest.raises(LookupError, match=f"'{name}' is deprecated: use '{replacement}'"):
        resolve(name)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("elementwise_mul_grad", "multiply_grad"),
        ("elementwise_div_grad_grad", "divide_double_grad"),
        ("reduce_sum_grad", "sum_grad"),
        ("reduce_mean_triple_grad", "mean_triple_grad"),
        ("tanh_grad_grad", "tanh_double_grad"),
        ("tanh", "tanh"),
        ("unheard_of", "unheard_of"),
    ],
)
def test_other_names_follow_the_pattern_or_pass_through(name, kernel):
    assert resolve(name) == kernel


@given(st.integers(4, 99))
def test_high_orders_are_numbered(order):
    assert resolve(f"elementwise_add_grad{order}") == f"add_grad{order}"
