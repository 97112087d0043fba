"""A vocabulary as a model file stores it, and the names of this package's groups."""

import json
from typing import Any

import numpy as np

from seqlm.core.errors import IncompatibleStateError, InputError
from seqlm.core.state import stamp_version
from seqlm.core.store import Store
from seqlm.text.tokenizers import Characters, Cleaning, SentencePiece, Tokenizer, Words

VOCABULARY, ITERATOR, TRAINER = "vocabulary", "iterator", "trainer"
OWN_ITERATOR, CORPUS = "seqlm/iterator", "seqlm/corpus"
MAX_WORDS = 1 << 26

_WORDS, _CLASSES, _PROBS, _UNIGRAMS, _TOKENIZER, _PIECES = (
    f"{VOCABULARY}/{name}"
    for name in ("words", "classes", "probs", "unigram_probs", "tokenizer", "tokenizer/model")
)


def read_words(store: Store) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray | None]:
    """The words, the classes, the membership probabilities and any unigram probabilities."""
    if _WORDS not in store:
        why = ", so this is not a language model"
        if "arch" in store:
            why = ": the model is from TheanoLM 0.7 or earlier, which stored no vocabulary"
        raise IncompatibleStateError(f"{store.name}: {_WORDS} is missing{why}")
    every, shortlist = _list_shape(store, _WORDS), _list_shape(store, _CLASSES)
    return (
        store.read_text(_WORDS),
        store.read(_CLASSES, shortlist, "int64"),
        store.read(_PROBS, shortlist, "float64"),
        store.read(_UNIGRAMS, every, "float64") if _UNIGRAMS in store else None,
    )


def write_words(
    store: Store,
    words: np.ndarray,
    classes: np.ndarray,
    probs: np.ndarray,
    unigrams: np.ndarray | None,
) -> None:
    try:
        store.arrays[_WORDS] = words
    except ValueError as error:  # HDF5 has no text with NUL or with half a surrogate pair
        raise InputError(f"a word of the vocabulary cannot be stored: {error}") from None
    store.arrays.update({_CLASSES: classes, _PROBS: probs})
    store.discard(_UNIGRAMS)
    if unigrams is not None:
        store.arrays[_UNIGRAMS] = unigrams


def read_tokenizer(store: Store) -> Tokenizer:
    if _TOKENIZER not in store:
        return Words()
    attributes = store.attributes.get(_TOKENIZER, {})
    if (kind := attributes.get("kind")) in (Words.kind, Characters.kind):
        try:
            return _with_settings(kind, json.loads(attributes.get("settings", "{}")), store)
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            raise IncompatibleStateError(f"{store.name}: {_TOKENIZER} is damaged") from None
    if kind == SentencePiece.kind:
        return SentencePiece(store.read(_PIECES, _list_shape(store, _PIECES), "uint8").tobytes())
    raise IncompatibleStateError(f"{store.name}: {_TOKENIZER} is of an unknown kind, {kind!r}")


def _with_settings(kind: str, settings: dict[str, Any], store: Store) -> Tokenizer:
    cleaning = None
    if "lower" in settings:
        kept = frozenset(store.read_text(_WORDS)) if settings["drops_unknown"] else None
        cleaning = Cleaning(bool(settings["lower"]), str(settings["filters"]), kept)
    if kind == Words.kind:
        return Words(cleaning)
    longer = tuple(filter(None, map(str, settings.get("longer", ()))))
    return Characters(cleaning, longer, bool(settings.get("as_bytes")))


def _settings(tokenizer: Tokenizer) -> dict[str, object]:
    settings: dict[str, object] = {}
    if cleaning := tokenizer.cleaning:
        drops = cleaning.kept is not None
        settings |= {"lower": cleaning.lower, "filters": cleaning.filters, "drops_unknown": drops}
    if isinstance(tokenizer, Characters) and (tokenizer.longer or tokenizer.as_bytes):
        settings |= {"longer": tokenizer.longer, "as_bytes": tokenizer.as_bytes}
    return settings


def write_tokenizer(store: Store, tokenizer: Tokenizer) -> None:
    store.discard(_TOKENIZER)
    if tokenizer != Words():
        store.annotate(_TOKENIZER, {"kind": tokenizer.kind})
        stamp_version(store, 2)  # an earlier release would look for whole words among the tokens
    if settings := _settings(tokenizer):
        store.annotate(_TOKENIZER, {"settings": json.dumps(settings)})
        stamp_version(store, 3)
    if isinstance(tokenizer, SentencePiece):
        store.arrays[_PIECES] = np.frombuffer(tokenizer.proto, "uint8")


def _list_shape(store: Store, path: str) -> tuple[int, ...]:
    if path not in store.arrays:
        raise IncompatibleStateError(f"{store.name}: {path} is missing")
    shape = np.shape(store.arrays[path])
    if len(shape or ()) != 1 or shape[0] > MAX_WORDS:
        raise IncompatibleStateError(f"{store.name}: {path} has shape {shape}")
    return shape
