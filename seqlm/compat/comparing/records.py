"""Read what `recorder.py` wrote, a call at a time."""

import json
from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seqlm.compat.comparing import recorder
from seqlm.core.errors import InputError

Entry = dict[str, Any]

# Each kind of line has its name as a key, and these others.
_KINDS = {
    "function": {"name", "made", "line", "inputs", "read"},
    "event": {"line", "module", "taken", "given"},
    "format": {"version", "seed"},
    **{kind: set() for kind in ("engine", "child", "stopped", "status")},
}
# The lists of values, and what each value has beside its numbers.
_LISTS_OF_VALUES: dict[str, set[str]] = {
    **{key: {"name"} for key in ("inputs", "outputs")},
    **{key: {"id", "made", "name"} for key in ("read", "updated")},
    **{key: set() for key in ("taken", "given", "parts")},
}


def is_record(path: Path) -> bool:
    with path.open("rb") as file:
        return recorder.FORMAT.encode() in file.readline(200)


class Record:
    """The whole file is checked at once, and all but its calls and events are kept."""

    def __init__(self, path: Path) -> None:
        self.path = path
        entries = self._entries()
        header = next(entries)
        if header.get("version") != recorder.VERSION:
            raise InputError(f"{path}: another release of the recorder wrote this; record again")
        self.seed: int = header["seed"]
        self.count = 0
        facts: Entry = {}
        for entry in entries:
            self.count += "function" in entry
            facts |= {} if "function" in entry or "event" in entry else entry
        if "status" not in facts:
            raise InputError(f"{path}: the record is cut short after {self.count} calls")
        self.status: int = facts["status"]
        self.engine: str = facts.get("engine", "the old Python")
        self.dialect: int | None = facts.get("dialect")
        self.was_stopped = "stopped" in facts
        self.line_in_a_child: str | None = facts.get("child")

    def calls(self) -> Iterator[Entry]:
        return (entry for entry in self._entries() if "function" in entry)

    def events(self, before_call: int) -> Iterator[Entry]:
        """Calls count from 1."""
        for entry in self._entries():
            before_call -= "function" in entry
            if not before_call:
                return
            if "event" in entry:
                yield entry

    def _entries(self) -> Iterator[Entry]:
        with self.path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        yield _checked(json.loads(line, parse_float=int))  # none has a point
                except (ValueError, TypeError, KeyError, AttributeError):
                    raise InputError(f"{self.path}:{number}: the line is damaged or cut") from None


def numbers(value: Entry) -> np.ndarray:
    """An array's elements in a row or, if it is large, their sums."""
    found = np.frombuffer(b64decode(value["numbers"], validate=True), value["stored"])
    size = np.prod(value["shape"]) * (2 if np.dtype(value["dtype"]).kind == "c" else 1)
    return found.reshape(min(int(size), recorder.KEPT_WHOLE))


def _checked(entry: Entry) -> Entry:
    if not any(kind in entry and keys <= entry.keys() for kind, keys in _KINDS.items()):
        raise ValueError
    _check_values(entry)
    return entry


def _check_values(holder: Entry) -> None:
    for key, labels in _LISTS_OF_VALUES.items():
        for value in holder.get(key, ()):
            if not labels <= value.keys():
                raise ValueError
            _check_values(value) if "parts" in value else numbers(value)
