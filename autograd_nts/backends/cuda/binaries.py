"""A kernel's machine code, through a cache on disk. A warm process never imports numba."""

from __future__ import annotations

from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from ...runtime.code_cache import cached
from ...runtime.interrupts import uninterrupted
from .launches import Kernel, NeedsHost


@cache
def _toolchain() -> str:
    """Everything but its source that decides a kernel's code."""
    packages = ("numba-cuda", "nvidia-nvvm", "nvidia-nvjitlink")
    return (
        f"{[*map(version, packages)]}{Path(__file__).with_name('compiler.py').read_text('utf-8')}"
    )


@uninterrupted()
def _compile(kernel: Kernel, architecture: int) -> bytes:
    from .compiler import assemble, entry_of, to_ptx

    try:
        ptx = to_ptx(kernel, architecture)
        return entry_of(ptx).encode() + b"\0" + assemble(ptx, architecture)[0]
    except Exception as error:  # numba-cuda lacks much that numba has, and says so in many ways
        if kernel.functions:
            raise NeedsHost from error
        raise


def binary(kernel: Kernel, architecture: int) -> tuple[str, bytes]:
    """The kernel's symbol and its cubin. A user's function has no source to be cached under."""
    key = f"{_toolchain()}{architecture}{kernel.threads}{kernel.source}"
    compile = partial(_compile, kernel, architecture)
    name, code = (compile() if kernel.functions else cached(key, compile)).split(b"\0", 1)
    return name.decode(), code
