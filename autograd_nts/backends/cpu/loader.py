"""From a kernel's source to the address of its machine code. Only Python source needs numba."""

from __future__ import annotations

import ctypes
import inspect
import os
import re
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from ...ir.steps import SCIPY
from ...runtime.code_cache import cached, digest
from ...runtime.interrupts import numba_at_work, uninterrupted
from ...runtime.system import at_fork, c_function
from .machine import host

# The JIT's code model reaches any address. With a large array in memory, a kernel and its
# constants can be loaded too far apart for any other.
_TARGET = {"opt": 3, "codemodel": "jitdefault", "reloc": "static"}
# Kernels arrive vectorised and unrolled. More passes take 4 times as long, to no gain.
_PASSES = ("sroa", "simplify_cfg", "loop_rotate", "simplify_cfg")

_addresses: dict[str, int] = {}
_user_functions: list[Any] = []
_lock = threading.RLock()
at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@cache
def _target() -> Any:
    triple, name, features, *_ = host()
    return llvm.Target.from_triple(triple).create_target_machine(name, features, **_TARGET)


@cache
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
    # Worker threads run this code until the process ends, so it must outlive the interpreter.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def _compile(source: str, symbol: str) -> bytes:
    # On Windows the target's triple is not the host's: it asks for ELF, which the JIT can load.
    layout = (
        f'target triple = "{_target().triple}"\ntarget datalayout = "{_target().target_data}"\n'
    )
    module = llvm.parse_assembly(layout + source)
    module.verify()
    module.get_function("main").name = symbol
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(_target(), llvm.create_pipeline_tuning_options()))
    return _target().emit_object(module)


def _load(key: str, source: Callable[[], str]) -> int:
    key = f"{host()}{llvmlite.__version__}{_TARGET}{_PASSES}{key}"
    symbol = f"nts_{digest(key)}"
    with uninterrupted(), _lock:  # llvmlite's destructors would swallow Ctrl-C
        if symbol not in _addresses:
            code = cached(key, lambda: _compile(source(), symbol))
            _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _addresses[symbol] = _engine().get_function_address(symbol)
        return _addresses[symbol]


def python_api(name: str, result: Any, *args: int) -> Any:
    """Call a function of CPython's whose arguments are as wide as pointers."""
    prototype = ctypes.PYFUNCTYPE(result, *[ctypes.c_void_p] * len(args))
    return prototype((name, ctypes.pythonapi))(*args)


@cache
@uninterrupted()
def scipy_address(name: str, *modules: str) -> int:
    """The real float64 version of a C function that one of SciPy's modules exports to Cython.

    A special function has a last argument, a flag of Cython's. It never reads that, so kernels
    leave it out.
    """
    for module in modules:
        for symbol, capsule in import_module(f"scipy.{module}").__pyx_capi__.items():
            if symbol.endswith(name) and re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", symbol):
                kind = python_api("PyCapsule_GetName", ctypes.c_void_p, id(capsule))
                if re.match(rb"void|double \((double, )+int", ctypes.string_at(kind)):
                    return python_api("PyCapsule_GetPointer", ctypes.c_void_p, id(capsule), kind)
    raise NotImplementedError(f"this version of SciPy does not export {name} on real numbers")


@cache
def _bind(name: str) -> None:
    if name.startswith(SCIPY):
        address = scipy_address(name.removeprefix(SCIPY), "special.cython_special")
    else:
        address = ctypes.c_size_t.from_buffer(c_function(name)).value
    llvm.add_symbol(name, address)


def load(source: str) -> int:
    """The address of the function `@main` of `source`, which is LLVM assembly."""
    if "-f16c" in host().features and " half" in source:
        raise RuntimeError("this processor has no instructions for float16: use float32")
    # LLVM's own search ends the process if it fails, and on Windows may find an old C library.
    for name in re.findall(r"declare \w+ @(?!nts_user)(\w+)\(", source):
        _bind(name)
    return _load(source, lambda: source)


@cache
def load_python(function: Callable[..., None], signature: str) -> int:
    """The address of a function that neither raises, allocates nor uses a global name."""

    @numba_at_work()
    def translate() -> str:
        import numba

        compiled = numba.cfunc(signature, error_model="numpy")(function)
        source = compiled.inspect_llvm().replace(f"@{compiled.native_name}(", "@main(")
        # Only the code for exceptions calls into numba, which a warm process does not have.
        needs = r"declare (.*@(numba|NRT)_.*\)).*"
        return re.sub(needs, r"define internal \1 { unreachable }", source)

    version = import_module("importlib.metadata").version("numba")
    settings = sorted(each for each in os.environ.items() if each[0].startswith("NUMBA_"))
    return _load(f"{version}{settings}{signature}{inspect.getsource(function)}", translate)


@cache
@numba_at_work()
def user_symbol(function: Any, result: str, arguments: tuple[str, ...]) -> str:
    """Compile a user's scalar function, and give the name by which kernels call it."""
    import numba

    compiled = numba.cfunc(f"{result}({', '.join(arguments)})", error_model="numpy")(function)
    with _lock:
        symbol = f"nts_user_{len(_user_functions)}"
        _user_functions.append(compiled)
        llvm.add_symbol(symbol, compiled.address)
    return symbol
