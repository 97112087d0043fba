"""Log-probabilities and perplexities of text."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from seqlm import nn
from seqlm.core.checks import check_integer
from seqlm.core.errors import ArgumentError, InputError, NumberError
from seqlm.network.network import Network
from seqlm.network.stepper import Predictor
from seqlm.scoring.columns import score_apart, score_columns
from seqlm.scoring.prefixes import score_sharing_prefixes
from seqlm.scoring.totals import Totals
from seqlm.text import Vocabulary, utterance_from_line


class TextScorer:
    """Scores text with the network's present weights. All logarithms are natural.

    With `use_shortlist`, the words outside the shortlist share the probability of `<unk>` by
    their frequency, and unknown words are not predicted. Otherwise both count as `<unk>`, or with
    `exclude_unk` neither is predicted. With `stream`, each sentence starts from the state that the
    one before it left. With `mc_samples`, probabilities are averaged over so many dropout masks.
    """

    def __init__(
        self,
        network: Network,
        use_shortlist: bool = True,
        exclude_unk: bool = False,
        profile: bool = False,
        *,
        stream: bool = False,
        mc_samples: int | None = None,
        ignore_unk: bool = False,
    ) -> None:
        self.network, self.vocabulary, self.stream = network, network.vocabulary, stream
        self.mc_samples = (
            mc_samples if mc_samples is None else check_integer("mc_samples", mc_samples)
        )
        if stream:
            network.require_causal()
        if mc_samples and not network.has_dropout:
            raise ArgumentError("the model has no dropout, so there are no masks to average over")
        self.predictor = Predictor(network, dropout=bool(mc_samples), profile=profile)
        self._offsets = _word_offsets(self.vocabulary, use_shortlist, exclude_unk or ignore_unk)
        self.num_words = self.num_unks = self.num_oos = 0
        self.reset()

    def reset(self) -> None:
        """Start a new stream."""
        self._states: np.ndarray | None = None

    def score_sentences(self, sentences: Iterable[Sequence[str]]) -> list[np.ndarray]:
        """For lists of words, tags included, the log-probability of every word but the first.

        It is NaN for a word that is not predicted.
        """
        sequences = [self.vocabulary.words_to_ids(words) for words in sentences]
        ids = np.concatenate([[], *sequences])
        self.num_words += len(ids)
        self.num_unks += np.count_nonzero(ids == self.vocabulary.unk_id)
        self.num_oos += np.count_nonzero(ids >= self.vocabulary.num_shortlist_words())
        return self._score_ids(sequences)

    def score_lines(self, lines: Iterable[str]) -> list[float | None]:
        """The log-probability of each line, and None for a blank one."""
        scores = self.score_sentences(map(utterance_from_line, lines))
        return [float(np.nansum(logprobs)) if len(logprobs) else None for logprobs in scores]

    def score_line(self, line: str, vocabulary: Vocabulary | None = None) -> float | None:
        """`score_lines` for one line. `vocabulary`, if given, must be the network's."""
        if vocabulary is not None and vocabulary is not self.vocabulary:
            words = utterance_from_line(line)
            if (vocabulary.words_to_ids(words) != self.vocabulary.words_to_ids(words)).any():
                raise ArgumentError("the vocabulary is not that of the network")
        return self.score_lines([line])[0]

    def score_batch(
        self, word_ids: Any, class_ids: Any, membership_probs: Any, mask: Any
    ) -> list[list[float | None]]:
        """For each column of (time, batch) arrays, its words' scores; None if not predicted."""
        arrays = [np.asarray(array) for array in (word_ids, class_ids, membership_probs, mask)]
        if arrays[0].ndim != 2 or len({array.shape for array in arrays}) > 1:
            raise InputError(f"expected four matrices of one shape: {[a.shape for a in arrays]}")
        words, classes, memberships, real = (array.T for array in arrays)
        real = real != 0
        if (self.vocabulary.to_classes(words[real]) != classes[real]).any():
            raise InputError("the class ids are not those of the words")
        sequences = [ids[kept] for ids, kept in zip(words, real, strict=True)]
        given = [probs[kept][1:] for probs, kept in zip(memberships, real, strict=True)]
        scores = self._score_ids(sequences, np.concatenate([[], *given]))
        return [[None if math.isnan(x) else x for x in logprobs.tolist()] for logprobs in scores]

    def score_sequence(self, word_ids: Any, class_ids: Any, membership_probs: Any) -> float:
        """The log-probability of one sequence."""
        arrays = word_ids, class_ids, membership_probs, np.ones(len(word_ids))
        (logprobs,) = self.score_batch(*(np.asarray(array)[:, None] for array in arrays))
        return math.fsum(logprob for logprob in logprobs if logprob is not None)

    def compute_perplexity(self, batch_iter: Iterable[Any]) -> float:
        """The perplexity of an iterator's batches. Words of probability zero are left out."""
        return self.compute_totals(batch_iter).perplexity

    def compute_totals(self, batch_iter: Iterable[Any]) -> Totals:
        """The sums from which `compute_perplexity` comes."""
        totals = Totals()
        if getattr(batch_iter, "carries_state", False):
            self.network.require_causal()
            states = None
            for batch in batch_iter:
                arrays = batch.input_ids, batch.target_ids, batch.target_mask
                logprobs, states = self._score_streams(*arrays, states)
                real = batch.target_mask != 0
                totals.add(self._word_logprobs(logprobs[real], batch.target_ids[real]))
            return totals
        sequences, size = [], 0
        for word_ids, _, mask in batch_iter:
            sequences += [ids[real != 0] for ids, real in zip(word_ids.T, mask.T, strict=True)]
            size += mask.size
            if size >= 1 << 17:  # many batches at once share more and pad less
                totals.add(np.concatenate(self._score_ids(sequences)))
                sequences, size = [], 0
        totals.add(np.concatenate([[], *self._score_ids(sequences)]))
        return totals

    def _score_ids(self, sequences: list[np.ndarray], memberships: Any = None) -> list[np.ndarray]:
        sentences = [ids for ids in sequences if len(ids) > 1]
        if not sentences:
            return [np.empty(0) for _ in sequences]
        targets = np.concatenate([ids[1:] for ids in sentences])
        if self.stream:
            logprobs = self._continue_stream(sentences)
        elif self.mc_samples:
            once = partial(score_apart, self.predictor)
            logprobs = nn.monte_carlo_logprobs(once, sentences, samples=self.mc_samples)
        elif self.network.causal:
            logprobs = score_sharing_prefixes(self.predictor, sentences)
        else:
            logprobs = score_apart(self.predictor, sentences)
        ends = np.cumsum([max(len(ids) - 1, 0) for ids in sequences])
        return np.split(self._word_logprobs(logprobs, targets, memberships), ends[:-1])

    def _continue_stream(self, sentences: list[np.ndarray]) -> np.ndarray:
        stretches = [[ids] for ids in sentences] if self.mc_samples else [sentences]
        scores = []
        for stretch in stretches:  # each has dropout masks of its own
            inputs = np.concatenate([ids[:-1] for ids in stretch])[:, None]
            targets = np.concatenate([ids[1:] for ids in stretch])[:, None]
            mask = np.ones(inputs.shape, bool)
            logprobs, self._states = self._score_streams(inputs, targets, mask, self._states)
            scores.append(logprobs[:, 0])
        return np.concatenate(scores)

    def _score_streams(
        self, inputs: np.ndarray, targets: np.ndarray, mask: np.ndarray, states: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Every dropout sample has a state of its own, and so a column of its own."""
        samples = self.mc_samples or 1
        inputs, targets, mask = (np.repeat(a, samples, axis=1) for a in (inputs, targets, mask))
        logprobs, states = score_columns(self.predictor, inputs, targets, mask, states)
        logprobs = logprobs.reshape(len(inputs), -1, samples)
        return np.logaddexp.reduce(logprobs, axis=2) - np.log(samples), states

    def _word_logprobs(
        self, class_logprobs: np.ndarray, word_ids: np.ndarray, memberships: Any = None
    ) -> np.ndarray:
        if not (class_logprobs < math.inf).all():
            raise NumberError("the model gives a probability of NaN: its weights have diverged")
        if memberships is None:
            memberships = self.vocabulary.get_class_memberships(word_ids)[1]
        with np.errstate(divide="ignore"):
            return class_logprobs + np.log(memberships) + self._offsets[word_ids]


def _word_offsets(vocabulary: Vocabulary, use_shortlist: bool, exclude_unk: bool) -> np.ndarray:
    """What to add to each word's score. NaN marks those that are not predicted."""
    offsets = np.zeros(vocabulary.num_words())
    if use_shortlist and vocabulary.has_unigram_probs():
        offsets = vocabulary.get_oos_logprobs()
        offsets[vocabulary.unk_id] = np.nan
    elif exclude_unk:
        offsets[vocabulary.unk_id] = offsets[vocabulary.num_shortlist_words() :] = np.nan
    return offsets
