"""The two snapshots in a state file: the model at its root, and the point to resume from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

from seqlm.core.errors import IncompatibleStateError
from seqlm.model.file import copy_model
from seqlm.model.groups import LATEST, UNAVERAGED
from seqlm.optim import Optimizer
from seqlm.training.history import History
from seqlm.training.standing import Position, Record
from seqlm.training.storage import Storage


class Stateful(Protocol):
    def get_state(self, state: Any) -> None: ...

    def set_state(self, state: Any) -> None: ...


class Checkpoints:
    """Saves and restores a `model`, its optimizer, and the `others` that move on with the data.

    `weights` is the part of the model that training changes. The model itself and the
    `constants` are only written, and only at the root. `upgrade` presents the weights and the
    optimizer of an older layout as today's.
    """

    def __init__(
        self,
        storage: Storage,
        model: Any,
        weights: Stateful,
        optimizer: Optimizer,
        others: Sequence[Stateful] = (),
        constants: Sequence[Any] = (),
        upgrade: Callable[[Any], Any] = lambda snapshot: snapshot,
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

    def restore(self, snapshot: Any, averaged: bool = True) -> Position:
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
                f"{error}, so the model was trained with another optimization method or averaging"
            ) from None
        for part in self._others:
            part.set_state(snapshot)
        return position

    @contextmanager
    def _replacing(self, record: Record, history: History) -> Iterator[tuple[Any, Any]]:
        with self.storage.replacing() as (new, old):
            yield new, old
            record.get_state(new)
            history.get_state(new)

    def _write_beside_weights(self, snapshot: Any, position: Position) -> None:
        parts: list[Any] = [self._optimizer, position, *self._others]
        for part in parts:
            part.get_state(snapshot)


def evaluation_weights(optimizer: Optimizer) -> AbstractContextManager[None]:
    """Within the block, the model has its averaged weights, if the optimizer keeps any."""
    return optimizer.averaged_weights() if _averages(optimizer) else nullcontext()


def _averages(optimizer: Optimizer) -> bool:
    return "average" in optimizer.all_slots()
