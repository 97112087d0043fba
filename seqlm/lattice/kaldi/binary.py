"""Kaldi's lattices in binary: OpenFst's vector format, with Kaldi's own types of weight.

Kaldi's Python readers (kaldi-native-io, kaldifst) do not know compact lattices.
"""

import io
import re
import struct
from typing import Any

from seqlm.core.errors import InputError
from seqlm.lattice import parsing
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.kaldi.entries import FINAL, Labels, assemble, is_dead_end, word_label

MAGIC = b"\xd6\xfd\xb2\x7e"
ARCHIVE_START = re.compile(rb"\s*\S+ (\0B|" + MAGIC + b")")
# The two costs of each type of arc. A compact one goes on with a count of transition ids.
_WEIGHTS = {
    b"lattice4": "<2f",
    b"lattice8": "<2d",
    b"compactlattice44": "<2fi",
    b"compactlattice84": "<2di",
}
_HAS_SYMBOL_TABLES = 0b11


def read_key(stream: io.BufferedIOBase) -> bytes:
    """The key of an archive's next entry, which is empty at the end."""
    key = bytearray()
    while (byte := stream.read(1)) and not (key and byte.isspace()):
        key += byte.strip()
        if len(key) > parsing.MAX_LINE_LENGTH:
            raise InputError(f"a key may have {parsing.MAX_LINE_LENGTH} characters at most")
    return bytes(key)


class BinaryLattice:
    """Reads one lattice to its end. An error in `build` leaves the next one readable."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self._lines = self._bytes = 0
        if self._take(4) != MAGIC or self._string() != b"vector":
            raise InputError("expected a lattice, but found another kind of Kaldi object")
        if (arc_type := self._string()) not in _WEIGHTS:
            raise InputError(f"expected a lattice, but found an FST with arcs of type {arc_type!r}")
        self._weight_layout = _WEIGHTS[arc_type]
        _version, flags, _properties, self._initial, states, _arcs = self._unpack("<2iQ3q")
        if flags & _HAS_SYMBOL_TABLES:
            raise InputError("a lattice with symbol tables is not supported")
        self._arcs: list[tuple[int, int, int, float, float, str]] = []
        for state in range(self._counted(states)):
            final = self._weight()
            for _ in range(self._counted(*self._unpack("<q"))):
                transition, word_id = self._unpack("<2i")
                acoustic, graph, transitions = self._weight()
                (end,) = self._unpack("<i")
                if not 0 <= end < states:
                    raise InputError(f"an arc leads to state {end}, but there are {states} states")
                if transition and not arc_type.startswith(b"compact"):
                    transitions = str(transition)
                self._arcs.append((state, end, word_id, acoustic, graph, transitions))
            self._arcs.append((state, FINAL, 0, *final))

    def build(self, key: str, labels: Labels) -> Lattice:
        links = [
            Link(start, end, word_label(labels, word_id), _logprob(acoustic), _logprob(graph), ids)
            for start, end, word_id, acoustic, graph, ids in self._arcs
        ]
        lattice = assemble(key, self._initial, [link for link in links if not is_dead_end(link)])
        lattice.sorted_nodes()
        return lattice

    def _weight(self) -> tuple[float, float, str]:
        graph, acoustic, *count = self._unpack(self._weight_layout)
        data = self._take(4 * sum(count))
        ids = struct.unpack(f"<{sum(count)}i", data)
        return acoustic, graph, "_".join(map(str, ids))

    def _counted(self, count: int) -> int:
        self._lines += count
        if count < 0 or self._lines > parsing.MAX_LINES:
            raise InputError(f"a lattice may have {parsing.MAX_LINES} states and arcs at most")
        return count

    def _string(self) -> bytes:
        return self._take(*self._unpack("<i"))

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def _take(self, size: int) -> bytes:
        self._bytes += size
        if size < 0 or self._bytes > parsing.MAX_CHARACTERS:
            raise InputError(f"a lattice may have {parsing.MAX_CHARACTERS} bytes at most")
        if len(data := self._stream.read(size)) < size:
            raise InputError("the lattice is incomplete; is the file cut off?")
        return data


def _logprob(cost: float) -> float:
    return parsing.score("a cost", repr(cost), sign=-1.0)
