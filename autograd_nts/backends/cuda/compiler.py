"""From a kernel's source to PTX, and from that to a cubin. Neither needs a GPU or its driver.

The names that kernels use, beyond Python's, are defined here and again in `simulator.py`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from cuda.bindings import nvjitlink
from llvmlite import ir

from .launches import Kernel

# numba-cuda replaces these modules on import, so a type checker would read the wrong ones.
cuda, libdevice, types = (import_module(f"numba.cuda{x}") for x in ("", ".libdevice", ".types"))
intrinsic = import_module("numba.cuda.extending").intrinsic
compile_cuda = import_module("numba.cuda.compiler").compile_cuda

_GLOBAL_MEMORY = 1
_inlined = cuda.jit(device=True, inline="always")  # compiling one alone would ask for a GPU
_Typed = tuple[Any, Callable[..., Any]]  # a signature, and what emits the instructions


def _assembly(builder: Any, result: Any, text: str, registers: str, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.asm(signature, text, registers, args, side_effect=result == ir.VoidType())


@intrinsic
def pointer(_: Any, table: Any, frame: Any, at: Any, element: Any) -> _Typed:
    """The `element`s at `frame[table[at]] + table[at + 1]`. Subscripts are slow to compile."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def load(array: Any, index: Any) -> Any:
            return builder.load(builder.gep(array, [index]))

        table, frame, at, _ = args
        offset = load(table, builder.add(at, at.type(1)))
        address = builder.add(load(frame, load(table, at)), offset)
        stored = context.get_data_type(element.instance_type)
        known = builder.inttoptr(address, stored.as_pointer(_GLOBAL_MEMORY))
        return builder.addrspacecast(known, stored.as_pointer())

    return types.CPointer(element.instance_type)(table, frame, types.int64, element), emit


@intrinsic
def select(_: Any, condition: Any, yes: Any, no: Any) -> _Typed | None:
    """`yes if condition else no`, without a branch. Both have one type."""
    kind = types.unliteral(yes)
    if kind != types.unliteral(no):
        return None
    return kind(types.boolean, kind, kind), lambda _, builder, __, args: builder.select(*args)


@intrinsic
def divide(_: Any, a: Any, b: Any) -> _Typed:
    """Integer division towards zero, with no checks."""
    kind = types.unliteral(a)
    name = "sdiv" if kind.signed else "udiv"
    return kind(kind, kind), lambda _, builder, __, args: getattr(builder, name)(*args)


@intrinsic
def from_half(_: Any, bits: Any) -> _Typed:
    """The float32 that equals the float16 with these bits."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _assembly(builder, ir.FloatType(), "cvt.f32.f16 $0, $1;", "=f,h", *args)

    return types.float32(types.uint16), emit


@intrinsic
def to_half(_: Any, x: Any) -> _Typed:
    """The bits of the nearest float16."""
    text, registers = f"cvt.rn.f16.f{x.bitwidth} $0, $1;", "=h,f" if x.bitwidth == 32 else "=h,d"

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _assembly(builder, ir.IntType(16), text, registers, *args)

    return types.uint16(x), emit


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, value: Any) -> _Typed:
    """`array[index] += value`, as one indivisible step, for 32 and 64 bits."""
    element = array.dtype
    kind = f"{'f' if isinstance(element, types.Float) else 'u'}{element.bitwidth}"
    registers = "l," + {"f32": "f", "f64": "d", "u32": "r", "u64": "l"}[kind]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        place = builder.ptrtoint(builder.gep(args[0], [args[1]]), ir.IntType(64))
        _assembly(builder, ir.VoidType(), f"red.add.{kind} [$0], $1;", registers, place, args[2])
        return context.get_dummy_value()

    return types.void(array, types.int64, element), emit


_NAMES = {
    "cuda": cuda,
    "libdevice": libdevice,
    "device": _inlined,
    **{f.__name__: f for f in (pointer, select, divide, from_half, to_half, atomic_add)},
}


def _users(capability: tuple[int, int], function: Any) -> Any:
    """A user's function, of a tuple of floats. A GPU has no `try`, so the status is read here."""
    plain, tells_failure = getattr(function, "guards", (function, False))

    @intrinsic
    def call(_: Any, floats: Any) -> _Typed:
        kind = floats.dtype
        compiled = compile_cuda(plain, kind, tuple(floats), cc=capability)

        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            context.add_linking_libs([compiled.library])
            values = [builder.extract_value(args[0], i) for i in range(len(floats))]
            status, result = context.call_internal_no_propagate(
                builder, compiled.fndesc, compiled.signature, values
            )
            return builder.uitofp(status.is_error, result.type) if tells_failure else result

        return kind(floats), emit

    return call


def to_ptx(kernel: Kernel, architecture: int) -> str:
    """The kernel as PTX for `sm_<architecture>` and later."""
    capability, table = divmod(architecture, 10), types.CPointer(types.int64)
    function = kernel.define(_NAMES, partial(_users, capability))
    # numba-cuda compiles a user's `njit` helpers for whichever GPU it finds.
    gpu = SimpleNamespace(compute_capability=capability)
    with patch("numba.cuda.dispatcher.get_current_device", lambda: gpu):
        return cuda.compile_ptx(
            function, (table, table), cc=capability, launch_bounds=kernel.threads
        )[0]


def entry_of(ptx: str) -> str:
    """The name of the kernel in `ptx`."""
    (name,) = re.findall(r"\.entry\s+([\w$]+)", ptx)
    return name


def assemble(ptx: str, architecture: int) -> tuple[bytes, str]:
    """The cubin, and ptxas's report on its registers and spills."""
    options, text = (
        [f"-arch=sm_{architecture}", "-Xptxas=-v", "-verbose", "-no-cache"],
        ptx.encode(),
    )
    linker = nvjitlink.create(len(options), options)
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel")
        nvjitlink.complete(linker)
        code = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, code)
        report = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_info_log(linker, report)
    finally:
        nvjitlink.destroy(linker)
    return bytes(code), report.decode()
