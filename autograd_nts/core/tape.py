"""The backward pass: walk the records from results to inputs, applying each operator's gradient."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from ..ir.spec import Spec
from ..ir.zeros import Care
from ..kernels.registry import any_customised
from ..runtime.memory import is_spare
from .boundaries import SEED, SETTLE
from .dispatch import Values, apply
from .eager import Prepared, has_users_gradient, prepared
from .errors import Source, located
from .expansion import as_results, expand, explaining
from .hearing import aloud, ears, unheard
from .instruments import unobserved
from .levels import Level
from .mode import current, entering
from .opdef import DECLARED, OpDef
from .program import Attrs
from .tensor import Tensor, as_value
from .value import Hook, Record, Symbol, Value, hollowed

FEW = 16  # differentiable inputs; totals for more would come in too many patterns to compile each
Cotangents = dict[Record, list[Any]]  # for each result of a record: a value, or `None` for zero


def history(values: Iterable[Value], levels: int, since: int = 0) -> list[Record]:
    """The records, oldest first, through which `values` depend on `levels`."""
    found = {value.record for value in values if value.record and value.mask & levels}
    pending = list(found)
    while pending:
        for value in pending.pop().inputs:
            if value is not None and value.mask & levels:
                record = value.record
                if record and record not in found and record.serial >= since:
                    found.add(record)
                    pending.append(record)
    return sorted(found, key=attrgetter("serial"))


def fit(gradient: Value, spec: Spec) -> Value:
    """`gradient` in the shape, dtype and layout of `spec`. Here alone is broadcasting undone."""
    own = gradient.spec
    if own.shape != spec.shape:
        (gradient,) = apply(DECLARED["sum_to"], [gradient], Attrs({"shape": spec.shape}))
    if own.dtype != spec.dtype:
        (gradient,) = apply(DECLARED["cast"], [gradient], Attrs({"dtype": spec.dtype.name}))
    if gradient.spec.layout != spec.layout:
        (gradient,) = apply(DECLARED["relabel"], [gradient], Attrs({"layout": spec.layout}))
    return gradient


def by_rule(operator: OpDef, args: Sequence[Any], attrs: Mapping[str, Any], rule: Any) -> Any:
    """The gradients that `rule` gives, fitted. `args` are inputs, then cotangents."""
    count = operator.gradient.counts(len(args), attrs)[-2]
    if not operator.differentiable or all(each is None for each in args[count:]):
        return (None,) * count
    gradients = as_results(rule(*args, **attrs))
    gradients += [None] * (count - len(gradients))  # a rule may leave out trailing integer inputs
    return tuple(
        Tensor(fit(gradient, x.spec)) if gradient and x is not None and x.spec.floating else None
        for x, gradient in zip(args[:count], gradients, strict=True)
    )


def converted(name: str, x: Value, *more: Value) -> Value:
    """A derivative as an operator at a boundary stores it. No level sees that operator."""
    with entering(paused=-1):
        (new,) = apply(DECLARED[name], (x, *more))
    twin = x.without(0)
    twin.data = new.data
    return twin


def at_boundary(name: str, x: Value) -> Value:
    """`converted`, unless a trace is being made: its boundaries are found before it runs."""
    return converted(name, x) if current().trace is None else x


def _inline_gradient(record: Any, cotangents: Values) -> Values:
    tensors = [value and Tensor(value) for value in (*record.inputs, *cotangents)]
    return as_results(aloud(by_rule, record.operator, tensors, record.attrs, record.operator.rule))


def _hooked(function: Callable[[Tensor], Tensor], cotangents: Values) -> Values:
    return [x and fit(as_value(aloud(function, Tensor(x))), x.spec) for x in cotangents]


def _released(record: Any) -> Exception:
    message = "an earlier pass released its saved values: give that one retain_graph=True"
    specs = [value and value.spec for value in record.inputs]
    return located(RuntimeError(message), record.operator.title(specs, record.attrs or {}))


class _Pass:
    """One backward pass. `cotangents` has the totals so far."""

    def __init__(self) -> None:
        self.cotangents: Cotangents = {}
        mode = current()
        # The levels that differentiate this pass in turn. A trace sees everything.
        self.traced, self.watching = mode.trace is not None, Level.live & ~mode.paused
        self.care = mode.care
        self.results: dict[Record, list[Any]] = {}  # that have been computed again

    def refilled(self, value: Value) -> Value:
        """A value that the tape kept only the shape of, for a user's kernel that came later."""
        pending, needed = list[Any]([value]), set()
        while pending:
            x = pending.pop()
            if x and x.spec.hollow and x.record not in needed and x.record not in self.results:
                needed.add(x.record)
                pending += x.record.inputs
        record: Any
        with entering(paused=-1):
            for record in sorted(needed, key=attrgetter("serial")):
                if record.released and record.heavy:
                    raise _released(record)
                inputs = [x and self.whole(x) for x in record.inputs]
                self.results[record] = apply(record.operator, inputs, record.attrs)
        return self.whole(value)

    def whole(self, value: Any) -> Value:
        if not value.spec.hollow:
            return value
        again = self.results[value.record][value.index]
        return Value(again.data, again.spec, value.mask, value.record, value.index)

    def hook(self, hooks: Iterable[Hook], given: list[Any]) -> None:
        """Let the user's hooks see, and replace, a record's cotangents."""
        for result, function, _ in hooks:
            if function and given[result]:
                with entering(in_rule=True):
                    (given[result],) = self.by_users_code(
                        partial(_hooked, function), [given[result]]
                    )

    def send(self, value: Any, gradient: Value, source: Source | None = None) -> None:
        record, index = value.record, value.index
        if gradient.spec is not record.specs[index]:
            gradient = fit(gradient, record.specs[index])
        slots = self.cotangents.setdefault(record, [None] * len(record.specs))
        if slots[index] is not None:
            add = DECLARED["elementwise_add"]
            (gradient,) = apply(add, (slots[index], gradient), cause=record, source=source)
        slots[index] = gradient

    def step(self, record: Any, given: list[Any], wanted: tuple[bool, ...]) -> None:
        """Send a record's cotangents on to its inputs, with operators that others can see."""
        operator, attrs, inputs = record.operator, record.attrs, record.inputs
        by_user = operator and any_customised() and has_users_gradient(operator.forward)
        if operator and any_customised() and any(x and x.spec.hollow for x in inputs):
            specs = tuple([x and x.spec for x in (*inputs, *given)])
            if by_user or expand(operator.gradient, attrs, specs).customised:
                inputs = tuple([x and self.refilled(x) for x in inputs])
        found: Values
        if operator is None:
            found = given
        elif operator.inline:
            with explaining(operator, attrs, (), record.source), entering(in_rule=True):
                found = self.by_users_code(partial(_inline_gradient, record), given)
        else:

            def pull(cotangents: Values) -> Values:
                args = (*inputs, *cotangents)
                return apply(operator.gradient, args, attrs, wanted, record, record.source)

            found = self.by_users_code(pull, given) if by_user else pull(given)
        for value, is_wanted, gradient in zip(inputs, wanted, found, strict=False):
            if is_wanted and gradient is not None:
                self.send(value, gradient, record.source)

    def by_users_code(self, rule: Callable[[Values], Values], given: Values) -> Values:
        """The gradients from a rule that runs as Python, and knows nothing of the kinds of zero.

        Those that are structural show when it runs again, with NaN for every other cotangent.
        """
        if self.traced or self.care is Care.PLAIN:
            return rule(given)
        found = rule([x and converted(SETTLE, x) for x in given])
        if self.care is not Care.EXACT:
            return [x and converted(SETTLE, x) for x in found]
        with unobserved():
            with entering(paused=-1):
                probes = rule([x and converted("probe_derivative", x) for x in given])
            pairs = zip(found, probes, strict=True)
            return [x and converted("probed_derivative", x, probe or x) for x, probe in pairs]

    def quick_step(self, record: Any, given: list[Any], wanted: tuple[bool, ...]) -> bool:
        """The same, unless something watches the pass. Tells whether it ran.

        One kernel computes the gradients and adds each to its total. That saves a pass over memory,
        and in place it lets the gradient of a part cost only as much as the part.
        """
        operator, inputs, cotangents = record.operator, record.inputs, self.cotangents
        arrays, key = [], [operator.gradient, record.attrs.key, wanted, None, self.care]
        if operator.touches_part and wanted[0]:
            key[3] = self._donated(record, given)
        totals: list[Any] = [None] * len(inputs)
        seen: list[Record] = []
        for i, is_wanted in enumerate(wanted):
            if is_wanted:
                if (origin := inputs[i].record) in seen or len(seen) > FEW:
                    return False  # in `x * x` two gradients go to one total
                seen.append(origin)
                if origin in cotangents:
                    totals[i] = cotangents[origin][inputs[i].index]
        for value in (*inputs, *given, *totals):
            if value is None:
                key.append(None)
            elif type(value.data) is Symbol or value.mask & self.watching:
                return False
            else:
                arrays.append(value.data)
                key.append(value.spec)
        ready = prepared.get(signature := tuple(key)) or _prepare(signature, record)
        if ready.plan is None:
            return False
        if ready.fresh:
            ready.run(arrays)
        for i, pick, spec in ready.present:
            origin = inputs[i].record
            if origin not in cotangents:
                cotangents[origin] = [None] * len(origin.specs)
            cotangents[origin][inputs[i].index] = Value(arrays[pick], spec)
        return True

    def _donated(self, record: Any, given: list[Any]) -> int | None:
        """The place of the cotangent, or of the total, that the first gradient may overwrite."""
        whole = record.inputs[0]
        slots = self.cotangents.get(whole.record)
        if slots and slots[whole.index]:
            spare = record.operator.touches_part == "reads" and is_spare(slots, whole.index)
            return len(record.inputs) + 1 if spare else None
        spare = record.operator.touches_part == "writes" and is_spare(given, 0)
        return len(record.inputs) if spare else None


