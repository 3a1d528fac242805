"""Expands a program down to array expressions."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple

from ..ir.nodes import Builder, Node
from ..ir.regions import Region
from ..ir.spec import Spec, any_complex
from ..ir.steps import Unsettled
from ..ir.windows import Window
from ..ir.zeros import Care, Operand, Role, Zeros
from .boundaries import IMPLIED, SEED, SETTLE, Bounded, bounded
from .expansion import Specs, Wanted, expand, lower_native
from .opdef import DECLARED, OpDef
from .program import Attrs, Instruction, Program
from .rolling import rolled

Nodes = Sequence[Node | None]


class Origin(NamedTuple):
    """The line of the user's program that a node, and then a step, comes from."""

    program: Program
    instruction: Instruction
    outermost: Instruction  # itself, or the `call` or `checkpoint` whose program it is part of


Roles = tuple[Role | None, ...]
Lowered = tuple[Nodes, Roles]

# Primitives that only move a derivative's elements, and those that may add some of them up.
_MOVING = {
    *("view", "regroup", "relabel", "gather_rows", "where", "positive", "barrier", "require"),
    *("stop_gradient", "surrogate", "to_device", "cast", "complex", "complex_parts"),
}
_ADDING = {
    *("elementwise_add", "elementwise_sub", "reduce", "update", "scatter_rows", "cumsum_rows"),
    "mix_pixels",
}


class Outgrown(ArithmeticError):
    """A `while_loop` made more passes than its gradient had room for. The message is how many."""


