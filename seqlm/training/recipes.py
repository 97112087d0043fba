"""`--recipe recommended`: settings that were tuned on Penn Treebank, scaled to other texts."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from seqlm import nn
from seqlm.model.architecture import Architecture
from seqlm.network import Network
from seqlm.optim.schedules import PolynomialDecay, deserialize
from seqlm.text import Corpus, Vocabulary
from seqlm.text.sentences import SPECIAL_WORDS, UNKNOWN
from seqlm.text.tokenizers import Characters, Words
from seqlm.training.language_model import batches
from seqlm.training.options import DEFAULT_LEARNING_RATE, Options

_TUNED_TOKENS, _TUNED_UPDATES, _TUNED_UNITS = 929_589, 1328, 512  # an epoch of Penn Treebank
_CHARACTERS_IN_A_WORD = 5
_LEAST_UPDATES = 1000
_NOISE_SAMPLES = 500
_MOST_WORDS, _MOST_UNKNOWN_SHARE = 100_000, 0.05
_LARGE_VOCABULARY = 20_000  # below it, the unused rows are a small part of an update
_TOKENS_FOR_A_WEIGHT = 20  # of the LSTM's; with fewer, a narrower one learns more in the time
_FINE_TUNING_RATE, _FINE_TUNING_EPOCHS = 0.5, 0.25  # as shares of a new model's

OWN_SCHEDULE = "own_schedule"  # a run's setting: the schedule is the caller's, and is left alone

_ARCHITECTURE = """\
input type={input} name=words
layer type=projection name=embedding input=words size={units} init=uniform:0.1 drop_words={words}
layer type=lstm name=lstm input=embedding size={units} init=glorot \
drop_inputs={edges} drop_states={states} drop_outputs={edges}
layer type=softmax name=output input=lstm tied_to=embedding
"""


class Recipe:
    """More text feeds more units, and needs less dropout and fewer epochs.

    If it `fine_tunes`, the weights have been trained before.
    """

    def __init__(self, corpus: Corpus, fine_tunes: bool = False) -> None:
        self._corpus, self._fine_tunes = corpus, fine_tunes
        self._has_characters = isinstance(corpus.tokenizer, Characters)
        words = corpus.num_tokens / (_CHARACTERS_IN_A_WORD if self._has_characters else 1)
        self._size = words / _TUNED_TOKENS
        self._capacity = self._size  # the size of text that the network is made for
        self._restraint = 1.0  # the share of the dropout and the penalties that it needs
        self._epochs = _within(2, round(26 * self._size**-0.3), 32)

    @property
    def units(self) -> int:
        return _within(32, 16 * round(_TUNED_UNITS / 16 * self._capacity**0.25), 1024)

    def narrowed(self, units: int) -> "Recipe":
        """The same with at most so many units."""
        recipe = copy.copy(self)
        if units < self.units:
            recipe._capacity = (units / _TUNED_UNITS) ** 4
        return recipe

    def fitted(self, tokens_with: Callable[[int], float]) -> "Recipe":
        """For a time in which a network of some units gets through so many tokens."""

        def is_fed(units: int) -> bool:
            whole_run = self._epochs * self._corpus.num_tokens
            return tokens_with(units) >= min(_TOKENS_FOR_A_WEIGHT * 8 * units**2, whole_run)

        widths = [*range(32, self.units, 32), self.units]
        recipe = self.narrowed(max(filter(is_fed, widths), default=32))
        # A text that is read once cannot be learned by heart.
        epochs = max(tokens_with(recipe.units) / self._corpus.num_tokens, 1)
        recipe._restraint = round(min(math.log(epochs, self._epochs), 1), 2)
        return recipe

    def shortlist_size(self) -> int | None:
        """The rarest words are left to `<unk>`, so that it learns to stand for new ones."""
        if not isinstance(self._corpus.tokenizer, Words):
            return None
        word_counts = self._corpus.word_counts
        counts = -np.sort([-n for word, n in word_counts.items() if word not in SPECIAL_WORDS])
        least = 1 if word_counts.get(UNKNOWN) else max(round(2 * self._size**0.25), 2)
        beyond = counts.sum() - counts.cumsum()
        needed = np.count_nonzero(beyond > _MOST_UNKNOWN_SHARE * counts.sum()) + 1
        return _within(int(needed), int(np.count_nonzero(counts >= least)), _MOST_WORDS)

    def architecture(self, vocabulary: Vocabulary) -> Architecture:
        scarcity, share = self._size**-0.3, self._restraint * (0.5 if self._has_characters else 1)
        has_classes = vocabulary.num_classes() < vocabulary.num_shortlist_words()
        description = _ARCHITECTURE.format(
            input="class" if has_classes else "word",
            units=self.units,
            words=0 if self._has_characters else round(share * min(0.1 * scarcity, 0.1), 2),
            edges=round(share * min(0.35 * scarcity, 0.45), 2),
            states=round(share * min(0.2 * scarcity, 0.25), 2),
        )
        return Architecture.from_description(description.splitlines())

    def options(self, options: Options, network: Network) -> Options:
        """Fill in the options that the caller has not chosen, to suit those that are chosen."""
        size, vocabulary = self._size, network.vocabulary
        may_stream = network.architecture.trained_on_stream or not self._fine_tunes
        options = options.with_defaults(
            stream=may_stream and network.causal and not options.sampling,
            batch_size=_within(1, round(20 * (size * self._capacity) ** 0.125), 64),
            validation_frequency=1 if options.time_limit else _within(1, round(size**0.5), 10),
            patience=-1,
            activation_penalty=2.0 * self._restraint,
            change_penalty=1.0 * self._restraint,
            **_cost(network),
        )
        is_sparse = options.cost != "cross-entropy" and vocabulary.num_classes() > _LARGE_VOCABULARY
        options = options.with_defaults(optimization_method="lazy-adam" if is_sparse else "adam")
        if options.stream:
            options = options.with_defaults(sequence_length=100 if self._has_characters else 35)
        updates = len(batches(options, self._corpus, vocabulary, seed=0))
        options, rate = options.with_defaults(max_epochs=self._length(options, updates)), None
        if options.uses_adam:
            rate = self._rate(network)
            decay = round(0.04 * min(_TUNED_UPDATES / updates, 10) ** 0.5, 3)
            options = options.with_defaults(
                weight_decay=None if self._fine_tunes else decay,  # it would wear old words away
                numerical_stability_term=1e-7,
                global_clipnorm=1.0,
                gradient_normalization=0.0,
            )
        if options.learning_rate_schedule is None:
            rate = options.learning_rate or rate or DEFAULT_LEARNING_RATE
            options.learning_rate_schedule = falling(rate, options.max_epochs * updates)
        return options

    def _length(self, options: Options, updates: int) -> int:
        """In epochs of so many updates. Time to spare is worth using, up to a point."""
        if self._fine_tunes:
            epochs = math.ceil(self._epochs * _FINE_TUNING_EPOCHS)
        else:
            epochs = max(self._epochs, math.ceil(_LEAST_UPDATES / updates))
        return epochs * (2 if options.time_limit else 1)

    def _rate(self, network: Network) -> float:
        """A narrower network takes a higher one."""
        capacity, share = self._capacity, 1.0
        if self._fine_tunes:
            capacity = (network.output_layer.input_size / _TUNED_UNITS) ** 4
            share = _FINE_TUNING_RATE
        return round(share * 0.004 * min(capacity**-0.15, 2.5), 4)


def work_for_a_token(units: int, options: Options, vocabulary: Vocabulary) -> float:
    """That of the recipe's network, in products. What is not a product counts as 300 a unit."""
    is_sampled = options.cost != "cross-entropy"
    outputs = options.num_noise_samples if is_sampled else vocabulary.num_classes()
    return units * (8 * units + outputs + 300)


