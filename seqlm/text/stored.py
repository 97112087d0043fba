"""A vocabulary as a model file stores it."""

from typing import Any

import h5py
import numpy as np

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import file_name, read_array, write_array

MAX_WORDS = 1 << 26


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
