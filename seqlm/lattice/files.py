"""Many files of lattices: lists of their names, a job's share, and ids that come from names."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_integer, choose
from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import warn
from seqlm.core.spelling import spelled
from seqlm.lattice.graph import Lattice
from seqlm.lattice.kaldi import read_kaldi
from seqlm.lattice.parsing import ErrorHandler
from seqlm.lattice.slf import read_slf
from seqlm.text.files import Source, open_text

MISSING_IDS = ("file", "number")
_SUFFIXES = re.compile(r"(?<=.)(\.(lat|slf|htk|score|nbest|txt|gz|bz2|xz|zst))+$")


def read_lattices(
    paths: Iterable[StrPath],
    word_to_id: Mapping[str, int] | None = None,
    *,
    missing_ids: str = "file",
    slf_dialect: str = "htk",
    encoding: str | None = None,
    on_error: ErrorHandler | None = None,
) -> Iterator[Lattice]:
    """Read the lattices of many files, as `seqlm decode` does, and see that each has an id.

    Args:
        paths: SLF files or, with `word_to_id`, Kaldi's.
        word_to_id: From `read_kaldi_vocabulary`.
        missing_ids: "file" names a lattice that has no id after its file. "number" gives it its
            number among all, from 0, as TheanoLM does. A pipe has no name, and a file's name
            serves only once, so there the number stands in.
        slf_dialect, encoding, on_error: As in `read_slf`.
    """
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    choose("missing_ids", missing_ids, dict.fromkeys(MISSING_IDS))
    count, seen = 0, set()
    namesakes: dict[str, StrPath] = {}

    def skip(error: Exception) -> None:
        nonlocal count
        count += 1  # so that a failure shifts no number
        if on_error is None:
            raise error
        on_error(error)

    for path in paths:
        name = id_of_file(path) if missing_ids == "file" and not is_pipe(path) else None
        for lattice in (
            read_slf(path, encoding=encoding, on_error=skip, dialect=slf_dialect)
            if word_to_id is None
            else read_kaldi(path, word_to_id, encoding=encoding, on_error=skip)
        ):
            if not lattice.utterance_id and name:
                if not Path(first := namesakes.setdefault(name, path)).samefile(path):
                    raise InputError(
                        f"{first} and {path} have no ids, and both would be called {name}; "
                        "rename one, or give --missing-ids number"
                    )
                lattice.utterance_id, name = name, None
            elif not lattice.utterance_id:
                lattice.utterance_id = str(count)
                if missing_ids != "number":
                    warn("a lattice has no id, so its number stands for one; see --missing-ids")
            if lattice.utterance_id in seen:
                warn(f"{path}: an earlier lattice has the id {lattice.utterance_id} too")
            seen.add(lattice.utterance_id)
            count += 1
            yield lattice


def listed_paths(
    paths: Iterable[StrPath], list_file: Source | None, encoding: str | None = None
) -> list[str]:
    """The paths that are named directly and in a list. With neither, standard input."""
    found = [os.fspath(path) for path in paths]
    if list_file is not None:
        with open_text(list_file, encoding) as lines:
            lines.tolerated = re.compile("")  # a file's name may be any bytes
            found += [_on_disk(name, encoding) for name in map(str.strip, lines) if name]
            if not found:
                raise lines.error("the list names no files")
    return found or ["-"]


def share_of_job(paths: list[str], job: int, num_jobs: int) -> list[str]:
    if not 0 <= job < check_integer("num_jobs", num_jobs):
        raise ArgumentError(f"--job must be from 0 to {num_jobs - 1}, not {job}")
    return paths[job::num_jobs]


def id_of_file(path: StrPath) -> str:
    return _SUFFIXES.sub("", spelled(os.fsencode(Path(path).name)))


def is_pipe(path: StrPath) -> bool:
    return path in ("-", "/dev/stdin") or Path(path).is_fifo()


def _on_disk(name: str, encoding: str | None) -> str:
    """A list from `ls` has the bytes of the names, whatever the encoding of the files is."""
    if name.isascii() or encoding is None or os.path.lexists(name):
        return name
    return os.fsdecode(name.encode(encoding, "replace"))
