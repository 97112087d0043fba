"""What a state file records of a run: its place in the data, its counts, and its curves."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import h5py
import numpy as np

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import file_name
from seqlm.model import groups

_TRAINING = np.dtype(
    [(name, "int64") for name in ("update", "updates", "count")]
    + [(name, "float64") for name in ("epoch", "loss", "gradient_norm", "learning_rate", "seconds")]
)
_VALIDATION = np.dtype([("update", "int64"), ("epoch", "float64"), ("cost", "float64")])


@dataclass
class Position:
    """The place in the data that a set of weights has reached. It is stored as TheanoLM does."""

    epoch: int = 1
    update: int = 0  # within the epoch
    epoch_ended: bool = False
    costs: list[float] = field(default_factory=list)  # of the validations that led here

    @property
    def place(self) -> list[int]:
        return [self.epoch, self.update]

    @property
    def coming_epoch(self) -> int:
        """The epoch that the next update belongs to."""
        return self.epoch + self.epoch_ended

    def get_state(self, state: h5py.Group) -> None:
        group = state.create_group(groups.TRAINER)
        group.attrs.update(
            epoch_number=self.epoch, update_number=self.update, epoch_ended=int(self.epoch_ended)
        )
        costs = np.array(self.costs, "float64")
        group.create_dataset("cost_history", data=costs, maxshape=(None,), chunks=(1000,))

    @classmethod
    def from_state(cls, state: h5py.Group) -> "Position | None":
        """None if the file has a model but no training state."""
        if groups.TRAINER not in state:
            return None
        group = state[groups.TRAINER]
        try:
            epoch, update = int(group.attrs["epoch_number"]), int(group.attrs["update_number"])
            costs = [float(cost) for cost in group.get("cost_history", ())]
            # At the end of an epoch, TheanoLM has rewound its iterator but not its count.
            rewound = (
                groups.ITERATOR in state and state[groups.ITERATOR].attrs.get("next_line") == 0
            )
            ended = bool(group.attrs.get("epoch_ended", update > 0 and rewound))
        except (KeyError, TypeError, ValueError) as error:
            raise _damaged(state, groups.TRAINER, error) from None
        return cls(epoch, update, ended, costs)


@dataclass
class Record:
    """What has happened in the whole run."""

    updates: int = 0  # those that were rolled back too
    best_cost: float | None = None  # None until the file's model has been validated
    model_updates: int = 0  # `updates` when the file's model was saved
    model_place: list[int] = field(default_factory=lambda: [1, 0])  # its epoch and update
    misses: int = 0  # validations without a gain, since the last gain or annealing
    annealings: int = 0
    annealings_since_gain: int = 0
    rate_scale: float = 1.0
    samples: list[float] = field(default_factory=list)  # towards the next validation
    seconds: float = 0.0
    stopped: str | None = None  # why training ended, if it did
    settings: dict[str, Any] = field(default_factory=dict)  # the caller's own

    def get_state(self, state: h5py.Group) -> None:
        state.require_group(groups.RECORD).attrs["record"] = json.dumps(asdict(self))

    @classmethod
    def from_state(cls, state: h5py.Group) -> "Record | None":
        """None unless seqlm was the last to train the file's model."""
        position = Position.from_state(state)
        if position is None or groups.RECORD not in state:
            return None
        try:
            record = cls(**json.loads(state[groups.RECORD].attrs["record"]))
        except (KeyError, TypeError, ValueError) as error:
            raise _damaged(state, groups.RECORD, error) from None
        return record if record.model_place == position.place else None


def _damaged(state: h5py.Group, group: str, error: Exception) -> IncompatibleStateError:
    return IncompatibleStateError(f"{file_name(state)}: {group} is damaged: {error}")


class Outcome(NamedTuple):
    """What one update gives: the mean loss of its `count` tokens or examples."""

    loss: float
    count: int  # type: ignore[assignment]
    gradient_norm: float


class History:
    """Two tables, as NumPy record arrays. `update` counts those that were rolled back too.

    A row of `training` ends at its `update` and `epoch`. It has the means of the loss and the
    gradient norm over some `updates`, which took `seconds` for `count` tokens or examples.
    """

    def __init__(self) -> None:
        self.training: np.ndarray = np.zeros(0, _TRAINING)
        self.validation: np.ndarray = np.zeros(0, _VALIDATION)

    def add_update(
        self, update: int, epoch: float, outcome: Outcome, rate: float, seconds: float, span: int
    ) -> None:
        """Count an update into the last row or, once that covers `span` of them, into a new one."""
        if not len(self.training) or self.training["updates"][-1] >= span:
            self.training = np.append(self.training, np.zeros(1, _TRAINING))
        _, updates, count, _, loss, norm, _, spent = self.training[-1].item()
        updates, count = updates + 1, count + outcome.count
        loss += (outcome.loss - loss) * outcome.count / max(count, 1)
        norm += (outcome.gradient_norm - norm) / updates
        self.training[-1] = update, updates, count, epoch, loss, norm, rate, spent + seconds

    def add_validation(self, update: int, epoch: float, cost: float) -> None:
        self.validation = np.append(self.validation, np.array((update, epoch, cost), _VALIDATION))

    def get_state(self, state: h5py.Group) -> None:
        state[f"{groups.HISTORY}/training"] = self.training
        state[f"{groups.HISTORY}/validation"] = self.validation

    @classmethod
    def from_state(cls, state: h5py.Group) -> "History":
        """The history in an open state file. It is empty if there is none."""
        history = cls()
        for name in ("training", "validation") if groups.HISTORY in state else ():
            table = state[groups.HISTORY].get(name)
            if getattr(table, "dtype", None) != getattr(history, name).dtype or table.ndim != 1:
                raise IncompatibleStateError(
                    f"{file_name(state)}: {groups.HISTORY}/{name} is damaged"
                )
            setattr(history, name, table[()])
        return history
