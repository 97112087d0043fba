"""Recognise a vocabulary among the lists and dicts of a pickle or of JSON."""

from collections.abc import Iterable
from typing import Any

from seqlm.core.state import as_text

_MOST_RESERVED_IDS = 8


def word_list(pairs: Iterable[tuple[Any, Any]]) -> dict[int, str] | None:
    """From id to token, if these map tokens to consecutive ids, or the other way, or both ways."""
    tokens: dict[int, str] = {}
    for key, value in pairs:
        number, token = (key, value) if type(key) is int else (value, key)
        if type(number) is not int or not isinstance(token, str | bytes):
            return None
        if tokens.setdefault(number, text := as_text(token)) != text:
            return None  # such as the counts of words
    if len(tokens) < 2 or min(tokens) < 0 or max(tokens) >= len(tokens) + _MOST_RESERVED_IDS:
        return None
    return tokens
