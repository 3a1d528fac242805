"""Training in several processes, over MPI. Without `mpiexec` there is one, which needs no MPI."""

from .collectives import average, broadcast, shard
from .parallel import DataParallel
from .world import rank, size

__all__ = ["DataParallel", "average", "broadcast", "rank", "shard", "size"]
