"""Where a run stands: the part that a roll-back undoes, and the part that it does not."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import file_name
from seqlm.model import groups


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

    def get_state(self, state: Any) -> None:
        group = state.create_group(groups.TRAINER)
        group.attrs.update(
            epoch_number=self.epoch, update_number=self.update, epoch_ended=int(self.epoch_ended)
        )
        costs = np.array(self.costs, "float64")
        group.create_dataset("cost_history", data=costs, maxshape=(None,), chunks=(1000,))

    @classmethod
    def from_state(cls, state: Any) -> "Position | None":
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

    def get_state(self, state: Any) -> None:
        state.require_group(groups.RECORD).attrs["record"] = json.dumps(asdict(self))

    @classmethod
    def from_state(cls, state: Any) -> "Record | None":
        """None unless seqlm was the last to train the file's model."""
        position = Position.from_state(state)
        if position is None or groups.RECORD not in state:
            return None
        try:
            record = cls(**json.loads(state[groups.RECORD].attrs["record"]))
        except (KeyError, TypeError, ValueError) as error:
            raise _damaged(state, groups.RECORD, error) from None
        return record if record.model_place == position.place else None


def _damaged(state: Any, group: str, error: Exception) -> IncompatibleStateError:
    return IncompatibleStateError(f"{file_name(state)}: {group} is damaged: {error}")
