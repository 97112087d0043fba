"""The batches, the update, the validation and the stopping rule that the options describe."""

from argparse import Namespace
from functools import partial
from typing import Any

from seqlm.commands.train.model import class_priors
from seqlm.core.errors import ArgumentError
from seqlm.network import Network
from seqlm.network.noise import Noise
from seqlm.optim import Optimizer
from seqlm.scoring import TextScorer
from seqlm.text import (
    Corpus,
    LinearBatchIterator,
    ShufflingBatchIterator,
    StreamBatchIterator,
    Vocabulary,
)
from seqlm.training.costs import BlackoutCost, CrossEntropyCost, NCECost
from seqlm.training.methods import build_optimizer
from seqlm.training.perplexity import shared_perplexity
from seqlm.training.stopping import Stopping, Validation
from seqlm.training.update import BatchUpdate

_VALIDATION_TOKENS, _VALIDATION_ROWS = 4096, 256  # in a batch


def batches(arguments: Namespace, corpus: Corpus, vocabulary: Vocabulary, seed: int) -> Any:
    shape = arguments.batch_size, arguments.sequence_length
    if arguments.stream:
        return StreamBatchIterator(corpus, vocabulary, *shape, map_oos_to_unk=True)
    return ShufflingBatchIterator(
        corpus, arguments.sampling, vocabulary, *shape, map_oos_to_unk=True, seed=seed
    )


def update(
    arguments: Namespace, network: Network, corpus: Corpus, learning_rate: Any, profile: Any
) -> BatchUpdate:
    unweighted = len(arguments.training_set) - len(arguments.weights)
    return BatchUpdate(
        _cost(arguments, network, corpus),
        _optimizer(arguments, learning_rate),
        file_weights=arguments.weights + [1.0] * unweighted,
        carry_state=arguments.stream,
        profile=profile,
    )


def validation(arguments: Namespace, network: Network, corpus: Corpus, text: Corpus) -> Validation:
    """TheanoLM leaves `<unk>` out. A stream scores it, as the papers do, if `corpus` has it."""
    vocabulary = network.vocabulary
    held_out: Any
    if arguments.stream:
        columns = min(arguments.batch_size, text.num_sentences)
        held_out = StreamBatchIterator(text, vocabulary, columns, _VALIDATION_TOKENS // columns + 1)
    else:
        held_out = LinearBatchIterator(
            text, vocabulary, _VALIDATION_ROWS, arguments.sequence_length
        )
    scores_unk = arguments.stream and not arguments.exclude_unk and corpus.unknown_share(vocabulary)
    scorer = TextScorer(network, use_shortlist=not scores_unk, exclude_unk=arguments.exclude_unk)
    return Validation(
        partial(shared_perplexity, scorer, held_out),
        arguments.validation_frequency,
        arguments.validation_samples,
    )


def stopping(arguments: Namespace) -> Stopping:
    return Stopping(
        arguments.stopping_criterion,
        arguments.min_epochs,
        arguments.max_epochs,
        arguments.patience,
        arguments.max_annealing_count,
    )


def _cost(arguments: Namespace, network: Network, corpus: Corpus) -> CrossEntropyCost:
    vocabulary, count = network.vocabulary, arguments.num_noise_samples
    common = (
        network,
        vocabulary.unk_id if arguments.exclude_unk else None,
        arguments.l1_regularization,
        arguments.l2_regularization,
        arguments.numerical_stability_term,
    )
    if arguments.cost == "cross-entropy":
        return CrossEntropyCost(*common)
    if count > vocabulary.num_classes():
        raise ArgumentError(
            f"--num-noise-samples is {count}, but there are only {vocabulary.num_classes()} "
            "classes; --cost cross-entropy would be both exact and faster"
        )
    noise = Noise(
        vocabulary.num_classes(),
        arguments.noise_distribution,
        arguments.noise_dampening,
        arguments.noise_sharing,
        class_priors(vocabulary, corpus),
    )
    kind = NCECost if arguments.cost == "nce" else BlackoutCost
    return kind(*common, noise=noise, num_samples=count)


def _optimizer(arguments: Namespace, learning_rate: Any) -> Optimizer:
    momentum = arguments.ema_momentum
    moving_average = {} if momentum is None else {"use_ema": True, "ema_momentum": momentum}
    return build_optimizer(
        arguments.optimization_method,
        learning_rate,
        momentum=arguments.momentum,
        gradient_decay_rate=arguments.gradient_decay_rate,
        sqr_gradient_decay_rate=arguments.sqr_gradient_decay_rate,
        epsilon=arguments.numerical_stability_term,
        max_gradient_norm=arguments.gradient_normalization or None,
        global_clipnorm=arguments.global_clipnorm,
        clipnorm=arguments.clipnorm,
        clipvalue=arguments.clipvalue,
        weight_decay=arguments.weight_decay,
        average_from=arguments.average_from,
        **moving_average,
    )
