"""Batches of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import ops
from ...core.mode import current
from ...core.tensor import Tensor, as_tensor
from ...ops.arguments import ArrayLike
from ...ops.checks import in_range, require
from ...ops.creation import known
from ..layer import locating, one_of

__all__ = [
    "PackedSequence", "invert_permutation", "pack_padded_sequence", "pack_sequence",
    "pad_packed_sequence", "pad_sequence", "unpack_sequence", "unpad_sequence",
]  # fmt: skip


def invert_permutation(permutation: ArrayLike) -> Tensor | None:
    """The indices that undo these."""
    return None if permutation is None else ops.argsort(permutation)


def within(lengths: Tensor, padded: Tensor) -> Tensor:
    """Which elements of a (time, batch, ...) tensor are not padding."""
    mask = ops.arange(len(padded))[:, None] < lengths
    return mask.reshape(*mask.shape, *[1] * (padded.ndim - 2))


@dataclass(init=False, eq=False)
class PackedSequence:
    """Sequences with their lengths. Recurrent layers take one, and stop at each sequence's end.

    It is kept padded, so that a compiled step serves any lengths. `data` and `batch_sizes` are
    worked out on request, and under `jit` need lengths that are constants.
    """

    padded: Tensor  # (time, batch, ...), in the batch's first order, with zeros as padding
    lengths: Tensor
    sorted_indices: Tensor | None

    def __init__(
        self,
        data: ArrayLike,
        batch_sizes: ArrayLike = None,
        sorted_indices: ArrayLike = None,
        unsorted_indices: ArrayLike = None,
    ) -> None:
        sizes, data = known(batch_sizes, "use pack_padded_sequence"), as_tensor(data)
        present = np.arange(sizes[0]) < sizes[:, None]
        padded = ops.zeros((*present.shape, *data.shape[1:]), data.dtype, device=data.device)
        padded[present.nonzero()] = data
        order = invert_permutation(sorted_indices) if unsorted_indices is None else unsorted_indices
        order = slice(None) if order is None else order
        self.padded, self.lengths = padded[:, order], as_tensor(present.sum(0))[order]
        self.sorted_indices = None if sorted_indices is None else as_tensor(sorted_indices)

    @classmethod
    def _of(cls, padded: Tensor, lengths: Tensor, sorted_indices: Tensor | None) -> PackedSequence:
        packed = object.__new__(cls)
        packed.padded = ops.where(within(lengths, padded), padded, padded.dtype.type(0))
        packed.lengths, packed.sorted_indices = lengths, sorted_indices
        return packed

    def _present(self) -> tuple[np.ndarray, np.ndarray]:
        """The order of the sequences, longest first, and which of them each time has."""
        lengths = known(self.lengths, "give the lengths as a list, or use pad_packed_sequence")
        traced = self.sorted_indices is None or current().trace is not None
        order = np.argsort(-lengths, kind="stable") if traced else self.sorted_indices.numpy()  # type: ignore[union-attr]
        return order, np.arange(lengths.max())[:, None] < lengths[order]

    @property
    def data(self) -> Tensor:
        """The first element of each sequence, then the second of each, and so on."""
        order, present = self._present()
        times, ranks = present.nonzero()
        return self.padded[times, order[ranks]]

    @property
    def batch_sizes(self) -> Tensor:
        """How many sequences have an element at each time."""
        return as_tensor(self._present()[1].sum(1))

    @property
    def unsorted_indices(self) -> Tensor | None:
        return invert_permutation(self.sorted_indices)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.batch_sizes, self.sorted_indices, self.unsorted_indices))

    def __getitem__(self, index: int) -> Any:
        return tuple(self)[index]

    def _replace(self, *, data: ArrayLike) -> PackedSequence:
        return PackedSequence(data, self.batch_sizes, self.sorted_indices)

    def to(self, device: str) -> PackedSequence:
        return self._of(self.padded.to(device), self.lengths, self.sorted_indices)


@locating
def pack_padded_sequence(
    input: ArrayLike, lengths: ArrayLike, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """A (time, batch, ...) tensor with the length of each sequence, longest first by default."""
    x, lengths = as_tensor(input), as_tensor(lengths)
    x = x.swapaxes(0, 1) if batch_first else x
    if x.ndim < 2 or lengths.shape != x.shape[1:2] or not lengths.size:
        raise ValueError(f"shape {np.shape(input)} needs a length for each sequence")
    message = f"a length must be from 1 to {len(x)}, not {{}}"
    checked = in_range(lengths.astype(int), low=1, high=len(x) + 1, message=message)
    if enforce_sorted:
        message = "the lengths must not rise: sort the batch, or pass enforce_sorted=False"
        checked = require(checked, checked[:-1] >= checked[1:], message=message)
    x = x if current().trace else x[: int(checked.max())]
    order = None if enforce_sorted else ops.argsort(-checked, kind="stable")
    packed = PackedSequence._of(x, checked, order)
    packed.lengths = lengths if lengths.dtype == np.int64 else checked  # a constant stays known
    return packed


@locating
def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The padded sequences, and their lengths. With traced lengths, give `total_length`."""
    x, lengths = sequence.padded, sequence.lengths
    if total_length is None:
        total_length = int(known(lengths, "give total_length").max())
    elif total_length < len(x):
        message = f"a sequence is longer than total_length, {total_length}"
        lengths = require(lengths, lengths <= total_length, message=message)
    x = ops.pad(x[:total_length], {0: (0, max(total_length - len(x), 0))})
    x = ops.where(within(lengths, x), x, x.dtype.type(padding_value))
    return x.swapaxes(0, 1) if batch_first else x, lengths


@locating
def pad_sequence(
    sequences: Sequence[ArrayLike],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Tensors that differ only in their first axis, as one of (time, batch, ...)."""
    parts, side = (
        [*map(as_tensor, sequences)],
        one_of(padding_side, ("right", "left"), "padding_side"),
    )
    if not parts or len({x.shape[1:] for x in parts}) > 1:
        raise ValueError(f"only the first axes may differ, in {[x.shape for x in parts]}")
    # One join and one gather, whatever the number of sequences.
    lengths, joined = np.array([*map(len, parts)]), ops.concatenate(parts)
    times = np.arange(lengths.max())[:, None] - (lengths.max() - lengths) * (side == "left")
    rows = np.where((times >= 0) & (times < lengths), lengths.cumsum() - lengths + times, -1)
    joined = ops.pad(joined, {0: (0, 1)}, constant_values=padding_value)
    return joined[rows.T if batch_first else rows]


def unpad_sequence(
    padded_sequences: ArrayLike, lengths: ArrayLike, batch_first: bool = False
) -> list[Tensor]:
    """The inverse of `pad_sequence`."""
    rows = ops.unstack(padded_sequences, axis=int(not batch_first))
    stops = known(lengths, "give the lengths as a list").tolist()
    return [row[:stop] for row, stop in zip(rows, stops, strict=True)]


def pack_sequence(sequences: Sequence[ArrayLike], enforce_sorted: bool = True) -> PackedSequence:
    """`pad_sequence`, and then `pack_padded_sequence`."""
    lengths = np.array([*map(len, sequences)])
    return pack_padded_sequence(pad_sequence(sequences), lengths, False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The inverse of `pack_sequence`."""
    return unpad_sequence(packed_sequences.padded, packed_sequences.lengths)
