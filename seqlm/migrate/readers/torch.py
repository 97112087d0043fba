"""PyTorch's files: a pickle whose tensors are views of storages that lie outside it."""

from collections.abc import Callable
from functools import cache
from typing import Any, BinaryIO, Literal

import numpy as np

from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.limits import Allowance
from seqlm.migrate.readers.binary import Cursor
from seqlm.migrate.readers.pickled_tensors import load_stream, storage_type
from seqlm.migrate.readers.pickles import add_pickled
from seqlm.migrate.readers.unpickling import Unpickler

STREAM = rb"(\x80[\x02-\x05](\x95.{8})?\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19|L119547037146038801333356L)"
"""The pickled magic number that starts the format of before PyTorch 1.6."""


def read_torch_stream(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    value, fetch = load_stream(file.read())
    add_pickled(value, checkpoint, allowance, fetch=lambda reference: (fetch(reference), None))


def read_torch_archive(
    contents: Callable[[str], bytes | None], checkpoint: Checkpoint, allowance: Allowance
) -> None:
    """`contents` gives a member by its name within the archive's one folder."""
    checkpoint.format = "PyTorch archive"
    order: Literal["<", ">"] = ">" if contents("byteorder") == b"big" else "<"
    storage = cache(contents)

    def fetch(reference: Any) -> tuple[np.ndarray, None]:
        if (data := storage(f"data/{as_text(reference[2])}")) is None:
            raise ValueError(f"the storage {as_text(reference[2])} is missing")
        return np.frombuffer(data, storage_type(reference[1]).newbyteorder(order)), None

    value = Unpickler(Cursor(contents("data.pkl") or b"")).load()
    add_pickled(value, checkpoint, allowance, fetch=fetch)
