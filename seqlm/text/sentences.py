"""What the words of a text are."""

import unicodedata
import warnings
from collections.abc import Container, Iterable
from typing import Final

from seqlm.core.errors import SeqlmWarning

START, END, UNKNOWN = SPECIAL_WORDS = ("<s>", "</s>", "<unk>")
_NORMAL_FORMS: Final = ("NFC", "NFD", "NFKC", "NFKD")


def split_words(text: str) -> list[str]:
    """Any white space separates words, no-break and ideographic spaces too, as in TheanoLM."""
    return text.split()


def utterance_from_line(line: str | bytes) -> list[str]:
    """The words of a line between `<s>` and `</s>`, or nothing if it is blank.

    >>> utterance_from_line("the  cat </s>")
    ['<s>', 'the', 'cat', '</s>']
    """
    words = split_words(line.decode() if isinstance(line, bytes) else line)
    if words and words[0] != START:
        words.insert(0, START)
    if words and words[-1] != END:
        words.append(END)
    return words


def warn_of_normal_forms(words: Iterable[str], known: Container[str], where: str) -> None:
    """Warn if `known` lacks one of `words`, but has it in another Unicode normal form."""
    for word in words:
        if word.isascii() or word in known:
            continue
        for form in _NORMAL_FORMS:
            if (other := unicodedata.normalize(form, word)) in known:
                warnings.warn(
                    f"{word!a} and {other!a} in {where} differ only by Unicode normal form, but "
                    f"count as two words; normalize the text to {form}",
                    SeqlmWarning,
                    stacklevel=2,
                )
                return
