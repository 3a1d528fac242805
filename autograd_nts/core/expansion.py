"""What an operator does for given specs: its kernel, traced once into a program of other operators.

This one trace gives the shapes of the results, and the code that eager mode and `jit` run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..ir.nodes import Builder, Node
from ..ir.pairs import as_complex, as_real
from ..ir.spec import Spec, common_device
from ..kernels import registry
from ..names.aliases import FLUID, resolve, with_order
from ..names.layouts import Layout
from .errors import Source, located
from .mode import entering
from .opdef import OpDef
from .program import Attrs, Program
from .tensor import Tensor, as_value
from .trace import Mode, Trace
from .value import Value

Specs = tuple[Spec | None, ...]
Wanted = tuple[bool, ...] | None
MOST_CACHED = 8192


class Cache(dict[Any, Any]):
    """Forgets its older half when it is full, and everything when a kernel is replaced."""

    def __init__(self, most: int = MOST_CACHED) -> None:
        self.most = most
        registry.on_change.append(self.clear)

    def keep(self, key: Any, value: Any) -> Any:
        if len(self) >= self.most:
            for old in list(self)[: self.most // 2]:
                self.pop(old, None)
        self[key] = value
        return value


class Customised(Exception):
    """Eager mode has met a user's kernel, which is owed real tensors."""


@dataclass
class Expansion:
    """A primitive has no program. `constants` are the program's inputs after the operands."""

    results: Specs
    program: Program | None = None
    constants: tuple[Value, ...] = ()
    customised: bool = False
    _pruned: dict[Wanted, Program] = field(default_factory=dict)

    def pruned(self, wanted: Wanted) -> Program:
        assert self.program is not None
        if wanted not in self._pruned:
            self._pruned[wanted] = self.program.pruned(wanted)
        return self._pruned[wanted]


_expansions = Cache()


def as_results(result: Any) -> list[Value | None]:
    """What a kernel returned, as a list of values."""
    several = result if isinstance(result, (tuple, list)) else [result]
    return [None if each is None else as_value(each) for each in several]


def _layout(specs: Sequence[Spec], shape: tuple[int, ...]) -> Layout:
    layouts = {spec.layout for spec in specs if spec.layout}
    if Layout.NHWC in layouts and len(layouts) > 1:
        listed = " and ".join(map(str, sorted(layouts)))
        raise ValueError(f"cannot mix the layouts {listed}: convert one with to_layout()")
    return max(layouts) if layouts and len(shape) == 4 else Layout.ANY


def _native(
    builder: Builder, operator: OpDef, attrs: Attrs, specs: Specs, nodes: Sequence[Node | None]
) -> list[Node | None]:
    """An elementwise primitive is also told which operands are Python scalars."""
    lower = operator.form(specs).lower
    assert lower is not None
    extra = {"weak": [bool(spec and spec.weak) for spec in specs]} if operator.elementwise else {}
    nodes = [
        as_complex(x) if x and s and s.complex else x for x, s in zip(nodes, specs, strict=True)
    ]
    result = lower(builder, *nodes, **attrs, **extra)
    return list(result) if operator.several else [result]


def lower_native(
    builder: Builder, operator: OpDef, attrs: Attrs, specs: Specs, nodes: Sequence[Node | None]
) -> list[Node | None]:
    """A primitive's nodes. They are real, as its operands' are."""
    return [x and as_real(x) for x in _native(builder, operator, attrs, specs, nodes)]


def _primitive(operator: OpDef, attrs: Attrs, specs: Specs) -> Expansion:
    builder, present = Builder(), [spec for spec in specs if spec]
    reals = (spec and spec.as_real for spec in specs)
    nodes = [spec and builder.input(i, spec.shape, spec.dtype) for i, spec in enumerate(reals)]
    device = attrs.get("device") or common_device(specs)
    weak = operator.keeps_weak and all(spec.weak for spec in present)

    def spec_of(node: Node) -> Spec:
        layout = _layout(present, node.shape) if operator.elementwise else Layout.ANY
        return Spec(node.shape, node.dtype, Layout(attrs.get("layout", layout)), device, weak)

    results = _native(builder, operator, attrs, specs, nodes)
    return Expansion(tuple([node and spec_of(node) for node in results]))


