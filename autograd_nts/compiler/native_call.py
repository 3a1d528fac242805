"""A call as one native function, for when no gradient can be asked of its results.

State is updated in its own memory. Values never change for anyone who can see them, so memory
that something else still refers to, such as the tape or a detached copy, is copied first.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..backends import backend
from ..core.plan import Plan
from ..core.staging import Staged, in_place_of
from ..core.tensor import Tensor, View
from ..core.trees import LEAF
from ..core.value import Value
from ..ir.steps import Failed
from ..runtime.interrupts import uninterrupted
from ..runtime.memory import own_gradients, own_memory

NewGradients = list[tuple[Tensor, Tensor | None]]


def is_plain(holder: Any) -> bool:
    """Whether giving it a new value is all that it takes to change it."""
    return isinstance(holder, Tensor) and (type(holder) is not View or holder._base is None)


class _Setting:
    """A Python number that is read at each call, and its array for as long as it stays the same."""

    def __init__(self, getter: Callable[[], Any]) -> None:
        self.getter = getter
        self.latest: tuple[Any, Any] = ..., None

    def read(self) -> np.ndarray:
        number, (latest, array) = self.getter(), self.latest
        if number is not latest:
            array = np.array(float(number))
            self.latest = (number if isinstance(number, (int, float)) else ...), array
        return array


def _writable(tensors: Sequence[Tensor]) -> list[Any]:
    """The memory of tensors that are about to be written, which nothing else refers to."""
    for tensor in () if own_memory(tensors) else tensors:
        if not own_memory([tensor]):
            tensor._value = in_place_of(
                tensor._value, Value(tensor._value.data.copy(), tensor.spec)
            )
    return [tensor._value.data for tensor in tensors]


class NativeCall:
    """Binds a call's arrays to the plan. They go kind by kind, so that each takes one sweep."""

    @staticmethod
    def serves(staged: Staged) -> bool:
        """Whether nothing is differentiable, and all new state fits the memory of the old."""
        before = {(kind, id(x)): value.spec for kind, x, value in staged.captures}
        specs = zip(_state(staged), staged.program.specs_of(staged.program.outputs), strict=False)
        fits = all(before.get(key, spec) is spec for key, spec in specs)
        return fits and all(staged.in_place) and not (any(staged.differentiable) or staged.flagged)

    def __init__(self, staged: Staged, positions: Mapping[int, int]) -> None:
        """`positions` has the place among the leaves of each argument, by its `id`."""
        captures = staged.captures
        kinds: dict[str, list[int]] = {
            kind: [] for kind in ("written", "argument", "tensor", "gradient", "setting", "value")
        }
        numbers = {(kind, id(x)): n for n, (kind, x, _) in enumerate(captures)}
        kinds["written"] = [numbers["tensor", id(x)] for x in staged.written]
        written = set(kinds["written"])
        for n, (kind, x, _) in enumerate(captures):
            if n not in written:
                kinds["argument" if kind == "tensor" and id(x) in positions else kind].append(n)
        origins = {kind: [captures[n][1] for n in each] for kind, each in kinds.items()}
        self.arguments = [(positions[id(x)], x.dtype) for x in origins["argument"]]
        self.tensors, self.settings = origins["tensor"], [*map(_Setting, origins["setting"])]
        self.gradients: list[Any] = [positions.get(id(x), x) for x in origins["gradient"]]
        self.constants = [captures[n][2].data for n in kinds["value"]]

        order = [n for each in kinds.values() for n in each]
        places = {n: place for place, n in enumerate(order)}
        overwrites = {i: places.get(numbers.get(key, -1)) for i, key in enumerate(_state(staged))}
        inputs = tuple(staged.program.inputs[n] for n in order)
        self.plan = plan = Plan(replace(staged.program, inputs=inputs), overwrites)
        self.gradient_specs = plan.fresh[len(written) : staged.changes]
        self.result_specs = plan.fresh[staged.changes :]
        self.results = plan.allocators[staged.changes :]
        self.stateful = bool(staged.changes or staged.cleared or staged.afterwards)
        self.only_tensors = all(leaf is Tensor for leaf in staged.leaves)
        self.single = self.only_tensors and staged.structure is LEAF
        one_call = plan.backend is backend("cpu") and not staged.afterwards
        self.atomic = one_call or not self.stateful  # whether Ctrl-C cannot split its changes

    def _add_gradients(
        self, owners: Sequence[Tensor], arrays: list[Any], new: NewGradients
    ) -> None:
        """`_writable` for gradients. Each `.grad` that needs a new tensor is added to `new`."""
        owner: Any
        for owner, spec in zip(owners, self.gradient_specs):  # noqa: B905  (keywords are slow)
            adds = owner._grad is not None and owner._grad.spec is spec  # the step may add to it
            plain = adds and type(owner._grad) is Tensor and not owner._grad._value.mask
            if plain and own_gradients([owner]):
                arrays.append(owner._grad._value.data)
                continue
            place = slice(len(arrays), len(arrays) + 1)
            data = owner._grad._value.data.copy() if adds else self.plan.allocate(place)[0]
            new.append((owner, Tensor(Value(data, spec))))
            arrays.append(data)

    def run(self, leaves: Sequence[Any], staged: Staged) -> Any:
        """The call. `staged` names the tensors that it changes."""
        new: NewGradients = []
        arrays, state = [], []
        if self.stateful:
            state = _writable(staged.written)
            arrays += state
            self._add_gradients(staged.graded, state, new)
            for owner in staged.cleared:
                if owner._grad is not None:
                    new.append((owner, None))
        for position, dtype in self.arguments:
            leaf = leaves[position]
            is_tensor = isinstance(leaf, Tensor)
            arrays.append(leaf._value.data if is_tensor else np.ascontiguousarray(leaf, dtype))
        for tensor in self.tensors:
            arrays.append(tensor._value.data)
        for where in self.gradients:
            arrays.append((leaves[where] if type(where) is int else where)._grad._value.data)
        for setting in self.settings:
            arrays.append(setting.read())
        results = []
        try:
            for allocate in self.results:
                results.append(allocate())
            if self.atomic and not new:
                self.plan.execute(*arrays, *self.constants, *state, *results)
            else:
                with uninterrupted():
                    self.plan.execute(*arrays, *self.constants, *state, *results)
                    for owner, gradient in new:
                        owner._grad = gradient
                    for action in staged.afterwards:
                        action()
        except (Failed, MemoryError) as failure:
            raise self.plan.explain(failure) from None
        if self.single:
            return Tensor(Value(results[0], self.result_specs[0]))
        tensors = map(Tensor, map(Value, results, self.result_specs))
        return staged.structure.build(tensors) if self.only_tensors else staged.result(tensors)


def _state(staged: Staged) -> list[tuple[str, int]]:
    """The kind and the tensor's `id` of each output that is state."""
    return [
        *(("tensor", id(x)) for x in staged.written),
        *(("gradient", id(x)) for x in staged.graded),
    ]
