"""The training loop of a `Network`, and the parts of it that the options describe."""

import logging
import math
from collections.abc import Iterable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import aesara
import numpy as np
from aesara.compile.profiling import ProfileStats

from seqlm.core.errors import ArgumentError, NumberError
from seqlm.engine import ranks
from seqlm.kernels.build import working_time
from seqlm.model.legacy import upgraded
from seqlm.network import Network
from seqlm.network.noise import Noise
from seqlm.optim import Optimizer
from seqlm.scoring import TextScorer
from seqlm.scoring.totals import Totals
from seqlm.text import (
    Batch,
    Corpus,
    LinearBatchIterator,
    ShufflingBatchIterator,
    StreamBatchIterator,
    Vocabulary,
)
from seqlm.text.batches import BatchIterator
from seqlm.training.checkpoints import Checkpoints, Storage
from seqlm.training.costs import BlackoutCost, CrossEntropyCost, NCECost
from seqlm.training.loop import TrainingLoop
from seqlm.training.optimizers import Rate, build_optimizer
from seqlm.training.options import Options
from seqlm.training.progress import Progress, as_loss, as_perplexity
from seqlm.training.stopping import DivergenceWatch, Stopping, Validation
from seqlm.training.update import BatchUpdate

log = logging.getLogger(__name__)

_ADVICE = (
    "The model's file keeps its last good state. Run the command again with a lower "
    "--learning-rate, or with --global-clipnorm."
)
_VALIDATION_TOKENS, _VALIDATION_ROWS = 4096, 256  # in a batch
_UNSEEN_COUNT = 0.5


def language_model_loop(
    update: BatchUpdate,
    batches: BatchIterator,
    storage: Storage,
    stopping: Stopping,
    validation: Validation | None,
    log_interval: int,
) -> TrainingLoop:
    """Call `resume` if there is a state, then `run`."""
    cost, optimizer, network = update.cost, update.optimizer, update.cost.network
    checkpoints = Checkpoints(
        storage, network, network.params, optimizer, (batches, update), (batches.corpus,), upgraded
    )
    describe = as_loss if isinstance(cost, NCECost | BlackoutCost) else as_perplexity
    return TrainingLoop(
        update,
        batches,
        optimizer,
        stopping=stopping,
        watch=DivergenceWatch(network.params, cost.loss_limit, _ADVICE),
        checkpoints=checkpoints,
        validation=validation,
        progress=Progress(log_interval, describe, bar=log.isEnabledFor(logging.INFO)),
        start_epoch=update.reset,
        parallel=True,
    )


def described_loop(
    options: Options,
    network: Network,
    corpus: Corpus,
    held_out: Corpus | None,
    learning_rate: Rate,
    seed: int,
    storage: Storage,
    profile: ProfileStats | None,
) -> TrainingLoop:
    iterator = batches(options, corpus, network.vocabulary, seed)
    update = _update(options, network, corpus, learning_rate, profile)
    if options.print_graph and ranks.rank() == 0:
        aesara.dprint(update.function)
    validation = None if held_out is None else _validation(options, network, corpus, held_out)
    return language_model_loop(
        update, iterator, storage, _stopping(options), validation, options.log_interval
    )


def batches(options: Options, corpus: Corpus, vocabulary: Vocabulary, seed: int) -> BatchIterator:
    shape = options.batch_size, options.sequence_length
    if options.stream:
        return StreamBatchIterator(corpus, vocabulary, *shape, map_oos_to_unk=True)
    return ShufflingBatchIterator(
        corpus, options.sampling, vocabulary, *shape, map_oos_to_unk=True, seed=seed
    )


def _update(
    options: Options,
    network: Network,
    corpus: Corpus,
    learning_rate: Rate,
    profile: ProfileStats | None,
) -> BatchUpdate:
    unweighted = len(options.files) - len(options.weights)
    return BatchUpdate(
        _cost(options, network, corpus),
        _optimizer(options, learning_rate),
        file_weights=[*options.weights, *[1.0] * unweighted],
        activation_penalties=(options.activation_penalty, options.change_penalty),
        carry_state=options.stream,
        precision=options.precision,
        profile=profile,
    )