def _prepare(key: tuple[Any, ...], record: Any) -> Prepared:
    operator, _, wanted, donated, care, *specs = key
    operands, totals = tuple(specs[: -len(wanted)]), tuple(specs[-len(wanted) :])
    ready = Prepared(operator, record.attrs, wanted, donated, operands, record.source, totals, care)
    return prepared.keep(key, ready)


Seeds = Sequence[tuple[Value, Value]]
Steps = Sequence[tuple[Record, tuple[bool, ...]]]  # each record, and the gradients that are wanted


def walk_back(seeds: Seeds, steps: Steps, ends: set[Record]) -> Cotangents:
    walk = _Pass()
    for result, seed in seeds:
        walk.send(result, seed)
    cotangents, eager = walk.cotangents, not walk.traced
    for record, wanted in reversed(steps):
        if (given := cotangents.pop(record, None)) is None:
            continue
        if record.hooks:
            walk.hook(record.hooks, given)
        if record in ends:
            cotangents[record] = list(given)
        operator = record.operator
        if operator and record.released:
            raise _released(record)
        plain = eager and operator and not operator.inline
        if not (plain and walk.quick_step(record, given, wanted)):
            walk.step(record, given, wanted)
    for record, given in cotangents.items():
        if record.hooks and all(record is not each for each, _ in steps):
            walk.hook(record.hooks, given)
        if record.owner and (leaf := record.owner()) is not None and leaf._hooks:
            walk.hook([Hook(0, function) for function in leaf._hooks], given)
    return cotangents


