"""An optimiser whose gradients are those of all ranks together."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..core.mode import current
from ..core.tensor import Tensor
from ..ops.arguments import ArrayLike
from ..ops.primitives import relabel
from .collectives import average, average_all, broadcast
from .world import world


class DataParallel:
    """Wraps an optimiser, and gives every rank the parameters of rank 0.

    All other attributes and methods are the optimiser's own.
    """

    optimizer: Any

    def __init__(self, optimizer: Any) -> None:
        if not hasattr(optimizer, "param_groups"):
            kind = type(optimizer).__name__
            raise TypeError(
                f"DataParallel wraps the optimiser, not a {kind}: leave the model as is"
            )
        vars(self)["optimizer"] = optimizer
        broadcast(self._parameters())

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "optimizer"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.optimizer, name, value)

    def __repr__(self) -> str:
        return f"DataParallel({self.optimizer!r})"

    def _parameters(self) -> list[Tensor]:
        return [x for group in self.optimizer.param_groups for x in group["params"]]

    def add_param_group(self, group: dict[str, Any]) -> None:
        """Add parameters, with the values of rank 0."""
        self.optimizer.add_param_group(group)
        broadcast(self.optimizer.param_groups[-1]["params"])

    def average_gradients(self, samples: ArrayLike = 1) -> None:
        """Replace each `.grad` by its mean over the ranks, weighted by their `samples`."""
        if (joined := world()) is None:
            return
        parameters = self._parameters()
        used = np.array([x.grad is not None for x in parameters], np.int32)
        if current().trace is None:  # ranks trace at different times, and so cannot exchange then
            used = joined.sum(used)
        gradients = {
            place: ops.zeros_like(x) if x.grad is None else x.grad
            for place, x in enumerate(parameters)
            if used[place]
        }
        for place, mean in zip(gradients, average_all(gradients, samples), strict=True):
            layout = parameters[place].layout
            parameters[place].grad = relabel(mean, layout=layout) if layout else mean

    def step(self, closure: Callable[[], Any] | None = None, *, samples: ArrayLike = 1) -> Any:
        """Average the gradients, and take the optimiser's step.

        Where shards differ in length, give as `samples` the count that this rank's loss is a mean
        of. The loss that a `closure` returns is averaged too, so that L-BFGS's searches agree.
        """
        if closure is None:
            self.average_gradients(samples)
            return self.optimizer.step()

        def joint() -> Tensor:
            loss = closure()
            self.average_gradients(samples)
            return average(loss, samples)

        return self.optimizer.step(joint)
