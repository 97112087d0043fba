"""A vocabulary as a model file stores it, and the names of this package's groups."""

from typing import Any

import h5py
import numpy as np

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import file_name, read_array, write_array
from seqlm.text.tokenizers import Characters, SentencePiece, Tokenizer, Words

VOCABULARY, ITERATOR, TRAINER = "vocabulary", "iterator", "trainer"
OWN_ITERATOR, CORPUS = "seqlm/iterator", "seqlm/corpus"
MAX_WORDS = 1 << 26
_TOKENIZER = f"{VOCABULARY}/tokenizer"
_MAX_TOKENIZER_BYTES = 1 << 28


def read_stored_words(state: Any) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray | None]:
    """The words, the classes, the membership probabilities and any unigram probabilities."""
    where = file_name(state)
    lengths = {}
    for name in ("words", "classes"):
        stored = state.get(f"vocabulary/{name}")
        if not isinstance(stored, h5py.Dataset):
            raise IncompatibleStateError(f"{where}: vocabulary/{name} is missing{_why(state)}")
        if stored.ndim != 1 or len(stored) > MAX_WORDS:
            raise IncompatibleStateError(f"{where}: vocabulary/{name} has shape {stored.shape}")
        lengths[name] = stored.shape
    try:
        words = state["vocabulary/words"].asstr("utf-8")[()].tolist()
    except (OSError, TypeError, UnicodeError) as error:
        raise IncompatibleStateError(f"{where}: vocabulary/words is not text: {error}") from None
    classes = read_array(state, "vocabulary/classes", lengths["classes"], "int64")
    probs = read_array(state, "vocabulary/probs", lengths["classes"], "float64")
    if "vocabulary/unigram_probs" not in state:
        return words, classes, probs, None
    unigrams = read_array(state, "vocabulary/unigram_probs", lengths["words"], "float64")
    return words, classes, probs, unigrams


def _why(state: Any) -> str:
    if "arch" in state:
        return ": the model is from TheanoLM 0.7 or earlier, which stored no vocabulary"
    return ", so this is not a language model"


def write_stored_words(
    state: Any, words: np.ndarray, classes: np.ndarray, probs: np.ndarray, unigrams: Any
) -> None:
    group = state.require_group("vocabulary")
    for name in {"words", "unigram_probs"} & set(group):
        del group[name]
    group.create_dataset("words", data=words, dtype=h5py.string_dtype())
    write_array(group, "classes", classes)
    write_array(group, "probs", probs)
    if unigrams is not None:
        write_array(group, "unigram_probs", unigrams)


def has_tokenizer(state: Any) -> bool:
    """Whether the tokens are other than words."""
    return _TOKENIZER in state


def read_tokenizer(state: Any) -> Tokenizer:
    if not has_tokenizer(state):
        return Words()
    kind, model = state[_TOKENIZER].attrs.get("kind"), state.get(f"{_TOKENIZER}/model")
    if kind == Characters.kind:
        return Characters()
    if kind == SentencePiece.kind and getattr(model, "size", np.inf) <= _MAX_TOKENIZER_BYTES:
        proto = read_array(state, f"{_TOKENIZER}/model", (model.size,), "uint8")
        return SentencePiece(proto.tobytes())
    raise IncompatibleStateError(f"{file_name(state)}: {_TOKENIZER} is damaged, of kind {kind!r}")


def write_tokenizer(state: Any, tokenizer: Tokenizer) -> None:
    if has_tokenizer(state):
        del state[_TOKENIZER]
    if tokenizer != Words():
        state.create_group(_TOKENIZER).attrs["kind"] = tokenizer.kind
    if isinstance(tokenizer, SentencePiece):
        write_array(state, f"{_TOKENIZER}/model", np.frombuffer(tokenizer.proto, "uint8"))
