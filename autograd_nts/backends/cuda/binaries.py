"""A kernel's machine code, through a cache on disk. A warm process never imports numba."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from ..cpu.loader import cache_directory
from .launches import Kernel


@cache
def _toolchain() -> str:
    """Everything but its source that decides a kernel's code."""
    packages = ("numba-cuda", "nvidia-nvvm", "nvidia-nvjitlink")
    return (
        f"{[*map(version, packages)]}{Path(__file__).with_name('compiler.py').read_text('utf-8')}"
    )


def _compile(kernel: Kernel, architecture: int) -> bytes:
    from .compiler import assemble, entry_of, to_ptx

    ptx = to_ptx(kernel, architecture)
    return entry_of(ptx).encode() + b"\0" + assemble(ptx, architecture)[0]


def _cached(kernel: Kernel, architecture: int) -> bytes:
    key = f"{_toolchain()}{architecture}{kernel.threads}{kernel.source}".encode()
    path = cache_directory() / f"{hashlib.sha256(key).hexdigest()[:32]}.cubin"
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(key + stored[32:]).digest():
            return stored[32:]
    code = _compile(kernel, architecture)
    with suppress(OSError):  # a cache that cannot be written costs only time
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.tmp")
        draft.write_bytes(hashlib.sha256(key + code).digest() + code)
        draft.replace(path)
    return code


def binary(kernel: Kernel, architecture: int) -> tuple[str, bytes]:
    """The kernel's symbol and its cubin. A user's function has no source to be cached under."""
    name, code = (_compile if kernel.functions else _cached)(kernel, architecture).split(b"\0", 1)
    return name.decode(), code
