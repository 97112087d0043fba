"""The models of Mikolov's rnnlm toolkit: a header, the words, and then floats as text or binary."""

import math
import re
from typing import BinaryIO

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint, text_array
from seqlm.migrate.limits import Allowance

_TEXT, _BINARY = 0, 1
_TITLE = re.compile(rb"(?m)^[A-Z][^\n]*:\r?$")


def read_rnnlm(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    header, rest = re.split(rb"\nVocabulary:\r?\n", file.read(), maxsplit=1)
    pairs = (line.rpartition(b": ") for line in header.splitlines())
    numbers = {as_text(key): int(value) for key, _, value in pairs if value.strip().isdigit()}
    if (encoding := numbers["file format"]) not in (_TEXT, _BINARY):
        raise InputError("the rnnlm model is compressed, which seqlm does not read")
    checkpoint.loose_values |= numbers
    *lines, rest = rest.split(b"\n", numbers["vocabulary size"])
    rows = [line.split() for line in lines]
    if [int(row[0]) for row in rows] != [*range(len(rows))] or {*map(len, rows)} != {4}:
        raise ValueError("a line of its vocabulary is not an id, a count, a word and a class")
    checkpoint.add("words", text_array([row[2] for row in rows]))
    for name, column in ("counts", 1), ("classes", 3):
        checkpoint.add(name, np.array([int(row[column]) for row in rows], "int64"))
    if encoding == _TEXT:
        values = np.array(_TITLE.sub(b"", rest).split(), "float32")
    else:
        values = np.frombuffer(rest, "<f4")
    shapes = _shapes(numbers)
    sizes = [math.prod(shape) for shape in shapes.values()]
    if len(values) != sum(sizes):
        raise ValueError(f"its header calls for {sum(sizes):,} numbers, and it has {len(values):,}")
    for name, part in zip(shapes, np.split(values, np.cumsum(sizes)[:-1]), strict=True):
        checkpoint.add(name, part.reshape(shapes[name]).copy())


def _shapes(numbers: dict[str, int]) -> dict[str, tuple[int, ...]]:
    inputs, hidden, outputs = (numbers[f"{n} layer size"] for n in ("input", "hidden", "output"))
    shapes: dict[str, tuple[int, ...]] = {"state": (hidden,), "hidden": (hidden, inputs)}
    if compressed := numbers.get("compression layer size"):
        shapes["compression"] = (compressed, hidden)
    shapes["output"] = (outputs, compressed or hidden)
    if direct := numbers.get("direct connections"):
        shapes["direct"] = (direct,)
    return shapes
