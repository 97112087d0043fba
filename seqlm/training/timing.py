"""`--time-limit`: measure the speed, and choose the network's width and the number of updates."""

import logging
from collections.abc import Callable
from functools import partial
from itertools import chain, pairwise, repeat
from statistics import median

from seqlm.core.errors import ArgumentError
from seqlm.engine import ranks
from seqlm.kernels.build import working_time
from seqlm.network import Network
from seqlm.optim import schedules
from seqlm.text import Corpus
from seqlm.training.checkpoints import StateFile
from seqlm.training.language_model import batches, described_loop
from seqlm.training.loop import TrainingLoop
from seqlm.training.options import Options
from seqlm.training.recipes import OWN_SCHEDULE, Recipe, falling, start_of_fall, work_for_a_token
from seqlm.training.update import BatchUpdate

log = logging.getLogger(__name__)

PLAN = "plan"  # among a run's settings

# As shares of the limit:
_AIM = 0.98  # the last save and the exit need the rest
_TOLERANCE = 0.06  # a plan that would end further from the aim is corrected
_SETTLING = 0.25  # until then, too little is known of the speed to correct it
_REHEARSAL = 0.015

_TRIAL_UNITS, _TRIAL_RATE = 192, 0.001
_LONGEST_REHEARSAL = 10.0  # seconds
_REVIEW_INTERVAL = 10  # updates


class TimeLimit:
    """Fits a run to `options.time_limit`, counted from the `working_time` when it `started`."""

    def __init__(self, options: Options, started: float) -> None:
        assert isinstance(options.time_limit, float)
        self._options, self._limit, self._started = options, options.time_limit, started

    def fitted(
        self,
        recipe: Recipe,
        build: Callable[[Recipe], Network],
        corpus: Corpus,
        held_out: Corpus | None,
    ) -> Recipe:
        """The recipe for the time that is left, judging by the speed of a narrow network."""
        began, trial = working_time(), recipe.narrowed(_TRIAL_UNITS)
        network = build(trial)
        options = trial.options(self._options, network)
        options.print_graph = False
        storage = StateFile(options.path)  # which a loop that is not run leaves alone
        loop = described_loop(options, network, corpus, held_out, _TRIAL_RATE, 0, storage, None)
        self._rehearse(loop, options, corpus)
        token_seconds = loop.pace.update_seconds * len(loop.batches) / corpus.num_tokens
        left = self._seconds_left() - (working_time() - began)  # the real one takes as long
        measured = ranks.broadcast((token_seconds, loop.pace.validation_seconds, left))
        token_seconds, validation_seconds, left = measured
        work = partial(work_for_a_token, options=options, vocabulary=network.vocabulary)

        def tokens_with(units: int) -> float:
            validating = validation_seconds * units / trial.units
            training = token_seconds * work(units) / work(trial.units)
            return (left - validating) / (training + validating / corpus.num_tokens)

        return recipe.fitted(tokens_with)

    def plan(self, loop: TrainingLoop, options: Options, corpus: Corpus) -> None:
        """Set the loop's last update, and correct that if the machine's speed changes."""
        self._started -= loop.record.seconds
        if len(past := loop.history.training):
            loop.pace.add_update(past["seconds"].sum() / past["updates"].sum())
            loop.pace.validation_seconds = _validation_seconds(loop)
        else:
            self._rehearse(loop, options, corpus)
        seconds = self._seconds_left() - loop.validates_start * loop.pace.validation_seconds
        if not (updates := ranks.broadcast(loop.updates_in(seconds))):
            spent, validating = working_time() - self._started, loop.pace.validation_seconds
            raise ArgumentError(
                f"--time-limit leaves no time for an update: of its {self._limit:.0f} s, "
                f"{spent:.0f} s have passed, and the last validation takes {validating:.0f} s. "
                "Give a longer one; it counts all of a resumed run"
            )
        self._end_after(loop, updates)
        if loop.updates_left() < updates and not loop.may_stop_early:
            log.info("The epochs will be done before the time is up; --max-epochs allows more.")
        loop.after_update = lambda: self._review(loop)

    def _seconds_left(self) -> float:
        return self._started + _AIM * self._limit - working_time()

    def _end_after(self, loop: TrainingLoop, updates: int) -> None:
        """So many more, unless the epochs are done sooner."""
        loop.end_at(last := loop.record.updates + updates)
        fall = loop.record.updates + int(loop.updates_left())
        loop.record.settings[PLAN] = {"last_update": last, "updates_of_fall": fall}
        follow_plan(loop)

    def _review(self, loop: TrainingLoop) -> None:
        if loop.record.updates % _REVIEW_INTERVAL or not (planned := loop.updates_left()):
            return
        left = self._seconds_left()
        spare = (left - loop.seconds_for(planned)) / self._limit
        could_go_on = loop.record.updates + planned == loop.stopping.last_update
        is_off = spare < -_TOLERANCE or (spare > _TOLERANCE and could_go_on)
        is_off &= left < (1 - _SETTLING) * self._limit
        if updates := ranks.broadcast(is_off and max(loop.updates_in(left), 1)):
            self._end_after(loop, updates)
            total = loop.record.updates + loop.updates_left()
            loop.progress.say(f"The speed has changed, so the run now has {total:,} updates.")

    def _rehearse(self, loop: TrainingLoop, options: Options, corpus: Corpus) -> None:
        """Give the loop its pace, from updates that are then taken back."""
        update = loop.update
        assert isinstance(update, BatchUpdate)
        source = batches(options, corpus, update.cost.network.vocabulary, seed=0)
        end = working_time() + min(_REHEARSAL * self._limit, _LONGEST_REHEARSAL)
        marks = []
        with update.undone():
            for batch in chain.from_iterable(repeat(source)):
                update(batch)
                marks.append(working_time())
                if ranks.broadcast(len(marks) > 3 and marks[-1] > end):
                    break
        # The first ones touch new memory.
        loop.pace.add_update(median(b - a for a, b in pairwise(marks[1:])))
        loop.pace.validation_seconds = _validation_seconds(loop)


def follow_plan(loop: TrainingLoop) -> None:
    """End with the last update of the plan in the loop's settings, and let the rate fall to it."""
    settings = loop.record.settings
    loop.end_at(settings[PLAN]["last_update"])
    if not settings.get(OWN_SCHEDULE) and (rate := start_of_fall(settings["learning_rate"])):
        loop.set_rate(fall := falling(rate, settings[PLAN]["updates_of_fall"]))
        settings["learning_rate"] = schedules.serialize(fall)


def _validation_seconds(loop: TrainingLoop) -> float:
    return loop.validation.estimate_seconds() if loop.validation else 0.0
