"""Training text, read once and kept on disk as ids."""

import hashlib
import os
import tempfile
import weakref
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path
from typing import cast

import h5py
import numpy as np

from seqlm.core.errors import ArgumentError, IncompatibleStateError, InputError
from seqlm.core.state import file_name
from seqlm.text.files import Source, TextFile, open_text
from seqlm.text.sentences import START, utterance_from_line
from seqlm.text.stored import CORPUS
from seqlm.text.tokenizers import Tokenizer, Words
from seqlm.text.vocabulary import Vocabulary

Sources = Source | Sequence[Source]
Progress = Callable[[int, int | None], object]
"""Called with the bytes read so far, and their total if that is known."""

_ID_BYTES = 4


class Corpus:
    """The lines of some files, read once, with four bytes of memory for each.

    The words go to an unnamed file in `TMPDIR`, as indices into `words`, until `close()`. A line is
    stored with its `</s>` and without its `<s>`, so the file is also the corpus as one stream.

    Args:
        sources: What `open_text` takes, or a list of such. A list is never taken for lines.
        encoding: That of text without a byte-order mark, by default UTF-8.
        progress: Called with the bytes read so far and their total, which is None for a pipe.
        tokenizer: The vocabulary's, where its tokens are characters or subwords.

    Attributes:
        names: The files' names.
        word_counts: How often each word and tag occurs.
        num_sentences: The lines that have words.
        num_tokens: The words and `</s>` that there are to predict.
        fingerprint: Identifies the text, whatever its name, encoding and compression.

    >>> import io
    >>> Corpus(io.StringIO("so so\\n")).word_counts
    {'<s>': 1, 'so': 2, '</s>': 1}
    """

    def __init__(
        self,
        sources: Sources,
        encoding: str | None = None,
        progress: Progress | None = None,
        *,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        self.tokenizer = tokenizer or Words()
        self._file = tempfile.TemporaryFile(prefix="seqlm-corpus-")  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)
        self.names: list[str] = []
        self._index = defaultdict(count(1).__next__, {START: 0})
        self._ends = array("I", [0])
        self._counts = np.zeros(1, "int64")
        self._hash = hashlib.sha256()
        first_lines = []
        for name, blocks in _read(sources, encoding, progress):
            self.names.append(name)
            first_lines.append(len(self._ends) - 1)
            for lines in blocks:
                self._append(lines)
        self.starts = np.asarray(self._ends)
        self.first_lines = np.array([*first_lines, len(self)])
        self.words = list(self._index)
        self.num_tokens = int(self.starts[-1])
        if self.num_tokens == 0:
            raise InputError(f"{', '.join(self.names)}: the text has no words")
        self.num_sentences = int(np.count_nonzero(self.starts[1:] > self.starts[:-1]))
        self._counts[0] += self.num_sentences
        self.word_counts = dict(
            zip(self.words, self._counts[: len(self.words)].tolist(), strict=True)
        )
        self._hash.update("\n".join(self.words).encode("utf-8", "replace"))
        self._hash.update(self.starts.data)
        self._hash.update(self.first_lines.data)
        self.fingerprint = self._hash.hexdigest()
        del self._index

    def __len__(self) -> int:
        """The number of lines, blank ones too."""
        return len(self._ends) - 1

    def tokens(self, start: int, stop: int) -> np.ndarray:
        """A stretch of the stream, as indices into `words`."""
        data = os.pread(self._file.fileno(), (stop - start) * _ID_BYTES, start * _ID_BYTES)
        return np.frombuffer(data, "uint32")

    def tokenized(self, tokenizer: Tokenizer, respell: Callable[[str], str] = str) -> "Corpus":
        """The same text in other tokens, without reading the files, which may be pipes, again."""
        files = zip(self.names, pairwise(self.first_lines.tolist()), strict=True)
        texts = [TextFile(name, map(respell, self._lines(*bounds)), None) for name, bounds in files]
        return Corpus(texts, tokenizer=tokenizer)

    def respelled(self, vocabulary: Vocabulary) -> "Corpus":
        """Cut anew in the vocabulary's normal form, if it lacks some characters or subwords."""
        if self.tokenizer == Words() or not vocabulary.normalize_unicode:
            return self
        if all(token.isascii() or token in vocabulary.word_to_id for token in self.words):
            return self
        return self.tokenized(self.tokenizer, vocabulary.respell)

    def unknown_share(self, vocabulary: Vocabulary) -> float:
        """The share of the tokens that a network with this vocabulary sees as `<unk>`."""
        ids = vocabulary.to_shortlist(vocabulary.words_to_ids(self.words))
        return float(self._counts[: len(ids)][ids == vocabulary.unk_id].sum() / self.num_tokens)

    def get_state(self, state: h5py.Group) -> None:
        """Record which text this is, whatever its name, encoding and compression."""
        state.require_group(CORPUS).attrs.update(fingerprint=self.fingerprint, **self._sizes())

    def check_state(self, state: h5py.Group) -> None:
        """Raise `IncompatibleStateError` if `state` records another text."""
        if CORPUS not in state or state[CORPUS].attrs.get("fingerprint") == self.fingerprint:
            return
        stored = state[CORPUS].attrs
        sizes = self._sizes().items()
        differences = [
            f"{stored.get(n)} {n}, not {size}" for n, size in sizes if stored.get(n) != size
        ]
        raise IncompatibleStateError(
            f"{file_name(state)} was trained on another corpus than {', '.join(self.names)}: "
            f"it had {'; '.join(differences) or 'the same size, but other words or another order'}"
        )

    def _lines(self, first: int, last: int) -> Iterator[str]:
        for start, stop in pairwise(map(int, self.starts[first : last + 1])):
            words = [self.words[index] for index in self.tokens(start, stop).tolist()]
            yield self.tokenizer.decode(words[:-1] or words)

    def _sizes(self) -> dict[str, int]:
        return {"files": len(self.names), "lines": len(self), "tokens": self.num_tokens}

    def _append(self, lines: list[str]) -> None:
        words: list[str] = []
        ends, first = [], self._ends[-1]
        for line in lines:
            words += self.tokenizer.sentence(line)[1:]
            ends.append(first + len(words))
        if ends[-1] >= 1 << 32 and self._ends.typecode == "I":
            self._ends = array("Q", self._ends)
        self._ends.extend(ends)
        ids = np.fromiter(map(self._index.__getitem__, words), "uint32", len(words))
        if len(self._index) > len(self._counts):
            self._counts = np.pad(self._counts, (0, len(self._index)))
        distinct, counts = np.unique(ids, return_counts=True)
        self._counts[distinct] += counts
        self._hash.update(ids.data)
        try:
            self._file.write(ids.data)
            self._file.flush()
        except OSError as error:
            advice = f"{error.strerror}; set TMPDIR to a folder with four bytes free for each word"
            raise OSError(error.errno, advice, tempfile.gettempdir()) from None


