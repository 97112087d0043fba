"""Compile a file of old code, in memory, and keep the result for the next run."""

import ast
import hashlib
import io
import marshal
import tokenize
import warnings
from contextlib import suppress
from functools import cache
from importlib.util import MAGIC_NUMBER, decode_source
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from seqlm.compat.libraries.promotion import PROMOTION_HAS_CHANGED
from seqlm.compat.libraries.rewriting import OldLibraries
from seqlm.compat.python2 import dialect
from seqlm.compat.python2.rewriting import InDoubt, Python2
from seqlm.core.atomic import atomic_write
from seqlm.core.cache import cache_folder


class Translation(NamedTuple):
    code: CodeType
    version: int | None
    """2 or 3. None runs as 3, but nothing says that this is right."""
    imports_siblings: bool
    """Whether a bare name is sought in the file's own package first."""


def translate(source: bytes, path: str, chosen: int | None, default: int | None) -> Translation:
    """If the syntax fits both Pythons, `chosen` decides, then its hints, then `default`."""
    facts = source, path, chosen, default, _translator()
    stored = cache_folder() / "translations" / hashlib.sha256(repr(facts).encode()).hexdigest()
    with suppress(OSError, EOFError, ValueError, TypeError):
        return Translation(*marshal.loads(stored.read_bytes()))
    translation = _compile(source, path, chosen, default)
    with suppress(OSError):
        stored.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(stored) as file:
            file.write(marshal.dumps(tuple(translation)))
    return translation


def _compile(source: bytes, path: str, chosen: int | None, default: int | None) -> Translation:
    tree, version, imports_siblings = rewritten(source, path, chosen, default)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        code = compile(tree, path, "exec", dont_inherit=True)
    return Translation(code, version, imports_siblings)


def rewritten(
    source: bytes, path: str, chosen: int | None, default: int | None
) -> tuple[ast.Module, int | None, bool]:
    """A `Translation`, with a syntax tree in the place of the code."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of escapes and comparisons that were once in order
        tree = dialect.parse_as_python3(source, path)
        version = dialect.required_by(tree) or chosen or dialect.hinted_by(tree, source) or default
        if tree is None or version == 2:
            from seqlm.compat.python2.syntax import parse_as_python2

            encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
            tree = parse_as_python2(decode_source(source), path, encoding.removesuffix("-sig"))
        imports_siblings = version == 2 and "absolute_import" not in dialect.futures(tree)
        tree = {2: Python2, 3: OldLibraries, None: InDoubt}[version]().rewrite(tree)
        return tree, version, imports_siblings


@cache
def _translator() -> object:
    """What changes when the same source would be translated in another way."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return MAGIC_NUMBER, PROMOTION_HAS_CHANGED, [file.stat().st_mtime_ns for file in files]
