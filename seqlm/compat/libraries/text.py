"""Text as old code knew it, and above all Python 2's `str`, which was bytes too."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

_TEXT_METHODS = "count endswith find index lstrip replace rfind rstrip split startswith strip"


def as_text(data: Any) -> Any:
    """Bytes that are not UTF-8 are kept, and come back unchanged from `as_bytes`."""
    return str(data, "utf-8", "surrogateescape") if isinstance(data, bytes) else data


def as_bytes(data: Any) -> Any:
    return data.encode("utf-8", "surrogateescape") if isinstance(data, str) else data


class Bytes(bytes):
    """What a binary file gives: bytes to libraries, and a string beside the script's own."""

    def __eq__(self, other: object) -> bool:
        return super().__eq__(as_bytes(other))

    def __ne__(self, other: object) -> bool:
        return super().__ne__(as_bytes(other))

    def __hash__(self) -> int:
        return hash(as_text(self))

    def __contains__(self, part: Any) -> bool:
        return super().__contains__(as_bytes(part))

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Bytes([found] if isinstance(found, int) else found)

    def __iter__(self) -> Iterator[Any]:
        return (Bytes([byte]) for byte in super().__iter__())

    def __add__(self, other: Any) -> "Bytes":
        return Bytes(super().__add__(as_bytes(other)))

    def __radd__(self, other: Any) -> "Bytes":
        return Bytes(b"".join([as_bytes(other), self]))

    def __str__(self) -> str:
        return as_text(self)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (as_text(self),)


def _as_of_text(name: str) -> Callable[..., Any]:
    """Positions count bytes, and the pieces are text."""

    def method(data: Bytes, *arguments: Any) -> Any:
        result = getattr(bytes, name)(data, *map(as_bytes, arguments))
        return [*map(as_text, result)] if isinstance(result, list) else as_text(result)

    return method


for _name in (*_TEXT_METHODS.split(), "lower", "splitlines", "upper"):
    setattr(Bytes, _name, _as_of_text(_name))


def join(separator: str, parts: Any) -> str:
    """A character may have been read a byte at a time."""
    parts = list(parts)
    try:
        return separator.join(parts)
    except TypeError:
        return as_text(as_bytes(separator).join(map(as_bytes, parts)))


def ignoring_u(open: Callable[..., Any]) -> Callable[..., Any]:
    """An `open` that takes the mode "U", which asked for what text files now always do."""

    def opening(*arguments: Any, **options: Any) -> Any:
        file, mode, rest = arguments[:1], arguments[1:2], arguments[2:]
        return open(*file, *(m.replace("U", "") or "r" for m in mode), *rest, **options)

    return opening


def changes(module: ModuleType) -> dict[str, object]:
    return {"open": ignoring_u(module.open)}
