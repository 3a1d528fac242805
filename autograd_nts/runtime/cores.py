"""How many cores this process can keep busy."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path

from .system import c_function

PROCESS = Path("/proc/self")


def usable_cores() -> int:
    """Those of the affinity mask, up to a container's quota. On a Mac, the performance cores."""
    if sys.platform == "darwin":  # a share on an efficiency core would hold up all the others
        count, size = ctypes.c_int(), ctypes.c_size_t(4)
        name = b"hw.perflevel0.logicalcpu"
        c_function("sysctlbyname")(name, ctypes.byref(count), ctypes.byref(size), None, None)
        return count.value or os.cpu_count() or 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas(PROCESS)])


@cache
def _quotas(process: Path) -> list[int]:
    """The limits in cores, rounded up, of the process's control groups and of those above them."""
    found = []
    with suppress(OSError, ValueError):  # there are no control groups
        for folder in _groups(process):
            for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2, 1
                with suppress(OSError, ValueError):  # no limit is "max", or −1, or no file
                    words = b" ".join((folder / name).read_bytes() for name in names).split()
                    time, period = map(int, words)
                    found += [ceil(time / period)] if time > 0 else []
    return found


def _groups(process: Path) -> Iterator[Path]:
    def lines(name: str) -> list[str]:
        return os.fsdecode((process / name).read_bytes()).splitlines()

    for _, controllers, group in (line.split(":", 2) for line in lines("cgroup")):
        for fields in map(str.split, lines("mountinfo")):
            (root, place), kind, options = fields[3:5], fields[-3], fields[-1]
            old = kind == "cgroup" and all("cpu" in x.split(",") for x in (controllers, options))
            new = kind == "cgroup2" and not controllers
            # A container often has only its own part of the tree mounted.
            if (old or new) and Path(group).is_relative_to(root):
                inner = Path(group).relative_to(root)
                yield from (place / each for each in (inner, *inner.parents))
