"""Where a run keeps its state."""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.errors import SeqlmError
from seqlm.core.locking import training_lock
from seqlm.core.state import open_state
from seqlm.engine import ranks

_LARGEST_MESSAGE = 1 << 30


class Storage(Protocol):
    def exists(self) -> bool: ...

    def reading(self) -> AbstractContextManager[Any]:
        """The open HDF5 file, on every rank."""

    def replacing(self) -> AbstractContextManager[tuple[Any, Any]]:
        """An empty HDF5 file, and the present one or None. Only rank 0 calls this.

        The first takes the place of the second if the block ends without an error.
        """


class StateFile:
    """An empty file counts as none, as `mktemp` makes one."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers away, and keep to the file that the path leads to now."""
        given = self.path
        with training_lock(given) as self.path:
            try:
                yield
            finally:
                self.path = given

    def exists(self) -> bool:
        return self._size() > 0

    def reading(self) -> AbstractContextManager[Any]:
        return open_state(self.path)

    @contextmanager
    def replacing(self) -> Iterator[tuple[Any, Any]]:
        if self.path.is_symlink():  # the lock has resolved any that there was at the start
            raise SeqlmError(f"{self.path} has become a link to another file, which is left alone")
        with (
            open_state(self.path, "w") as new,
            open_state(self.path) if self._size() else nullcontext() as old,
        ):
            yield new, old

    def _size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0


class SharedStateFile(StateFile):
    """MPI ranks get the file's bytes from rank 0, as a network disk may show them an old one."""

    def locked(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext() if ranks.rank() else super().locked()

    def exists(self) -> bool:
        return ranks.broadcast(ranks.rank() == 0 and super().exists())

    @contextmanager
    def reading(self) -> Iterator[Any]:
        if ranks.rank():
            with h5py.File(io.BytesIO(self._broadcast().data), "r") as state:
                yield state
        else:
            with super().reading() as state:
                if ranks.size() > 1:
                    self._broadcast()
                yield state

    def _broadcast(self) -> np.ndarray:
        size = ranks.broadcast(self._size() if ranks.rank() == 0 else 0)
        content = np.empty(size, "uint8") if ranks.rank() else np.fromfile(self.path, "uint8")
        for start in range(0, size, _LARGEST_MESSAGE):
            ranks.broadcast_in_place(content[start : start + _LARGEST_MESSAGE])
        return content
