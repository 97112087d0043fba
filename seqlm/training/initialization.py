"""The network that training starts from: a new one, a stored one, or one with more words."""

import copy
import logging
from collections.abc import Iterable, Mapping
from typing import Any, cast

import h5py
import numpy as np

from seqlm import nn
from seqlm.core.errors import ArgumentError, IncompatibleStateError, InputError
from seqlm.core.state import file_name
from seqlm.core.store import State, Store
from seqlm.model import paths
from seqlm.model.elements import Format
from seqlm.model.fields import TRAINING_ONLY
from seqlm.model.file import UNLIKELY, Model, has_weights, stored_precision
from seqlm.model.layers import options_of
from seqlm.model.legacy import upgraded
from seqlm.network import Architecture, Network
from seqlm.text import Corpus, Vocabulary
from seqlm.text.tokenizers import SentencePiece
from seqlm.training.language_model import class_priors
from seqlm.training.options import DEFAULT_ARCHITECTURE, Options
from seqlm.training.recipes import Recipe

log = logging.getLogger(__name__)


class ModelSource:
    """Reads and checks all that it can before the corpus is read, which may take long.

    `stored` is the open file that has the weights or at least the vocabulary, or None. Unless it
    `is_resumed`, another architecture may use those weights, to add dropout or to freeze some.
    """

    def __init__(self, options: Options, stored: h5py.File | None, is_resumed: bool) -> None:
        self._options = options
        self._stored: State = stored  # or a store in memory, once the vocabulary has grown
        self.stored_vocabulary = None if stored is None else Vocabulary.from_state(stored)
        if self.stored_vocabulary is not None:
            self.stored_vocabulary.normalize_unicode = options.normalize_unicode
        self.has_weights = stored is not None and (has_weights(stored) or not is_resumed)
        precision = stored_precision(self._stored) if self.has_weights else None
        self._dtype = options.dtype or precision
        self._architecture = None
        self._grows = options.grow_vocabulary and not is_resumed
        if options.architecture and self.has_weights and is_resumed:
            _check_resumed_architecture(options, self._stored)
        elif options.architecture or not (self.has_weights or options.recipe):
            self._architecture = _described(options, options.architecture_format)
            if self.has_weights:
                _adopt_weights(self._architecture, self._stored)
        self._made: Vocabulary | None = None
        self._listed = None
        if options.vocabulary is not None:
            self._listed = Vocabulary.from_file(
                options.vocabulary,
                options.vocabulary_format,
                encoding=options.encoding,
                min_count=options.min_count,
                size=options.vocabulary_size,
            )
            if stored is not None and not options.grow_vocabulary:
                self._listed.check_state(stored)

    @property
    def leaves_architecture_open(self) -> bool:
        return self._architecture is None and not self.has_weights

    def build(self, corpus: Corpus, seed: int, recipe: Recipe | None) -> Network:
        placing: dict[str, Any] = {
            "default_device": self._options.default_device,
            "dtype": self._dtype,
        }
        if self._grows:
            self._grow(corpus)
        if self._architecture is None and self.has_weights:
            network = Network.from_state(self._stored, **placing)
            self._complete(network.vocabulary, corpus)
        else:
            vocabulary = self._made = self._made or self._vocabulary(corpus, recipe)
            priors = class_priors(vocabulary, corpus)
            architecture = self._architecture or cast(Recipe, recipe).architecture(vocabulary)
            network = Network(architecture, vocabulary, priors, seed=seed, **placing)
            if self.has_weights:
                network.params.set_state(upgraded(self._stored))
            elif self._options.cost == "nce":
                _start_normalized(network, priors)
        network.reseed(seed)
        return network

    def _grow(self, corpus: Corpus) -> None:
        old = Model.read(self._stored)
        old.vocabulary.normalize_unicode = self._options.normalize_unicode
        words: Iterable[str] = corpus.words if self._listed is None else self._listed.words()
        if self._limits_counts:
            words = self._counted(corpus.word_counts).shortlist_words()
        new = grown(old, words, corpus.word_counts)
        new.write(stored := Store(file_name(self._stored)))
        self._stored, self.stored_vocabulary = stored, new.vocabulary
        added = new.vocabulary.num_shortlist_words() - old.vocabulary.num_shortlist_words()
        log.info(f"{added:,} words join the shortlist.")

    @property
    def _limits_counts(self) -> bool:
        """Whether the caller has asked for only the text's most frequent words."""
        options = self._options
        return self._listed is None and bool(options.min_count or options.vocabulary_size)

    def _counted(self, counts: Mapping[str, int], size: int | None = None) -> Vocabulary:
        options = self._options
        return Vocabulary.from_word_counts(
            counts,
            options.num_classes,
            min_count=options.min_count,
            size=options.vocabulary_size or size,
            normalize_unicode=options.normalize_unicode,
        )

    def _vocabulary(self, corpus: Corpus, recipe: Recipe | None) -> Vocabulary:
        if self.stored_vocabulary is not None:
            return self._complete(self.stored_vocabulary, corpus)
        unseen_count = self._options.unseen_count
        if self._listed is None:
            tokenizer = corpus.tokenizer
            pieces = tokenizer.pieces if isinstance(tokenizer, SentencePiece) else []
            counts = corpus.word_counts | {
                piece: corpus.word_counts.get(piece, 0) for piece in pieces
            }
            size = recipe.shortlist_size() if recipe and not self._limits_counts else None
            vocabulary = self._counted(counts, size)
            vocabulary.compute_probs(counts, unseen_count=unseen_count)
            vocabulary.tokenizer = tokenizer
            return vocabulary
        vocabulary = _without_impossible_words(self._listed, unseen_count)
        vocabulary.normalize_unicode = self._options.normalize_unicode
        vocabulary.add_oos_words(corpus.words)
        has_no_memberships = self._options.vocabulary_format == "classes"
        vocabulary.compute_probs(corpus.word_counts, has_no_memberships, unseen_count=unseen_count)
        return vocabulary

    def _complete(self, vocabulary: Vocabulary, corpus: Corpus) -> Vocabulary:
        """Check a stored vocabulary, and add what TheanoLM before 1.2 did not store."""
        vocabulary.normalize_unicode = self._options.normalize_unicode
        wanted, found = self._options.num_classes, vocabulary.num_classes() - 3
        if wanted and self._listed is None:
            expected = min(wanted, vocabulary.num_shortlist_words() - 3)  # less the three tags
            if expected != found:
                raise IncompatibleStateError(
                    f"{file_name(self._stored)} has another vocabulary: {found} classes of words, "
                    f"not {wanted}"
                )
        if self._limits_counts and not self._options.grow_vocabulary:
            ours = set(self._counted(corpus.word_counts).shortlist_words())
            theirs = set(vocabulary.shortlist_words())
            if ours != theirs:
                raise IncompatibleStateError(
                    f"{file_name(self._stored)} has another vocabulary than --min-count and "
                    f"--vocabulary-size choose: it has {len(theirs):,} words, and "
                    f"{len(ours & theirs):,} of their {len(ours):,}. Leave those flags out, or "
                    "give --initial-model with --grow-vocabulary"
                )
        if not vocabulary.has_unigram_probs():
            vocabulary.add_oos_words(corpus.words)
            vocabulary.compute_probs(corpus.word_counts, update_class_probs=False)
        return vocabulary


