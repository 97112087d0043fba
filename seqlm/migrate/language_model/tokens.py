"""The original's vocabulary, in any of the forms in which people kept one."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError, InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.language_model import keras_tokenizer
from seqlm.migrate.language_model.draft import Choices, Tokens
from seqlm.migrate.language_model.from_corpus import undecided_vocabulary
from seqlm.migrate.readers import UnknownFormatError, read_checkpoint
from seqlm.migrate.readers.word_lists import word_list
from seqlm.text import open_text
from seqlm.text.sentences import SPECIAL_WORDS, split_words
from seqlm.text.tokenizers import WORD_START, SentencePiece

_SENTENCEPIECE = re.compile(rb"\n.\n.{2,64}\x15", re.DOTALL)


def read_tokens(choices: Choices, checkpoint: Checkpoint, size: int) -> Tokens:
    """From id to token, for a model of `size` ids."""
    source, stored = choices.vocabulary, _lists_in(checkpoint)
    if isinstance(source, Tokens):
        return source
    if choices.corpus is not None:
        raise undecided_vocabulary(choices, size)
    if source is None:
        if not stored:
            raise ArgumentError(
                "the checkpoint has no vocabulary; give one with --vocabulary, or its --corpus"
            )
        return _fitting(stored, size, "name one with --vocabulary")
    if not isinstance(source, str | PathLike):
        return Tokens(dict(enumerate(source)))
    if str(source) in stored and not Path(source).exists():
        return stored[str(source)]
    if not (lists := _lists_at(source, choices.encoding)):
        raise InputError(f"{source}: expected tokens in a list, or in a mapping to or from ids")
    return _fitting(lists, size, f"save the right one apart from {source}")


def read_vocabulary(path: StrPath, encoding: str | None = None) -> dict[str, int]:
    """From each token to its id, out of a pickle, JSON or a list in a text file. No code is run."""
    lists = _lists_at(path, encoding)
    if len({frozenset(tokens.by_id.items()) for tokens in lists.values()}) != 1:
        raise InputError(f"{path}: expected one vocabulary, found {' and '.join(lists) or 'none'}")
    return {token: number for number, token in next(iter(lists.values())).by_id.items()}


def _fitting(lists: dict[str, Tokens], size: int, advice: str) -> Tokens:
    distances = {name: abs(max(tokens.by_id) + 1 - size) for name, tokens in lists.items()}
    nearest = [name for name in lists if distances[name] == min(distances.values())]
    if any(lists[name] != lists[nearest[0]] for name in nearest):
        raise ArgumentError(f"{' and '.join(nearest)} could each be the vocabulary; {advice}")
    return lists[nearest[0]]


def _lists_in(checkpoint: Checkpoint) -> dict[str, Tokens]:
    if tokenizer := keras_tokenizer.from_pickle(checkpoint):
        return {"": tokenizer}
    texts = {p: a for p, a in checkpoint.arrays.items() if a.ndim == 1 and a.dtype.kind in "OSU"}
    lists = {path: word_list(enumerate(array.tolist())) for path, array in texts.items()}
    return {path: Tokens(ids) for path, ids in (lists | checkpoint.word_lists).items() if ids}


def _lists_at(path: StrPath, encoding: str | None) -> dict[str, Tokens]:
    if Path(path).is_file():
        with Path(path).open("rb") as binary:
            if _SENTENCEPIECE.match(binary.read(80)):
                return {"": _pieces(path)}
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
    if (
        text[:1] + text[-1:] in ("{}", "[]")
        or text.startswith('"{')
        or ".json" in Path(path).suffixes
    ):
        try:
            if tokenizer := keras_tokenizer.from_json(value := _json(text)):
                return {"": tokenizer}
            return {name: Tokens(ids) for name, ids in _lists_in_json("", value)}
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            if ".json" in Path(path).suffixes:
                raise InputError(f"{path}: expected JSON: {error}") from None
    return {"": Tokens(ids)} if (ids := _listed(lines, path)) else {}


def _json(text: str) -> Any:
    """`json.dump(tokenizer.to_json())` encodes twice."""
    value = json.loads(text)
    return json.loads(value) if isinstance(value, str) else value


def _pieces(path: StrPath) -> Tokens:
    tokenizer = SentencePiece.from_file(path)
    pieces, ids = tokenizer.by_id, tokenizer.marks
    if across := next((piece for piece in pieces if WORD_START in piece.lstrip(WORD_START)), None):
        raise InputError(f"{path}: {across!r} spans two words, and seqlm cuts each word on its own")
    marks = zip(("bos", "eos", "unk"), SPECIAL_WORDS, strict=True)
    named = {name: pieces[ids[tag]] if tag in ids else "" for name, tag in marks}
    return Tokens(dict(enumerate(pieces)), tokenizer, named)


def _lists_in_json(name: str, value: Any) -> Iterator[tuple[str, dict[int, str]]]:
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


def _listed(lines: list[str], path: StrPath) -> dict[int, str]:
    """A line has a token, and perhaps its id or its count."""
    if (
        " " in lines
        and not any(" " in line and line.strip() for line in lines)
        and _are_short(lines)
    ):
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
    if all(len(row) == 2 and re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", row[1]) for row in rows):
        return {place: row[0] for place, row in enumerate(rows)}  # with a score each
    tokens = [" ".join(row) for row in rows]
    if len({token for token in tokens if " " not in token}) < 0.75 * len(tokens):
        raise InputError(
            f"{path} is a text, and no list of tokens; --corpus makes a vocabulary of a text"
        )
    return dict(enumerate(tokens))


def _are_short(lines: list[str]) -> bool:
    return sum(len(line) > 1 and not line.startswith("<") for line in lines) <= len(lines) / 4
