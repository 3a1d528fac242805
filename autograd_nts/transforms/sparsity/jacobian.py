"""What `jacobian(f, sparse=True)` does."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ...core.dispatch import replay
from ...core.errors import located
from ...core.expansion import Cache
from ...core.mode import entering, new_level
from ...core.numbers import standing_for
from ...core.opdef import OpDef
from ...core.program import Program, programs_among
from ...core.staging import Staged, stage
from ...core.tensor import Tensor, as_tensor, as_value, wrap
from ...core.trace import Mode
from ...core.trees import Tree, flatten
from ...core.value import Value, watched
from ...ir.spec import Spec
from ...kernels.registry import any_customised
from ...names.layouts import Layout
from ...ops.creation import asarray, astype, zeros
from ...ops.primitives import regroup
from ...ops.shape.reshape import concatenate
from ...ops.sparse.matrix import SparseTensor
from ...ops.sparse.pattern import Pattern
from ..bodies import as_spec
from ..forward import jvp
from ..reverse import primal, split_aux, vjp
from ..vmap import vmap
from .colouring import coloured
from .constants import checked, constants_of
from .dependence import TooDense
from .flattening import flattened
from .following import Array, constant, unknown
from .passes import LoopFollower
from .reading import Reader

_DENSE = (
    "If the Jacobian is sparse, look for what hides that: a loop of unknown length, an index that "
    "depends on the data, or a matrix that is a dense tensor"
)


class _Recipe(NamedTuple):
    pattern: Pattern
    colours: tuple[np.ndarray, np.ndarray]  # of the columns, and of the rows
    read: Reader


_recipes = Cache(4)


def has_users_rule(operator: OpDef | None, attrs: Mapping[str, Any] | None) -> bool:
    """Whether an operator, or one in the programs among its settings, has a `custom_vjp`."""
    inner = (x for program in programs_among(attrs) for x in program.instructions)
    return bool(operator and operator.inline) or any(has_users_rule(*x[:2]) for x in inner)


def _recipe(linear: Program, known: Sequence[Any], forward: bool, mode: str) -> _Recipe:
    """`linear` takes a tangent or a cotangent, and then arrays of which some are `known`."""
    seed, *specs = filter(None, linear.specs_of(linear.inputs))
    follower = LoopFollower(seed.size)
    pairs = zip(known, specs, strict=True)
    arrays = [unknown(spec.shape) if x is None else Array(values=x) for x, spec in pairs]
    program, constants = flattened(linear)
    given = [Array(follower.inputs), *arrays, *map(constant, constants)]
    found = follower.reached(follower.program(program, given)[0].vertices)
    found = found if forward else found.T.tocsr()
    # A user's rule that is not linear has no transpose, and so no forward mode.
    mode = "reverse" if mode == "auto" and not (forward or follower.is_linear) else mode
    colouring = coloured(found, mode)
    pattern = Pattern(np.array(found.tocoo().coords, np.int64), found.shape, Layout.SPARSE_CSR)
    return _Recipe(pattern, colouring[:2], Reader(found, colouring))


def _joined(parts: Sequence[Tensor]) -> Tensor:
    flat = [regroup(x, shape=(x.size,)) for x in parts]
    return flat[0] if len(flat) == 1 else concatenate(flat or [zeros(0)])


def _slices(specs: Sequence[Any]) -> list[slice]:
    return [slice(*x) for x in pairwise(accumulate((x.size for x in specs), initial=0))]


class _Function:
    """A traced function, as one from a vector to a vector."""

    def __init__(self, staged: Staged, count: int, results: range) -> None:
        program = staged.program
        self.program = program.pruned([n in results for n in range(len(program.outputs))])
        self.xs: Any = program.specs_of(program.inputs[:count])
        self.ys: Any = program.specs_of(program.outputs[n] for n in results)

    def __call__(self, x: Tensor, captured: Sequence[Tensor]) -> Tensor:
        parts = [x] if len(self.xs) == 1 else [x[each] for each in _slices(self.xs)]
        args = [
            as_spec(regroup(x, shape=spec.shape), spec)
            for x, spec in zip(parts, self.xs, strict=True)
        ]
        results = replay(self.program, [*map(as_value, (*args, *captured))])
        return _joined([wrap(y) for y in results if y])

    def push(self, tangent: Tensor, x: Tensor, *captured: Tensor) -> Tensor:
        return jvp(partial(self, captured=captured), (x,), (tangent,))[1]

    def pull(self, cotangent: Tensor, x: Tensor, *captured: Tensor) -> Tensor:
        return vjp(partial(self, captured=captured), x)[1](cotangent)[0]


def _matrix(f: _Function, x: Tensor, staged: Staged, mode: str) -> SparseTensor:
    given = [x, *map(wrap, staged.captured)]
    dtypes = x.dtype, np.result_type(*(y.dtype for y in f.ys))
    forward = not (has_users_rule(None, {"program": f.program}) or any_customised())
    size = x.size if forward else sum(y.size for y in f.ys)
    seed = Value(None, Spec((size,), dtypes[not forward], device=x.device))
    stand_ins = [Value(None, each.spec) for each in given]
    linear = stage("jacobian", f.push if forward else f.pull, [seed, *stand_ins], once=True)
    known, program = [None, *constants_of(staged), *constants_of(linear)], linear.program.pruned()
    key = (program, mode, *(each if each is None else each.tobytes() for each in known))
    if (recipe := _recipes.get(key)) is None:
        with entering(Mode(paused=-1)):
            recipe = _recipes.keep(key, _recipe(program, known, forward, mode))
    axes, found = (0, *[None] * len(given)), []
    for derivative, colours, dtype in zip((f.push, f.pull), recipe.colours, dtypes, strict=True):
        if count := colours.max(initial=-1) + 1:
            narrow = np.min_scalar_type(-count)  # comparing these costs less than reading floats
            seeds = asarray(np.arange(count)[:, None], narrow) == asarray(colours, narrow)
            seeds = astype(seeds.to(x.device), dtype)
            found.append(astype(vmap(derivative, axes)(seeds, *given), x.dtype))
    values = recipe.read(found[0], _joined(found)) if found else x[:0]
    values = checked(checked(values, staged, known[1:]), linear, known[1 + len(staged.captures) :])
    return SparseTensor(recipe.pattern, values)


def sparse_jacobian(
    f: Callable[..., Any], primals: Sequence[Any], mode: str, has_aux: bool
) -> tuple[Tree, list[Any], Any]:
    """The structure of `f(*primals)`, the matrices for each of its tensors, and `aux`."""
    leaves, arguments = flatten(tuple(primals), fields_only=True)
    xs, structures = [*map(primal, leaves)], []

    def call(*tensors: Tensor) -> Any:
        args = arguments.build(map(standing_for, leaves, map(as_value, tensors)))
        result, aux = split_aux(f(*args), has_aux)
        outputs, structure = flatten(result)
        structures.append((structure, len(outputs)))
        return [*map(as_tensor, outputs)], aux

    with new_level() as level:
        staged = stage(
            "jacobian(sparse=True)", call, [watched(x, level.bit) for x in xs], once=True
        )
    ((structure, count),) = structures
    results = range(staged.changes, staged.changes + count)
    function = _Function(staged, len(xs), results)
    for spec in (*function.xs, *function.ys):
        if spec.dtype.kind != "f":
            message = (
                f"with sparse=True, arguments and results must be real floats, not {spec.dtype}"
            )
            raise located(TypeError(message), "jacobian")
    try:
        matrix = _matrix(function, _joined([*map(wrap, xs)]), staged, mode)
    except TooDense as error:
        raise located(TooDense(f"{error}. {_DENSE}"), "jacobian") from None
    others = staged.program.pruned([n not in results for n in range(len(staged.program.outputs))])
    outputs = [y or as_value(0.0) for y in replay(others, [*xs, *staged.captured])]
    _, aux = staged.finish(outputs)

    def block(rows: slice, columns: slice, dtype: np.dtype) -> SparseTensor:
        return matrix if count == len(xs) == 1 else matrix[rows, columns].astype(dtype)

    columns = [*zip(_slices(function.xs), (x.dtype for x in function.xs), strict=True)]
    return (
        structure,
        [arguments.build(block(i, *j) for j in columns) for i in _slices(function.ys)],
        aux,
    )
