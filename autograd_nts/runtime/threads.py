"""How many threads the CPU's kernels use."""

import operator
import os

from .cores import usable_cores

MOST = 256
_count = 0


def get_num_threads() -> int:
    """The number of threads: as set, or `NTS_NUM_THREADS`, or the cores this process may use."""
    if not _count:
        setting = os.environ.get("NTS_NUM_THREADS", "").strip()
        if setting and not (setting.isdecimal() and 1 <= int(setting) <= MOST):
            raise ValueError(f"NTS_NUM_THREADS must be a number from 1 to {MOST}, not {setting!r}")
        choose(int(setting) if setting else min(usable_cores(), MOST))
    return _count


def choose(count: int) -> None:
    """Use `count` threads in the kernels that are prepared from now on."""
    global _count
    if not 1 <= operator.index(count) <= MOST:
        raise ValueError(f"the number of threads must be from 1 to {MOST}, not {count}")
    _count = int(count)
