"""Gives the array operators their complex forms. Those listed here need only their own bodies."""

from __future__ import annotations

from ...core.operator import operator_named
from . import arithmetic as arithmetic
from . import elementary as elementary
from . import moving as moving
from . import reductions as reductions
from .parts import takes_complex

_AS_THEY_ARE = (
    *("copy", "fill_constant", "fill_any_like", "linspace", "eye", "broadcast_to", "sum_to"),
    *("reshape2", "flatten_contiguous_range", "transpose", "squeeze", "unsqueeze", "stack"),
    *("strided", "assign_strided", "index", "assign", "take_along_axis", "ufunc_at"),
    *("diagonal", "diag_embed", "trace", "tril_triu", "flip", "roll", "tile", "repeat", "pad"),
    *("isnan", "isclose", "fmax", "fmin", "diff", "central_differences", "transfer_layout"),
    *("reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_any", "reduce_all"),
    *("argmax", "argmin", "cumsum", "cumprod", "argsort", "sort", "searchsorted", "quantile"),
    *("partition", "argpartition", "ufunc_accumulate", "pad_by_axes"),
    *("matmul_v2", "einsum", "tensordot", "dot", "outer", "kron", "cross"),
)
for _name in _AS_THEY_ARE:
    takes_complex(operator_named(_name))
