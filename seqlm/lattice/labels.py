"""What a recognizer writes beside plain words: fillers, and the numbers of pronunciations."""

import re
from collections.abc import Iterable

from seqlm.lattice.graph import Link
from seqlm.lattice.options import DecodingOptions

FILLER = re.compile(r"(?!<unk>$)(<.+>|\[.+\]|\+\+.+\+\+|!\w+)", re.IGNORECASE)
PRONUNCIATION_MARK = re.compile(r"(?<=.)\(\d+\)$")


def plain_word(label: str, options: DecodingOptions) -> str | None:
    """The word that the options leave of a label, or None if they drop it."""
    if options.drop_pronunciation_marks:
        label = PRONUNCIATION_MARK.sub("", label)
    dropped = label in options.fillers or (options.drop_fillers and FILLER.fullmatch(label))
    return None if dropped else label


def plain_words(labels: Iterable[str], options: DecodingOptions) -> tuple[str, ...]:
    return tuple(filter(None, (plain_word(label, options) for label in labels)))


def plain_links(links: Iterable[Link], options: DecodingOptions) -> list[Link]:
    words = ((link, link.word and plain_word(link.word, options)) for link in links)
    return [link if word == link.word else link._replace(word=word) for link, word in words]
