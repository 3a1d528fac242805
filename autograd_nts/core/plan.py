"""Compiles a program, or a single operator, into a function from arrays to arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from math import prod
from typing import Any

from ..backends import backend
from ..ir.nodes import Builder, Node
from ..ir.scalars import Unrolled
from ..ir.spec import Spec, common_device
from ..ir.steps import Check, Failed, Schedule, Unsettled
from ..ir.zeros import Care, Role
from ..lowering.layouts import storage_of
from ..lowering.schedule import schedule
from ..lowering.unrolling import unrolled
from ..runtime.threads import get_num_threads
from .errors import Source, located
from .expansion import Specs, Wanted, expand, explained
from .instruments import connect
from .lower import Lowering, Outgrown
from .opdef import OpDef
from .program import NO_ATTRS, Attrs, Instruction, Program

MOST_SKIPS = 128  # runs that go straight to the careful plan, when several in a row needed it


class _Retrying:
    """Runs a plan, and if that fails, another that may not. A failed run has changed nothing."""

    def __init__(
        self, native: Callable[..., object], rebuild: Callable[..., Plan], care: Care | None
    ) -> None:
        """`care` is that of the plan to try when a NaN comes up, if there is one."""
        self.first, self.rebuild, self.care = native, rebuild, care
        self.skips = self.patience = 0
        self.careful: Plan | None = None
        self.roomy: Plan | None = None

    def after(self, failure: Failed) -> Plan:
        """The plan to try next."""
        if isinstance(failure.error, Outgrown):
            self.roomy = self.rebuild(tape_rows=2 ** int(str(failure.error)).bit_length())
            self.first = self.roomy.native
            return self.roomy
        if self.care is None or self.roomy or isinstance(failure.error, IndexError):
            raise failure
        self.careful = self.careful or self.rebuild(care=self.care)  # a NaN may trip other checks
        self.skips, self.patience = self.patience, min(2 * self.patience + 1, MOST_SKIPS)
        return self.careful

    def run(self, *arrays: Any) -> None:
        if self.careful and self.skips > 0:
            self.skips -= 1
            plan = self.careful
        else:
            try:
                self.first(*arrays)
                self.patience = 0
                return
            except Failed as failure:
                plan = self.after(failure)
        plan.native(*arrays)


def _repeats_collective(program: Program) -> bool:
    """Whether an alarm could come after the processes have met: one alone must not run again."""
    met = False
    for operator, attrs, *_ in program.instructions:
        if operator and met and operator.differentiates(attrs):
            return True
        met = met or bool(operator and operator.collective)
    return False


class Plan:
    """A program's machine code. Inputs and outputs that are `None` have no array.

    `overwrites` is as in `schedule`. With `share`, an output that only reshapes an input is that
    input's own memory, unless another is written there.

    The program of one gradient or tangent is part of a longer pass. Its inputs from the place
    `derivatives` on are derivatives, and its outputs are not settled. A `hopeful` one takes the
    `care` only if a result is 0 or not finite, which spares a large program most of its compiling.
    """

    execute: Callable[..., object]  # `native`, or while one is in use an instrument's stand-in

    def __init__(
        self,
        program: Program,
        overwrites: Mapping[int, int | None] | None = None,
        share: bool = False,
        care: Care = Care.PLAIN,
        derivatives: int | None = None,
        picks: Sequence[int | None] | None = None,
        tape_rows: int = 64,
        hopeful: bool = False,
    ) -> None:
        self.program, self.overwrites = program, overwrites or {}
        if _repeats_collective(program):
            care = Care.EXACT
        lowering = Lowering(Builder(), Care.PLAIN if hopeful else care, tape_rows)
        inputs, self.specs = program.specs_of(program.inputs), program.specs_of(program.outputs)
        self.device = common_device((*inputs, *self.specs))
        lowering.rolls = self.device == "cpu"  # a GPU's loops wait for the host in every pass
        present = [spec for spec in inputs if spec]
        positions = iter(range(len(present)))
        given = [x and lowering.input(next(positions), x) for x in inputs]
        first = len(given) if derivatives is None else derivatives
        roles = tuple([Role.DERIVATIVE if n >= first else None for n in range(len(given))])
        nodes, _ = lowering.program(program, given, roles, top=True, ends=derivatives is None)
        if hopeful:
            lowering.zeros.expect_ordinary([*filter(None, given[first:])], [*filter(None, nodes)])
        lowering.check_alarms()
        self.fresh: list[Spec] = []  # the outputs that are written, in the order of their arrays
        self.picks: list[int | None] = []  # of each output, among the inputs and those
        outputs: list[Node] = []
        protected: dict[int, int | None] = {}
        for i, (node, spec) in enumerate(zip(nodes, self.specs, strict=True)):
            if node is None or spec is None:
                self.picks.append(None)
                continue
            node = lowering.output(node, spec)
            source = storage_of(node)
            lasts = i in self.overwrites or source.detail not in self.overwrites.values()
            shared = share and source.kind == "input" and lasts
            pick = (
                source.detail if shared and present[source.detail].device == spec.device else None
            )
            if picks:  # it stands in for another plan, and takes the same arrays
                pick = picks[i] if (picks[i] or 0) < len(present) else None
            if pick is not None:
                self.picks.append(pick)
                continue
            if i in self.overwrites:
                protected[len(outputs)] = self.overwrites[i]
            self.picks.append(len(present) + len(outputs))
            self.fresh.append(spec)
            outputs.append(node)
        sizes = [(prod(spec.as_real.storage), spec.as_real.dtype) for spec in present]
        self.backend = backend(self.device)
        self.allocators = [backend(x.device).allocator(x.storage, x.dtype) for x in self.fresh]
        has_loops = bool(lowering.builder.scopes)
        self._scheduled = partial(schedule, sizes, outputs, protected, lowering.checks, has_loops)
        threads, unroll = get_num_threads() if self.device == "cpu" else 0, None
        if threads and (has_loops or not share or program.instructions[0].operator.name == "call"):  # type: ignore[union-attr]
            alone = not any(x.operator and x.operator.collective for x in program.instructions)
            loose = care is Care.PLAIN and alone and not lowering.has_complex
            unroll = partial(unrolled, drops_zeros=loose)
        steps = self._scheduled(threads, unroll)
        self.native = self.backend.prepare(steps)
        self.after: Callable[[Failed], Plan] | None = None  # gives the plan to try after a failure
        checks = (
            x
            for step in steps.steps
            for x in (step.checks if isinstance(step, Unrolled) else [step])
        )
        errors = {x.error for x in checks if isinstance(x, Check)}
        if errors & {Unsettled, Outgrown}:
            settings: dict[str, Any] = {
                "care": care,
                "derivatives": derivatives,
                "picks": self.picks,
                "tape_rows": tape_rows,
            }
            rebuild = partial(Plan, program, overwrites, share, **settings)
            more = (
                (Care.SIGNED if care is Care.PLAIN else Care.EXACT) if Unsettled in errors else None
            )
            retrying = _Retrying(self.native, rebuild, care if hopeful else more)
            self.native, self.after = retrying.run, retrying.after
        connect(self)

    @cached_property
    def schedule(self) -> Schedule:
        """The same kernels, each on the whole batch: the form that can be listed and timed."""
        return self._scheduled()

    def allocate(self, outputs: slice) -> list[Any]:
        """Memory for these of the `fresh` outputs."""
        try:
            return [new() for new in self.allocators[outputs]]
        except MemoryError:
            raise self.too_large() from None

    def too_large(self) -> MemoryError:
        shapes = (spec.shape for spec in self.specs if spec)
        steps = (origin for step in self.schedule.steps for origin in step.origins if origin)
        inner = (x.shape for p, i, _ in steps for x in p.specs_of(i.outputs) if x)
        shape = max([*shapes, *inner], key=prod, default=())
        memory = "memory" if self.device == "cpu" else f"memory on {self.device}"
        return located(MemoryError(f"there is not enough {memory} for a result of shape {shape}"))

    def run(self, arrays: list[Any], given: Sequence[Any] = ()) -> list[Any]:
        """The outputs for the inputs `arrays`. The first outputs are written to those `given`."""
        arrays += given
        arrays += self.allocate(slice(len(given), None))
        try:
            self.execute(*arrays)
        except (Failed, MemoryError) as failure:
            raise self.explain(failure) from None
        return [None if pick is None else arrays[pick] for pick in self.picks]

    def explain(self, failure: Failed | MemoryError) -> Exception:
        """The error that the user should see for a run that failed."""
        if isinstance(failure, MemoryError):
            return self.too_large()
        program, instruction, _ = failure.step.origins[-1]
        specs = program.specs_of(instruction.inputs)
        source = None if instruction.source == HERE else instruction.source
        return explained(failure.error, instruction.operator, instruction.attrs, specs, source)


HERE: Source = ("", 0, ())  # the source of an eager operator: whatever line is running


def single(operator: OpDef, attrs: Attrs, specs: Specs, wanted: Wanted) -> Program:
    """The program of one operator."""
    results = expand(operator, attrs, specs, for_eager=True).results
    results = tuple(x if wanted is None or wanted[i] else None for i, x in enumerate(results))
    present = [spec for spec in (*specs, *results) if spec]
    numbers = iter(range(len(present)))
    inputs, outputs = (tuple(x and next(numbers) for x in each) for each in (specs, results))
    instruction = Instruction(operator, attrs or NO_ATTRS, inputs, outputs, HERE)
    return Program(tuple(present), inputs, (instruction,), outputs)