def _placed(operator: OpDef, specs: Specs, program: Program) -> Specs:
    """A kernel's results. What it makes from nothing follows its operands to their device."""
    results = program.specs_of(program.outputs)
    used = (each.operator.name for each in program.instructions if each.operator)
    if any(name.startswith("to_device") for name in used):
        return tuple(results)
    device = common_device((*specs, *results))
    # A gradient lies where its input does.
    homes = specs if operator.order else [None] * len(results)
    return tuple(
        x and x.replace(device=home.device if home else device, weak=x.weak)
        for x, home in zip(results, homes, strict=False)
    )


def _program_of(
    trace: Trace, function: Callable[..., Any], specs: Sequence[Spec | None]
) -> Program:
    with entering(Mode(trace, nested=True)):
        operands = [spec and Value(trace.variable(spec), spec) for spec in specs]
        results = function(*[value and Tensor(value) for value in operands])
        return trace.program(operands, as_results(results))


def _composite(operator: OpDef, attrs: Attrs, specs: Specs, for_eager: bool) -> Expansion:
    trace = Trace(f"the kernel of {operator.name}", Mode(nested=True))
    trace.kernel, trace.for_eager = True, for_eager
    orders = range(operator.order + 1)
    names = (resolve(with_order(operator.forward.name, order, FLUID)) for order in orders)
    trace.customised = any(map(registry.is_customised, names))
    if trace.customised and for_eager:
        raise Customised
    try:
        program = _program_of(trace, partial(operator.kernel(specs), **attrs), specs)
        if any(cell.after is not cell.before for cell in trace.cells.values()):
            raise RuntimeError("a kernel may not draw random numbers or change outer tensors")
        constants = tuple(value for *_, value in trace.captures)
        results = _placed(operator, specs, program)
        return Expansion(results, program.pruned(), constants, trace.customised)
    finally:
        trace.close()


def traced(
    function: Callable[..., Any], specs: Sequence[Spec | None]
) -> tuple[Program, list[Value]]:
    """The program of a function of the engine's own, and the constants that it takes last."""
    trace = Trace("a loop", Mode(nested=True))
    trace.kernel = True
    try:
        return _program_of(trace, function, specs), [value for *_, value in trace.captures]
    finally:
        trace.close()


def expand(operator: OpDef, attrs: Attrs, specs: Specs, for_eager: bool = False) -> Expansion:
    """The operator's expansion. With `for_eager`, a user's kernel in it raises `Customised`."""
    key = (operator, attrs.key, *specs)
    expansion = _expansions.get(key)
    if expansion is None:
        if operator.is_native(specs):
            expansion = _primitive(operator, attrs, specs)
        else:
            expansion = _composite(operator, attrs, specs, for_eager)
        operator.form(expansion.results)  # a setting may have made them complex
        _expansions.keep(key, expansion)
    if expansion.customised and for_eager:
        raise Customised
    return expansion


class explaining:
    """Adds the operator, its operands and the user's line to an error in the block."""

    def __init__(
        self, operator: OpDef, attrs: Attrs, specs: Specs, source: Source | None = None
    ) -> None:
        self.context = operator, attrs, specs, source

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, Customised):
            explained(error, *self.context)


def explained(
    error: Exception, operator: OpDef, attrs: Attrs, specs: Specs, source: Source | None
) -> Exception:
    shapes = [str(spec.shape) for spec in specs[:4] if spec and not spec.weak]
    if error.args and not all(shape in str(error) for shape in shapes) and "\n" not in str(error):
        error.args = (f"{error} (operands: {', '.join(shapes)})",)
    return located(error, operator.title(specs, attrs), source)
