"""Learning curves, which are kept in the state file."""

from typing import Any, NamedTuple

import numpy as np

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import file_name
from seqlm.model import groups

_TRAINING = np.dtype(
    [(name, "int64") for name in ("update", "updates", "count")]
    + [(name, "float64") for name in ("epoch", "loss", "gradient_norm", "learning_rate", "seconds")]
)
_VALIDATION = np.dtype([("update", "int64"), ("epoch", "float64"), ("cost", "float64")])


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

    def get_state(self, state: Any) -> None:
        state[f"{groups.HISTORY}/training"] = self.training
        state[f"{groups.HISTORY}/validation"] = self.validation

    @classmethod
    def from_state(cls, state: Any) -> "History":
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
