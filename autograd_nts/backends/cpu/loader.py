"""From a kernel's source to the address of its machine code, through a cache on disk.

A file is named by a hash of the source, the processor and the compiler's version, and starts with
a checksum. So a stale or damaged file is never run, and a warm process never imports numba.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from .machine import host

_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def cache_directory() -> Path:
    """`NTS_CACHE_DIR`, or a folder in the user's cache."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(os.environ.get("NTS_CACHE_DIR") or f"{user_cache}/autograd_nts"))


@cache
def _code_generator() -> Any:
    from numba.core.codegen import AOTCodeLibrary, AOTCPUCodegen

    class Library(AOTCodeLibrary):
        """Kernels arrive vectorised and unrolled. More passes take 4 times as long, to no gain."""

        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout

        def _optimize_final_module(self) -> None:
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.add_loop_rotate_pass()
            passes.add_simplify_cfg_pass()
            tuning = llvm.create_pipeline_tuning_options()
            passes.run(self._final_module, llvm.create_pass_builder(self._codegen._tm, tuning))

    class Generator(AOTCPUCodegen):
        _library_class = Library

        def _customize_tm_features(self) -> str:
            return host().features

    return Generator("autograd_nts", host().name)


def _compile(source: str) -> bytes:
    from numba.core.compiler_lock import global_compiler_lock

    with global_compiler_lock:
        library = _code_generator().create_library("kernel")
        library.add_llvm_module(llvm.parse_assembly(f'target triple = "{host().triple}"\n{source}'))
        return library.emit_native_object()


def _cached(path: Path, source: str) -> bytes:
    def checksum(code: bytes) -> bytes:
        return hashlib.sha256(path.name.encode() + code).digest()

    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == checksum(stored[32:]):
            return stored[32:]
    code = _compile(source)
    with suppress(OSError):  # a cache that cannot be written costs only time
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.tmp")
        draft.write_bytes(checksum(code) + code)
        draft.replace(path)
    return code


@cache
def _engine() -> Any:
    machine = llvm.Target.from_triple(host().triple).create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    # Worker threads run this code until the process ends, so it must outlive the interpreter.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


_addresses: dict[str, int] = {}


def load(source: str) -> int:
    """The address of the function `@main` of `source`, which is LLVM assembly."""
    if "-f16c" in host().features and " half" in source:
        raise RuntimeError("this processor has no instructions for float16: use float32")
    digest = hashlib.sha256(f"{host()}{llvmlite.__version__}{source}".encode()).hexdigest()[:32]
    with _lock:
        if digest not in _addresses:
            symbol = f"nts_{digest}"
            code = _cached(cache_directory() / f"{digest}.o", source.replace("@main", f"@{symbol}"))
            _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _addresses[digest] = _engine().get_function_address(symbol)
        return _addresses[digest]


@cache
def user_symbol(function: Any, result: str, arguments: tuple[str, ...]) -> str:
    """Compile a user's scalar function, and give the name by which kernels call it."""
    import numba

    compiled = numba.cfunc(f"{result}({', '.join(arguments)})", error_model="numpy")(function)
    with _lock:
        symbol = f"nts_user_{len(_user_functions)}"
        _user_functions.append(compiled)
        llvm.add_symbol(symbol, compiled.address)
    return symbol


_user_functions: list[Any] = []
