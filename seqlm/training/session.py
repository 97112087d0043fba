"""`seqlm.train`: put the parts together as the options say, and run them."""

import glob
import inspect
import logging
import os
import secrets
import shutil
import signal
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

import h5py
from aesara.compile.profiling import ProfileStats

from seqlm.core import contexts
from seqlm.core.atomic import StrPath, atomic_write
from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.state import open_state
from seqlm.engine import ranks
from seqlm.engine.devices import check_present
from seqlm.kernels.build import working_time
from seqlm.kernels.threads import describe_threads
from seqlm.model.architecture import Architecture
from seqlm.model.elements import Format
from seqlm.network import Network
from seqlm.scoring import LanguageModel, load
from seqlm.training.checkpoints import SharedStateFile
from seqlm.training.history import Record
from seqlm.training.initialization import ModelSource
from seqlm.training.language_model import described_loop
from seqlm.training.loop import TrainingLoop
from seqlm.training.optimizers import unclipped_adam
from seqlm.training.options import Criterion, Method, Options, Schedule, described
from seqlm.training.recipes import Recipe, has_new_length, start_of_fall
from seqlm.training.resuming import StoredRun, learning_rate
from seqlm.training.texts import check_texts, read_texts
from seqlm.training.timing import PLAN, TimeLimit, follow_plan
from seqlm.training.unused import check_combination

log = logging.getLogger(__name__)


class Ending(NamedTuple):
    path: Path  # with any link resolved
    best_cost: float | None
    is_causal: bool  # or else that is a pseudo-perplexity
    signal: int  # that paused training, or 0


def train(
    path: StrPath,
    *,
    training_set: StrPath | Sequence[StrPath],
    validation_file: StrPath | None = None,
    encoding: str | None = None,
    sentencepiece: int | StrPath | None = None,
    characters: bool | None = None,
    normalize_unicode: bool | None = None,
    allow_unknown: bool | None = None,
    recipe: Literal["recommended", "none"] | None = None,
    architecture: StrPath | Architecture | None = None,
    architecture_format: Format | None = None,
    vocabulary: StrPath | None = None,
    min_count: int | None = None,
    vocabulary_size: int | None = None,
    vocabulary_format: Literal["words", "counts", "classes", "srilm-classes"] | None = None,
    num_classes: int | None = None,
    unseen_count: float | None = None,
    initial_model: StrPath | None = None,
    grow_vocabulary: bool | None = None,
    dtype: Literal["float32", "float64"] | None = None,
    random_seed: int | None = None,
    batch_size: int | None = None,
    sequence_length: int | None = None,
    stream: bool | None = None,
    sampling: Sequence[float] | None = None,
    weights: Sequence[float] | None = None,
    optimization_method: Method | None = None,
    learning_rate: float | None = None,
    learning_rate_schedule: StrPath | Mapping[str, object] | Schedule | None = None,
    momentum: float | None = None,
    gradient_decay_rate: float | None = None,
    sqr_gradient_decay_rate: float | None = None,
    numerical_stability_term: float | None = None,
    ema_momentum: float | None = None,
    average_from: int | None = None,
    gradient_normalization: float | None = None,
    clip_adam: bool | None = None,
    global_clipnorm: float | None = None,
    clipnorm: float | None = None,
    clipvalue: float | None = None,
    l1_regularization: float | None = None,
    l2_regularization: float | None = None,
    weight_decay: float | None = None,
    activation_penalty: float | None = None,
    change_penalty: float | None = None,
    cost: Literal["cross-entropy", "nce", "blackout"] | None = None,
    num_noise_samples: int | None = None,
    noise_distribution: Literal["uniform", "log-uniform", "unigram"] | None = None,
    noise_dampening: float | None = None,
    noise_sharing: Literal["seq", "batch"] | None = None,
    exclude_unk: bool | None = None,
    validation_frequency: int | None = None,
    validation_samples: int | None = None,
    patience: int | None = None,
    stopping_criterion: Criterion | None = None,
    min_epochs: int | None = None,
    max_epochs: int | None = None,
    max_annealing_count: int | None = None,
    time_limit: float | str | None = None,
    max_updates: int | None = None,
    reset_options: bool | None = None,
    allow_unused_options: bool | None = None,
    checkpoint_interval: float | None = None,
    keep_epochs: bool | None = None,
    precision: Literal["float32", "bfloat16"] | None = None,
    log_interval: int | None = None,
    print_graph: bool | None = None,
    profile: bool | None = None,
    default_device: str | None = None,
    contexts: str | None = None,
) -> LanguageModel:
    """Train a language model or go on training one, and give it as `seqlm.load` does.

    Each flag of `seqlm train` is a keyword: `--batch-size 32` is `batch_size=32`. One that is None
    has the value that a resumed file stores, or else its default. Progress goes to the logger
    "seqlm". A signal such as Ctrl-C is held back until the file is saved, and then has its usual
    effect.

    >>> from pathlib import Path
    >>> _ = Path("text.txt").write_text("the cat sat\\nthe dog sat\\n")
    >>> model = train("tiny.h5", training_set="text.txt", max_epochs=20, random_seed=1)
    >>> model.score("the cat sat") > model.score("sat cat the")
    True
    """
    given = {name: value for name, value in locals().items() if value is not None}
    ending = run_training(Options(**given), working_time())
    if ending.signal:
        signal.raise_signal(ending.signal)
    return load(ending.path, device=default_device)


