"""`theanolm.training.Trainer`, over seqlm's training loop."""

import io
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from statistics import median
from typing import Any

import h5py

from seqlm.compat.theanolm.optimizers import BasicOptimizer
from seqlm.compat.theanolm.text import ShufflingBatchIterator
from seqlm.core.errors import IncompatibleStateError
from seqlm.model import groups
from seqlm.model.file import has_weights
from seqlm.text import Vocabulary
from seqlm.training.history import Position, Record
from seqlm.training.language_model import language_model_loop
from seqlm.training.stopping import Stopping, Validation

__all__ = ["Trainer"]

_STOPPING_OPTIONS = {
    "stopping_criterion": "criterion",
    "min_epochs": "min_epochs",
    "max_epochs": "max_epochs",
    "patience": "patience",
    "max_annealing_count": "max_annealings",
}


class Trainer:
    """Call `initialize`, optionally `set_validation`, and then `train`."""

    def __init__(
        self,
        training_options: Mapping[str, Any],
        vocabulary: Vocabulary,
        training_files: Any,
        sampling: Any,
    ) -> None:
        self._options = options = training_options
        self._stopping = Stopping(
            **{new: options[old] for old, new in _STOPPING_OPTIONS.items() if old in options}
        )
        sizes = options["batch_size"], options["sequence_length"]
        self._batches = ShufflingBatchIterator(
            training_files, sampling, vocabulary, *sizes, map_oos_to_unk=True
        )
        self.class_prior_probs = vocabulary.get_class_probs()
        self._validation: Validation | None = None
        self._log_interval = 0
        self._loop: Any = None
        self._state: Any = None
        self._parts: list[Any] = []
        self._is_trained = False

    def set_validation(
        self,
        validation_iter: Any,
        scorer: Any,
        samples_per_validation: int | None = None,
        statistics_function: Any = None,
    ) -> None:
        self._validation = Validation(
            lambda: scorer.compute_perplexity(validation_iter),
            frequency=self._options["validation_frequency"],
            samples=7 if samples_per_validation is None else samples_per_validation,
            combine=statistics_function or median,
        )

    def set_logging(self, log_interval: int) -> None:
        self._log_interval = log_interval
        if self._loop is not None:  # the loop takes the interval when it is made
            self.initialize(self._parts[0], self._state, self._parts[1])

    def initialize(self, network: Any, state: Any, optimizer: BasicOptimizer) -> None:
        """`state` is an open HDF5 file. It keeps the best model, and a run in it is resumed."""
        self._parts, self._state = [network, optimizer], state
        self._loop = language_model_loop(
            optimizer.update,
            self._batches,
            _OpenFile(state),
            self._stopping,
            None,
            self._log_interval,
        )
        self._is_trained = has_weights(state)
        if self._is_trained:
            self._loop.resume(state)

    def train(self) -> None:
        if self._loop is None:
            raise RuntimeError("call Trainer.initialize before train")
        if self._validation is None and self._record.best_cost is not None:
            raise IncompatibleStateError(
                "the file has the model that validation chose, and a worse one could take its "
                "place; call set_validation, or train into another file"
            )
        self._loop.validation = self._validation
        if self._validation is not None and self._is_trained:
            self._loop.validates_start = True  # a script's validation text is not on record
        self._is_trained = True
        if self._loop.run():
            raise KeyboardInterrupt

    def get_state(self, state: Any) -> None:
        state.pop(groups.TRAINER, None)
        parts: list[Any] = [self._position, self._batches, *self._parts]
        for part in parts:
            part.get_state(state)

    @property
    def epoch_number(self) -> int:
        return self._position.coming_epoch

    @property
    def update_number(self) -> int:
        return 0 if self._position.epoch_ended else self._position.update

    def num_validations(self) -> int:
        return len(self._position.costs)

    def validations_since_candidate(self) -> int:
        return self._record.misses

    def candidate_cost(self) -> float | None:
        return self._record.best_cost

    def _is_scheduled(self, frequency: int, within: int = 0) -> bool:
        """Whether something that is due `frequency` times an epoch comes `within` some updates."""
        length = self._updates_per_epoch
        update = (self.update_number - 1) % length + 1
        return Validation(float, frequency).updates_to_go(update, length) <= within

    @property
    def _updates_per_epoch(self) -> int:
        return len(self._batches)

    @property
    def _position(self) -> Position:
        return self._loop.position if self._loop else Position(epoch=0)

    @property
    def _record(self) -> Record:
        return self._loop.record if self._loop else Record()


class _OpenFile:
    """The script holds its state file open, so a new state is made in memory and copied in."""

    def __init__(self, state: Any) -> None:
        self._state = state

    def exists(self) -> bool:
        return groups.TRAINER in self._state

    def reading(self) -> AbstractContextManager[Any]:
        return nullcontext(self._state)

    @contextmanager
    def replacing(self) -> Iterator[tuple[Any, Any]]:
        with h5py.File(io.BytesIO(), "w") as new:
            yield new, self._state if self.exists() else None
            for name in new:
                self._state.pop(name, None)
                self._state.copy(new[name], name)
            self._state.attrs.update(new.attrs)
        self._state.file.flush()
