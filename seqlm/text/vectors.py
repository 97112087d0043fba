"""Pretrained word vectors: GloVe's text, and word2vec's text and binary files."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.messages import warn
from seqlm.text.files import UNDECODED, Source, TextFile, open_text
from seqlm.text.normalization import WordIds
from seqlm.text.sources import ByteSource

MAX_VECTOR_SIZE = 1 << 16
_MAX_WORD_BYTES = 1 << 16
_CHUNK = 1 << 18
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(\d{1,12})[ \t]+(\d{1,9})[ \t]*\r?\n")
_NUMBERS = rb"(?:[ \t]+[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)"
_SEPARATOR = re.compile(r"[ \t]+")  # words of GloVe's hold other spaces
# word2vec cuts long words after so many bytes, even where that leaves the start of a character.
_CUT_WORD = re.compile("[^ \t\udc80-\udcff]*[\udcc2-\udcf4][\udc80-\udcbf]{0,2}(?:[ \t]|$)")

Entry = tuple[str, int, str | bytes]
"""A word, the size of the file's vectors, and the word's numbers as the file has them."""


class WordVectors(NamedTuple):
    """What `read_word_vectors` gives.

    `vectors` is (words, size), with zeros where `found` is False. `missing` lists those words.
    """

    vectors: np.ndarray
    found: np.ndarray
    missing: list[str]


def read_word_vectors(
    source: Source, words: Iterable[str], encoding: str | None = None
) -> WordVectors:
    """Read the vectors of `words` from a file of GloVe's or word2vec's, text or binary.

    No others are kept in memory. `source` and `encoding` are as for `open_text`.

    >>> read_word_vectors(["cat 0.5 2", "dog 1 1"], ["cat", "emu"]).vectors.tolist()
    [[0.5, 2.0], [0.0, 0.0]]
    """
    words = list(words)
    rows = WordIds((word, row) for row, word in enumerate(dict.fromkeys(words)))
    vectors: dict[int, np.ndarray] = {}
    unmatched = set(rows)  # as they are written, which outranks another normal form
    size = readable = cut = garbled = 0
    with open_text(source, encoding) as file:
        file.tolerated = _CUT_WORD
        if file.source and vector_format(file.source.head) == "word2vec binary":
            entries = _binary_entries(file.source, encoding or "utf-8")
        else:
            entries = _text_entries(file)
        for word, size, values in entries:
            if not word.isascii() and UNDECODED.search(word):
                if (meant := word.encode(errors="surrogateescape").decode("latin-1")) in rows:
                    raise file.error(f"{meant!r} is in another encoding; name it with --encoding")
                is_cut = bool(_CUT_WORD.match(word))
                cut, garbled = cut + is_cut, garbled + (not is_cut)
                continue
            readable += not word.isascii()
            row = rows.find(word)
            if row is None or (row in vectors and word not in unmatched):
                continue
            if (vector := _parse(file, word, size, values)) is not None:
                vectors[row] = vector
                unmatched.discard(word)
        if size == 0:
            raise file.error("the file has no word vectors")
        if garbled > readable:
            raise file.error("the words are in another encoding; name it with --encoding")
    if cut:
        warn(f"{file.name}: {cut} words end inside a UTF-8 character, and are left out")
    matrix = np.zeros((len(words), size), "float32")
    found = np.array([rows[word] in vectors for word in words], bool)
    for index in np.flatnonzero(found):
        matrix[index] = vectors[rows[words[index]]]
    return WordVectors(matrix, found, [word for word in words if rows[word] not in vectors])


def vector_format(head: bytes) -> str | None:
    """What kind of vectors a file that starts with `head` holds, if it clearly holds any."""
    if not (header := _HEADER.match(head)):
        return "GloVe" if re.match(rb"\S+%b{4}" % _NUMBERS, head[:1024]) else None
    size, rest = int(header[2]), head[header.end() :]
    if re.match(rb"\s*\S+%b{%d}" % (_NUMBERS, min(max(size, 2), 4)), rest[:1024]):
        return "word2vec text"
    return "word2vec binary" if _is_binary(rest.partition(b" ")[2][: 64 * size]) else None


def _is_binary(data: bytes) -> bool:
    return re.search("[\0-\x08\x0e-\x1f\ufffd].", data.decode("utf-8", "replace"), re.S) is not None


def _text_entries(file: TextFile) -> Iterator[Entry]:
    size, promised, count = 0, None, 0
    for line in file:
        if not (line := line.strip(" \t")):
            continue
        if not size and (header := _HEADER.fullmatch(f"{line}\n".encode(errors="replace"))):
            promised, size = int(header[1]), _checked_size(file.name, int(header[2]))
            continue
        size = size or _checked_size(file.name, len(_SEPARATOR.split(line)) - 1)
        word, *values = _SEPARATOR.split(line, maxsplit=1)
        count += 1
        yield word, size, values[0] if values else ""
    if promised is not None and count < promised:
        raise file.error(f"the file is cut off: it has {count} of its {promised} vectors")


def _binary_entries(source: ByteSource, encoding: str) -> Iterator[Entry]:
    count, size = map(int, re.findall(rb"\d+", source.readline()))
    data, start, size = b"", 0, _checked_size(source.name, size)
    for index in range(count):
        while (space := data.find(b" ", start)) < 0 or len(data) < space + 1 + 4 * size:
            more = source.read(_CHUNK)
            if not more or (space < 0 and len(data) - start > _MAX_WORD_BYTES):
                raise InputError(
                    f"{source.name}: cut off or damaged at vector {index + 1} of {count}"
                )
            data, start = data[start:] + more, 0
        word = data[start:space].lstrip(b"\n").decode(encoding, "surrogateescape")
        start = space + 1 + 4 * size
        yield word, size, data[space + 1 : start]


def _parse(file: TextFile, word: str, size: int, values: str | bytes) -> np.ndarray | None:
    """The vector, or None if the line is that of a longer word, which has spaces in it."""
    if isinstance(values, bytes):
        vector = np.frombuffer(values, "<f4")
    else:
        fields = values.split()
        try:
            with np.errstate(over="ignore"):
                vector = np.array(fields, "float32")
        except ValueError as error:
            if len(fields) > size:
                return None
            raise file.error(f"the vector of {word!r}: {error}") from None
    if len(vector) != size:
        raise file.error(f"expected {size} numbers for {word!r}, found {len(vector)}")
    if not np.isfinite(vector).all():
        raise file.error(f"the vector of {word!r} is not finite")
    return vector


def _checked_size(name: str, size: int) -> int:
    if not 0 < size <= MAX_VECTOR_SIZE:
        raise InputError(
            f"{name}: expected vectors of 1 to {MAX_VECTOR_SIZE} numbers, found {size}"
        )
    return size
