"""Training in several processes, over MPI. Without `mpiexec` there is one, and MPI is not needed."""

from .collectives import average, broadcast, shard
from .parallel import DataParallel
from .world import rank, size

__all__ = ["DataParallel", "average", "broadcast", "rank", "shard", "size"]
