"""Regular expressions before Python 3.7, when a match of nothing did not split a string."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from types import ModuleType
from typing import Any

_FLAGS = re.compile(r"(?<!\\)\(\?[aimsux]+\)")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_KNOWN_IN_PATTERNS, _KNOWN_IN_TEMPLATES = "abBdDfnNrsStuUvwWxAZ", "abfgnrtv"
# The number of arguments between the pattern and the flags.
_FUNCTIONS = {"sub": 3, "subn": 3, "split": 2}
_FUNCTIONS |= dict.fromkeys(["findall", "finditer", "fullmatch", "match", "search"], 1)


def changes(module: ModuleType) -> dict[str, object]:
    return functions(compile)


def functions(compile: Callable[..., Any]) -> dict[str, object]:
    """The module's functions, which all begin by compiling their pattern."""
    return {"compile": compile, **{name: partial(_apply, compile, name) for name in _FUNCTIONS}}


@lru_cache(512)
def compile(pattern: Any, flags: int = 0) -> Any:
    """Flags could stand anywhere, and a letter that needs no backslash could have one."""
    if isinstance(pattern, _MatchesNothing):
        return pattern
    if isinstance(pattern, str):
        flags &= ~re.LOCALE
    try:
        compiled = re.compile(pattern, flags)
    except re.error:
        plain = _without_unknown_escapes(_FLAGS.sub("", pattern), _KNOWN_IN_PATTERNS, "")
        compiled = re.compile("".join(_FLAGS.findall(pattern)) + plain, flags)
    # Scripts compile the empty pattern to learn the type.
    matches_nothing = compiled.pattern and compiled.match(compiled.pattern[:0])
    return _MatchesNothing(compiled) if matches_nothing else compiled


def _without_unknown_escapes(text: str, known: str, prefix: str) -> str:
    def replace(escape: re.Match[str]) -> str:
        is_unknown = escape[1].isalpha() and escape[1] not in known
        return prefix + escape[1] if is_unknown else escape[0]

    return _ESCAPE.sub(replace, text)


def _apply(
    compile: Any, name: str, pattern: Any, *arguments: Any, flags: int = 0, **options: Any
) -> Any:
    given = list(arguments)
    if len(given) > _FUNCTIONS[name]:
        flags = given.pop()
    if name.startswith("sub") and given and isinstance(given[0], str) and "\\" in given[0]:
        given[0] = _without_unknown_escapes(given[0], _KNOWN_IN_TEMPLATES, r"\\")
    return getattr(compile(pattern, flags), name)(*given, **options)


class _MatchesNothing:
    """A pattern that the empty string fits."""

    def __init__(self, pattern: re.Pattern[Any]) -> None:
        self._pattern = pattern

    def split(self, string: Any, maxsplit: int = 0) -> list[Any]:
        pieces, start = [], 0
        matches = [match for match in self._pattern.finditer(string) if match[0]]
        for match in matches[: maxsplit or None]:
            pieces += [string[start : match.start()], *match.groups()]
            start = match.end()
        return [*pieces, string[start:]]

    def sub(self, repl: str | Callable[..., Any], string: Any, count: int = 0) -> Any:
        """Nothing did not match right after something."""
        end = -1

        def replace(match: re.Match[Any]) -> Any:
            nonlocal end
            follows, end = match.end() == end, match.end()
            return match[0] if follows else repl(match) if callable(repl) else match.expand(repl)

        return self._pattern.sub(replace, string, count)

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_pattern"), name)
