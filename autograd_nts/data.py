"""Feeding a data set to a train step."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from .core.errors import located
from .core.tensor import Tensor
from .nn.state import host_generator
from .ops import asarray

__all__ = ["batches"]


class batches:
    """The same rows of each array, a batch at a time. Each loop over it is one epoch.

    A batch is a tuple, unless there is one array. Tensors give tensors, and all else NumPy arrays.
    The order comes from the generator that `nts.seed` seeds. `len` counts an epoch's batches.
    """

    def __init__(
        self, *arrays: Any, batch_size: int, shuffle: bool = True, drop_last: bool = False
    ) -> None:
        self.size, self.shuffle, self.drop_last = operator.index(batch_size), shuffle, drop_last
        if self.size < 1:
            raise located(ValueError(f"batch_size must be 1 or more, not {batch_size}"), "batches")
        self.tables = [*map(_table, arrays)]
        shapes = [each.shape for each in self.tables]
        if len({shape[:1] for shape in shapes}) != 1 or not shapes[0]:
            message = f"give arrays of one length, not the shapes {shapes}"
            raise located(ValueError(message), "batches")

    def __len__(self) -> int:
        whole, rest = divmod(self.tables[0].shape[0], self.size)
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        count = self.tables[0].shape[0]
        order = host_generator().permutation(count) if self.shuffle else np.arange(count)
        for start in range(0, len(self) * self.size, self.size):
            batch = tuple(each[order[start : start + self.size]] for each in self.tables)
            yield batch if len(batch) > 1 else batch[0]


def _table(rows: Any) -> Any:
    """Something that a list of positions can index. A memory map stays on disk."""
    if isinstance(rows, (Tensor, np.ndarray)):
        return rows
    if hasattr(rows, "tocsr"):
        return rows.tocsr()
    if isinstance(rows, (list, tuple)) and rows and isinstance(rows[0], Tensor):
        return asarray(rows)
    return np.asarray(rows)