class Lowering:
    """An operator that a gradient computes again costs nothing: equal nodes are merged."""

    rolls = False  # whether to turn repeated instructions into loops

    def __init__(self, builder: Builder, care: Care, tape_rows: int = 0) -> None:
        self.builder, self.care, self.zeros = builder, care, Zeros(builder, care)
        self.done: dict[tuple[Any, ...], Lowered] = {}
        self.tame: Node | None = None  # see `Zeros.times`
        self.checks: list[Node] = []  # that must run, though no result needs them
        self.loops: dict[tuple[Any, ...], Any] = {}  # that have been built
        self.tape_rows = tape_rows  # the passes of a `while_loop` that its gradient has room for
        self.has_complex = False  # then the sign of a zero chooses the side of a branch cut

    def program(
        self, program: Program, inputs: Nodes, roles: Roles, top: bool = False, ends: bool = False
    ) -> Lowered:
        """The outputs. With `ends`, those that are derivatives are settled."""
        given = [
            x for x, role in zip(program.inputs, roles, strict=True) if role is Role.DERIVATIVE
        ]
        whole = bounded(program, given, ends)
        if self.rolls and self.care is Care.PLAIN and type(whole) is not Bounded:
            whole, arrays = rolled(whole)
            inputs, roles = (
                [*inputs, *map(self.builder.constant, arrays)],
                roles + (None,) * len(arrays),
            )
        nodes = dict(zip(whole.inputs, zip(inputs, roles, strict=True), strict=True))
        settling = sum(
            x.attrs is IMPLIED and x.operator is DECLARED[SETTLE] for x in whole.instructions
        )
        for instruction in whole.instructions:
            operator, attrs, operands, outputs, source, _ = instruction
            nodes[None] = None, None
            if operator is None:
                nodes[outputs[0]] = (
                    self.builder.constant(whole.constant(instruction)),
                    Role.CONSTANT,
                )
                continue
            if (top or source) and attrs is not IMPLIED:
                outermost = instruction if top else self.builder.origin.outermost
                self.builder.origin = Origin(whole, instruction, outermost)
            wanted = tuple([x is not None for x in outputs]) if None in outputs else None
            args, kinds = [nodes[x][0] for x in operands], tuple([nodes[x][1] for x in operands])
            results = self.operator(operator, attrs, whole.specs_of(operands), args, kinds, wanted)
            nodes.update(zip(outputs, zip(*results, strict=True), strict=True))
            if attrs is IMPLIED and operator.name == SETTLE and not (settling := settling - 1):
                self.check_alarms()  # early, so that state can then be written in place
        nodes[None] = None, None
        return [nodes[x][0] for x in whole.outputs], tuple([nodes[x][1] for x in whole.outputs])

    def check_alarms(self) -> None:
        if alarms := self.zeros.alarms:
            raised = reduce(partial(self.builder.map, "or"), alarms)
            self.checks.append(self.builder.check(raised, raised, raised, Unsettled, ""))
            alarms.clear()

    @contextmanager
    def inside(self, region: Region, pinned: bool, scope: int = 0) -> Iterator[None]:
        """A block that builds a loop's body. If it is `pinned`, what can fail stays inside."""
        outer = self.checks, self.zeros.alarms, self.builder.pinned, self.builder.origin, self.tame
        self.checks, self.zeros.alarms, self.tame = region.checks, [], None
        self.builder.pinned |= (scope or region.bit) * pinned
        yield
        self.check_alarms()
        self.checks, self.zeros.alarms, self.builder.pinned, self.builder.origin, self.tame = outer

    def body(
        self, program: Program, inputs: Nodes, roles: Roles, derivatives: Container[int]
    ) -> Nodes:
        """The outputs of a body, of which only those at the places `derivatives` are left such."""
        results = zip(*self.program(program, inputs, roles), strict=True)
        return [
            x
            and (
                self.zeros.derivative(x, role)
                if n in derivatives
                else self.zeros.settled(x)
                if role is Role.DERIVATIVE
                else x
            )
            for n, (x, role) in enumerate(results)
        ]

    def on_derivatives(self, name: str, *nodes: Node, **attrs: Any) -> Node:
        """The one result of a primitive whose operands are all derivatives."""
        specs, roles = (
            tuple([Spec(x.shape, x.dtype) for x in nodes]),
            (Role.DERIVATIVE,) * len(nodes),
        )
        (result,) = filter(
            None, self._primitive(DECLARED[name], Attrs(attrs), specs, nodes, roles)[0]
        )
        return result

    def operator(
        self,
        operator: OpDef,
        attrs: Attrs,
        specs: Specs,
        nodes: Nodes,
        roles: Roles,
        wanted: Wanted,
    ) -> Lowered:
        if attrs is IMPLIED:
            (x,) = filter(None, nodes)
            if operator.name == SEED:
                return [self.zeros.derivative(x, Role.CONSTANT)], (Role.DERIVATIVE,)
            return [self.zeros.settled(x)], (None,)
        tame, is_complex = self.tame, any_complex(specs)
        self.has_complex |= is_complex
        if differentiates := operator.differentiates(attrs):
            roles = self._enter_derivative(operator, attrs, nodes, roles, wanted, is_complex)
        key = (operator, attrs.key, wanted, self.tame, self.builder.pinned, *specs, *nodes, *roles)
        if key not in self.done:
            expansion = expand(operator, attrs, specs)
            if expansion.program is None and operator.control:
                self.done[key] = operator.control(self, specs, nodes, roles, wanted, **attrs)
            elif expansion.program is None:
                self.done[key] = self._primitive(operator, attrs, specs, nodes, roles)
            else:
                constants = [self.builder.constant(each.array()) for each in expansion.constants]
                roles += (Role.CONSTANT,) * len(constants)
                program, ends = expansion.pruned(wanted), Role.DERIVATIVE not in roles
                self.done[key] = self.program(program, [*nodes, *constants], roles, ends=ends)
        results, roles = self.done[key]
        self.tame = tame
        if differentiates:
            pairs = zip(results, roles, strict=True)
            results = [x and self.zeros.derivative(x, role) for x, role in pairs]
            roles = (Role.DERIVATIVE,) * len(results)
        return results, roles

    def _enter_derivative(
        self, operator: OpDef, attrs: Attrs, nodes: Nodes, roles: Roles, wanted: Wanted, pairs: bool
    ) -> Roles:
        """The roles of a gradient's or a tangent's operands inside it. It also sets `tame`."""
        count = operator.primal_count(len(nodes), attrs)
        if self.care is Care.PLAIN:
            return (None,) * count + (Role.DERIVATIVE,) * (len(nodes) - count)
        varying = operator.varying([x is not None for x in nodes], attrs, wanted)
        root = operator.layers(attrs)[-1]
        if self.care >= Care.WARY and root.elementwise and self.tame is None and not pairs:
            floats = [x for x in nodes[:count] if x and x.dtype.kind == "f"]
            if Role.DERIVATIVE in roles[:count] or "axis" in attrs.get("of", attrs):
                floats = []
            if any(each.batches for each in operator.layers(attrs)):  # their axes are not aligned
                widest = max((x.shape for x in floats), key=len, default=())
                floats = [x for x in floats if x.shape in ((), widest)]
            self.tame = self.zeros.is_tame(floats, root.overflows and bool(floats))
        primal = (
            role
            if role in (Role.DERIVATIVE, Role.VARYING)
            else Role.VARYING
            if n in varying
            else Role.CONSTANT
            for n, role in enumerate(roles[:count])
        )
        return (*primal, *[Role.DERIVATIVE] * (len(nodes) - count))

    def _primitive(
        self, operator: OpDef, attrs: Attrs, specs: Specs, nodes: Nodes, roles: Roles
    ) -> Lowered:
        lower = partial(lower_native, self.builder, operator, attrs, specs)
        results = lower(nodes)
        found = {role for x, role in zip(nodes, roles, strict=True) if x and x.dtype.kind == "f"}
        strongest = (Role.DERIVATIVE, Role.VARYING, None, Role.CONSTANT)
        role = next(each for each in strongest if each in found or each is Role.CONSTANT)
        roles_out = tuple([role if x and x.dtype.kind == "f" else Role.CONSTANT for x in results])
        if Role.DERIVATIVE in roles_out and self.care is not Care.PLAIN:
            operands = [(x, role) for x, role in zip(nodes, roles, strict=True) if x]
            pairs = any_complex((*specs, *expand(operator, attrs, specs).results))
            results = [
                self._with_zeros(operator, attrs, lambda *xs, n=n: lower(xs)[n], operands, x, pairs)
                if x and x.dtype.kind == "f" and x.size
                else x
                for n, x in enumerate(results)
            ]
        return results, roles_out

    def _with_zeros(
        self,
        operator: OpDef,
        attrs: Attrs,
        lower: Any,
        operands: list[Operand],
        plain: Node,
        pairs: bool,
    ) -> Node:
        """A primitive on derivatives. `plain` is its result if zeros are all alike.

        With `pairs`, an operand or the result is complex, and so has one more axis.
        """
        zeros, name = self.zeros, operator.name
        derivatives = [x for x, role in operands if role is Role.DERIVATIVE]

        def as_result(x: Node, role: Role | None) -> Operand:
            convert = zeros.cast if role is Role.DERIVATIVE else self.builder.cast
            return convert(x, plain.dtype), role

        def negated(x: Node) -> Node:
            return zeros.times(
                (x, Role.DERIVATIVE), (self.builder.full((), -1, x.dtype), None), None
            )

        if name == "cast" and not pairs:
            return as_result(*operands[0])[0]
        if name == "negative":
            return negated(operands[0][0])
        mixes = pairs and name not in _MOVING and name not in _ADDING
        if mixes or attrs.get("axis", -1) != -1:  # or Paddle's way of broadcasting
            return self.builder.map("add", plain, self.builder.full((), 0, plain.dtype))
        if name == "contract":
            return zeros.contracted(lower, *(as_result(*each) for each in operands))
        if name == "square" or name in ("elementwise_mul", "chain", "elementwise_div"):
            a, b = (as_result(*each) for each in (operands[0], operands[-1]))
            return zeros.times(a, b, self.tame, divide=name == "elementwise_div")
        if name not in _MOVING and (name not in _ADDING or attrs.get("combine", "add") != "add"):
            return zeros.passed(plain, derivatives, operator.elementwise)
        indices = name in ("gather_rows", "scatter_rows", "require", "where")
        terms = [
            x if indices and n == (name != "where") else zeros.derivative(*as_result(x, role))
            for n, (x, role) in enumerate(operands)
        ]
        if name == "elementwise_sub":
            terms[1], lower = negated(terms[1]), partial(self.builder.map, "add")
        pairwise_sum = name.startswith("elementwise") and self.care is Care.SIGNED  # −0 + −0 is −0
        return lower(*terms) if name in _MOVING or pairwise_sum else zeros.summed(lower, terms)

    def input(self, position: int, spec: Spec) -> Node:
        if (spec := spec.as_real).hollow:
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
