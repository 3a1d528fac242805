"""Compiles a program, or a single operator, into a function from arrays to arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple

from ..backends import backend
from ..ir.nodes import Builder, Node
from ..ir.spec import Spec, common_device
from ..ir.steps import Failed, Schedule
from ..ir.windows import Window
from ..lowering.layouts import storage_of
from ..lowering.schedule import schedule
from ..runtime.threads import get_num_threads
from .errors import Source, located
from .expansion import Specs, Wanted, expand, explained, lower_native
from .instruments import connect
from .opdef import OpDef
from .program import Attrs, Instruction, Program

Nodes = Sequence[Node | None]


class Origin(NamedTuple):
    """The line of the user's program that a node, and then a step, comes from."""

    program: Program
    instruction: Instruction
    outermost: Instruction  # itself, or the `call` or `checkpoint` whose program it is part of


class _Lowering:
    """Expands operators down to nodes. An operator that a gradient computes again costs nothing."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.done: dict[tuple[Any, ...], Nodes] = {}

    def operator(
        self, operator: OpDef, attrs: Attrs, specs: Specs, nodes: Nodes, wanted: Wanted
    ) -> Nodes:
        key = (operator, attrs.key, wanted, *specs, *nodes)
        if key not in self.done:
            expansion = expand(operator, attrs, specs)
            if expansion.program is None:
                self.done[key] = lower_native(self.builder, operator, attrs, specs, nodes)
            else:
                constants = [self.builder.constant(each.array()) for each in expansion.constants]
                self.done[key] = self.program(expansion.pruned(wanted), [*nodes, *constants])
        return self.done[key]

    def program(self, program: Program, inputs: Nodes, top: bool = False) -> Nodes:
        nodes = dict(zip(program.inputs, inputs, strict=True))
        nodes[None] = None
        for instruction in program.instructions:
            operator, attrs, operands, outputs, source, _ = instruction
            if operator and (top or source):
                outermost = instruction if top else self.builder.origin.outermost
                self.builder.origin = Origin(program, instruction, outermost)
            if operator is None:
                nodes[outputs[0]] = self.builder.constant(program.constant(instruction))
                continue
            wanted = tuple([x is not None for x in outputs]) if None in outputs else None
            specs, args = program.specs_of(operands), [nodes[x] for x in operands]
            nodes.update(
                zip(outputs, self.operator(operator, attrs, specs, args, wanted), strict=True)
            )
            nodes[None] = None
        return [nodes[x] for x in program.outputs]

    def input(self, position: int, spec: Spec) -> Node:
        if spec.hollow:
            return self.builder.full(spec.shape, 0, spec.dtype)
        node = self.builder.input(position, spec.storage, spec.dtype)
        if spec.storage is spec.shape:
            return node
        padded, channels = _channels(spec)
        planes = self.builder.reshape(self.builder.transpose(node, (0, 1, 4, 2, 3)), padded)
        return self.builder.view(planes, channels)

    def output(self, node: Node, spec: Spec) -> Node:
        if spec.storage is spec.shape:
            return node
        padded, channels = _channels(spec)
        planes = self.builder.update(self.builder.full(padded, 0, spec.dtype), node, channels)
        images, blocks, *pixels, lanes = spec.storage
        split = self.builder.reshape(planes, (images, blocks, lanes, *pixels))
        return self.builder.transpose(split, (0, 1, 3, 4, 2))


def _channels(spec: Spec) -> tuple[tuple[int, ...], Window]:
    """A blocked tensor's shape with its spare channels, and the view that leaves them out."""
    images, blocks, *pixels, lanes = spec.storage
    padded = (images, blocks * lanes, *pixels)
    return padded, Window.arranging(padded, range(4), spec.shape)


class Plan:
    """A program's machine code. Inputs and outputs that are `None` have no array.

    `overwrites` is as in `schedule`. With `share`, an output that only reshapes an input is that
    input's own memory, unless another is written there.
    """

    execute: Callable[..., object]  # `native`, or while one is in use an instrument's stand-in

    def __init__(
        self,
        program: Program,
        overwrites: Mapping[int, int | None] | None = None,
        share: bool = False,
        builder: Builder | None = None,
    ) -> None:
        self.program, self.overwrites = program, overwrites or {}
        lowering = _Lowering(builder or Builder())
        inputs = program.specs_of(program.inputs)
        present = [spec for spec in inputs if spec]
        positions = iter(range(len(present)))
        nodes = lowering.program(
            program, [x and lowering.input(next(positions), x) for x in inputs], top=True
        )
        self.specs = program.specs_of(program.outputs)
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
            if shared and present[source.detail].device == spec.device:
                self.picks.append(source.detail)
                continue
            if i in self.overwrites:
                protected[len(outputs)] = self.overwrites[i]
            self.picks.append(len(present) + len(outputs))
            self.fresh.append(spec)
            outputs.append(node)
        sizes = [(prod(spec.storage), spec.dtype) for spec in present]
        self.device = common_device((*inputs, *self.specs))
        self.backend = backend(self.device)
        self.allocators = [backend(x.device).allocator(x.storage, x.dtype) for x in self.fresh]
        self._scheduled = partial(schedule, sizes, outputs, protected)
        threads = get_num_threads() if self.device == "cpu" else 0
        self.native = self.backend.prepare(self._scheduled(threads))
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
    instruction = Instruction(operator, attrs, inputs, outputs, HERE)
    return Program(tuple(present), inputs, (instruction,), outputs)