def _walk_with(care: Care, seeds: Seeds, steps: Steps, ends: set[Record]) -> Cotangents:
    with entering(care=care):
        if care is Care.PLAIN:
            return walk_back(seeds, steps, ends)
        found = walk_back([(y, converted(SEED, seed)) for y, seed in seeds], steps, ends)
    return {key: [x and converted(SETTLE, x) for x in slots] for key, slots in found.items()}


def _has_nan(values: Sequence[Value]) -> bool:
    with entering(paused=-1), unobserved():
        groups = (values[start : start + FEW] for start in range(0, len(values), FEW))
        return any(apply(DECLARED["any_nan"], group)[0].array() for group in groups)


def pull_back(
    seeds: Seeds,
    records: Sequence[Record],
    targets: Iterable[Record],
    levels: int,
    release: bool = False,
    whole: bool = True,
) -> Cotangents:
    """The cotangents at `targets`, given pairs of a result and its cotangent, and their history.

    Unless the pass is `whole`, it is part of a rule: it takes derivatives, and gives such.
    """
    if ears.open:
        return unheard(pull_back, seeds, records, targets, levels, release, whole)
    ends = set(targets)
    useful, steps = set(ends), []
    for record in records:
        flags = []
        for x in record.inputs:
            flags.append(x is not None and x.record in useful and x.mask & levels != 0)
        if True in flags:
            useful.add(record)
            steps.append((record, tuple(flags)))
    seeds = [(y, seed) for y, seed in seeds if y.record in useful and y.mask & levels]
    mode = current()
    if mode.trace is not None or not whole:
        cotangents = walk_back(seeds, steps, ends)
    else:
        # Levels that differentiate this pass will need the kinds of its zeros.
        watched = any((y.mask | seed.mask) & Level.live & ~mode.paused for y, seed in seeds)
        care = Care.EXACT if mode.care is Care.EXACT else Care.SIGNED if watched else Care.PLAIN
        cotangents = _walk_with(care, seeds, steps, ends)
        if care is not Care.EXACT and _has_nan(
            [x for slots in cotangents.values() for x in slots if x]
        ):
            cotangents = _walk_with(Care.EXACT, seeds, steps, ends)
    if release:  # last, so that a pass that fails can be made again
        for record, _ in steps:
            record.released = record.operator is not None
            if record.heavy:
                record.inputs = hollowed(record.inputs)
    return cotangents


def gradients_at(
    seeds: Seeds,
    inputs: Sequence[Value],
    levels: int,
    release: bool = False,
    whole: bool = True,
) -> list[Value | None]:
    """The cotangent of each of `inputs`, or `None` where it is zero."""
    if ears.open:
        return unheard(gradients_at, seeds, inputs, levels, release, whole)
    targets = [value.record for value in inputs if value.record]
    since = min((record.serial for record in targets), default=0)
    records = history((result for result, _ in seeds), levels, since)
    found = pull_back(seeds, records, targets, levels, release, whole)
    return [found[x.record][x.index] if x.record in found else None for x in inputs]
