"""Jacobians and Hessians."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..core.boundaries import SETTLE
from ..core.derive import pulled, transposed, zeros_of
from ..core.errors import located
from ..core.instruments import deliver
from ..core.numbers import standing_for
from ..core.tape import at_boundary, history
from ..core.tensor import Tensor, as_value, wrap
from ..core.trees import Tree, flatten
from ..core.value import Value
from ..kernels.registry import any_customised
from ..ops.complex.parts import paired
from ..ops.creation import astype
from ..ops.primitives import broadcast, iota, regroup
from .forward import Forward, jvp
from .reverse import Argnums, Pullback, cotangent_for, for_argnums, grad, of_arguments, primal
from .sparsity.jacobian import has_users_rule, sparse_jacobian
from .vmap import vmap

Values = Sequence[Value]
Blocks = list[list[Tensor]]


def _units(values: Sequence[Value]) -> list[Tensor]:
    """The rows of an identity matrix, whose columns are the elements of all the values in turn.

    A complex value has columns for its real parts, and then as many for its imaginary ones.
    """
    rows, units = iota(length=_starts(values)[-1]), []
    for x, start in zip(values, _starts(values), strict=False):
        columns = regroup(iota(length=x.spec.size), shape=x.spec.shape) + start
        places = regroup(rows, shape=(len(rows), *[1] * columns.ndim))
        ones = places == columns
        ones = paired(ones, places == columns + x.spec.size) if x.spec.complex else ones
        units.append(astype(ones, x.spec.dtype))
    return units


def _starts(values: Sequence[Value]) -> list[int]:
    return list(accumulate((x.spec.as_real.size for x in values), initial=0))


def _split(batches: Sequence[Tensor], values: Sequence[Value]) -> Blocks:
    """`blocks[i][j]` is the part of batch `j` that the units of value `i` gave."""
    if len(values) == 1:
        return [[*batches]]
    return [[x[start:stop] for x in batches] for start, stop in pairwise(_starts(values))]


def _on_units(linear: Callable[..., Any], sources: Values, targets: Values) -> Blocks:
    def whole(*vectors: Tensor) -> list[Tensor]:
        found = linear(*vectors)
        return [zeros_of(x) if y is None else y for x, y in zip(targets, found, strict=True)]

    if (
        len(sources) == 1 and sources[0].spec.as_real.size == 1
    ):  # a scalar's gradient needs no batch
        one = Tensor(cotangent_for(sources[0], None, "jacobian"))
        found = (Tensor(at_boundary(SETTLE, as_value(each))) for each in whole(one))
        return [[regroup(each, shape=(1, *each.shape)) for each in found]]
    return _split(vmap(whole)(*_units(sources)), sources) if sources else []


class _Derivatives(NamedTuple):
    """The blocks go by argument and then by result if `forward`, or else the other way round."""

    arguments: Tree
    xs: Values
    results: Tree
    ys: Values
    blocks: Blocks
    forward: bool
    aux: Any

    def block(self, i: int, j: int) -> Tensor:
        y, x = self.ys[i].spec, self.xs[j].spec
        if not y.floating:
            raise located(TypeError(f"every result must be a float, not {y.dtype}"), "jacobian")
        if x.complex and y.complex:
            message = (
                "the argument and the result are both complex, which takes two matrices: "
                "take the result's .real or .imag, or use nts.jvp or nts.hvp"
            )
            raise located(TypeError(message), "jacobian")
        found, along = (self.blocks[j][i], x) if self.forward else (self.blocks[i][j], y)
        found = paired(found[: along.size], found[along.size :]) if along.complex else found
        found = regroup(found, shape=(x.size, y.size)).T if self.forward else found
        dtype = np.promote_types(x.dtype, np.complex64) if y.complex else x.dtype
        found = found if found.dtype == dtype else astype(found, dtype)
        return regroup(found, shape=y.shape + x.shape)


def _by_tangents(f: Callable[..., Any], primals: Sequence[Any], has_aux: bool) -> _Derivatives:
    leaves, arguments = flatten(tuple(primals), fields_only=True)
    xs = [*map(primal, leaves)]

    def call(duals: Values) -> Any:
        return f(*arguments.build(map(standing_for, leaves, duals)))

    units = [*map(as_value, _units(xs))]
    results, ys, found, aux = Forward(batched=True).run(call, xs, units, has_aux)
    batches = [
        wrap(t) if t else broadcast(zeros_of(y), (_starts(xs)[-1], *y.spec.shape))
        for y, t in zip(ys, found, strict=True)
    ]
    return _Derivatives(arguments, xs, results, ys, _split(batches, xs), True, aux)


def _is_linear(pullback: Pullback) -> bool:
    """Whether it surely is, and so can be transposed. A user's rule may clip its cotangent."""
    records = history(pullback.results, pullback.bit)
    return not any_customised() and not any(has_users_rule(x.operator, x.attrs) for x in records)