def _described(options: Options, format: Format) -> Architecture:
    if isinstance(options.architecture, Architecture):
        return copy.copy(options.architecture)
    name = options.architecture or DEFAULT_ARCHITECTURE
    return Architecture.load(name, options.encoding, format=format)


def _check_resumed_architecture(options: Options, stored: h5py.File) -> None:
    """A field without effect is let pass if the model was made with it, and only then."""
    try:
        described = _described(options, options.architecture_format)
    except InputError:
        described = _described(options, "theanolm")
        pairs = zip(described.layers, Architecture.from_state(stored).layers, strict=False)
        if not all(ours.items() <= theirs.items() for ours, theirs in pairs):
            raise
    described.check_state(stored)


def _adopt_weights(architecture: Architecture, initial: h5py.File) -> None:
    """Each layer must compute what it did, or the initial model's weights would mean nothing."""
    original = Architecture.from_state(initial)
    architecture.trained_on_stream = original.trained_on_stream
    theirs = {layer["name"]: options_of(layer) for layer in original.layers}
    for layer in architecture.layers:
        before, now = theirs.get(layer["name"], {}), options_of(layer)
        for name in sorted(before.keys() & now.keys() - {*TRAINING_ONLY, "size"}):
            if before[name] != now[name]:
                raise IncompatibleStateError(
                    f"{file_name(initial)}: layer {layer['name']} has {name}={before[name]}, and "
                    f"--architecture has {now[name]}; it may change only how a layer is trained"
                )


