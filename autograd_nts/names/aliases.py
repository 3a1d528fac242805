"""Paddle's alias table, from an operator's fluid name to the pten name of its kernel."""

import re
from collections.abc import Mapping
from types import MappingProxyType

ALIASES: Mapping[str, str] = MappingProxyType(
    {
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
        "flatten": "deprecated",
        "flatten_grad": "deprecated",
        "matmul": "deprecated",
        "matmul_grad": "deprecated",
        "matmul_grad_grad": "deprecated",
        "mean": "deprecated",
        "reshape": "deprecated",
        "reshape_grad": "deprecated",
        "sum": "deprecated",
    }
)

_REPLACEMENTS = {
    "flatten": "flatten_contiguous_range",
    "matmul": "matmul_v2",
    "mean": "reduce_mean",
    "reshape": "reshape2",
    "sum": "reduce_sum",
}

# What each vocabulary appends for a gradient of order 0 to 3. Beyond that both use `_grad4` ...
FLUID = ("", "_grad", "_grad_grad", "_triple_grad")
PTEN = ("", "_grad", "_double_grad", "_triple_grad")


def with_order(name: str, order: int, vocabulary: tuple[str, ...]) -> str:
    """The name of the gradient of `name` of that order."""
    if order and vocabulary is PTEN:
        name = name.removesuffix("_raw")
    return name + (vocabulary[order] if order < len(vocabulary) else f"_grad{order}")


def split_order(name: str, vocabulary: tuple[str, ...]) -> tuple[str, int]:
    """The forward name and the gradient order that `name` spells."""
    if numbered := re.fullmatch(r"(.+)_grad([4-9]|[1-9]\d)", name):
        return numbered[1], int(numbered[2])
    order = next(n for n in (3, 2, 1, 0) if name.endswith(vocabulary[n]))
    return name.removesuffix(vocabulary[order]), order


def resolve(fluid_name: str) -> str:
    """The pten kernel of an operator: by the table, by its pattern for gradients, or unchanged."""
    forward, order = split_order(fluid_name, FLUID)
    if forward in _REPLACEMENTS:
        replacement = with_order(_REPLACEMENTS[forward], order, FLUID)
        raise LookupError(f"the fluid name {fluid_name!r} is deprecated: use {replacement!r}")
    return ALIASES.get(fluid_name) or with_order(ALIASES.get(forward, forward), order, PTEN)