train.__doc__ = f"{inspect.getdoc(train)}\n\n{described()}"


def run_training(options: Options, started: float) -> Ending:
    """A time limit counts from the `working_time` at which the caller `started`."""
    contexts.set_contexts(options.contexts)
    named = contexts.contexts() if options.contexts else ()
    check_present(*filter(None, [*named, options.default_device]))
    profile = ProfileStats(atexit_print=False, message="updates") if options.profile else None
    storage = SharedStateFile(options.path)
    with storage.locked():
        loop, network = _prepare(options, storage, profile, started)
        received = loop.run(options.max_updates, save_seconds=options.checkpoint_interval)
        path = ranks.broadcast(storage.path)
    if profile is not None and ranks.rank() == 0:
        profile.summary(file=sys.stderr)
    _log_end(loop.record, received)
    return Ending(path, loop.record.best_cost, network.causal, received)


def _prepare(
    options: Options, storage: SharedStateFile, profile: ProfileStats | None, started: float
) -> tuple[TrainingLoop, Network]:
    """Set the loop up. Each check comes as early as it can, and nothing is written yet."""
    with _opened(options, storage) as (run, stored, start):
        options = _completed(options, run, storage.path)
        source = ModelSource(options, start, is_resumed=stored is not None)
        run.check_unseen_count(options, source.stored_vocabulary)
        with _advising_a_new_file():
            corpus, held_out = read_texts(
                options, source.stored_vocabulary, run.check_validation_text
            )
            if stored is not None:
                corpus.check_state(stored)
        given = options.random_seed
        seed = ranks.broadcast(secrets.randbits(63) if given is None else given)
        limit = TimeLimit(options, started) if options.time_limit else None
        fine_tunes = source.has_weights and not run.began_from_scratch
        recipe = Recipe(corpus, fine_tunes) if options.recipe else None
        if recipe and limit and source.leaves_architecture_open:
            recipe = limit.fitted(recipe, partial(source.build, corpus, seed), corpus, held_out)
        network = source.build(corpus, seed, recipe)
        _log_network(network)
        check_texts(options, network.vocabulary, corpus, held_out)
        if recipe:
            options = recipe.options(options, network)
        if _awaits_the_recipe(options):
            check_combination(options)
        with _advising_a_new_file():
            rate = learning_rate(run.settings_for(options))
        if not run.is_foreign:
            options = unclipped_adam(options, rate)
        loop = described_loop(options, network, corpus, held_out, rate, seed, storage, profile)
        if is_resumed := stored is not None and source.has_weights:
            with _advising_a_new_file():
                loop.resume(stored)
            run.check_seed(options, network.params.random.seed)
            if held_out is None and not run.has_begun:
                loop.start_training = partial(_keep_original, storage.path)
    settings = loop.record.settings = run.settings_for(options)
    keeps_plan = PLAN in settings and not has_new_length(options, run.settings)
    if keeps_plan:
        follow_plan(loop)
    if held_out is not None and source.has_weights:
        loop.validates_start = run.needs_validation(settings, loop.position)
    if limit and not keeps_plan:
        limit.plan(loop, options, corpus)
    if is_resumed:
        run.apply_changes(options, settings, loop)
    if options.keep_epochs:
        loop.end_epoch = partial(_keep_epoch, network, storage)
    log.info(describe_threads())
    _log_plan(options, loop)
    return loop, network


