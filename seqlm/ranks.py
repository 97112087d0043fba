"""This process's place in an MPI job, for scripts that train with `data_parallel=True`."""

from seqlm.engine.ranks import rank, share, size

__all__ = ["rank", "share", "size"]
