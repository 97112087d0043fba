"""One run of `seqlm train`: put the parts together as the options say, and report the end."""

import logging
import math
import secrets
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import aesara
from aesara.compile.profiling import ProfileStats

from seqlm.commands.messages import HIGH_UNKNOWN_SHARE, warn
from seqlm.commands.train import parts, settings
from seqlm.commands.train.model import ModelPlan
from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import open_state
from seqlm.engine import ranks
from seqlm.text import Corpus, Vocabulary
from seqlm.training.language_model import language_model_loop
from seqlm.training.loop import TrainingLoop
from seqlm.training.progress import reading_progress
from seqlm.training.standing import Record
from seqlm.training.storage import SharedStateFile

log = logging.getLogger(__name__)


def train(arguments: Namespace) -> int:
    """Give the exit status."""
    profile = ProfileStats(atexit_print=False, message="updates") if arguments.profile else None
    storage = SharedStateFile(arguments.model_path)
    with storage.locked():
        loop = _prepare(arguments, storage, profile)
        received = loop.run(arguments.max_updates, save_seconds=arguments.checkpoint_interval)
    if ranks.rank() == 0:
        if profile is not None:
            profile.summary(file=sys.stderr)
        _report(loop, received)
    return 128 + received if received else 0


def _prepare(arguments: Namespace, storage: SharedStateFile, profile: Any) -> TrainingLoop:
    with ExitStack() as stack:
        stored = stack.enter_context(storage.reading()) if storage.exists() else None
        source = stored = stored if stored is not None and len(stored) else None
        if stored is None and arguments.initial_model is not None:
            source = stack.enter_context(open_state(arguments.initial_model))
        record = None if stored is None else Record.from_state(stored)
        before = record.settings if record else {}
        plan = ModelPlan(arguments, source, is_resumed=stored is not None)
        with _advising_a_new_file():
            present = settings.settings_of(arguments, before)
            corpus, held_out = _read_texts(arguments, present, stored)
        given = arguments.random_seed
        seed = ranks.broadcast(secrets.randbits(63) if given is None else given)
        network = plan.build(corpus, seed)
        _log_texts(network.vocabulary, corpus, held_out)
        batches = parts.batches(arguments, corpus, network.vocabulary, seed)
        update = parts.update(arguments, network, corpus, settings.learning_rate(present), profile)
        if arguments.print_graph and ranks.rank() == 0:
            aesara.dprint(update.function)
        validation = None
        if held_out is not None:
            validation = parts.validation(arguments, network, corpus, held_out)
        loop = language_model_loop(
            update, batches, storage, parts.stopping(arguments), validation, arguments.log_interval
        )
        if stored is not None and "layers" in stored:
            with _advising_a_new_file():
                loop.resume(stored)
            settings.warn_of_changes(before, present)
            if before and before["learning_rate"] != present["learning_rate"]:
                loop.scale_rate(1.0)
            _log_resuming(arguments, loop, update.optimizer.current_learning_rate(), not before)
    loop.record.settings = present
    log.info(f"An epoch has {len(batches):,} updates.")
    return loop


def _read_texts(
    arguments: Namespace, present: dict[str, Any], stored: Any
) -> tuple[Corpus, Corpus | None]:
    """The training and the validation text. The shorter comes first, to fail sooner."""
    held_out = None
    if arguments.validation_file is not None:
        held_out = Corpus(arguments.validation_file, arguments.encoding)
        settings.note_validation_text(present, held_out, arguments.model_path)
    with reading_progress("the training set") as progress:
        corpus = Corpus(arguments.training_set, arguments.encoding, progress)
    if stored is not None:
        corpus.check_state(stored)
    return corpus, held_out


def _log_texts(vocabulary: Vocabulary, corpus: Corpus, held_out: Corpus | None) -> None:
    for name, text in (("training set", corpus), ("validation text", held_out)):
        if text is None:
            log.info("Without --validation-file, the latest weights are the model.")
            continue
        share = text.unknown_share(vocabulary)
        log.log(
            logging.WARNING if share >= HIGH_UNKNOWN_SHARE else logging.INFO,
            f"The {name} has {text.num_sentences:,} sentences and {text.num_tokens:,} tokens, "
            f"of which the network sees {share:.1%} as <unk>.",
        )


def _log_resuming(arguments: Namespace, loop: TrainingLoop, rate: float, is_foreign: bool) -> None:
    position, best = loop.position, loop.record.best_cost
    log.info(
        f"Resuming at update {position.update} of epoch {position.epoch}, with "
        f"learning rate {rate:.3g}."
    )
    if is_foreign and not math.isclose(arguments.learning_rate or rate, rate, rel_tol=1e-6):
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


def _report(loop: TrainingLoop, received: int) -> None:
    record = loop.record
    if record.stopped:
        log.info("Training is finished: %s.", record.stopped)
    else:
        cause = signal.Signals(received).name if received else "--max-updates"
        log.info("Saved and paused by %s after %d updates.", cause, record.updates)
    if record.best_cost is not None:
        print("Best validation set perplexity:", record.best_cost)
