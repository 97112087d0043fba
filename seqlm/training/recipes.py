"""`--recipe recommended`: settings that were tuned on Penn Treebank, scaled to other texts."""

import copy
from collections.abc import Mapping
from typing import Any

from seqlm import nn
from seqlm.model.architecture import Architecture
from seqlm.network import Network
from seqlm.optim.schedules import PolynomialDecay, deserialize
from seqlm.text import Corpus, Vocabulary
from seqlm.text.tokenizers import Characters
from seqlm.training.language_model import batches
from seqlm.training.options import DEFAULT_LEARNING_RATE, Options

_TUNED_TOKENS, _TUNED_UPDATES = 929_589, 1328  # in an epoch of Penn Treebank
_CHARACTERS_IN_A_WORD = 5
_LEAST_UPDATES = 1000
_NOISE_SAMPLES = 500

_ARCHITECTURE = """\
input type={input} name=words
layer type=projection name=embedding input=words size={units} init=uniform:0.1 drop_words={words}
layer type=lstm name=lstm input=embedding size={units} init=glorot \
drop_inputs={edges} drop_states={states} drop_outputs={edges}
layer type=softmax name=output input=lstm tied_to=embedding
"""


def recommended_architecture(corpus: Corpus, vocabulary: Vocabulary) -> Architecture:
    """More text feeds more units, and needs less dropout."""
    size = _relative_size(corpus)
    scarcity, share = size**-0.3, 0.5 if _has_characters(corpus) else 1
    has_classes = vocabulary.num_classes() < vocabulary.num_shortlist_words()
    description = _ARCHITECTURE.format(
        input="class" if has_classes else "word",
        units=_within(32, 16 * round(32 * size**0.25), 1024),
        words=0 if _has_characters(corpus) else round(min(0.1 * scarcity, 0.1), 2),
        edges=round(share * min(0.35 * scarcity, 0.45), 2),
        states=round(share * min(0.2 * scarcity, 0.25), 2),
    )
    return Architecture.from_description(description.splitlines())


def recommended_options(options: Options, corpus: Corpus, network: Network) -> Options:
    """Fill in the options that the caller has not chosen, to suit those that are chosen."""
    size, vocabulary = _relative_size(corpus), network.vocabulary
    options = options.with_defaults(
        stream=network.causal and not options.sampling,
        batch_size=_within(1, round(20 * size**0.25), 64),
        optimization_method="adam",
        validation_frequency=_within(1, round(size**0.5), 10),
        patience=-1,
        activation_penalty=2.0,
        change_penalty=1.0,
        **_cost(network),
    )
    if options.stream:
        options = options.with_defaults(sequence_length=100 if _has_characters(corpus) else 35)
    updates = len(batches(options, corpus, vocabulary, seed=0))
    epochs = max(_within(2, round(26 * size**-0.3), 32), -(-_LEAST_UPDATES // updates))
    options, rate = options.with_defaults(max_epochs=epochs), DEFAULT_LEARNING_RATE
    if options.optimization_method == "adam":
        rate = round(0.004 * min(size**-0.15, 2.5), 4)
        options = options.with_defaults(
            weight_decay=round(0.04 * min(_TUNED_UPDATES / updates, 10) ** 0.5, 3),
            numerical_stability_term=1e-7,
            global_clipnorm=1.0,
            gradient_normalization=0.0,
        )
    if options.learning_rate_schedule is None:
        steps = max(options.max_epochs * updates, 1)
        options.learning_rate_schedule = PolynomialDecay(options.learning_rate or rate, steps, 0.0)
    return options


def refitted(options: Options, stored: Mapping[str, Any]) -> Options:
    """Have the recipe fit its falling rate anew, if a resumed run is given another length."""
    lengths = options.given & {"max_epochs", "batch_size", "sequence_length"}
    if (
        options.recipe
        and "learning_rate_schedule" in options.stored
        and any(getattr(options, name) != stored.get(name) for name in lengths)
        and isinstance(fall := deserialize(stored["learning_rate"]), PolynomialDecay)
        and (fall.end_learning_rate, fall.power, fall.cycle) == (0, 1, False)
    ):
        options = copy.copy(options)
        options.learning_rate, options.learning_rate_schedule = fall.initial_learning_rate, None
    return options


def _cost(network: Network) -> dict[str, Any]:
    """BlackOut more than halves an epoch's time if its samples are a small part of the output."""
    num_classes = network.vocabulary.num_classes()
    is_costly = isinstance(network.output_layer, nn.Softmax) and num_classes > 10 * _NOISE_SAMPLES
    return {
        "cost": "blackout" if is_costly else "cross-entropy",
        "num_noise_samples": min(_NOISE_SAMPLES, num_classes),
        "noise_distribution": "unigram",
        "noise_sharing": "batch",
    }


def _relative_size(corpus: Corpus) -> float:
    return (
        corpus.num_tokens
        / (_CHARACTERS_IN_A_WORD if _has_characters(corpus) else 1)
        / _TUNED_TOKENS
    )


def _has_characters(corpus: Corpus) -> bool:
    return isinstance(corpus.tokenizer, Characters)


def _within(least: int, value: int, most: int) -> int:
    return min(max(value, least), most)