def _start_normalized(network: Network, priors: np.ndarray) -> None:
    """NCE takes the scores for normalized, so only `bias_init` may change the softmax's bias."""
    output = network.output_layer
    fields = next(options_of(e) for e in network.architecture.layers if e["name"] == output.name)
    if (
        isinstance(output, nn.Softmax)
        and fields["init"][0] == "uniform"
        and not fields["bias_init"]
    ):
        output.bias.set_value(np.log(priors).astype(network.params.dtype))


def _without_impossible_words(listed: Vocabulary, unseen_count: float) -> Vocabulary:
    """A word that is listed with probability zero gets that part of the rarest in its class."""
    classes, probs = listed.word_id_to_class_id, listed.membership_probs
    if probs.all() or not unseen_count:
        return listed
    rarest = np.ones(listed.num_classes())
    np.minimum.at(rarest, classes[probs > 0], probs[probs > 0])
    floored = np.where(probs > 0, probs, unseen_count * rarest[classes])
    return Vocabulary(listed.id_to_word, classes, floored)


def grown(model: Model, words: Iterable[str], word_counts: Mapping[str, int]) -> Model:
    """The model with `words` in its shortlist. `word_counts` are those of the new text.

    A new word has a class of its own, and the old ones' mean weights. Its bias is such that it
    starts with at most its share of the new text, in any context.
    """
    old = model.vocabulary
    for layer in model.layers.values():
        if layer.kind in ("hsoftmax", "splitsoftmax", "onehot"):
            raise ArgumentError(f"--grow-vocabulary cannot widen the {layer.kind} {layer.name}")
    shortlist = Vocabulary(old.shortlist_words())
    shortlist.normalize_unicode = old.normalize_unicode
    shortlist.add_oos_words(words)
    new = list(shortlist.id_to_word[old.num_shortlist_words() :])
    shares = np.array([word_counts.get(word) or 0.5 for word in new]) / sum(word_counts.values())
    counted = old.get_class_probs() if old.has_unigram_probs() else np.ones(old.num_classes())
    if np.count_nonzero(old.word_id_to_class_id == (start := old.to_classes(old.sos_id))) == 1:
        counted[start] = 0  # it is never predicted
    output, weights = model.weights_of(model.output), dict(model.weights)
    counted[output[paths.BIAS] < np.median(output[paths.BIAS]) - UNLIKELY / 2] = 0
    priors = counted / counted.sum()

    def extend(path: str, fill: np.ndarray, axis: int) -> None:
        copies = np.expand_dims(fill, axis).repeat(len(new), axis)
        weights[path] = np.concatenate([weights[path], copies], axis, dtype=model.dtype)

    for layer in model.layers.values():
        if layer.kind == "projection":
            table, by_class = weights[path := f"{layer.path}/{paths.EMBEDDING}"], priors
            if len(table) != len(priors):
                by_class = priors[old.word_id_to_class_id] * old.membership_probs
            extend(path, by_class @ table, 0)
    if not model.output.options["tied_to"]:
        extend(f"{model.output.path}/{paths.WEIGHTS}", output[paths.WEIGHTS] @ priors, 1)
    level = priors @ (output[paths.BIAS] - np.log(priors.clip(1e-30)))
    biases = [output[paths.BIAS], level + np.log(shares)]
    weights[f"{model.output.path}/{paths.BIAS}"] = np.concatenate(biases, dtype=model.dtype)
    return Model(model.architecture, _with_words(old, new, word_counts), weights)


def _with_words(old: Vocabulary, new: list[str], word_counts: Mapping[str, int]) -> Vocabulary:
    vocabulary = Vocabulary(
        [*old.shortlist_words(), *new],
        np.append(old.word_id_to_class_id, old.num_classes() + np.arange(len(new))),
        np.append(old.membership_probs, np.ones(len(new))),
        tokenizer=old.tokenizer,
    )
    vocabulary.normalize_unicode = old.normalize_unicode
    vocabulary.add_oos_words([*old.id_to_word, *word_counts])
    vocabulary.compute_probs(word_counts, update_class_probs=False)
    if old.unigram_probs is not None and vocabulary.unigram_probs is not None:
        vocabulary.unigram_probs[vocabulary.words_to_ids(old.id_to_word)] += old.unigram_probs
        vocabulary.unigram_probs /= 2  # each text counts for half
    return vocabulary
