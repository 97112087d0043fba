"""The original's vocabulary, in any of the forms in which people kept one."""

import json
from collections.abc import Iterator
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError, InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.language_model.draft import Choices
from seqlm.migrate.readers import UnknownFormatError, read_checkpoint
from seqlm.migrate.readers.word_lists import word_list
from seqlm.text import open_text
from seqlm.text.sentences import split_words

Tokens = dict[int, str]


def read_tokens(choices: Choices, checkpoint: Checkpoint, size: int) -> Tokens:
    """From id to token, for a model of `size` ids."""
    source, stored = choices.vocabulary, _lists_in(checkpoint)
    if source is None:
        if not stored:
            raise ArgumentError("the checkpoint has no vocabulary; give one with --vocabulary")
        return _fitting(stored, size, "name one with --vocabulary")
    if not isinstance(source, str | PathLike):
        return dict(enumerate(source))
    if str(source) in stored and not Path(source).exists():
        return stored[str(source)]
    if not (lists := _lists_at(source, choices.encoding)):
        raise InputError(f"{source}: expected tokens in a list, or in a mapping to or from ids")
    return _fitting(lists, size, f"save the right one apart from {source}")


def _fitting(lists: dict[str, Tokens], size: int, advice: str) -> Tokens:
    distances = {name: abs(max(tokens) + 1 - size) for name, tokens in lists.items()}
    nearest = [name for name in lists if distances[name] == min(distances.values())]
    if any(lists[name] != lists[nearest[0]] for name in nearest):
        raise ArgumentError(f"{' and '.join(nearest)} could each be the vocabulary; {advice}")
    return lists[nearest[0]]


def _lists_in(checkpoint: Checkpoint) -> dict[str, Tokens]:
    texts = {p: a for p, a in checkpoint.arrays.items() if a.ndim == 1 and a.dtype.kind in "OSU"}
    lists = {path: word_list(enumerate(array.tolist())) for path, array in texts.items()}
    return {path: tokens for path, tokens in lists.items() if tokens} | checkpoint.word_lists


def _lists_at(path: StrPath, encoding: str | None) -> dict[str, Tokens]:
    with open_text(path, encoding) as file:
        try:
            lines = [line.removesuffix("\n") for line in file]
        except InputError as as_text:
            try:
                return _lists_in(read_checkpoint(path))
            except UnknownFormatError:
                raise as_text from None
    text = "\n".join(lines).strip()
    if text.startswith(("(dp", "(lp", "ccollections\n", "ccopy_reg\n")):  # a pickle of protocol 0
        return _lists_in(read_checkpoint(path))
    if text[:1] + text[-1:] in ("{}", "[]") or ".json" in Path(path).suffixes:
        try:
            return dict(_lists_in_json("", json.loads(text)))
        except (ValueError, RecursionError) as error:
            if ".json" in Path(path).suffixes:
                raise InputError(f"{path}: expected JSON: {error}") from None
    return {"": tokens} if (tokens := _listed(lines)) else {}


def _lists_in_json(name: str, value: Any) -> Iterator[tuple[str, Tokens]]:
    if name in ("word_index", "index_word") and isinstance(value, str):  # Keras's tokenizer
        value = json.loads(value)
    if isinstance(value, list) and (tokens := word_list(enumerate(value))):
        yield name, tokens
    elif isinstance(value, dict):
        pairs = [
            (int(k) if isinstance(v, str) and k.isdecimal() else k, v) for k, v in value.items()
        ]
        if tokens := word_list(pairs):
            yield name, tokens
        else:
            for key, item in value.items():
                yield from _lists_in_json(key, item)
    elif isinstance(value, list):
        for number, item in enumerate(value):
            yield from _lists_in_json(f"{name}/{number}", item)


def _listed(lines: list[str]) -> Tokens:
    """A line has a token, and perhaps its id or its count."""
    if " " in lines and all(len(line) < 2 or line.startswith("<") for line in lines):
        # In a list of characters, the line end leaves empty lines.
        runs = (["\n"] if is_empty else list(run) for is_empty, run in groupby(lines, "".__eq__))
        characters = [character for run in runs for character in run]
        is_padded = characters.count("\n") > 1 and characters[-1] == "\n"
        return dict(enumerate(characters[:-1] if is_padded else characters))
    rows = [row for row in map(split_words, lines) if row]
    for token, number in (0, 1), (1, 0):
        if all(len(row) == 2 and row[number].isdecimal() for row in rows):
            numbered = word_list((row[token], int(row[number])) for row in rows)
            return numbered or {place: row[token] for place, row in enumerate(rows)}
    return dict(enumerate(" ".join(row) for row in rows))
