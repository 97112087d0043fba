"""Log-probabilities and perplexities of text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.checks import check_integer
from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.locking import Turns
from seqlm.inference import Predictor
from seqlm.network.opening import as_predictor, network_of
from seqlm.scoring.adaptation import Document, score_streams
from seqlm.scoring.reader import Lexicon, Reader
from seqlm.scoring.totals import Coverage, Totals
from seqlm.text import Vocabulary, utterance_from_line
from seqlm.text.batches import Batch, BatchIterator

if TYPE_CHECKING:
    from seqlm.network.network import Network


class TextScorer:
    """Scores text with a network's present weights. All logarithms are natural.

    Threads may share a scorer. With `stream`, their sentences then go into the one stream.

    Args:
        network: The model.
        use_shortlist: The words outside the shortlist share the probability of `<unk>` by their
            frequency, and unknown words are not predicted. Otherwise both count as `<unk>`.
        exclude_unk: Without `use_shortlist`, neither is predicted. TheanoLM's manual calls it
            `ignore_unk`.
        profile: Collect Aesara's timings, in `predictor.profiles`.
        stream: Each sentence starts from the state that the one before it left, until `reset`.
        mc_samples: Keep dropout on, and average each probability over so many masks.
        allow_unknown: Give a perplexity even to a text that is mostly unknown.
        skip_impossible: Leave words of probability zero out of a perplexity, which is otherwise
            infinite.

    Attributes:
        num_words: The words and tags of the lines and sentences so far.
        num_unks: Those of them that are unknown.
        num_oos: Those that are outside the shortlist.
    """

    def __init__(
        self,
        network: "Network | Predictor",
        use_shortlist: bool = True,
        exclude_unk: bool = False,
        profile: bool = False,
        *,
        stream: bool = False,
        mc_samples: int | None = None,
        allow_unknown: bool = False,
        skip_impossible: bool = False,
        ignore_unk: bool = False,
    ) -> None:
        self.vocabulary, self.stream = network.vocabulary, stream
        self.mc_samples = None if mc_samples is None else check_integer("mc_samples", mc_samples)
        if mc_samples and not network.has_dropout:
            raise ArgumentError("the model has no dropout, so there are no masks to average over")
        self.predictor = as_predictor(network, dropout=bool(mc_samples), profile=profile)
        if stream:
            self.predictor.require_causal()
        self.allow_unknown, self.skip_impossible = allow_unknown, skip_impossible
        if use_shortlist and self.predictor.exclude_unk and not skip_impossible:
            use_shortlist, exclude_unk = False, True  # nothing is left of <unk> to share
        lexicon = Lexicon(self.vocabulary, use_shortlist, exclude_unk or ignore_unk)
        self.reader = Reader(self.predictor, lexicon, stream, self.mc_samples, count=self._count)
        self.num_words = self.num_unks = self.num_oos = 0
        self._counting, self._streaming = Turns(), Turns()
        self.reset()

    @property
    def network(self) -> "Network":
        """The model's graph."""
        return network_of(self.predictor)

    def reset(self) -> None:
        """Start a new stream, and forget what was learned from the last."""
        self._document: Document | None = None

    def score_sentences(self, sentences: Iterable[Sequence[str]]) -> list[np.ndarray]:
        """For lists of words, tags included, the log-probability of every word but the first.

        It is NaN for a word that is not predicted. A character model takes lists of characters.
        """
        with self._own_document() as document:
            return self.reader.score(list(sentences), document)

    def score_lines(self, lines: Iterable[str]) -> list[float | None]:
        """The log-probability of each line, and None for a blank one."""
        scores = self.score_sentences(map(self.reader.units, lines))
        return [float(np.nansum(logprobs)) if len(logprobs) else None for logprobs in scores]

    def score_line(self, line: str, vocabulary: Vocabulary | None = None) -> float | None:
        """`score_lines` for one line. `vocabulary`, if given, must be the network's."""
        if vocabulary is not None and vocabulary is not self.vocabulary:
            words = utterance_from_line(line)
            if (vocabulary.words_to_ids(words) != self.vocabulary.words_to_ids(words)).any():
                raise ArgumentError("the vocabulary is not that of the network")
        return self.score_lines([line])[0]

    def score_batch(
        self,
        word_ids: ArrayLike,
        class_ids: ArrayLike,
        membership_probs: ArrayLike,
        mask: ArrayLike,
    ) -> list[list[float | None]]:
        """For each column of (time, batch) arrays, its words' scores; None if not predicted."""
        self._refuse_ids()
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

    def score_sequence(
        self, word_ids: ArrayLike, class_ids: ArrayLike, membership_probs: ArrayLike
    ) -> float:
        """The log-probability of one sequence of ids."""
        arrays = word_ids, class_ids, membership_probs, np.ones(np.shape(word_ids))
        (logprobs,) = self.score_batch(*(np.asarray(array)[:, None] for array in arrays))
        return math.fsum(logprob for logprob in logprobs if logprob is not None)

    def compute_perplexity(self, batch_iter: Iterable[Sequence[np.ndarray]]) -> float:
        """The perplexity of an iterator's batches, or a bidirectional model's pseudo-perplexity."""
        if isinstance(batch_iter, BatchIterator) and not self.allow_unknown:
            corpus, knows = batch_iter.corpus, self.reader.lexicon.knows_token
            Coverage(corpus.word_counts, knows, self.vocabulary).check(", ".join(corpus.names))
        return self.compute_totals(batch_iter).perplexity

    def compute_totals(self, batch_iter: Iterable[Sequence[np.ndarray]]) -> Totals:
        """The sums from which `compute_perplexity` comes. It refuses no text."""
        self._refuse_ids()
        totals = Totals(skip_impossible=self.skip_impossible)
        if getattr(batch_iter, "carries_state", False):
            self.predictor.require_causal()
            states, lexicon = None, self.reader.lexicon
            for batch in cast(Iterable[Batch], batch_iter):
                arrays = batch.input_ids, batch.target_ids, batch.target_mask
                logprobs, states = score_streams(self.predictor, *arrays, states, self.mc_samples)
                targets = batch.target_ids[real := batch.target_mask != 0]
                totals.add(
                    logprobs[real] + lexicon.within_class[targets] + lexicon.offsets[targets]
                )
            return totals
        sequences, size = [], 0
        for word_ids, _, mask in batch_iter:
            sequences += [ids[real != 0] for ids, real in zip(word_ids.T, mask.T, strict=True)]
            size += mask.size
            if size >= 1 << 17:  # many batches at once share more and pad less
                totals.add(np.concatenate(self._score_ids(sequences)))
                sequences, size = [], 0
        return totals.add(np.concatenate([[], *self._score_ids(sequences)]))

    def _count(self, ids: np.ndarray) -> None:
        with self._counting:
            self.num_words += len(ids)
            self.num_unks += int(np.count_nonzero(ids == self.vocabulary.unk_id))
            self.num_oos += int(np.count_nonzero(ids >= self.vocabulary.num_shortlist_words()))

    def _refuse_ids(self) -> None:
        if self.reader.mix:
            raise ArgumentError("an n-gram model scores words and not ids; use score_sentences")

    @contextmanager
    def _own_document(self) -> Iterator[Document | None]:
        with self._streaming if self.stream else nullcontext():
            document = self._document = self._document or self.reader.new_document()
            yield document

    def _score_ids(
        self, sequences: list[np.ndarray], memberships: np.ndarray | None = None
    ) -> list[np.ndarray]:
        with self._own_document() as document:
            return self.reader.score_ids(sequences, document, memberships)
