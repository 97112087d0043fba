"""The training loop. It knows batches, an update and a validation cost, but no kind of model."""

import math
import signal
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any, Protocol

import h5py

from seqlm.engine import ranks
from seqlm.kernels.build import working_time
from seqlm.model.groups import LATEST
from seqlm.optim import Optimizer
from seqlm.optim.schedules import LearningRateSchedule
from seqlm.training.checkpoints import Checkpoints, evaluation_weights
from seqlm.training.history import History, Outcome, Position, Record
from seqlm.training.optimizers import Rate, scaled
from seqlm.training.progress import Left, Pace, Progress
from seqlm.training.stopping import DivergenceWatch, Stopping, Validation

_ALWAYS = (signal.SIGINT, signal.SIGTERM)
# A closed terminal, and schedulers' warnings. `nohup` ignores the first, and a program may have
# its own use for any of them.
_IF_FATAL = (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class Batches(Protocol):
    """An iterator that stops at the end of each epoch, and then goes on with the next."""

    def __next__(self) -> Any: ...

    def __len__(self) -> int:
        """The number of batches in the present epoch."""


class TrainingLoop:
    """Calls `update` on batch after batch, validates, anneals, saves and stops.

    Whatever decides its course is in the checkpoints, so a resumed run repeats an unbroken one.
    Any `start_training` is called before a call's first update, `start_epoch` before each epoch's,
    any `after_update` after each, and any `end_epoch` with its number after the last. With
    `parallel`, all the ranks of an MPI job run this loop in step, and only the first saves.

    Only a better one replaces a validated model. Set `validates_start` if the starting weights
    have been trained, but not measured by this `validation`.
    """

    def __init__(
        self,
        update: Callable[[Any], Outcome],
        batches: Batches,
        optimizer: Optimizer,
        *,
        stopping: Stopping,
        watch: DivergenceWatch,
        checkpoints: Checkpoints | None = None,
        validation: Validation | None = None,
        progress: Progress | None = None,
        start_epoch: Callable[[], None] = lambda: None,
        parallel: bool = False,
    ) -> None:
        self.position, self.record, self.history = Position(), Record(), History()
        self.batches, self.stopping, self.validation = batches, stopping, validation
        self.update, self._optimizer, self._checkpoints = update, optimizer, checkpoints
        self._watch, self.progress = watch, progress or Progress(interval=0)
        self._start_epoch, self._given_rate = start_epoch, optimizer.learning_rate
        self.end_epoch: Callable[[int], None] | None = None
        self.start_training: Callable[[], None] | None = None
        self.after_update: Callable[[], None] | None = None
        self.validates_start, self.pace = False, Pace()
        self._gather = ranks.gather if parallel else lambda item: [item]
        self._writes = not parallel or ranks.rank() == 0
        self._length = 0  # of the epoch, and 0 while that is unknown
        self._moved = self._unsaved = True  # since the file's model; since any save
        self._saved_at = self._timed_at = time.monotonic()

    def resume(self, state: h5py.Group) -> None:
        """Go on from an open state file: from its latest point, or else from its model."""
        assert self._checkpoints is not None
        record = Record.from_state(state)
        self._moved, self._unsaved = record is not None and LATEST in state, False
        snapshot = state[LATEST] if self._moved else state
        self.position = self._checkpoints.restore(snapshot, averaged=record is not None)
        if record is None:
            self.record = self._record_of_foreign_model()
        else:
            self.record, self.history = record, History.from_state(state)
        self.scale_rate(self.record.rate_scale)

    def scale_rate(self, scale: float) -> None:
        """Set the learning rate to `scale` times the one that the optimizer came with."""
        self.record.rate_scale = scale
        self._optimizer.learning_rate = scaled(self._given_rate, scale)

    def set_rate(self, rate: Rate) -> None:
        """Replace the rate that the optimizer came with. Any annealing still holds."""
        self._given_rate = rate
        self.scale_rate(self.record.rate_scale)

    def end_at(self, update: int) -> None:
        """Validate and finish when the whole run has had so many updates."""
        self.stopping = replace(self.stopping, last_update=update)

    def updates_left(self) -> float:
        """Unless validation ends the run sooner, or sends it back."""
        stopping, position, left = self.stopping, self.position, math.inf
        if stopping.max_epochs is not None:
            epochs = stopping.max_epochs - position.coming_epoch + 1
            left = epochs * self._epoch_length - (0 if position.epoch_ended else position.update)
        if stopping.last_update is not None:
            left = min(left, stopping.last_update - self.record.updates)
        return max(left, 0)

    @property
    def may_stop_early(self) -> bool:
        return self.validation is not None and self.stopping.patience >= 0

    def seconds_for(self, updates: float) -> float:
        """At the present pace, with the validations among them and one at their end."""
        return updates * self._seconds_an_update + self.pace.validation_seconds

    def updates_in(self, seconds: float) -> int:
        """The inverse of `seconds_for`."""
        return max(int((seconds - self.pace.validation_seconds) / self._seconds_an_update), 0)

    @property
    def _seconds_an_update(self) -> float:
        validation = self.validation
        in_an_epoch = validation.frequency * validation.samples if validation else 0
        share = min(in_an_epoch / self._epoch_length, 1)
        return self.pace.update_seconds + share * self.pace.validation_seconds

    @property
    def _epoch_length(self) -> int:
        return self._length or len(self.batches)

    @property
    def learning_rate(self) -> float:
        """That of the next update."""
        return self._optimizer.current_learning_rate()

    def run(
        self,
        max_updates: int | None = None,
        *,
        save_seconds: float | None = None,
        save_updates: int | None = None,
    ) -> int:
        """Train to the end, or until the whole run has made `max_updates`, and save.

        The resume point is also saved at the two intervals. Ctrl-C and SIGTERM end the call
        after a save, and it then gives the signal's number instead of 0.
        """
        self._saved_at = self._timed_at = time.monotonic()
        self._length, received = 0, 0
        with StopRequest() as request, closing(self.progress):
            is_new = self._checkpoints is not None and not self._checkpoints.storage.exists()
            if self.validates_start and (is_new or not self._is_over(max_updates)):
                self._validate_start()
            if is_new:
                self._save()  # a disk that cannot hold the model should fail now
            if self.start_training and self._writes and not self._is_over(max_updates):
                self.start_training()
            while not self._is_over(max_updates):
                self._advance()
                is_due = time.monotonic() - self._saved_at > (save_seconds or math.inf)
                is_due |= bool(save_updates and self.record.updates % save_updates == 0)
                requests = self._gather((request.received, is_due))
                if not self._watch.is_calm:
                    continue
                if received := max(number for number, _ in requests):
                    break
                if any(due for _, due in requests):
                    self._save()
            self._save()
        return received

    def _reason_to_stop(self) -> str | None:
        self.record.stopped = self.stopping.reason(self.position, self.record)
        return self.record.stopped

    def _is_over(self, max_updates: int | None) -> bool:
        if self._reason_to_stop():
            return True
        is_epoch_closing = self.validation is not None and 0 < self._length == self.position.update
        return max_updates is not None and self.record.updates >= max_updates + is_epoch_closing

    def _advance(self) -> None:
        position = self.position
        if position.epoch_ended:
            position.epoch, position.update, position.epoch_ended = position.epoch + 1, 0, False
        self._length = self._epoch_length
        self._moved = self._unsaved = True
        if position.update == 0:
            self._start_epoch()
        started = working_time()
        batch = next(self.batches, None)
        if batch is None:
            self._end_epoch()
            return
        self._train_on(batch, started)
        if self.after_update:
            self.after_update()
        is_last = self.record.updates == self.stopping.last_update
        if is_last and position.update == self._length:
            self._advance()  # which ends the epoch
        elif self.validation is not None and position.update < self._length:
            to_go = 0 if is_last else self.validation.updates_to_go(position.update, self._length)
            if to_go < self.validation.samples:
                self._validate(self.validation, is_last_sample=to_go == 0)

    def _train_on(self, batch: Any, started: float) -> None:
        with self._optimizer.skip_reporter.muted():  # the watch has better advice
            outcome = self.update(batch)
        seconds = working_time() - started
        self.position.update += 1
        self.record.updates += 1
        self._watch.observe(outcome)
        rate = self._optimizer.hyperparameters.latest.get("learning_rate", math.nan)
        if math.isfinite(outcome.loss + outcome.gradient_norm):
            span = max(self._length // 50, self.record.updates // 1000, 1)
            self.history.add_update(*self._when(), outcome, rate, seconds, span)
        self.pace.add_update(seconds)
        left = Left(self.seconds_for(self.updates_left()), self.may_stop_early)
        self.progress.step(self.position, self._length, outcome, rate, seconds, left)

    def _when(self) -> tuple[int, float]:
        return self.record.updates, self.position.epoch - 1 + self.position.update / self._length

    def _end_epoch(self) -> None:
        self.position.epoch_ended = True
        self.progress.close()
        if self.end_epoch and self._writes:
            with evaluation_weights(self._optimizer):
                self.end_epoch(self.position.epoch)
        if self.validation is not None:
            self._validate(self.validation, is_last_sample=True)
        else:
            self._save()
            self.progress.say(f"Epoch {self.position.epoch} is done.")
        self._length = 0

    def _validate_start(self) -> None:
        """Measure the file's model, which may be earlier than the present weights."""
        record, checkpoints, validation = self.record, self._checkpoints, self.validation
        assert checkpoints is not None and validation is not None
        self.validates_start, self._unsaved, record.samples = False, True, []
        if is_earlier := self._moved and record.best_cost is not None:
            with checkpoints.storage.reading() as state:
                checkpoints.restore(state)
                cost = self._measure(validation)
                checkpoints.restore(state[LATEST])
            self.scale_rate(record.rate_scale)
        else:
            cost = self._measure(validation)
        if not math.isfinite(cost):
            self._watch.fail(f"the starting weights' validation result is {cost}")
        is_first, record.best_cost = record.best_cost is None, cost
        if not is_first and not is_earlier:
            self.position.costs[-1:] = [cost]
        elif is_first:
            self._length = len(self.batches)
            self.position.costs.append(cost)
            self.history.add_validation(*self._when(), cost)
            self._length = 0
        self._save(as_model=not is_earlier)
        self.progress.say(f"The model's validation {validation.name} is {cost:.2f} at the start.")

    def _measure(self, validation: Validation) -> float:
        started = working_time()
        with evaluation_weights(self._optimizer):
            cost = float(validation.measure())
        self.pace.validation_seconds = working_time() - started
        return cost

    def _validate(self, validation: Validation, is_last_sample: bool) -> None:
        record = self.record
        record.samples.append(present := self._measure(validation))
        if not math.isfinite(present):
            self._watch.fail(f"the validation result is {present}")
        if not is_last_sample:
            return
        cost, record.samples = float(validation.combine(record.samples)), []
        self.position.costs.append(cost)
        self.history.add_validation(*self._when(), cost)
        if isinstance(self._given_rate, LearningRateSchedule):
            self._given_rate.report(cost)
        where = f"Epoch {self.position.epoch}, update {self.position.update}"
        result = f"{where}: validation {validation.name} {cost:.2f}"
        # A good median does not vouch for the last sample's weights, which are the ones to save.
        if self.stopping.is_gain(cost, record) and present < (record.best_cost or math.inf):
            record.best_cost, record.misses, record.annealings_since_gain = cost, 0, 0
            self._save(as_model=True)
            self.progress.say(f"{result}, the best so far")
            return
        record.misses += 1
        self.progress.say(f"{result}; the best is {record.best_cost:.2f}")
        if self.stopping.should_anneal(record):
            self._anneal()

    def _anneal(self) -> None:
        record = self.record
        if self._checkpoints is not None:
            with self._checkpoints.storage.reading() as state:
                self.position = self._checkpoints.restore(state)
            self._moved, self._length = False, 0
        record.misses, record.annealings = 0, record.annealings + 1
        record.annealings_since_gain += 1
        self.scale_rate(record.rate_scale / 2)
        self.progress.close()
        self.progress.say(
            f"Going back to epoch {self.position.epoch}, update {self.position.update}, "
            f"and halving the learning rate to {self.learning_rate:.3g}."
        )

    def _save(self, as_model: bool = False) -> None:
        """Until a validation has chosen a model, the latest state is the file's model."""
        if not self._unsaved:
            return
        self._watch.check_before_saving()
        record, position, now = self.record, self.position, time.monotonic()
        record.seconds, self._timed_at = record.seconds + now - self._timed_at, now
        self._reason_to_stop()
        as_model = as_model or record.best_cost is None
        if as_model:
            record.model_updates, record.model_place = record.updates, position.place
            self._moved = False
        if self._checkpoints is not None and self._writes:
            if as_model:
                self._checkpoints.save_model(position, record, self.history)
            else:
                self._checkpoints.save_latest(
                    position if self._moved else None, record, self.history
                )
        self._gather(None)  # no rank may exit, and so end the job, before the file is whole
        self._unsaved, self._saved_at = False, time.monotonic()

    def _record_of_foreign_model(self) -> Record:
        position, rate = self.position, self._optimizer.learning_rate
        updates = (position.epoch - 1) * len(self.batches) + position.update
        can_scale = isinstance(rate, float) and rate > 0 and self._given_rate > 0
        return Record(
            updates=updates,
            best_cost=position.costs[-1] if position.costs else None,
            model_updates=updates,
            model_place=position.place,
            rate_scale=rate / self._given_rate if can_scale else 1.0,
        )


class StopRequest:
    """Within a `with` block, `received` is the number of the signal that came, or 0.

    A second Ctrl-C interrupts at once. A second SIGTERM does not, as schedulers often send two.
    """

    def __init__(self) -> None:
        self.received = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            fatal = [number for number in _IF_FATAL if signal.getsignal(number) == signal.SIG_DFL]
            self._previous = {n: signal.signal(n, self._note) for n in (*_ALWAYS, *fatal)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: object) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
