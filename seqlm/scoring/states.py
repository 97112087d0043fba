"""Scoring word by word, for searches of the caller's own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from seqlm.core.errors import ArgumentError
from seqlm.scoring.adaptation import Cache, for_cache
from seqlm.scoring.batching import checked
from seqlm.scoring.ngram import Mix, mixed
from seqlm.scoring.reader import Reader
from seqlm.text.sentences import END, START


@dataclass(frozen=True, eq=False)
class State:
    """What a model has read so far. It never changes, so any number of words may follow it."""

    _history: np.ndarray = field(repr=False)
    _words: tuple[str, ...] = (START,)  # the last few
    _cache: Cache | None = field(default=None, repr=False)


def start(reader: Reader) -> State:
    if reader.adaptation.learner or reader.mc_samples:
        raise ArgumentError("a state holds neither weights nor masks: drop dynamic and mc_samples")
    predictor = reader.predictor
    (history,) = predictor.advance(predictor.start(), [predictor.vocabulary.sos_id])
    return State(history, _cache=reader.adaptation.empty_cache())


def advance(
    reader: Reader, states: Sequence[State], words: Sequence[str]
) -> tuple[list[State], np.ndarray]:
    if len(states) != len(words):
        raise ArgumentError(f"expected a word for each of {len(states)} states, not {len(words)}")
    spellings = [_spell(reader, state, word) for state, word in zip(states, words, strict=True)]
    new, logprobs = list(states), np.zeros(len(states))
    for depth in range(max(map(len, spellings), default=0)):
        rows = [row for row, tokens in enumerate(spellings) if len(tokens) > depth]
        tokens = np.array([spellings[row][depth] for row in rows])
        stepped, scores = _read_tokens(reader, [new[row] for row in rows], tokens)
        logprobs[rows] += scores
        for row, state in zip(rows, stepped, strict=True):
            new[row] = state
    if reader.mix:
        known = np.array([reader.lexicon.known[tokens].all() for tokens in spellings], bool)
        logprobs = _with_ngram(reader.mix, states, range(len(states)), words, logprobs, known)
    kept = reader.mix.ngram.order if reader.mix else 1
    recent = [
        (*s._words, w)[-kept:] if w != END else (START,) for s, w in zip(new, words, strict=True)
    ]
    return [replace(s, _words=last) for s, last in zip(new, recent, strict=True)], logprobs


def next_logprobs(reader: Reader, states: Sequence[State]) -> np.ndarray:
    predictor, lexicon, vocabulary = reader.predictor, reader.lexicon, reader.predictor.vocabulary
    if reader.mix and lexicon.spells:
        raise ArgumentError("the network predicts parts of words, and the n-gram model whole ones")
    histories, size = _histories(reader, states), vocabulary.num_shortlist_words()
    by_class = checked(predictor.class_logprobs(histories))
    logprobs = by_class[:, vocabulary.word_id_to_class_id] + lexicon.within_class[:size]
    for row, state in enumerate(states):
        if state._cache:
            features = predictor.features_of(state._history)
            logprobs[row] = state._cache.mix_distribution(logprobs[row], features)
    ids = np.arange(vocabulary.num_words())
    logprobs = logprobs[:, vocabulary.to_shortlist(ids)] + lexicon.offsets
    if mix := reader.mix:
        words, rows = vocabulary.id_to_word.tolist(), [0] * len(ids)
        for row, state in enumerate(states):
            logprobs[row] = _with_ngram(mix, [state], rows, words, logprobs[row], lexicon.known)
    # All the words that count as <unk> have its one entry.
    apart = [word for word in vocabulary.id_to_word[size:] if reader.mix and reader.mix.adds(word)]
    has_entry = lexicon.known | (ids < size)
    has_entry[vocabulary.words_to_ids(apart)] = True
    return np.where(has_entry & ~np.isnan(logprobs), logprobs, -np.inf)


def _spell(reader: Reader, state: State, word: str) -> np.ndarray:
    """A character model takes the text as it is, spaces included."""
    lexicon = reader.lexicon
    if not isinstance(word, str) or not word:
        raise ArgumentError(f"expected a word, found {word!r:.40}")
    if word in lexicon.vocabulary and not (reader.whole_words or lexicon.tokenizer.cuts_units):
        return lexicon.vocabulary.words_to_ids([word])
    if len(word.split()) > 1 and (reader.whole_words or lexicon.tokenizer.kind != "characters"):
        raise ArgumentError(f"expected one word, found {word!r:.40}")
    return lexicon.spell(word, first=not reader.whole_words or state._words[-1] == START)


def _histories(reader: Reader, states: Sequence[State]) -> np.ndarray:
    width = reader.predictor.width
    if not all(isinstance(s, State) and s._history.shape == (width,) for s in states):
        raise ArgumentError("expected states from this model's start and advance")
    return np.array([s._history for s in states], reader.predictor.dtype).reshape(-1, width)


def _read_tokens(
    reader: Reader, states: list[State], tokens: np.ndarray
) -> tuple[list[State], np.ndarray]:
    """After `</s>` comes the next sentence's `<s>`, from the same state only in a stream."""
    predictor, vocabulary = reader.predictor, reader.predictor.vocabulary
    histories, caches = _histories(reader, states), [state._cache for state in states]
    logprobs = checked(predictor.logprobs(histories, range(len(states)), tokens))
    cached = for_cache(predictor, vocabulary.to_shortlist(tokens))
    for row, cache in enumerate(caches):
        if cache:
            seen = predictor.features_of(histories[row : row + 1]), cached[row : row + 1]
            logprobs[row] = cache.mix(logprobs[row : row + 1], *seen)[0]
            caches[row] = cache.extended(*seen)
    ends = tokens == vocabulary.eos_id
    histories[ends & (not reader.stream)] = 0
    histories = predictor.advance(histories, np.where(ends, vocabulary.sos_id, tokens))
    new = zip(histories, states, caches, strict=True)
    stepped = [State(history.copy(), old._words, cache) for history, old, cache in new]
    return stepped, logprobs + reader.lexicon.offsets[tokens]


def _with_ngram(
    mix: Mix,
    states: Sequence[State],
    rows: Sequence[int],
    words: Sequence[str],
    logprobs: np.ndarray,
    known: np.ndarray,
) -> np.ndarray:
    by_ngram = mix.ngram.logprobs([state._words for state in states], rows, words)
    return mixed(*mix.parts(words, logprobs, known, by_ngram), mix.weight)
