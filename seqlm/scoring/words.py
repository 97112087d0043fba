"""The scoring contract for whole words, over tokens of any kind and with any n-gram model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.errors import ArgumentError
from seqlm.inference import Predictor
from seqlm.network.opening import as_predictor
from seqlm.scoring.model import LanguageModel
from seqlm.scoring.ngram import mixed
from seqlm.scoring.reader import Lexicon, Reader, Sentences
from seqlm.text.sentences import SPECIAL_WORDS, UNKNOWN

if TYPE_CHECKING:
    from seqlm.network.network import Network

Model: TypeAlias = "LanguageModel | Network | Predictor"


def prepared(model: Model) -> LanguageModel | Predictor:
    """The model in a form that compiles nothing anew for each `WordStepper`."""
    return model if isinstance(model, LanguageModel) else as_predictor(model)


class WordStepper:
    """Like a `Stepper`, for the words that `id_of` has numbered. Each job needs its own.

    A history is the network's, followed by the last words: their ids plus one, or zero for none.
    """

    def __init__(self, model: Model, *, shortlist: bool = False) -> None:
        self.vocabulary, lexicon = model.vocabulary, Lexicon(model.vocabulary, shortlist, False)
        lexicon.offsets[~lexicon.known] = 0  # a search must score every word
        if isinstance(model, LanguageModel):
            given = model.scorer.reader
            if given.adaptation.cache or given.adaptation.learner or given.mc_samples:
                raise ArgumentError("cache, dynamic and mc_samples are only for scoring text")
            self._reader = replace(given, lexicon=lexicon, whole_words=True, count=len)
        else:
            self._reader = Reader(as_predictor(model), lexicon, whole_words=True)
        self._predictor, self._lexicon, self._mix = (
            self._reader.predictor,
            lexicon,
            self._reader.mix,
        )
        self._plain = not (self._mix or lexicon.spells)  # then the ids are the vocabulary's
        self._recent = 0 if self._plain else max(self._mix.ngram.order - 1 if self._mix else 0, 2)
        self._ids: dict[str, int] = {}
        self._words: list[str] = []
        self._known: list[bool] = []
        self._spellings: list[tuple[np.ndarray, np.ndarray]] = []  # later in a sentence, and first

    def knows(self, word: str) -> bool:
        return word in SPECIAL_WORDS or self._reader.knows(word)

    def id_of(self, word: str) -> int:
        """Unknown words that score alike have one id, so that their paths can merge."""
        word = word if self._lexicon.spells or self.knows(word) else UNKNOWN
        if self._plain:
            return self.vocabulary.word_to_id[word]
        if word not in self._ids:
            self._ids[word] = len(self._words)
            self._words.append(word)
            self._known.append(self._lexicon.knows(word))
            self._spellings.append((self._lexicon.spell(word), self._lexicon.spell(word, True)))
        return self._ids[word]

    def start(self, count: int = 1) -> np.ndarray:
        return np.pad(self._predictor.start(count), ((0, 0), (0, self._recent)))

    def advance(self, histories: np.ndarray, word_ids: ArrayLike) -> np.ndarray:
        if self._plain:
            return self._predictor.advance(histories, word_ids)
        width, word_ids = self._predictor.width, np.asarray(word_ids)
        spellings = self._spell(histories, np.arange(len(histories)), word_ids)
        after = np.column_stack([histories[:, :width], histories[:, width + 1 :], word_ids + 1])
        after = after.astype(histories.dtype)
        for depth in range(max(map(len, spellings), default=0)):
            longer = [row for row, tokens in enumerate(spellings) if len(tokens) > depth]
            tokens = [spellings[row][depth] for row in longer]
            after[longer, :width] = self._predictor.advance(after[longer, :width], tokens)
        return after

    def logprobs(self, histories: np.ndarray, rows: ArrayLike, word_ids: ArrayLike) -> np.ndarray:
        rows, word_ids = np.asarray(rows), np.asarray(word_ids)
        if self._plain:
            return self._token_logprobs(histories, rows, word_ids)
        width = self._predictor.width
        spellings = self._spell(histories, rows, word_ids)
        logprobs = self._spelled_logprobs(histories[:, :width], rows, spellings)
        if self._mix is None:
            return logprobs
        some, places = np.unique(rows, return_inverse=True)
        recent = histories[some, width:].astype("int64").tolist()
        pasts = [[self._words[number - 1] for number in row if number] for row in recent]
        words = [self._words[word_id] for word_id in word_ids.tolist()]
        by_ngram = self._mix.ngram.logprobs(pasts, places.tolist(), words)
        known = np.array([self._known[word_id] for word_id in word_ids.tolist()], bool)
        return mixed(*self._mix.parts(words, logprobs, known, by_ngram), self._mix.weight)

    def score_sentences(self, sentences: Sentences) -> list[np.ndarray]:
        """The same scores for whole sentences, which a bidirectional model needs."""
        return self._reader.score(sentences)

    def _spell(self, histories: np.ndarray, rows: np.ndarray, ids: np.ndarray) -> list[np.ndarray]:
        is_first = histories[rows, -2] == 0
        return [self._spellings[i][f] for i, f in zip(ids.tolist(), is_first.tolist(), strict=True)]

    def _token_logprobs(
        self, histories: np.ndarray, rows: np.ndarray, ids: np.ndarray
    ) -> np.ndarray:
        return self._predictor.logprobs(histories, rows, ids) + self._lexicon.offsets[ids]

    def _spelled_logprobs(
        self, histories: np.ndarray, rows: np.ndarray, spellings: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Words that begin alike after one history share that work."""
        lengths, tokens = np.array([*map(len, spellings)]), np.concatenate(spellings)
        starts, logprobs = lengths.cumsum() - lengths, np.zeros(len(rows))
        going = np.arange(len(rows))
        for depth in range(lengths.max()):
            now = tokens[starts[going] + depth]
            logprobs[going] += self._token_logprobs(histories, rows, now)
            more = lengths[going] > depth + 1
            if more.any():
                count, going = self.vocabulary.num_words(), going[more]
                pairs, rows = np.unique(rows[more] * count + now[more], return_inverse=True)
                histories = self._predictor.advance(histories[pairs // count], pairs % count)
        return logprobs
