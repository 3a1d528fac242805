"""One trace of a compiled function, and how a call binds it to arguments and state.

State is updated in its own memory. Values never change for anyone who can see them, so memory
that something else still refers to, such as the tape or a detached copy, is copied first.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from sys import getrefcount
from typing import Any

import numpy as np

from ..backends.steps import Failed
from ..core.dispatch import apply
from ..core.errors import located
from ..core.mode import REQUIRES_GRAD, Level, Mode, current
from ..core.plan import Plan
from ..core.program import Attrs
from ..core.staging import call_program, stage
from ..core.tensor import Tensor, View, as_value
from ..core.trace import Trace
from ..core.value import Symbol, Value, value_of, watched
from ..ops.indexing import copyto
from .guards import Guards

_value, _data, _grad = map(attrgetter, ("_value", "data", "_grad"))
_signature = attrgetter("spec", "mask")

_CLOSED = Trace("jit", Mode())
_CLOSED.close()


def _most_references(items: list[Any]) -> int:
    return max(map(getrefcount, items), default=0)


# What `_most_references` gives for objects that have one owner beside the list.
_ONE_OWNER = _most_references([object()]) + 1


def _double(leaf: Any) -> Tensor:
    """Stands for an argument while tracing, apart from the same tensor if it is closed over too."""
    value = as_value(leaf)
    double = Tensor(value)
    if isinstance(leaf, Tensor):
        double._grad, double._name = leaf._grad, leaf._name
        if value.mask & REQUIRES_GRAD and value.record and value.record.owner:
            double._value = watched(value, REQUIRES_GRAD, weakref.ref(double))
    return double


def _is_plain(holder: Any) -> bool:
    return isinstance(holder, Tensor) and not isinstance(holder, View)


class Entry:
    """`function` takes a tensor for each of the run-time `leaves`, by its place among all leaves."""

    used = 0  # when it last ran

    def __init__(
        self, function: Callable[..., Any], leaves: dict[int, Any], guards: Guards
    ) -> None:
        doubles = {n: _double(leaf) for n, leaf in leaves.items()}
        self.staged = staged = stage("jit", lambda: function(doubles), live=True)
        guards.settle(staged.guards)
        self.guards, self.positions = guards, {id(each): i for i, each in doubles.items()}
        self.doubles = doubles  # kept, so that no other tensor takes their ids
        self.stateful = bool(staged.changes or staged.cleared)
        outer = [(x, value) for kind, x, value in staged.captures if kind == "tensor"]
        self.outer = [tensor for tensor, _ in outer if id(tensor) not in self.positions]
        self.signatures = [_signature(tensor._value) for tensor in self.outer]
        read = [(x, value.spec) for kind, x, value in staged.captures if kind == "gradient"]
        self.gradients_read = [*read, *((tensor, None) for tensor in staged.found_clear)]
        changed = [*staged.written, *staged.graded, *staged.cleared]
        self.changes_arguments = any(id(tensor) in self.positions for tensor in changed)
        # Only constants are kept: a reference to state would force a copy at every step.
        staged.captures = [
            (kind, x, value if kind == "value" else None) for kind, x, value in staged.captures
        ]  # type: ignore[misc]
        for double in doubles.values():
            double._value, double._grad = Value(Symbol(_CLOSED, 0), double.spec), None
        self.direct: _Direct | None = None
        constants_vary = any(value and value.mask & Level.live for *_, value in staged.captures)
        watched_from_outside = any(staged.differentiable) or current().nested or constants_vary
        if not watched_from_outside and not self.changes_arguments and all(staged.in_place):
            self.direct = _Direct(self)

    def stale(self, leaves: Sequence[Any]) -> str | None:
        """What has changed since the trace, if anything."""
        if list(map(_signature, map(_value, self.outer))) != self.signatures:
            return "the shape, dtype or requires_grad of a tensor that it closes over"
        for tensor, spec in self.gradients_read:
            gradient = getattr(self.holder(tensor, leaves), "_grad", None)
            if (None if gradient is None else gradient.spec) is not spec:
                return "whether a tensor has a .grad"
        return self.guards.changed()

    def holder(self, tensor: Tensor, leaves: Sequence[Any]) -> Any:
        """What stands in this call where `tensor` stood in the trace."""
        position = self.positions.get(id(tensor))
        return tensor if position is None else leaves[position]

    def input(self, kind: str, origin: Any, constant: Value, leaves: Sequence[Any]) -> Value:
        if kind == "tensor":
            return as_value(self.holder(origin, leaves))
        if kind == "gradient":
            return as_value(self.holder(origin, leaves)._grad)
        return constant if kind == "value" else value_of(float(origin()))

    def run(self, leaves: Sequence[Any]) -> Any:
        """The call as one operator, which the tape and the transforms see."""
        staged = self.staged
        inputs = [self.input(*capture, leaves) for capture in staged.captures]
        if self.changes_arguments:
            self._refuse_aliases(leaves)
        outputs = apply(call_program, inputs, Attrs({"program": staged.program}))
        # Arrays and views are not simply given a new value: it is written through them.
        holders = {id(x): self.holder(x, leaves) for x in staged.written}
        through = {key: Tensor(as_value(x)) for key, x in holders.items() if not _is_plain(x)}
        result = staged.finish(outputs, lambda x: through.get(id(x), self.holder(x, leaves)))
        for key, tensor in through.items():
            if isinstance(holders[key], (Tensor, np.ndarray)):
                copyto(holders[key], tensor)
        return result

    def _refuse_aliases(self, leaves: Sequence[Any]) -> None:
        tensors = [id(each) for each in (*leaves, *self.outer)]
        for tensor in (*self.staged.written, *self.staged.graded):
            if tensors.count(id(self.holder(tensor, leaves))) > 1:
                message = "the function changes a tensor that reaches it twice: pass it only once"
                raise located(ValueError(message), "jit")


class _Direct:
    """The call as one native function, for when no gradient can be asked of its results."""

    def __init__(self, entry: Entry) -> None:
        self.staged = staged = entry.staged
        program, written = (
            staged.program,
            {id(tensor): i for i, tensor in enumerate(staged.written)},
        )

        def rank(number: int) -> tuple[int, int]:
            kind, origin, _ = staged.captures[number]
            if kind != "tensor":
                return {"gradient": 3, "setting": 4, "value": 5}[kind], 0
            return (
                (0, written[id(origin)])
                if id(origin) in written
                else (2 - (id(origin) not in entry.positions), 0)
            )

        # The inputs go kind by kind, so that a call gathers each kind in one sweep.
        order = sorted(range(len(staged.captures)), key=rank)
        kinds = [[staged.captures[n] for n in order if rank(n)[0] == kind] for kind in range(6)]
        self.read, self.settings = [x for _, x, _ in kinds[1]], [x for _, x, _ in kinds[4]]
        self.arguments = [(entry.positions[id(x)], x.dtype) for _, x, _ in kinds[2]]
        self.gradients = [entry.positions.get(id(x), x) for _, x, _ in kinds[3]]
        self.constants = [value.data for *_, value in kinds[5]]
        # A gradient that is read and written is its own input, as a written tensor is.
        places = {id(x): n for n, (_, x, _) in enumerate(kinds[3], sum(map(len, kinds[:3])))}
        overwrites = {n: n for n in written.values()}
        overwrites |= {n: places.get(id(x)) for n, x in enumerate(staged.graded, len(written))}
        self.plan = Plan(
            replace(program, inputs=tuple(program.inputs[n] for n in order)), overwrites
        )
        self.gradient_specs = self.plan.fresh[len(written) : staged.changes]
        self.gradient_signatures = [(spec, 0) for spec in self.gradient_specs]
        self.result_specs = self.plan.fresh[staged.changes :]
        self.single = staged.leaves == [Tensor] and staged.structure.kind is None

    def _own_state(self) -> list[Any]:
        """The memory of the tensors that the call writes, which nothing else refers to."""
        values = list(map(_value, self.staged.written))
        arrays = list(map(_data, values))
        if _most_references(values) > _ONE_OWNER or _most_references(arrays) > _ONE_OWNER:
            for i, tensor in enumerate(self.staged.written):
                if (
                    _most_references([values[i]]) > _ONE_OWNER + 1
                    or _most_references([arrays[i]]) > _ONE_OWNER + 1
                ):
                    arrays[i] = arrays[i].copy()
                    old = values[i]
                    tensor._value = Value(arrays[i], old.spec, old.mask, old.record, old.index)
        return arrays

    def _own_gradients(self, replaced: list[tuple[Tensor, Tensor | None]]) -> list[Any]:
        """The same for gradients. Each `.grad` that is given new memory is noted in `replaced`."""
        tensors = list(map(_grad, self.staged.graded))
        if set(map(type, tensors)) <= {Tensor} and _most_references(tensors) <= _ONE_OWNER:
            values = list(map(_value, tensors))
            arrays = list(map(_data, values))
            alone = _most_references(values) <= _ONE_OWNER >= _most_references(arrays)
            if alone and list(map(_signature, values)) == self.gradient_signatures:
                return arrays
        arrays = []
        for owner, old, spec in zip(self.staged.graded, tensors, self.gradient_specs, strict=True):
            fits = old is not None and old.spec is spec
            data = (
                old._value.data.copy()
                if fits
                else self.plan.backend.upload(np.zeros(spec.storage, spec.dtype))
            )
            replaced.append((owner, old))
            owner._grad = Tensor(Value(data, spec))
            arrays.append(data)
        return arrays

    def run(self, leaves: Sequence[Any]) -> Any:
        # The state is put in place first, so that the native call is the whole step, and an
        # interrupt finds it either done or not begun.
        replaced: list[tuple[Tensor, Tensor | None]] = []
        staged, plan = self.staged, self.plan
        state = self._own_state() if staged.written else []
        gradients = self._own_gradients(replaced) if staged.graded else []
        arrays = [*state, *map(_data, map(_value, self.read))]
        for position, dtype in self.arguments:
            leaf = leaves[position]
            arrays.append(
                leaf._value.data if isinstance(leaf, Tensor) else np.ascontiguousarray(leaf, dtype)
            )
        for owner in self.gradients:
            arrays.append((leaves[owner] if type(owner) is int else owner)._grad._value.data)
        for setting in self.settings:
            arrays.append(np.array(setting(), float))
        try:
            results = plan.allocate(self.result_specs)
            plan.execute(*arrays, *self.constants, *state, *gradients, *results)
        except (Failed, MemoryError) as failure:
            for owner, old in replaced:
                owner._grad = old
            raise plan.explain(failure) from None
        for tensor in staged.cleared:
            tensor._grad = None
        if self.single:
            return Tensor(Value(results[0], self.result_specs[0]))
        return staged.result(map(Tensor, map(Value, results, self.result_specs)))