def _by_tape(pullback: Pullback, may_transpose: bool) -> _Derivatives:
    xs, ys = pullback.inputs, pullback.results

    def pull(*cotangents: Tensor) -> list[Tensor | None]:
        seeds = list(zip(ys, map(as_value, cotangents), strict=True))
        return [x and Tensor(x) for x in pulled(seeds, xs, pullback.bit)]

    def push(*tangents: Tensor) -> Any:
        return transposed(pull, [*map(zeros_of, ys)], tangents)

    forward = may_transpose and _starts(xs)[-1] < _starts(ys)[-1] and _is_linear(pullback)
    blocks = _on_units(push, xs, ys) if forward else _on_units(pull, ys, xs)
    deliver([*ys, *(as_value(block) for row in blocks for block in row)])
    structures = pullback.arguments, xs, pullback.structure, ys
    return _Derivatives(*structures, blocks, forward, pullback.aux)


def _as_input(x: Any) -> Any:
    """A float argument as a tensor, so that a pattern does not depend on its zeros."""
    is_float = type(x) is float or (
        isinstance(x, (np.ndarray, np.floating)) and x.dtype.kind == "f"
    )
    return standing_for(x, as_value(wrap(as_value(x)))) if is_float else x


def jacobian(
    f: Callable[..., Any],
    argnums: Argnums = 0,
    mode: str = "auto",
    has_aux: bool = False,
    sparse: bool = False,
) -> Callable[..., Any]:
    """A function that gives all partial derivatives of `f`, in the result's shape + the argument's.

    `f` runs once. `"forward"` mode carries one tangent per input element along with it, and keeps
    no tape. `"reverse"` mode pulls one cotangent per output element back. `"auto"` keeps a tape,
    and goes through it in the direction that needs the smaller batch.

    With `sparse`, `f` is traced, and each block is a CSR matrix of the result's size by the
    argument's. Its pattern holds for every input of that shape.
    """
    if (mode := str(mode).lower()) not in ("auto", "forward", "reverse"):
        raise located(ValueError(f"mode must be 'auto', 'forward' or 'reverse', not {mode!r}"))

    @wraps(f, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        if sparse:
            return evaluate_sparsely(
                *map(_as_input, args), **{k: _as_input(x) for k, x in kwargs.items()}
            )
        restricted, primals = of_arguments(f, argnums, args, kwargs)
        if mode == "forward":
            found = _by_tangents(restricted, primals, has_aux)
        else:
            found = _by_tape(Pullback(restricted, primals, has_aux), mode == "auto")
        rows = (
            found.arguments.build(found.block(i, j) for j in range(len(found.xs)))
            for i in range(len(found.ys))
        )
        matrix = found.results.build(for_argnums(row, argnums) for row in rows)
        return (matrix, found.aux) if has_aux else matrix

    def evaluate_sparsely(*args: Any, **kwargs: Any) -> Any:
        results, rows, aux = sparse_jacobian(*of_arguments(f, argnums, args, kwargs), mode, has_aux)
        matrix = results.build(for_argnums(row, argnums) for row in rows)
        return (matrix, aux) if has_aux else matrix

    return evaluate


def hessian(
    f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, sparse: bool = False
) -> Callable[..., Any]:
    """A function that gives the second derivatives of `f`. `sparse` is as for `jacobian`."""
    return jacobian(jacobian(f, argnums, "reverse", has_aux), argnums, "auto", has_aux, sparse)


def hvp(f: Callable[..., Any], x: Any, v: Any) -> Any:
    """The Hessian of the scalar `f` at `x`, times `v`, without forming it."""
    return jvp(grad(f), (x,), (v,))[1]
