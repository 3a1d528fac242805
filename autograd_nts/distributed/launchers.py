"""What the environment says about the program that started this process."""

from __future__ import annotations

import os
from typing import NamedTuple


class Launcher(NamedTuple):
    """The variables in which it gives a process's rank and the number of processes."""

    rank: str
    size: str
    cure: str = "use the mpiexec of the MPI library that mpi4py has loaded"

    @property
    def processes(self) -> int:
        """At least this many were started. Some launchers give only the rank."""
        return max(_number(self.size), _number(self.rank) + 1)


def _number(variable: str) -> int:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() else 0


# MPICH's launcher lets the others wait for a process that ends before it has started MPI.
PATIENT = (Launcher("PMI_RANK", "PMI_SIZE"), Launcher("PMI_ID", "MPI_LOCALNRANKS"))
# One launcher may run inside another, so the inner ones come first.
_LAUNCHERS = (
    Launcher("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    Launcher("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    *PATIENT,
    Launcher("LOCAL_RANK", "WORLD_SIZE", "use mpiexec in place of torchrun"),
    # `SLURM_NTASKS` would also be set for a single process in a batch script.
    Launcher(
        "SLURM_PROCID",
        "SLURM_STEP_NUM_TASKS",
        "use srun --mpi=pmi2, srun --mpi=pmix or mpiexec, whichever suits your MPI library",
    ),
    Launcher("PALS_RANKID", "PALS_LOCAL_SIZE"),
    Launcher("PMIX_RANK", ""),
)


def launcher() -> Launcher | None:
    return next((each for each in _LAUNCHERS if each.rank in os.environ), None)
