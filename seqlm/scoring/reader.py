"""From sentences to their words' scores, through all the parts that a model is loaded with."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from seqlm.inference import Predictor
from seqlm.kernels.arrays import pieces
from seqlm.scoring.adaptation import Adaptation, Document
from seqlm.scoring.batching import checked, score_apart, score_sharing_prefixes
from seqlm.scoring.ngram import Mix, mixed
from seqlm.text import Vocabulary, utterance_from_line
from seqlm.text.tokenizers import Words

Sentences = Sequence[Sequence[str]]


class Lexicon:
    """The arguments are `TextScorer`'s. `offsets` is added to each token's score.

    It is NaN for a token that is not predicted. A model `spells` if a word has several tokens.
    """

    def __init__(self, vocabulary: Vocabulary, use_shortlist: bool, exclude_unk: bool) -> None:
        self.vocabulary, self.tokenizer = vocabulary, vocabulary.tokenizer
        self.spells = not isinstance(self.tokenizer, Words)
        ids = np.arange(vocabulary.num_words())
        with np.errstate(divide="ignore"):
            self.within_class = np.log(vocabulary.get_class_memberships(ids)[1])
        shares_unk = use_shortlist and vocabulary.has_unigram_probs()
        self.known = (ids != vocabulary.unk_id) & (
            (ids < vocabulary.num_shortlist_words()) | shares_unk
        )
        self.offsets = vocabulary.get_oos_logprobs() if shares_unk else np.zeros(len(ids))
        if shares_unk or exclude_unk:
            self.offsets[~self.known] = np.nan

    def spell(self, word: str, first: bool = False) -> np.ndarray:
        """The ids of a word's tokens. The word may be the `first` after `<s>`."""
        return self.vocabulary.words_to_ids(self.vocabulary.spell(word, first))

    def spell_sentence(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all the tokens, and the place where each word's begin."""
        spellings = [self.vocabulary.spell(word, place == 1) for place, word in enumerate(words)]
        ids = self.vocabulary.words_to_ids(token for tokens in spellings for token in tokens)
        return ids, np.cumsum([0, *map(len, spellings)])[:-1]

    def knows(self, word: str) -> bool:
        if self.spells:
            return bool(self.known[self.spell(word, first=True)].all())
        return self.knows_token(word)

    def knows_token(self, token: str) -> bool:
        word_id = self.vocabulary.word_to_id.find(token)
        return word_id is not None and bool(self.known[word_id])


class Parts(NamedTuple):
    """The scores of a sentence's words by the network, and by any n-gram model."""

    network: np.ndarray
    ngram: np.ndarray | None = None


@dataclass(frozen=True)
class Reader:
    """It never changes: a caller that reads a stream holds a `Document` of its own.

    With `whole_words`, even a character model takes words. `count` is told the ids of those read.
    """

    predictor: Predictor
    lexicon: Lexicon
    stream: bool = False
    mc_samples: int | None = None
    mix: Mix | None = None
    whole_words: bool = False
    adaptation: Adaptation = field(default_factory=Adaptation)
    count: Callable[[np.ndarray], object] = len

    def new_document(self) -> Document | None:
        return Document(self.predictor, self.adaptation, self.mc_samples) if self.stream else None

    def units(self, line: str) -> list[str]:
        """The words or characters that get scores, with the tags. A blank line may have none."""
        lexicon = self.lexicon
        if (self.whole_words and lexicon.spells) or lexicon.tokenizer.cuts_units:
            return utterance_from_line(line)
        return lexicon.tokenizer.units(lexicon.vocabulary.respell(line))

    def knows(self, word: str) -> bool:
        """Whether a word or character is scored as itself, and not as `<unk>`."""
        if self.mix is None:
            return self.lexicon.knows(word)
        return (self.mix.weight < 1 and self.lexicon.knows(word)) or self.mix.adds(word)

    def read(
        self, blocks: Iterable[list[str]], blank: Sequence[str] = ()
    ) -> Iterator[list[tuple[list[str], np.ndarray]]]:
        """For each block of a text, each line's units with their scores. A marker has none."""
        document = self.new_document()
        for lines in blocks:
            scored: list[tuple[list[str], np.ndarray]] = []
            for number, stretch in enumerate(self.adaptation.documents(lines)):
                if number:
                    document = self.new_document()
                    scored.append(([], np.empty(0)))
                sentences = [self.units(line) or list(blank) for line in stretch]
                scored += zip(sentences, self.score(sentences, document), strict=True)
            yield scored

    def score(self, sentences: Sentences, document: Document | None = None) -> list[np.ndarray]:
        """The log-probability of every unit but the first, or NaN where it is not predicted."""
        parts, weight = self.parts(sentences, document), self.mix.weight if self.mix else 0
        return [own if other is None else mixed(own, other, weight) for own, other in parts]

    def parts(self, sentences: Sentences, document: Document | None = None) -> list[Parts]:
        lexicon = self.lexicon
        if self.mix or (self.whole_words and lexicon.spells) or lexicon.tokenizer.cuts_units:
            spelled = [lexicon.spell_sentence(words) for words in sentences]
            scores = self.score_ids([ids for ids, _ in spelled], document)
            return [*map(self._by_word, sentences, spelled, scores)]
        sequences = [lexicon.vocabulary.words_to_ids(words) for words in sentences]
        self.count(_joined(sequences))
        return [Parts(logprobs) for logprobs in self.score_ids(sequences, document)]

    def score_ids(
        self,
        sequences: Sequence[np.ndarray],
        document: Document | None = None,
        memberships: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        """The network's score of every token but the first."""
        sentences = [ids for ids in sequences if len(ids) > 1]
        if not sentences:
            return [np.empty(0) for _ in sequences]
        targets = _joined([ids[1:] for ids in sentences])
        if memberships is None:
            within = self.lexicon.within_class[targets]
        else:
            with np.errstate(divide="ignore"):
                within = np.log(memberships)
        if document:
            logprobs = document.read(sentences, within)
        else:
            logprobs = checked(self._class_logprobs(sentences)) + within
        logprobs += self.lexicon.offsets[targets]
        return pieces(logprobs, (max(len(ids) - 1, 0) for ids in sequences))

    def _class_logprobs(self, sentences: list[np.ndarray]) -> np.ndarray:
        predictor = self.predictor
        if self.mc_samples:
            draws = (score_apart(predictor, sentences) for _ in range(self.mc_samples))
            return reduce(np.logaddexp, draws) - math.log(self.mc_samples)
        if len(sentences) == 1 and len(sentences[0]) <= predictor.token_budget:
            return predictor.score_sequence(sentences[0])
        return (score_sharing_prefixes if predictor.causal else score_apart)(predictor, sentences)

    def _by_word(
        self, words: Sequence[str], spelled: tuple[np.ndarray, np.ndarray], logprobs: np.ndarray
    ) -> Parts:
        if len(words) < 2:
            return Parts(np.empty(0))
        (ids, starts), vocabulary = spelled, self.lexicon.vocabulary
        logprobs = np.add.reduceat(logprobs, starts[1:] - 1)
        known = np.logical_and.reduceat(self.lexicon.known[ids], starts)
        listed = [bool(self.mix and self.mix.adds(word)) for word in words]
        self.count(np.where(known | listed, vocabulary.sos_id, vocabulary.unk_id))
        if self.mix is None:
            return Parts(logprobs)
        by_ngram = np.array(self.mix.ngram.sentence_logprobs(words))
        return Parts(*self.mix.parts(words[1:], logprobs, known[1:], by_ngram))


def _joined(sequences: Sequence[np.ndarray]) -> np.ndarray:
    return sequences[0] if len(sequences) == 1 else np.concatenate([np.empty(0, int), *sequences])
