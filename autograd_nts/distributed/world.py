"""The processes of the job, and the two exchanges of arrays between them."""

from __future__ import annotations

import atexit
import dis
import os
import signal
import sys
import time
import traceback
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import FrameType
from typing import Any

import numpy as np

from ..compiler.jit import set_num_threads
from ..runtime.cores import usable_cores
from ..runtime.threads import get_num_threads
from .launchers import PATIENT, launcher

_LAUNCHER = launcher()
_PROCESSES = _LAUNCHER.processes if _LAUNCHER else 1
# Without a size in the environment, only MPI can tell rank 0 whether it is alone.
_LAUNCHED = _PROCESSES > 1 or _LAUNCHER in PATIENT or "PMIX_RANK" in os.environ
_RANK_PROCESS = "NTS_RANK_PROCESS"  # tells a rank from its children, which inherit its variables
_LEAVING = -1  # in place of an exchange's checksum


class World:
    """MPI waits for ever if ranks disagree on what comes next, so each exchange is announced."""

    def __init__(self, mpi: Any) -> None:
        self.mpi, self.communicator = mpi, mpi.COMM_WORLD.Dup()
        self.rank, self.size = self.communicator.rank, self.communicator.size
        self._rank_has_left, self._process = False, os.getpid()
        self._share_cores()
        atexit.register(self.leave)

    def _share_cores(self) -> None:
        """Divide each core among the ranks that may run on it."""
        pinned = hasattr(os, "sched_getaffinity")
        cores = os.sched_getaffinity(0) if pinned else set(range(os.cpu_count() or 1))
        machine = self.communicator.Split_type(self.mpi.COMM_TYPE_SHARED)
        sharing = sum(not cores.isdisjoint(theirs) for theirs in machine.allgather(cores))
        machine.Free()
        if not os.environ.get("NTS_NUM_THREADS", "").strip():
            set_num_threads(min(get_num_threads(), max(1, usable_cores() // sharing)))

    def leave(self) -> None:
        """Tell the others, who would wait at their next exchange."""
        if not (self._rank_has_left or self.mpi.Is_finalized()) and os.getpid() == self._process:
            self._rank_has_left = True
            self._announce(_LEAVING)

    def _announce(self, checksum: int) -> tuple[int, int]:
        """The least and the greatest of all ranks' checksums."""
        bounds = np.array([checksum, -checksum], np.int64)
        request = self.communicator.Iallreduce(self.mpi.IN_PLACE, bounds, self.mpi.MIN)
        while checksum == _LEAVING and not request.Test():  # `Wait` would keep a core busy
            time.sleep(0.01)
        request.Wait()
        return bounds[0], -bounds[1]

    def _agree(self, subject: str, array: np.ndarray, detail: str) -> None:
        if not self._rank_has_left:
            least, greatest = self._announce(zlib.crc32(f"{subject}{array.dtype}{detail}".encode()))
            if least == greatest:
                return
            self._rank_has_left = least == _LEAVING
        cause = (
            "another rank has ended: all must take the same number of steps"
            if self._rank_has_left
            else "the ranks differ: all must exchange tensors of the same shapes and dtypes, in "
            "the same order, and in a compiled step the same parameters must have gradients"
        )
        raise RuntimeError(f"rank {self.rank} cannot {subject}, because {cause}")

    def sum(self, array: np.ndarray, detail: str = "") -> np.ndarray:
        """The sum over all ranks. They must agree on the shape, the dtype and the `detail`."""
        self._agree("average", array, f"{array.shape}{detail}")
        total = np.array(array, order="C")
        self.communicator.Allreduce(self.mpi.IN_PLACE, total)
        return total

    def broadcast(self, array: np.ndarray, root: int) -> np.ndarray:
        """The array of the rank `root`, bit for bit."""
        self._agree("broadcast", array, f"{array.shape}{root}")
        shared = np.array(array, order="C")
        self.communicator.Bcast(shared.reshape(-1).view(np.uint8), root)
        return shared


def _end_job(print_exception: Callable[..., Any], *exception: Any) -> None:
    """Kill this rank. If it merely exited, the launcher would let the others wait for it."""
    try:
        print_exception(*exception)
        print("A rank has failed, so the whole job ends.", file=sys.stderr, flush=True)
        sys.stdout.flush()
        time.sleep(0.2)  # the launcher drops the output that it has yet to pass on
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def _join_to_leave(script: FrameType, process: int) -> None:
    """After `sys.exit`, join the job if this rank has not, since the others may wait for that.

    A script that ran to its end without joining is one of several that each work alone.
    """
    finished = dis.opname[script.f_code.co_code[script.f_lasti]].startswith("RETURN")
    if not finished and os.getpid() == process and not world.cache_info().currsize:
        with suppress(RuntimeError):  # then the others cannot join either
            if joined := world():
                joined.leave()


if _LAUNCHED:  # a rank may fail or exit before it joins
    sys.excepthook = partial(_end_job, sys.excepthook)
    _is_rank = os.environ.setdefault(_RANK_PROCESS, str(os.getpid())) == str(os.getpid())
    if _is_rank and _LAUNCHER in PATIENT:
        _script = [*traceback.walk_stack(sys._getframe())][-1][0]
        atexit.register(_join_to_leave, _script, os.getpid())


@cache
def world() -> World | None:
    """Joins the job on the first call. It is `None` for a single process."""
    if not _LAUNCHED and "mpi4py.MPI" not in sys.modules:
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the latter is for a missing MPI library
        message = "several processes need MPI: pip install 'autograd_nts[mpi]'"
        raise RuntimeError(message) from error
    if MPI.Is_finalized():
        raise RuntimeError("the ranks cannot join, because MPI.Finalize has been called")
    if _LAUNCHER and MPI.COMM_WORLD.size == 1 < _PROCESSES:
        raise RuntimeError(
            f"{_PROCESSES} processes were started, but each sees only itself and would train "
            f"alone: {_LAUNCHER.cure}. If they are meant to, unset {_LAUNCHER.rank}"
        )
    return World(MPI) if MPI.COMM_WORLD.size > 1 else None


def rank() -> int:
    """This process's number, from 0."""
    return joined.rank if (joined := world()) else 0


def size() -> int:
    """The number of processes."""
    return joined.size if (joined := world()) else 1
