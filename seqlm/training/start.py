"""The network that training works on: a new one, or a stored one that fits the options."""

import logging
from typing import Any

import numpy as np

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import file_name
from seqlm.model.legacy import upgrade_weights
from seqlm.network import Architecture, Network
from seqlm.network.network import stored_precision
from seqlm.text import Corpus, Vocabulary
from seqlm.training.options import DEFAULT_ARCHITECTURE, Options

log = logging.getLogger(__name__)

_UNSEEN_COUNT = 0.5


class ModelPlan:
    """Reads and checks all that it can before the corpus is read, which may take long.

    `stored` is the open file that has the weights or at least the vocabulary, or None. Unless it
    `is_resumed`, another architecture may use those weights, to add dropout or to freeze some.
    """

    def __init__(self, options: Options, stored: Any, is_resumed: bool) -> None:
        self._options, self._stored = options, stored
        self._stored_vocabulary = None if stored is None else Vocabulary.from_state(stored)
        self._has_weights = stored is not None and ("layers" in stored or not is_resumed)
        precision = stored_precision(stored) if self._has_weights else None
        self._dtype = options.dtype or precision
        self._architecture = None
        if options.architecture or not self._has_weights:
            described = options.architecture or DEFAULT_ARCHITECTURE
            if not isinstance(described, Architecture):
                described = Architecture.load(described, options.encoding)
            self._architecture = described
            if self._has_weights and is_resumed:
                self._architecture.check_state(stored)
                self._architecture = None
        self._listed = None
        if options.vocabulary is not None:
            self._listed = Vocabulary.from_file(
                options.vocabulary, options.vocabulary_format, encoding=options.encoding
            )
            if stored is not None:
                self._listed.check_state(stored)

    def build(self, corpus: Corpus, seed: int) -> Network:
        placing: dict[str, Any] = {
            "default_device": self._options.default_device,
            "dtype": self._dtype,
        }
        if self._architecture is None:
            network = Network.from_state(self._stored, **placing)
            self._complete(network.vocabulary, corpus)
        else:
            vocabulary = self._vocabulary(corpus)
            priors = class_priors(vocabulary, corpus)
            network = Network(self._architecture, vocabulary, priors, seed=seed, **placing)
            if self._has_weights:
                network.params.set_state(upgrade_weights(self._architecture.layers, self._stored))
        network.reseed(seed)
        vocabulary = network.vocabulary
        log.info(
            f"The model has {network.params.total_size:,} parameters and "
            f"{vocabulary.num_words():,} words: {vocabulary.num_shortlist_words():,} in the "
            f"shortlist, in {vocabulary.num_classes():,} classes."
        )
        return network

    def _vocabulary(self, corpus: Corpus) -> Vocabulary:
        if self._stored_vocabulary is not None:
            return self._complete(self._stored_vocabulary, corpus)
        if self._listed is None:
            return Vocabulary.from_word_counts(corpus.word_counts, self._options.num_classes)
        self._listed.add_oos_words(corpus.words)
        has_no_memberships = self._options.vocabulary_format == "classes"
        self._listed.compute_probs(corpus.word_counts, update_class_probs=has_no_memberships)
        return self._listed

    def _complete(self, vocabulary: Vocabulary, corpus: Corpus) -> Vocabulary:
        """Check a stored vocabulary, and add what TheanoLM before 1.2 did not store."""
        wanted, found = self._options.num_classes, vocabulary.num_classes() - 3
        if wanted and self._listed is None:
            expected = min(wanted, vocabulary.num_shortlist_words() - 3)  # less the three tags
            if expected != found:
                raise IncompatibleStateError(
                    f"{file_name(self._stored)} has another vocabulary: {found} classes of words, "
                    f"not {wanted}"
                )
        if not vocabulary.has_unigram_probs():
            vocabulary.add_oos_words(corpus.words)
            vocabulary.compute_probs(corpus.word_counts, update_class_probs=False)
        return vocabulary


def class_priors(vocabulary: Vocabulary, corpus: Corpus) -> np.ndarray:
    """How often each class is the target. One that never is gets a small share all the same."""
    ids = vocabulary.words_to_ids(corpus.word_counts)
    counts = np.fromiter(corpus.word_counts.values(), "float64") * (ids != vocabulary.sos_id)
    sums = np.bincount(vocabulary.to_classes(ids), counts, vocabulary.num_classes())
    sums = np.maximum(sums, _UNSEEN_COUNT)
    return sums / sums.sum()
