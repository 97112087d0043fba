r"""Regular expressions in Python 2: `\w` knew only ASCII unless asked, and `\xe9` matched a byte.

A `str` is matched as the Latin-1 characters that have its bytes' numbers.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partialmethod
from types import ModuleType
from typing import Any

from seqlm.compat.libraries import patterns
from seqlm.compat.libraries.text import as_str
from seqlm.compat.python2.strings import Unicode, as_latin1, from_latin1, has_bytes

_ASKS_FOR_UNICODE = re.compile(r"(?<!\\)\(\?[a-z]*u[a-z]*\)")
_SPECIAL = re.compile(r"[^A-Za-z0-9]")

Restore = Callable[[str], str]


def changes(module: ModuleType) -> dict[str, object]:
    return {**patterns.functions(compile), "escape": escape}


def escape(text: str) -> str:
    return type(text)(_SPECIAL.sub(lambda m: r"\000" if m[0] == "\0" else f"\\{m[0]}", text))


@lru_cache(512, typed=True)
def compile(pattern: Any, flags: int = 0) -> Any:
    pattern = as_str(pattern) if isinstance(pattern, bytes) else pattern
    return Pattern(pattern, flags) if isinstance(pattern, str) else pattern


def _prepared(string: Any) -> tuple[str, Restore | None]:
    """What to match, and how a piece of that gets the type of the string."""
    if isinstance(string, Unicode):
        return string, Unicode
    string = as_str(string) if isinstance(string, bytes) else string
    is_wide = isinstance(string, str) and has_bytes(string)
    return (as_latin1(string), from_latin1) if is_wide else (string, None)


def _restored(found: Any, restore: Restore | None) -> Any:
    if restore is None or found is None:
        return found
    if isinstance(found, str):
        return restore(found)
    if isinstance(found, re.Match):
        return Match(found, restore)
    if isinstance(found, dict):
        return {name: _restored(part, restore) for name, part in found.items()}
    if isinstance(found, list | tuple):
        return type(found)([_restored(part, restore) for part in found])
    return found


class Pattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self.flags = pattern, flags
        is_unicode = flags & re.UNICODE or _ASKS_FOR_UNICODE.search(pattern)
        self._compiled = patterns.compile(
            as_latin1(str(pattern)), flags | (0 if is_unicode else re.ASCII)
        )

    def _find(self, name: str, string: Any, *arguments: Any, **options: Any) -> Any:
        if type(string) is str and string.isascii():
            return getattr(self._compiled, name)(string, *arguments, **options)
        string, restore = _prepared(string)
        return _restored(getattr(self._compiled, name)(string, *arguments, **options), restore)

    findall, match = partialmethod(_find, "findall"), partialmethod(_find, "match")
    search, split = partialmethod(_find, "search"), partialmethod(_find, "split")

    def finditer(self, string: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
        string, restore = _prepared(string)
        matches = self._compiled.finditer(string, *arguments, **options)
        return (Match(match, restore) for match in matches) if restore else matches

    def _replace(self, name: str, repl: Any, string: Any, count: int = 0) -> Any:
        string, restore = _prepared(string)
        replace = getattr(self._compiled, name)
        if restore is None:  # ASCII is right beside any replacement
            return replace(repl, string, count)
        if callable(repl):
            result = replace(lambda m: as_latin1(repl(Match(m, restore)) or ""), string, count)
        else:
            result = replace(as_latin1(repl), string, count)
        return _restored(result, Unicode if isinstance(repl, Unicode) else restore)

    sub, subn = partialmethod(_replace, "sub"), partialmethod(_replace, "subn")

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_compiled"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return re.compile, (self._compiled.pattern, self._compiled.flags)

    def __deepcopy__(self, memo: object) -> "Pattern":
        return self


class Match:
    """A match in a `unicode`, or in a `str` that is not all ASCII."""

    def __init__(self, match: re.Match[str], restore: Restore) -> None:
        self._match, self._restore = match, restore

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._match, name)
        if name in ("expand", "group", "groupdict", "groups"):
            return lambda *given, **named: _restored(found(*given, **named), self._restore)
        return self._restore(found) if name == "string" else found
