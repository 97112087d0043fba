"""A run's state file and its two snapshots: the model at the root, and the resume point."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Protocol

import h5py
import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.errors import IncompatibleStateError, SeqlmError
from seqlm.core.locking import training_lock
from seqlm.core.state import open_state
from seqlm.engine import ranks
from seqlm.model.file import copy_model
from seqlm.model.groups import LATEST, UNAVERAGED
from seqlm.optim import Optimizer
from seqlm.training.history import History, Position, Record

_LARGEST_MESSAGE = 1 << 30


class Storage(Protocol):
    def exists(self) -> bool: ...

    def reading(self) -> AbstractContextManager[h5py.Group]:
        """The open HDF5 file, on every rank."""

    def replacing(self) -> AbstractContextManager[tuple[h5py.Group, h5py.Group | None]]:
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

    def reading(self) -> AbstractContextManager[h5py.Group]:
        return open_state(self.path)

    @contextmanager
    def replacing(self) -> Iterator[tuple[h5py.Group, h5py.Group | None]]:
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
    def reading(self) -> Iterator[h5py.Group]:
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


class Savable(Protocol):
    def get_state(self, state: h5py.Group) -> None: ...


class Stateful(Savable, Protocol):
    def set_state(self, state: h5py.Group) -> None: ...


class Checkpoints:
    """Saves and restores a `model`, its optimizer, and the `others` that move on with the data.

    `weights` is the part of the model that training changes. The model itself and the
    `constants` are only written, and only at the root. `upgrade` presents the weights and the
    optimizer of an older layout as today's.
    """

    def __init__(
        self,
        storage: Storage,
        model: Savable,
        weights: Stateful,
        optimizer: Optimizer,
        others: Sequence[Stateful] = (),
        constants: Sequence[Savable] = (),
        upgrade: Callable[[h5py.Group], h5py.Group] = lambda snapshot: snapshot,
    ) -> None:
        self.storage, self._model, self._weights = storage, model, weights
        self._optimizer, self._others, self._constants = optimizer, others, constants
        self._upgrade = upgrade

    def save_model(self, position: Position, record: Record, history: History) -> None:
        """Make the present state the file's model, which is then also the point to resume from."""
        with self._replacing(record, history) as (new, _):
            for constant in self._constants:
                constant.get_state(new)
            with evaluation_weights(self._optimizer):
                self._model.get_state(new)
            if _averages(self._optimizer):
                self._weights.get_state(new.create_group(UNAVERAGED))
            self._write_beside_weights(new, position)

    def save_latest(self, position: Position | None, record: Record, history: History) -> None:
        """Keep the file's model. Without a `position`, the present state is that model's."""
        with self._replacing(record, history) as (new, old):
            if old is None:
                raise IncompatibleStateError("the model's file was removed during training")
            copy_model(old, new)
            if position is not None:
                self._weights.get_state(new.create_group(LATEST))
                self._write_beside_weights(new[LATEST], position)

    def restore(self, snapshot: h5py.Group, averaged: bool = True) -> Position:
        """Load the root of an open file, or its `LATEST` group.

        `averaged=False` is for a file that another program has trained since seqlm did.
        """
        unaveraged = averaged and UNAVERAGED in snapshot
        upgraded = self._upgrade(snapshot)
        self._weights.set_state(snapshot[UNAVERAGED] if unaveraged else upgraded)
        position = Position.from_state(snapshot)
        if position is None:
            return Position()
        try:
            self._optimizer.set_state(upgraded)
        except IncompatibleStateError as error:
            raise IncompatibleStateError(
                f"{error}, so the model was trained with another optimization method or averaging "
                "than --optimization-method, --ema-momentum and --average-from say"
            ) from None
        for part in self._others:
            part.set_state(snapshot)
        return position

    @contextmanager
    def _replacing(
        self, record: Record, history: History
    ) -> Iterator[tuple[h5py.Group, h5py.Group | None]]:
        with self.storage.replacing() as (new, old):
            yield new, old
            record.get_state(new)
            history.get_state(new)

    def _write_beside_weights(self, snapshot: h5py.Group, position: Position) -> None:
        parts: list[Savable] = [self._optimizer, position, *self._others]
        for part in parts:
            part.get_state(snapshot)


def evaluation_weights(optimizer: Optimizer) -> AbstractContextManager[None]:
    """Within the block, the model has its averaged weights, if the optimizer keeps any."""
    return optimizer.averaged_weights() if _averages(optimizer) else nullcontext()


def _averages(optimizer: Optimizer) -> bool:
    return "average" in optimizer.all_slots()