@contextmanager
def _opened(
    options: Options, storage: SharedStateFile
) -> Iterator[tuple[StoredRun, h5py.File | None, h5py.File | None]]:
    """The run so far, the model's file if that holds anything, and the file to start from."""
    with ExitStack() as stack:
        stored = stack.enter_context(storage.reading()) if storage.exists() else None
        start = stored = stored if stored is not None and len(stored) else None
        run = StoredRun(str(options.path), stored)
        if options.initial_model is not None:
            initial = stack.enter_context(open_state(options.initial_model))
            run.check_initial_model(initial)
            start = initial if stored is None else stored
        yield run, stored, start


def _completed(options: Options, run: StoredRun, path: Path) -> Options:
    """With the stored ones added, and checked as far as they can be without the text."""
    with _advising_a_new_file():
        options = run.complete(options)
        if not _awaits_the_recipe(options):
            check_combination(options)
        if options.recipe is None:
            run.settings_for(options)
    if options.keep_epochs and not run.may_have_kept_epochs:
        _check_no_epochs(path)
    return options


def _awaits_the_recipe(options: Options) -> bool:
    """Whether it depends on the recipe's choices which of the caller's options have an effect."""
    return options.recipe is not None and not options.leaves_all_open


def _log_network(network: Network) -> None:
    vocabulary = network.vocabulary
    log.info("The network is:\n%s", textwrap.indent(str(network.architecture).strip(), "  "))
    log.info(
        f"The model has {network.params.total_size:,} parameters and "
        f"{vocabulary.num_words():,} words: {vocabulary.num_shortlist_words():,} in the "
        f"shortlist, in {vocabulary.num_classes():,} classes."
    )


def _log_plan(options: Options, loop: TrainingLoop) -> None:
    rate = loop.record.settings["learning_rate"]
    if start := start_of_fall(rate):
        rate = f"{start:g}, falling to 0 in {rate['config']['decay_steps']:,.0f} updates"
    elif isinstance(rate, Mapping):
        rate = rate["class_name"]
    unit = f"streams of {options.sequence_length} steps" if options.stream else "sentences"
    log.info(
        f"{'By the recipe, the' if options.recipe else 'The'} optimizer is "
        f"{options.optimization_method} at learning rate {rate}, with the cost {options.cost} on "
        f"batches of {options.batch_size} {unit}."
    )
    length, total = len(loop.batches), loop.record.updates + loop.updates_left()
    log.info(
        f"An epoch has {length:,} updates. The run has {'at most ' * loop.may_stop_early}{total:,} "
        f"updates, which is {total / length:.3g} epoch{'s' * (total != length)}."
    )


def _keep_original(path: Path) -> None:
    """Without a validation text, nothing shows whether training on makes a finished model worse."""
    names = (path.with_stem(f"{path.stem}.original{n if n > 1 else ''}") for n in count(1))
    copy = next(name for name in names if not os.path.lexists(name))
    with path.open("rb") as original, atomic_write(copy) as file:
        shutil.copyfileobj(original, file)
    shutil.copymode(path, copy)
    log.info(f"The model as it was is kept in {copy}.")


def _check_no_epochs(path: Path) -> None:
    pattern = f"{glob.escape(path.stem)}.epoch[0-9]*{glob.escape(path.suffix)}"
    if other := min(path.parent.glob(pattern), default=None):
        raise ArgumentError(f"--keep-epochs would replace {other}, which is from another run")


def _keep_epoch(network: Network, storage: SharedStateFile, epoch: int) -> None:
    path = storage.path.with_stem(f"{storage.path.stem}.epoch{epoch}")
    with open_state(path, "w") as state:
        network.get_state(state)


@contextmanager
def _advising_a_new_file() -> Iterator[None]:
    try:
        yield
    except IncompatibleStateError as error:
        advice = "To start from its weights instead, train a new file with --initial-model."
        raise IncompatibleStateError(f"{error}. {advice}") from None


def _log_end(record: Record, received: int) -> None:
    if record.best_cost is not None and record.model_updates == 0 < record.updates:
        log.info("No validation has beaten the starting weights, so they are still the model.")
    if record.stopped:
        log.info("Training is finished: %s.", record.stopped)
    else:
        cause = signal.Signals(received).name if received else "--max-updates"
        log.info("Saved and paused by %s after %d updates.", cause, record.updates)
