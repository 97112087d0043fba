"""Recognise a vocabulary among the lists and dicts of a pickle or of JSON."""

from collections.abc import Iterable
from typing import Any

from seqlm.core.state import as_text

_MOST_RESERVED_IDS = 8


class Byte(str):
    """A token that was one byte beyond ASCII, written as Latin-1."""


def word_list(pairs: Iterable[tuple[Any, Any]]) -> dict[int, str] | None:
    """From id to token, if these map tokens to consecutive ids, or the other way, or both ways."""
    tokens: dict[int, str] = {}
    for key, value in pairs:
        number, token = (key, value) if type(key) is int else (value, key)
        if type(number) is not int or not isinstance(token, str | bytes):
            return None
        is_byte = isinstance(token, bytes) and len(token) == 1 and not token.isascii()
        text = Byte(chr(ord(token))) if is_byte else as_text(token)
        if tokens.setdefault(number, text) != text:
            return None  # such as the counts of words
    if len(tokens) < 2 or min(tokens) < 0 or max(tokens) >= len(tokens) + _MOST_RESERVED_IDS:
        return None
    return tokens