def falling(rate: float, updates: int) -> PolynomialDecay:
    return PolynomialDecay(rate, max(updates, 1), 0.0)


def start_of_fall(stored_rate: object) -> float | None:
    """The rate from which a serialized schedule is `falling`, if it is."""
    fall = deserialize(stored_rate) if isinstance(stored_rate, Mapping) else None
    if not isinstance(fall, PolynomialDecay):
        return None
    is_linear = (fall.end_learning_rate, fall.power, fall.cycle) == (0, 1, False)
    return fall.initial_learning_rate if is_linear else None


def has_new_length(options: Options, stored: Mapping[str, Any]) -> bool:
    lengths = options.given & {"max_epochs", "batch_size", "sequence_length", "time_limit"}
    return any(getattr(options, name) != stored.get(name) for name in lengths)


def refitted(options: Options, stored: Mapping[str, Any]) -> Options:
    """Have the recipe fit its falling rate anew, if a resumed run is given another length."""
    if (
        options.recipe
        and "learning_rate_schedule" in options.stored
        and not stored.get(OWN_SCHEDULE)
        and has_new_length(options, stored)
        and (rate := start_of_fall(stored["learning_rate"]))
    ):
        options = copy.copy(options)
        options.learning_rate, options.learning_rate_schedule = rate, None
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


def _within(least: int, value: int, most: int) -> int:
    return min(max(value, least), most)