def compute_word_counts(
    sources: Sources, encoding: str | None = None, progress: Progress | None = None
) -> dict[str, int]:
    """How often each word occurs, `<s>` and `</s>` included, in order of first appearance.

    The arguments are those of `Corpus`.
    """
    counts: Counter[str] = Counter()
    for _, blocks in _read(sources, encoding, progress):
        for lines in blocks:
            counts.update([word for line in lines for word in utterance_from_line(line)])
    return dict(counts)


def _read(
    sources: Sources, encoding: str | None, progress: Progress | None
) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """Each file's name and blocks of lines. An open file is read from its start, and left there."""
    listed = list(sources) if isinstance(sources, list | tuple) else [cast(Source, sources)]
    if not listed:
        raise ArgumentError("expected at least one text file")
    sizes = [_stored_size(source) for source in listed]
    total, done = sum(sizes) if all(sizes) else None, 0

    def reporting(file: TextFile) -> Iterator[list[str]]:
        for lines in file.blocks():
            if progress and file.source:
                progress(done + file.source.position, total)
            yield lines

    for source in listed:
        _rewind(source)
        with open_text(source, encoding) as file:
            yield file.name, reporting(file)
        done += file.source.position if file.source else 0
        _rewind(source)


def _stored_size(source: Source) -> int:
    """Zero where it is not known. A missing file is reported before any time goes into others."""
    if isinstance(source, str | os.PathLike) and source != "-":
        return Path(source).stat().st_size
    return 0


def _rewind(source: Source) -> None:
    with suppress(OSError):
        if seek := getattr(source, "seek", None):
            seek(0)
