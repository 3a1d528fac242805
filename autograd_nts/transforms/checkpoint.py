"""`checkpoint`: trade a second forward computation for the memory of the first."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from ..core.derive import transposed
from ..core.dispatch import apply
from ..core.lending import Lent
from ..core.mode import current
from ..core.program import Attrs, Program
from ..core.staging import count_outputs, run_program, stage
from ..core.tensor import Tensor
from ..names.opcodes import OpCode
from ..ops.declaration import declare
from ..ops.primitives import barrier
from .vmap import array_as_tensor


def _recompute(*args: Tensor | None, program: Program) -> Any:
    inputs, cotangents = args[: len(program.inputs)], args[len(program.inputs) :]
    return transposed(partial(run_program, program=program), [*map(barrier, inputs)], cotangents)


_checkpoint = declare(
    "checkpoint",
    OpCode.FUNC_CHECKPOINT,
    body=run_program,
    rule=_recompute,
    results=count_outputs,
    complex=True,
)


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, saving only its inputs for the backward pass, which computes the rest again.

    Its Python runs once, and may read values. Its random draws are repeated exactly, and its
    changes to state are made once.
    """

    @wraps(f, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        lent = Lent((args, kwargs), array_as_tensor)

        def traced() -> Any:
            current().trace.keeps = True  # type: ignore[union-attr]
            return f(*lent.copy[0], **lent.copy[1])

        staged = stage("checkpoint", traced, once=True)
        result = staged.finish(
            apply(_checkpoint, staged.captured, Attrs({"program": staged.program}))
        )
        lent.give_back()
        return result

    return checkpointed
