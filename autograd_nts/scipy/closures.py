"""A user's function as a program, and the tensors that it closes over.

A solver is an operator that holds the program and takes those tensors as operands. So it is
differentiable in them, and it is compiled once however often the function is traced.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..core.derive import transposed
from ..core.dispatch import apply
from ..core.errors import located
from ..core.levels import Level
from ..core.mode import current, entering, new_level
from ..core.program import Attrs, Program
from ..core.staging import call_program
from ..core.tensor import GradientLost, Tensor, as_value, wrap
from ..core.trace import Mode, TracingError
from ..core.value import Value, watched
from ..ir.spec import Spec
from ..ops.arguments import ArrayLike
from ..ops.complex.parts import paired, parts
from ..ops.creation import asarray, holds_complex
from ..ops.primitives import relabel
from ..transforms.bodies import as_argument, stage_body

_SPELLINGS = """
The function gets tensors. In it, write
  [a, b] or np.stack([a, b])        in place of  np.array([a, b])
  np.zeros_like(y)                  in place of  np.zeros(n), for an array to fill
  np.where(test, a, b) or nts.cond  in place of  if, min and max
  np.sin and nts.scipy              in place of  math.sin and scipy"""


@dataclass(frozen=True, eq=False)
class Closure:
    """The program takes the function's arguments, and then what it has `captured`."""

    program: Program
    captured: Sequence[Tensor]

    def __call__(self, *args: Any) -> Any:
        results = call_program(*args, *self.captured, program=self.program)
        return results if len(results) > 1 else results[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the first result."""
        return next(filter(None, self.program.specs_of(self.program.outputs))).shape

    @property
    def moving(self) -> tuple[int, ...]:
        """The places of the captured tensors that are being differentiated."""
        return tuple(n for n, x in enumerate(self.captured) if is_moving(x))

    def pulled(self, cotangent: Tensor, *args: Tensor) -> Sequence[Tensor | None]:
        """The gradients of the captured tensors."""
        return transposed(lambda *xs: Closure(self.program, xs)(*args), self.captured, [cotangent])


def is_moving(x: Tensor) -> bool:
    return bool(as_value(x).mask & Level.live)


def closure(purpose: str, function: Callable[..., Any], *like: Tensor | Spec) -> Closure:
    """Trace a function that gives tensors, for arguments with the specs of `like`."""
    specs = [x if isinstance(x, Spec) else x.spec for x in like]
    try:
        # A solver differentiates the program in its arguments, and solvers inside must know that.
        with entering(paused=0), new_level() as level:
            staged = stage_body(
                purpose,
                lambda *args: function(*map(as_argument, args)),
                [watched(Value(None, spec), level.bit) for spec in specs],
            )
    except (TracingError, GradientLost, ValueError) as error:
        # NumPy wraps the error of `array[i] = tensor` in one of its own.
        cause = error.__cause__ or error
        if not isinstance(cause, (TracingError, GradientLost)) or _SPELLINGS in str(cause):
            raise
        raise type(cause)(f"{cause}{_SPELLINGS}").with_traceback(error.__traceback__) from None
    if staged.changes:
        message = "the function may not draw random numbers or change outer tensors"
        raise located(RuntimeError(message), purpose)
    program, captured = staged.program.pruned(), [*map(wrap, staged.captured)]
    if not any(x.spec.complex for x in captured):
        return Closure(program, captured)
    # The solvers' operands are real, so each complex tensor is captured as its two parts.
    apart = [parts(x) if x.spec.complex else (x,) for x in captured]
    return closure(
        purpose, lambda *args: Closure(program, [reduce(paired, x) for x in apart])(*args), *like
    )


def floats(x: ArrayLike) -> Tensor:
    """As SciPy's solvers do, ours work in float64."""
    if x is None:
        raise TypeError("expected numbers, but got None: does the function lack a return?")
    if holds_complex(x):
        raise TypeError("it takes real numbers: give it the real and the imaginary parts apart")
    return asarray(x, float)


def one_number(x: ArrayLike, what: str) -> Tensor:
    if (x := floats(x)).size != 1:
        raise ValueError(f"{what} must be one number, not of shape {x.shape}")
    return x.reshape(())


def extra_arguments(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def is_traced() -> bool:
    """Whether results have no elements yet, so that neither shapes nor messages can follow them."""
    return current().trace is not None


def _as_operand(array: np.ndarray, spec: Spec) -> Value:
    """A host function gets its arrays in the order of their axes, also for a blocked layout."""
    if spec.storage is spec.shape:
        return Value(array, spec.replace(device="cpu", weak=spec.weak))
    with entering(Mode()):
        return as_value(relabel(array, layout=spec.layout))


def on_arrays(
    program: Program, captured: Sequence[np.ndarray], *outputs: int
) -> Callable[[Any], Any]:
    """Some outputs of a program of one argument, as a compiled function for SciPy to call."""
    first, *specs = filter(None, program.specs_of(program.inputs))
    # The last output needs the others' work, and a plain call of the program shares that code.
    places = range(len(program.outputs))
    wanted = None if places[-1] in outputs else tuple(n in outputs for n in places)
    settings, argument = Attrs({"program": program}), Spec(first.shape, first.dtype)
    rest = [*map(_as_operand, captured, specs)]

    def evaluate(x: Any) -> Any:
        x = np.array(x, argument.dtype).reshape(argument.shape)
        with entering(Mode()):
            results = apply(call_program, [Value(x, argument), *rest], settings, wanted)
        arrays = [results[n].array().copy() for n in outputs]
        return arrays if len(arrays) > 1 else arrays[0]

    return evaluate
