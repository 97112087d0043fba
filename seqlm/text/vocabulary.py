"""Words, their ids and their classes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import ModuleType
from unicodedata import normalize

import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.checks import check_integer, check_number
from seqlm.core.errors import ArgumentError, IncompatibleStateError, InputError
from seqlm.core.store import State, Store
from seqlm.text.files import Source
from seqlm.text.normalization import Alphabet, WordIds
from seqlm.text.sentences import END, SPECIAL_WORDS, START, UNKNOWN
from seqlm.text.stored import read_tokenizer, read_words, write_tokenizer, write_words
from seqlm.text.tokenizers import Characters, Tokenizer, Words
from seqlm.text.wordlists import read_word_list


class Vocabulary:
    """Maps words to ids, and the first of them, the shortlist, to the classes a network predicts.

    A word outside the shortlist reaches the network as `<unk>`. The arguments become attributes,
    beside `word_to_id`, `unigram_probs`, and the tags' `sos_id`, `eos_id` and `unk_id`.

    A word that is absent as it is written matches one that differs only by Unicode normal form,
    unless `normalize_unicode` is set to False.

    Args:
        id_to_word: The words, in the order of their ids.
        word_id_to_class_id: The class of each word of the shortlist. By default every word is a
            class of its own, and `<s>`, `</s>` and `<unk>` are added if they are missing.
        membership_probs: Each of those words' weight in its class. They are normalized.
        tokenizer: That of another vocabulary, where the tokens are characters or subwords.

    >>> Vocabulary(["rain", "snow"]).words_to_ids(["snow", "hail"]).tolist()
    [1, 4]
    """

    _NORMALIZE_UNICODE = True

    def __init__(
        self,
        id_to_word: Iterable[str],
        word_id_to_class_id: ArrayLike | None = None,
        membership_probs: ArrayLike | None = None,
        *,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        self.tokenizer = tokenizer or Words()
        words = list(id_to_word)
        if word_id_to_class_id is None:
            words += [word for word in SPECIAL_WORDS if word not in words]
            word_id_to_class_id = np.arange(len(words))
        self._set_words(words, self._NORMALIZE_UNICODE)
        self.word_id_to_class_id = classes = np.array(word_id_to_class_id, "int64")
        if classes.ndim != 1 or len(classes) > len(words):
            raise ArgumentError(f"expected at most {len(words)} class ids, found {classes.shape}")
        for word in SPECIAL_WORDS:
            if self.word_to_id.get(word, len(classes)) >= len(classes):
                raise ArgumentError(f"{word} must be in the shortlist")
        if classes.min() < 0 or classes.max() >= len(classes) or not np.bincount(classes).all():
            raise ArgumentError("the class ids must count from 0, without gaps")
        self.sos_id, self.eos_id, self.unk_id = (self.word_to_id[w] for w in (START, END, UNKNOWN))
        self._set_memberships(
            np.ones(len(classes)) if membership_probs is None else membership_probs
        )
        self.unigram_probs: np.ndarray | None = None

    @classmethod
    def from_file(
        cls,
        input_file: Source,
        input_format: str = "words",
        oos_words: Iterable[str] | None = None,
        *,
        encoding: str | None = None,
        min_count: int | None = None,
        size: int | None = None,
        normalize_unicode: bool | None = None,
    ) -> "Vocabulary":
        """Read the shortlist from a text file. `oos_words` get the ids after it.

        A line is `WORD` in the format "words", `WORD COUNT` in "counts", `WORD CLASS` or Brown
        clustering's `BITS WORD COUNT` in "classes", and `CLASS PROBABILITY WORD` in
        "srilm-classes". `min_count` and `size` keep only the most frequent words, by those counts.
        """
        words, classes, weights, counts = read_word_list(input_file, input_format, encoding)
        if (min_count, size) != (None, None):
            if not counts:
                raise ArgumentError(
                    "--min-count and --vocabulary-size need counts, and the vocabulary file has "
                    "none. Give a file of WORD COUNT lines, or leave it out to count the text"
                )
            words = _most_frequent(counts, min_count, size)
            classes, weights = classes[: len(words)], weights[: len(words)]
        vocabulary = cls._with_special_words(words, classes, weights)
        if normalize_unicode is not None:
            vocabulary.normalize_unicode = normalize_unicode
        vocabulary.add_oos_words(() if oos_words is None else oos_words)
        return vocabulary

    @classmethod
    def from_word_counts(
        cls,
        word_counts: Mapping[str, int],
        num_classes: int | None = None,
        *,
        min_count: int | None = None,
        size: int | None = None,
        normalize_unicode: bool | None = None,
    ) -> "Vocabulary":
        """All the words, rarest first, dealt in turn to `num_classes` classes if that is given.

        The shortlist has those that come `min_count` times, and at most the `size` most frequent.
        A word that comes both composed and decomposed is one, in the form that comes first.
        """
        if normalize_unicode is None:
            normalize_unicode = cls._NORMALIZE_UNICODE
        first = _first_forms(word_counts, normalize_unicode)
        merged: Counter[str] = Counter()
        for word, times in word_counts.items():
            merged[first[word]] += times
        words = sorted(_most_frequent(merged, min_count, size), key=merged.__getitem__)
        count = len(words) if num_classes is None else check_integer("num_classes", num_classes)
        classes = [index % count for index in range(len(words))]
        vocabulary = cls._with_special_words(words, classes, [1.0] * len(words))
        vocabulary.normalize_unicode = normalize_unicode
        vocabulary.add_oos_words(merged)
        vocabulary.compute_probs(word_counts)
        return vocabulary

    @classmethod
    def from_state(cls, state: State) -> "Vocabulary":
        """Read the vocabulary of an open model file."""
        words, classes, probs, unigram_probs = read_words(store := Store.of(state))
        try:
            vocabulary = cls(words, classes, probs, tokenizer=read_tokenizer(store))
        except ArgumentError as error:
            raise IncompatibleStateError(f"{store.name}: vocabulary: {error}") from None
        vocabulary.unigram_probs = unigram_probs
        return vocabulary

    def get_state(self, state: State) -> None:
        """Write the vocabulary to an HDF5 file or group."""
        arrays = self.word_id_to_class_id, self.membership_probs, self.unigram_probs
        write_words(store := Store.of(state), self.id_to_word, *arrays)
        write_tokenizer(store, self.tokenizer)

    def check_state(self, state: State) -> None:
        """Raise `IncompatibleStateError` if `state` has another shortlist or other classes."""
        stored = self.from_state(state)
        sizes = stored.num_shortlist_words(), self.num_shortlist_words()
        where = f"{Store.of(state).name} has another vocabulary"
        if stored.tokenizer != self.tokenizer:
            raise IncompatibleStateError(
                f"{where}: its tokenizer ({stored.tokenizer.kind}) differs"
            )
        if sizes[0] != sizes[1]:
            raise IncompatibleStateError(f"{where}: {sizes[0]} shortlist words, not {sizes[1]}")
        for index in np.flatnonzero(stored.id_to_word[: sizes[0]] != self.id_to_word[: sizes[0]]):
            theirs, ours = stored.id_to_word[index], self.id_to_word[index]
            raise IncompatibleStateError(f"{where}: word {index} is {theirs!r}, not {ours!r}")
        for index in np.flatnonzero(stored.word_id_to_class_id != self.word_id_to_class_id):
            raise IncompatibleStateError(f"{where}: {self.id_to_word[index]!r} is in another class")

    def add_oos_words(self, words: Iterable[str]) -> None:
        """Give ids outside the shortlist to those of `words` that have none."""
        first = _first_forms((word for word in words if word not in self), self.normalize_unicode)
        new = list(dict.fromkeys(first.values()))
        self._set_words([*self.id_to_word, *new], self.normalize_unicode)
        if self.unigram_probs is not None:
            self.unigram_probs = np.pad(self.unigram_probs, (0, len(new)))

    def compute_probs(
        self,
        word_counts: Mapping[str, int],
        update_class_probs: bool = True,
        *,
        unseen_count: float = 0.5,
    ) -> None:
        """Estimate the unigram probabilities, and perhaps those within the classes.

        Within its class, a word that was never seen counts as `unseen_count` times.
        """
        counts = np.zeros(self.num_words())
        for word, count in word_counts.items():
            if (word_id := self.word_to_id.find(word)) is not None:
                counts[word_id] += count
        self.unigram_probs = counts / (counts.sum() or 1)
        if update_class_probs:
            special = [self.sos_id, self.eos_id, self.unk_id]
            counts[special] = np.maximum(counts[special], 1)
            counts[counts == 0] = check_number("unseen_count", unseen_count, 0)
            self._set_memberships(counts[: self.num_shortlist_words()])

    def num_words(self) -> int:
        """The number of words, within the shortlist and outside it."""
        return len(self.id_to_word)

    def num_shortlist_words(self) -> int:
        """The number of words that the network tells apart, the three tags included."""
        return len(self.word_id_to_class_id)

    def shortlist_words(self) -> np.ndarray:
        """The words that the network tells apart, in the order of their ids."""
        return self.id_to_word[: self.num_shortlist_words()]

    def num_classes(self) -> int:
        """The number of classes, which is the size of the network's output."""
        return int(self.word_id_to_class_id.max()) + 1

    @property
    def num_normal_classes(self) -> int:
        """The number of classes, less the last ones that hold only a tag such as `<s>`."""
        classes = self.word_id_to_class_id
        is_tag = np.array([word.startswith("<") for word in self.id_to_word[: len(classes)]])
        return int(classes[~is_tag | (np.bincount(classes)[classes] > 1)].max(initial=-1)) + 1

    def words(self) -> Iterator[str]:
        """All the words, in the order of their ids."""
        return iter(self.word_to_id)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self.word_to_id.find(word) is not None

    @property
    def normalize_unicode(self) -> bool:
        return self.word_to_id.normalize_unicode

    @normalize_unicode.setter
    def normalize_unicode(self, value: bool) -> None:
        self.word_to_id.normalize_unicode = value

    def respell(self, text: str) -> str:
        """Where the tokens are characters or subwords, the text in their Unicode normal form."""
        if text.isascii() or not self.normalize_unicode or isinstance(self.tokenizer, Words):
            return text
        if isinstance(self.tokenizer, Characters) and self.tokenizer.as_bytes:
            return text
        return self._alphabet.respell(text)

    def spell(self, word: str, first: bool = False) -> list[str]:
        """The tokens of a whole word or a tag, which may be the `first` after `<s>`."""
        return self.tokenizer.spell(self.respell(word), first)

    def in_shortlist(self, word_id: int) -> bool:
        """Whether the network sees the word as itself, and not as `<unk>`."""
        return word_id < self.num_shortlist_words()

    def words_to_ids(self, words: Iterable[str]) -> np.ndarray:
        """The id of each word, and that of `<unk>` for unknown ones."""
        words = list(words)
        ids = list(map(self.word_to_id.get, words))
        if None in ids:
            found = (
                self.word_to_id.find(w) if i is None else i for w, i in zip(words, ids, strict=True)
            )
            ids = [self.unk_id if i is None else i for i in found]
        return np.array(ids, "int64")

    def to_shortlist(self, word_ids: ArrayLike) -> np.ndarray:
        """The same ids, with that of `<unk>` for words outside the shortlist."""
        ids = _checked_ids("word", word_ids, self.num_words())
        return np.where(ids < len(self.word_id_to_class_id), ids, self.unk_id)

    def to_classes(self, word_ids: ArrayLike) -> np.ndarray:
        """The class of each word, and that of `<unk>` for words outside the shortlist."""
        return self.word_id_to_class_id[self.to_shortlist(word_ids)]

    def get_class_memberships(self, word_ids: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The class of each word, and the word's probability within it."""
        ids = self.to_shortlist(word_ids)
        return self.word_id_to_class_id[ids], self.membership_probs[ids]

    def get_word_prob(self, word_id: int) -> float:
        """A word's probability within its class."""
        return float(self.get_class_memberships(word_id)[1])

    def class_ids_to_word_ids(
        self,
        class_ids: ArrayLike,
        random: np.random.Generator | np.random.RandomState | ModuleType = np.random,
    ) -> list[int]:
        """Draw a word from each class, by default with NumPy's global generator."""
        ids = _checked_ids("class", class_ids, self.num_classes())
        members, bounds, last = self._members
        places = np.searchsorted(bounds, ids + random.random(ids.shape), side="right")
        return members[np.clip(places, np.append(0, last + 1)[ids], last[ids])].tolist()

    def has_unigram_probs(self) -> bool:
        """Whether the words' frequencies are known, from `compute_probs` or from a file."""
        return self.unigram_probs is not None

    def get_oos_probs(self) -> np.ndarray:
        """Each word's share of the probability of `<unk>`, and 1 for the shortlist."""
        rest = self._unigrams()[self.num_shortlist_words() :]
        return np.concatenate([np.ones(self.num_shortlist_words()), rest / (rest.sum() or 1)])

    def get_oos_logprobs(self) -> np.ndarray:
        """The logarithm of `get_oos_probs`."""
        with np.errstate(divide="ignore"):
            return np.log(self.get_oos_probs())

    def get_class_probs(self) -> np.ndarray:
        """The unigram distribution of the classes."""
        sums = np.bincount(self.word_id_to_class_id, self._unigrams()[: self.num_shortlist_words()])
        return sums / (sums.sum() or 1)

    @classmethod
    def _with_special_words(
        cls, words: list[str], classes: list[int], probs: list[float]
    ) -> "Vocabulary":
        missing = [word for word in SPECIAL_WORDS if word not in words]
        first = max(classes, default=-1) + 1
        new_classes = range(first, first + len(missing))
        return cls([*words, *missing], [*classes, *new_classes], probs + [1.0] * len(missing))

    def _set_words(self, words: Sequence[str], normalize_unicode: bool) -> None:
        self.word_to_id = WordIds(zip(words, range(len(words)), strict=True))
        self.word_to_id.lower = bool(self.tokenizer.cleaning and self.tokenizer.cleaning.lower)
        self.normalize_unicode = normalize_unicode
        self.__dict__.pop("_alphabet", None)
        if len(self.word_to_id) < len(words):
            twice = next(w for index, w in enumerate(words) if self.word_to_id[w] != index)
            raise ArgumentError(f"the word {twice!r} is listed twice")
        self.id_to_word = np.array(words, object)

    def _set_memberships(self, weights: ArrayLike) -> None:
        weights, classes = np.array(weights, "float64"), self.word_id_to_class_id
        if weights.shape != classes.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ArgumentError(f"expected {len(classes)} finite, non-negative probabilities")
        weights[np.bincount(classes, weights)[classes] == 0] = 1
        self.membership_probs = weights / np.bincount(classes, weights)[classes]
        self.__dict__.pop("_members", None)

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The possible words by class, their cumulative probability, and each class's last."""
        possible = np.flatnonzero(self.membership_probs)
        classes = self.word_id_to_class_id[possible]
        members = possible[np.argsort(classes, kind="stable")]
        return members, self.membership_probs[members].cumsum(), np.bincount(classes).cumsum() - 1

    @cached_property
    def _alphabet(self) -> Alphabet:
        return Alphabet(word for word in self.word_to_id if word not in SPECIAL_WORDS)

    def _unigrams(self) -> np.ndarray:
        if self.unigram_probs is None:
            raise ArgumentError("the vocabulary has no unigram probabilities; call compute_probs")
        return self.unigram_probs


def _most_frequent(counts: Mapping[str, int], min_count: int | None, size: int | None) -> list[str]:
    """Without the tags. Of words with one count, the earlier comes first."""
    words = sorted((w for w in counts if w not in SPECIAL_WORDS), key=lambda w: -counts[w])
    if min_count is not None:
        if words and (most := counts[words[0]]) < check_integer("min_count", min_count):
            raise ArgumentError(f"no word comes {min_count} times; the commonest comes {most}")
        words = [word for word in words if counts[word] >= min_count]
    return words if size is None else words[: check_integer("size", size)]


def _first_forms(words: Iterable[str], normalize_unicode: bool) -> dict[str, str]:
    """For each word, the first one that is canonically equivalent to it."""
    seen: dict[str, str] = {}
    return {w: seen.setdefault(normalize("NFC", w), w) if normalize_unicode else w for w in words}


def _checked_ids(kind: str, ids: ArrayLike, count: int) -> np.ndarray:
    ids = np.asarray(ids)
    if ids.size and ids.dtype.kind not in "iu":
        raise InputError(f"{kind} ids must be integers, not {ids.dtype}")
    signed = ids.astype(np.int64, copy=False)
    if np.count_nonzero(signed.view(np.uint64) >= count):  # which catches negative ones too
        found = ids.min() if ids.min() < 0 else ids.max()
        raise InputError(f"expected {kind} ids from 0 to {count - 1}, found {found}")
    return signed
