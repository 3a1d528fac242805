"""Machine code on disk, for every back end.

A file is named by a hash of all that decides its code, and starts with a checksum. So one that is
stale, damaged or still being written is never run.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def cached(key: str, compile: Callable[[], bytes]) -> bytes:
    """The code that is stored under `key`. If there is none, it is compiled and stored."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = os.path.expanduser(os.environ.get("NTS_CACHE_DIR") or f"{user_cache}/autograd_nts")
    path = Path(folder, f"{digest(key)}.o")

    def checksum(code: bytes) -> bytes:
        return hashlib.sha256(path.name.encode() + code).digest()

    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == checksum(stored[32:]):
            return stored[32:]
    code = compile()
    with suppress(OSError):  # a cache that cannot be written costs only time
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(checksum(code) + code)
    return code
