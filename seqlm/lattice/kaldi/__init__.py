"""Kaldi's lattices: archives in text or binary, and `.scp` lists of places in them."""

import io
import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path

from seqlm.core.errors import InputError
from seqlm.core.spelling import spelled
from seqlm.lattice.graph import Lattice
from seqlm.lattice.kaldi.binary import ARCHIVE_START, MAGIC, BinaryLattice, read_key
from seqlm.lattice.kaldi.entries import Labels, word_labels
from seqlm.lattice.kaldi.text import TextParser
from seqlm.lattice.parsing import ErrorHandler, Results, parse_lattices, read_results, shown
from seqlm.text.files import Source, TextFile, open_text

_LIST_NAME = re.compile(r"\.scp(\.\w+)?$")
_LIST_LINE = re.compile(r"(?P<key>\S+)\s+(?P<path>.+?)(:(?P<offset>\d{1,18}))?", re.ASCII)


def read_kaldi(
    source: Source,
    word_to_id: Mapping[str, int],
    *,
    encoding: str | None = None,
    on_error: ErrorHandler | None = None,
) -> Iterator[Lattice]:
    """Read the lattices of a Kaldi archive, text or binary, or of a list whose name ends in .scp.

    `word_to_id` is from `read_kaldi_vocabulary`, and the other arguments are as in `read_slf`.
    A final state's weight becomes a null link to one added final node.

    >>> (lattice,) = read_kaldi(["one", "0 1 1 2.5,7.5,", "1"], {"hello": 1})
    >>> lattice.links[0]
    Link(start=0, end=1, word='hello', ac_logprob=-7.5, lm_logprob=-2.5, transitions='')
    """
    return read_results(source, partial(_read, word_labels(word_to_id)), encoding, on_error)


def _read(labels: Labels, file: TextFile) -> Results:
    if file.source and ARCHIVE_START.match(file.source.head):
        return _read_binary(labels, file.source, file.name)
    if _LIST_NAME.search(file.name):
        return _read_list(labels, file)
    return parse_lattices(file, partial(TextParser, labels))


def _read_binary(labels: Labels, stream: io.BufferedIOBase, name: str) -> Results:
    while key := spelled(read_key(stream)):
        stored = None
        try:
            stored = BinaryLattice(stream)
            yield stored.build(key, labels)
        except InputError as error:
            yield InputError(f"{name}, entry {shown(key)}: {error}")
            if stored is None:  # nothing tells where the next one starts
                return


def _read_list(labels: Labels, file: TextFile) -> Results:
    for line in filter(None, map(str.strip, file)):
        try:
            yield _read_listed(labels, line)
        except InputError as error:
            yield file.error(str(error))
        except OSError as error:
            yield file.error(f"{error.filename}: {error.strerror}")


def _read_listed(labels: Labels, line: str) -> Lattice:
    if not (entry := _LIST_LINE.fullmatch(line)):
        raise InputError(f"expected KEY FILE or KEY FILE:OFFSET, but found {shown(line)}")
    if line.endswith("|"):
        raise InputError("commands in a list are not run; pipe `lattice-copy scp:LIST ark:-` in")
    with Path(entry["path"]).open("rb") as stored:
        stored.seek(int(entry["offset"] or 0))
        with open_text(stored) as file:
            if file.source and file.source.head.startswith(MAGIC):
                return BinaryLattice(file.source).build(entry["key"], labels)
            lines = chain([entry["key"]], islice(file, 1, None))  # the key ended the first line
            name = f"{file.name} from byte {entry['offset'] or 0}"
            result = next(parse_lattices(TextFile(name, lines, None), partial(TextParser, labels)))
    if isinstance(result, Exception):
        raise result
    return result