def _validation(options: Options, network: Network, corpus: Corpus, text: Corpus) -> Validation:
    """TheanoLM leaves `<unk>` out. A stream scores it, as the papers do, if `corpus` has it."""
    vocabulary = network.vocabulary
    held_out: BatchIterator
    if options.stream:
        columns = min(options.batch_size, text.num_sentences)
        held_out = StreamBatchIterator(text, vocabulary, columns, _VALIDATION_TOKENS // columns + 1)
    else:
        held_out = LinearBatchIterator(text, vocabulary, _VALIDATION_ROWS, options.sequence_length)
    scores_unk = options.stream and not options.exclude_unk and corpus.unknown_share(vocabulary)
    scorer = TextScorer(network, use_shortlist=not scores_unk, exclude_unk=options.exclude_unk)
    return Validation(
        partial(shared_perplexity, scorer, held_out, text.num_tokens / _num_units(text)),
        options.validation_frequency,
        options.validation_samples,
        name="perplexity" if network.causal else "pseudo-perplexity",
        estimate_seconds=partial(_scoring_seconds, scorer, held_out),
    )


def _scoring_seconds(scorer: TextScorer, batches: BatchIterator) -> float:
    """Judging by the first batch, once the scorer is warm."""
    first = _Share([next(batches)], batches.carries_state)
    batches.rewind()
    scorer.compute_totals(first)
    started = working_time()
    scorer.compute_totals(first)
    return (working_time() - started) * len(batches)


def _num_units(text: Corpus) -> int:
    starts = (n for token, n in text.word_counts.items() if text.tokenizer.starts_unit(token))
    return sum(starts) - text.num_sentences if text.tokenizer.cuts_units else text.num_tokens


def _stopping(options: Options) -> Stopping:
    return Stopping(
        options.stopping_criterion,
        options.min_epochs,
        options.max_epochs,
        options.patience,
        options.max_annealing_count,
    )


def class_priors(vocabulary: Vocabulary, corpus: Corpus) -> np.ndarray:
    """How often each class is the target. One that never is gets a small share all the same."""
    ids = vocabulary.words_to_ids(corpus.word_counts)
    counts = np.fromiter(corpus.word_counts.values(), "float64") * (ids != vocabulary.sos_id)
    sums = np.bincount(vocabulary.to_classes(ids), counts, vocabulary.num_classes())
    sums = np.maximum(sums, _UNSEEN_COUNT)
    return sums / sums.sum()


def _cost(options: Options, network: Network, corpus: Corpus) -> CrossEntropyCost:
    vocabulary, count = network.vocabulary, options.num_noise_samples
    common = (
        network,
        vocabulary.unk_id if options.exclude_unk else None,
        options.l1_regularization,
        options.l2_regularization,
        options.numerical_stability_term,
    )
    if options.cost == "cross-entropy":
        return CrossEntropyCost(*common)
    if count > vocabulary.num_classes():
        raise ArgumentError(
            f"--num-noise-samples is {count}, but there are only {vocabulary.num_classes()} "
            "classes; --cost cross-entropy would be both exact and faster"
        )
    noise = Noise(
        vocabulary.num_classes(),
        options.noise_distribution,
        options.noise_dampening,
        options.noise_sharing,
        class_priors(vocabulary, corpus),
    )
    kind = NCECost if options.cost == "nce" else BlackoutCost
    return kind(*common, noise=noise, num_samples=count)


def _optimizer(options: Options, learning_rate: Rate) -> Optimizer:
    momentum = options.ema_momentum
    moving_average = {} if momentum is None else {"use_ema": True, "ema_momentum": momentum}
    return build_optimizer(
        options.optimization_method,
        learning_rate,
        momentum=options.momentum,
        gradient_decay_rate=options.gradient_decay_rate,
        sqr_gradient_decay_rate=options.sqr_gradient_decay_rate,
        epsilon=options.numerical_stability_term,
        max_gradient_norm=options.gradient_normalization or None,
        global_clipnorm=options.global_clipnorm,
        clipnorm=options.clipnorm,
        clipvalue=options.clipvalue,
        weight_decay=options.weight_decay,
        average_from=options.average_from,
        **moving_average,
    )


def shared_perplexity(
    scorer: TextScorer, batches: BatchIterator, tokens_a_word: float = 1
) -> float:
    """The perplexity of all the `batches`, on every rank. It is NaN if the model has diverged."""
    try:
        own = scorer.compute_totals(_Share(batches, batches.carries_state))
    except NumberError:
        own = Totals(math.nan, 1)
    logprob, predicted = ranks.total([own.logprob, own.predicted])
    return Totals(logprob * tokens_a_word, int(predicted)).perplexity


class _Share:
    """This rank's columns of each batch."""

    def __init__(self, batches: Iterable[Batch], carries_state: bool) -> None:
        self._batches, self.carries_state = batches, carries_state

    def __iter__(self) -> Iterator[Any]:
        for batch in self._batches:
            if ranks.rank() >= batch.mask.shape[1]:
                continue
            if self.carries_state:
                names = "input_ids", "target_ids", "target_mask"
                yield SimpleNamespace(**{n: getattr(batch, n)[:, ranks.share()] for n in names})
            else:
                yield [array[:, ranks.share()] for array in batch]
