"""Match text to a vocabulary in another Unicode normal form, such as é against e and an accent."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import Final
from unicodedata import combining, normalize

_FORMS: Final = ("NFC", "NFD", "NFKC", "NFKD")
_COMPOSED: Final = ("NFC", "NFKC")


def normal_forms(text: str) -> Iterator[str]:
    """The canonical forms come first, as the others drop distinctions such as that of x² and x2."""
    return (normalize(form, text) for form in _FORMS)


class WordIds(dict[str, int]):
    """Indexing finds a word in another normal form, where it is absent as it is written."""

    normalize_unicode = True
    lower = False  # whether the model's tokenizer turns text to lower case

    def find(self, word: str) -> int | None:
        found = self.get(word)
        if found is None and self.lower:
            found = self.get(word := word.lower())
        if found is not None or not self.normalize_unicode:
            return found
        for form in _COMPOSED:
            key = normalize(form, word)
            if (found := self.get(key, self._by_form[form].get(key))) is not None:
                break
        return found

    def __missing__(self, word: str) -> int:
        if (found := self.find(word)) is None:
            raise KeyError(word)
        return found

    @cached_property
    def _by_form(self) -> dict[str, dict[str, int]]:
        """Of words that are alike the first stands, so the shortlist outranks the rest."""
        words = [(word, index) for word, index in reversed(self.items()) if not word.isascii()]
        return {form: {normalize(form, word): index for word, index in words} for form in _COMPOSED}


class Alphabet:
    """The characters that some tokens are made of, for a model that spells its words."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self._characters = {character for token in tokens for character in token}
        # NFC takes a few characters apart, such as the Devanagari letters with a dot.
        parts = {normalize("NFC", whole): whole for whole in sorted(self._characters)}
        self._wholes = {part: whole for part, whole in parts.items() if not self._spells(part)}

    def respell(self, text: str) -> str:
        """The text with each character in the form that the alphabet has, composed if it can be."""
        text = normalize("NFC", text)
        for parts, whole in self._wholes.items():
            text = text.replace(parts, whole)
        if not (foreign := set(text) - self._characters):
            return text
        forms = {ord(c): next(filter(self._spells, normal_forms(c)), c) for c in foreign}
        runs = groupby(text.translate(forms), lambda character: combining(character) > 0)
        return "".join("".join(sorted(run, key=combining)) for _, run in runs)  # accents in order

    def _spells(self, text: str) -> bool:
        return self._characters.issuperset(text)
