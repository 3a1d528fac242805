"""What all ranks do together, on tensors."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any

import numpy as np

from .. import ops
from ..core.errors import located
from ..core.mode import no_grad
from ..core.operator import operator_named
from ..core.tensor import Tensor, as_tensor
from ..ir.nodes import Builder, Node
from ..ir.pairs import as_complex, as_real
from ..names.opcodes import OpCode
from ..ops.arguments import ArrayLike
from ..ops.complex.parts import paired, parts
from ..ops.declaration import declare
from .world import rank, size, world


def _sum_on_host(detail: str, array: np.ndarray) -> tuple[np.ndarray]:
    return (joined.sum(array, detail) if (joined := world()) else array,)


@declare(
    "c_allreduce_sum",
    OpCode.FUNC_ALLREDUCE,
    primitive=True,
    batch=lambda x, detail: operator_named("c_allreduce_sum")(x, detail=detail),
    differentiable=False,
    collective=True,
    complex=True,
)
def sum_over_ranks(builder: Builder, x: Node, detail: str) -> Node:
    """The sum of every rank's `x`. `detail` describes it, and must be equal on all ranks."""
    pairs = as_real(x)
    (total,) = builder.host(partial(_sum_on_host, detail), [pairs], (pairs.shape, pairs.dtype))
    return total if pairs is x else as_complex(total)


@declare(
    "c_allreduce_mean",
    OpCode.FUNC_ALLREDUCE,
    results=lambda places: len(places),
    differentiable=False,
    collective=True,
    complex=True,
)
def _mean_over_ranks(samples: Tensor, *tensors: Tensor, places: tuple[int, ...]) -> list[Tensor]:
    if any(x.spec.complex for x in tensors):
        reals = (ops.stack(parts(x)) if x.spec.complex else x for x in tensors)
        pairs = zip(tensors, _mean_over_ranks(samples, *reals, places=places), strict=True)
        return [paired(*mean) if x.spec.complex else mean for x, mean in pairs]
    dtypes = [x.dtype if x.spec.floating else np.dtype(float) for x in tensors]
    wide = np.result_type(np.float32, *dtypes)
    weight = ops.reshape(ops.astype(samples, wide), 1)
    # A mean over no samples is NaN, and must count for nothing.
    parts = [ops.where(weight == 0, 0, ops.astype(ops.flatten(x), wide) * weight) for x in tensors]
    detail = str([(place, x.shape) for place, x in zip(places, tensors, strict=True)])
    total = sum_over_ranks(ops.concatenate([*parts, weight]), detail=detail)
    count = ops.where(total[-1] == 0, 1, total[-1])
    spans = pairwise(accumulate((x.size for x in tensors), initial=0))
    return [
        ops.astype(ops.reshape(total[start:end] / count, x.shape), dtype)
        for x, dtype, (start, end) in zip(tensors, dtypes, spans, strict=True)
    ]


def average_all(tensors: Mapping[int, Tensor], samples: ArrayLike) -> Sequence[Tensor]:
    """Weighted means over the ranks, in one buffer. All ranks must give the same keys."""
    if isinstance(samples, Real) and not 0 <= float(samples) < np.inf:
        raise located(ValueError(f"samples must be a count, not {samples}"))
    if not tensors:
        return []
    return _mean_over_ranks(samples, *tensors.values(), places=tuple(tensors))


def average(x: ArrayLike, samples: ArrayLike = 1) -> Tensor:
    """The mean of every rank's `x`, weighted by its `samples`. It is a constant to gradients."""
    return average_all({0: as_tensor(x)}, samples)[0]


def broadcast(tensors: Tensor | Iterable[Tensor], root: int = 0) -> None:
    """Overwrite tensors with those of the rank `root`. Call it outside compiled functions."""
    if not 0 <= operator.index(root) < size():
        raise located(ValueError(f"there is no rank {root} among {size()}"), "broadcast")
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if strays := [type(x).__name__ for x in listed if not isinstance(x, Tensor)]:
        raise located(TypeError(f"only tensors can be overwritten, not {strays[0]}"), "broadcast")
    if joined := world():
        with no_grad():
            for x, array in [(x, joined.broadcast(x.numpy(), root)) for x in listed]:
                x[...] = array


def shard(*arrays: Any) -> Any:
    """This rank's rows of a batch that all ranks hold; a tuple if there are several arrays.

    The shards' lengths differ by one at most. With fewer rows than ranks, some are empty.
    """
    if len(lengths := {len(each) for each in arrays}) != 1:
        message = f"give arrays of one length, not of the lengths {[len(x) for x in arrays]}"
        raise located(ValueError(message), "shard")
    rows, spare = divmod(lengths.pop(), size())
    start, end = (n * rows + min(n, spare) for n in (rank(), rank() + 1))
    shards = tuple(each[start:end] for each in arrays)
    return shards if len(shards) > 1 else shards[0]
