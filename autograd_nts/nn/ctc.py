"""Connectionist temporal classification: the likelihood of labels over all their alignments."""

from __future__ import annotations

from math import inf

import numpy as np

from .. import ops
from ..core.tensor import Tensor, as_tensor
from ..ops.arguments import ArrayLike
from ..ops.checks import in_range
from ..ops.creation import known
from ..ops.network import reduce_loss
from ..ops.network.embedding import checked_labels
from ..ops.network.normalisation import widened
from ..transforms.loops import scan
from .layer import locating

__all__ = ["ctc_loss"]

NEVER = -1e30  # stands for log 0, at which derivatives would be NaN


def _lengths(given: ArrayLike, count: int, most: int, name: str) -> Tensor:
    lengths = as_tensor(given)
    if lengths.size != count or lengths.dtype.kind not in "iu":
        raise ValueError(f"{name} must be {count} integers, not {lengths.spec}")
    message = f"{name} must be from 0 to {most}, not {{}}"
    return in_range(lengths.reshape(count), low=0, high=most + 1, message=message)


def _as_rows(labels: Tensor, target_lengths: ArrayLike) -> Tensor:
    """Targets that lie end to end, as the rows of a matrix."""
    lengths = known(target_lengths, "give the targets as the rows of a matrix").ravel()
    if lengths.sum() != len(labels):
        raise ValueError(f"target_lengths add up to {lengths.sum()}, not to {len(labels)}")
    places = (lengths.cumsum() - lengths)[:, None] + np.arange(lengths.max(initial=0))
    return ops.take(labels, places, mode="clip")


def _shifted(x: Tensor, by: int, fill: float) -> Tensor:
    return ops.pad(x, ((0, 0), (by, 0)), constant_values=fill)[:, :-by]


def _log_likelihoods(
    logs: Tensor, labels: Tensor, frames: Tensor, ends: Tensor, blank: int
) -> Tensor:
    """An alignment moves along the labels with a blank before, between and after them."""
    blanks = ops.full_like(labels, blank)
    states = ops.stack([blanks, labels], -1).reshape(len(labels), 2 * labels.shape[1])
    states = ops.pad(states, ((0, 0), (0, 1)), constant_values=blank)
    may_skip = states != _shifted(states, 2, blank)  # a blank, unless it parts two equal labels
    emissions = ops.maximum(ops.take_along_axis(logs, states[None]), NEVER)
    running = ops.arange(len(logs))[:, None, None] < frames[:, None]

    def step(paths: Tensor, frame: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        skipping = ops.where(may_skip, _shifted(paths, 2, NEVER), NEVER)
        arriving = ops.logaddexp(ops.logaddexp(paths, _shifted(paths, 1, NEVER)), skipping)
        return ops.where(frame[1], arriving + frame[0], paths), None

    numbers = ops.arange(states.shape[1])
    paths = ops.where(numbers == 0, ops.zeros(states.shape, logs.dtype, device=logs.device), NEVER)
    paths, _ = scan(step, paths, (emissions, running))
    last = 2 * ends[:, None]
    return ops.logsumexp(ops.where((numbers == last) | (numbers == last - 1), paths, NEVER), 1)


@locating
def ctc_loss(
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-likelihood of `targets`, (N, S) or end to end, under (T, N, C) `log_probs`.

    The mean first divides each loss by its target's length.
    """
    given, labels = as_tensor(log_probs), as_tensor(targets)
    if given.ndim not in (2, 3) or not 0 <= blank < given.shape[-1]:
        raise ValueError(f"log_probs must be (T, N, C), with C above blank, not {given.shape}")
    logs = widened(given if given.ndim == 3 else given[:, None])
    if labels.ndim == 1:
        labels = _as_rows(labels, target_lengths) if given.ndim == 3 else labels[None]
    if labels.shape[:-1] != logs.shape[1:2]:
        raise ValueError(f"targets of shape {labels.shape} do not fit {logs.shape[1]} sequences")
    frames = _lengths(input_lengths, len(labels), len(logs), "input_lengths")
    ends = _lengths(target_lengths, len(labels), labels.shape[1], "target_lengths")
    labels = ops.where(ops.arange(labels.shape[1]) < ends[:, None], labels, blank)
    labels = checked_labels(labels, logs.shape[-1], "classes")
    found = _log_likelihoods(logs, labels, frames, ends, blank)
    each = ops.where(found < NEVER / 2, 0 if zero_infinity else inf, -found)
    if str(reduction).lower() == "mean":
        each = each / ops.maximum(ends, 1).astype(each.dtype)
    return reduce_loss(each.reshape(given.shape[1:-1]), reduction).astype(
        np.result_type(given.dtype, 1.0)
    )
