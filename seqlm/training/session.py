"""`seqlm.train`: put the parts together as the options say, and run them."""

import logging
import math
import secrets
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import aesara
from aesara.compile.profiling import ProfileStats

from seqlm.core import contexts
from seqlm.core.errors import IncompatibleStateError
from seqlm.core.messages import warn
from seqlm.core.signatures import arguments_of
from seqlm.core.state import open_state
from seqlm.engine import ranks
from seqlm.engine.devices import check_present
from seqlm.kernels.threads import describe_threads
from seqlm.model.file import has_weights
from seqlm.network import Network
from seqlm.scoring import LanguageModel, load
from seqlm.training import language_model, resuming
from seqlm.training.checkpoints import SharedStateFile
from seqlm.training.history import Record
from seqlm.training.initialization import ModelSource
from seqlm.training.language_model import language_model_loop
from seqlm.training.loop import TrainingLoop
from seqlm.training.options import Options, described, warn_of_idle_options
from seqlm.training.recipes import recommended_options
from seqlm.training.texts import log_texts, read_texts

log = logging.getLogger(__name__)


class Ending(NamedTuple):
    path: Path  # with any link resolved
    best_cost: float | None
    signal: int  # that paused training, or 0


@arguments_of(Options, described())
def train(options: Options) -> LanguageModel:
    """Train a language model or go on training one, and give it as `seqlm.load` does.

    Each flag of `seqlm train` is a keyword: `--batch-size 32` is `batch_size=32`. Progress goes to
    the logger "seqlm". A signal such as Ctrl-C is held back until the file is saved, and then has
    its usual effect.

    >>> from pathlib import Path
    >>> _ = Path("text.txt").write_text("the cat sat\\nthe dog sat\\n")
    >>> model = train("tiny.h5", training_set="text.txt", max_epochs=20, random_seed=1)
    >>> model.score("the cat sat") > model.score("sat cat the")
    True
    """
    ending = run_training(options)
    if ending.signal:
        signal.raise_signal(ending.signal)
    return load(ending.path, device=options.default_device)


def run_training(options: Options) -> Ending:
    contexts.set_contexts(options.contexts)
    named = contexts.contexts() if options.contexts else ()
    check_present(*filter(None, [*named, options.default_device]))
    profile = ProfileStats(atexit_print=False, message="updates") if options.profile else None
    storage = SharedStateFile(options.path)
    with storage.locked():
        loop = _prepare(options, storage, profile)
        received = loop.run(options.max_updates, save_seconds=options.checkpoint_interval)
        path = ranks.broadcast(storage.path)
    if profile is not None and ranks.rank() == 0:
        profile.summary(file=sys.stderr)
    _log_end(loop.record, received)
    return Ending(path, loop.record.best_cost, received)


def _prepare(
    options: Options, storage: SharedStateFile, profile: ProfileStats | None
) -> TrainingLoop:
    with ExitStack() as stack:
        stored = stack.enter_context(storage.reading()) if storage.exists() else None
        source = stored = stored if stored is not None and len(stored) else None
        if stored is None and options.initial_model is not None:
            source = stack.enter_context(open_state(options.initial_model))
        record = None if stored is None else Record.from_state(stored)
        before = record.settings if record else {}
        plan = ModelSource(options, source, is_resumed=stored is not None)
        present = dict(before)
        with _advising_a_new_file():
            if options.recipe is None:
                resuming.settings_of(options, before)  # to fail before the text is read
            note = partial(resuming.note_validation_text, present, model_path=options.path)
            corpus, held_out = read_texts(options, plan.stored_vocabulary, note)
            if stored is not None:
                corpus.check_state(stored)
        given = options.random_seed
        seed = ranks.broadcast(secrets.randbits(63) if given is None else given)
        network = plan.build(corpus, seed)
        if options.recipe is not None:
            options = recommended_options(options, corpus, network)
        with _advising_a_new_file():
            present = resuming.settings_of(options, present)
        warn_of_idle_options(options)
        log_texts(network.vocabulary, corpus, held_out)
        batches = language_model.batches(options, corpus, network.vocabulary, seed)
        update = language_model.update(
            options, network, corpus, resuming.learning_rate(present), profile
        )
        if options.print_graph and ranks.rank() == 0:
            aesara.dprint(update.function)
        validation = None
        if held_out is not None:
            validation = language_model.validation(options, network, corpus, held_out)
        loop = language_model_loop(
            update,
            batches,
            storage,
            language_model.stopping(options),
            validation,
            options.log_interval,
        )
        if options.keep_epochs:
            loop.end_epoch = partial(_keep_epoch, network, storage)
        if stored is not None and has_weights(stored):
            with _advising_a_new_file():
                loop.resume(stored)
            resuming.warn_of_changes(before, present)
            if before and before["learning_rate"] != present["learning_rate"]:
                loop.scale_rate(1.0)
            _log_resuming(options, loop, update.optimizer.current_learning_rate(), not before)
    loop.record.settings = present
    log.info(describe_threads())
    log.info(f"An epoch has {len(batches):,} updates.")
    return loop


def _keep_epoch(network: Network, storage: SharedStateFile, epoch: int) -> None:
    path = storage.path.with_stem(f"{storage.path.stem}.epoch{epoch}")
    with open_state(path, "w") as state:
        network.get_state(state)


def _log_resuming(options: Options, loop: TrainingLoop, rate: float, is_foreign: bool) -> None:
    position, best = loop.position, loop.record.best_cost
    log.info(
        f"Resuming at update {position.update} of epoch {position.epoch}, with "
        f"learning rate {rate:.3g}."
    )
    if is_foreign and not math.isclose(options.learning_rate or rate, rate, rel_tol=1e-6):
        warn(
            f"the file's learning rate, {rate:.3g}, takes the place of --learning-rate; "
            "--initial-model starts from its weights with any rate"
        )
    if best is not None and loop.validation is None:
        warn(
            f"without --validation-file, the end of the epoch replaces the best model, whose "
            f"perplexity is {best:.2f}; Ctrl-C before then keeps it"
        )


@contextmanager
def _advising_a_new_file() -> Iterator[None]:
    try:
        yield
    except IncompatibleStateError as error:
        advice = "To start from its weights instead, train a new file with --initial-model."
        raise IncompatibleStateError(f"{error}. {advice}") from None


def _log_end(record: Record, received: int) -> None:
    if record.stopped:
        log.info("Training is finished: %s.", record.stopped)
    else:
        cause = signal.Signals(received).name if received else "--max-updates"
        log.info("Saved and paused by %s after %d updates.", cause, record.updates)
