"""Several optimizers, schedules or `Parameters` in one state file.

The first of each kind keeps its state where a lone one does. Each further one has a section,
`seqlm/sections/N`, which is laid out like the root. A label beside the state says whose it is.
"""

import json
from collections.abc import Callable, Hashable, Iterable
from itertools import count
from typing import NamedTuple
from weakref import WeakKeyDictionary

from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.state import stamp_version
from seqlm.core.store import State, Store, as_text
from seqlm.model import groups

_LABEL = "owner"
_VERSION = 3  # an earlier release would give every owner the state of the first

# Where each object last saved. Two in one place of one open file would lose the state of one.
_last_saved: WeakKeyDictionary[object, Hashable] = WeakKeyDictionary()


class Label(NamedTuple):
    """What tells one owner of state from another, in this run of a script and in the next."""

    name: str = ""
    settings: str = ""  # as they were at the start
    paths: frozenset[str] = frozenset()  # of its variables, if it knows them yet

    def __str__(self) -> str:
        paths = sorted(self.paths)
        variables = f" for {', '.join(paths[:3])}{', ...' * (len(paths) > 3)}" if paths else ""
        return f"{self.name}({self.settings}){variables}"

    def excludes(self, other: "Label") -> bool:
        return bool(self.paths and other.paths) and self.paths.isdisjoint(other.paths)

    def to_json(self) -> str:
        return json.dumps(self._asdict() | {"paths": sorted(self.paths)})

    @classmethod
    def from_json(cls, text: object, file: str) -> "Label":
        try:
            fields = json.loads(as_text(text))
            paths = frozenset(map(str, fields["paths"]))
            return cls(str(fields["name"]), str(fields["settings"]), paths)
        except (KeyError, TypeError, ValueError):
            raise IncompatibleStateError(f"{file}: an {_LABEL} attribute is damaged") from None


class Sections:
    """Those of a file that have state in the group `home`.

    `labels` has each one's by its prefix, which is "" for the first. It is None where TheanoLM,
    whose group for this state is `old_home`, or an earlier release wrote the state.
    """

    def __init__(self, state: State, home: str, old_home: str | None = None) -> None:
        self._store, self._home = Store.of(state), home
        store, numbers = self._store, filter(str.isdecimal, self._store.members(groups.SECTIONS))
        self.labels: dict[str, Label | None] = {}
        for prefix in ("", *(_prefix(number) for number in sorted(map(int, numbers)))):
            if prefix + home in store or prefix + (old_home or home) in store:
                text = store.attributes.get(prefix + home, {}).get(_LABEL)
                self.labels[prefix] = None if text is None else Label.from_json(text, store.name)

    def where(self, test: Callable[[Label | None], object]) -> list[str]:
        return [prefix for prefix, label in self.labels.items() if test(label)]

    def best_match(self, label: Label, remedy: str) -> str:
        """The prefix of the state of the owner with `label`. A lone state needs no like name."""
        stored = {prefix: found or label for prefix, found in self.labels.items()}
        fitting = [prefix for prefix, found in stored.items() if not found.excludes(label)]
        if len(stored) > 1:
            fitting = [prefix for prefix in fitting if stored[prefix].name == label.name]
        for field in ("paths", "settings"):
            wanted = getattr(label, field)
            alike = [p for p in fitting if self.labels[p] and getattr(stored[p], field) == wanted]
            fitting = alike or fitting
        if len(fitting) == 1 or not stored:
            return next(iter(fitting), "")
        if fitting:
            raise IncompatibleStateError(
                f"{self._store.name} has the states of {self.listed(fitting)}; {remedy}"
            )
        raise IncompatibleStateError(
            f"{self._store.name} has no state of {label}, only of {self.listed(stored)}"
        )

    def listed(self, prefixes: Iterable[str]) -> str:
        return " and ".join(str(self.labels[prefix] or "an unnamed one") for prefix in prefixes)

    def claim(self, owner: object, label: Label, own: Iterable[str], remedy: str) -> str:
        """The prefix for `owner` to write under: the first of its `own`, or else a new one."""
        free = (p for p in map(_prefix, count(1)) if p not in self.labels)
        prefix = next(iter(own), None)
        if prefix is None:
            prefix = next(free)
        elif self.is_taken(prefix, owner):
            raise ArgumentError(f"{self._store.name}: {remedy}")
        self._store.annotate(prefix + self._home, {_LABEL: label.to_json()})
        stamp_version(self._store, _VERSION if prefix else 1)
        if self._store.identity:
            _last_saved[owner] = self._place(prefix)
        return prefix

    def is_taken(self, prefix: str, owner: object) -> bool:
        """Whether another than `owner` has saved there since the file was opened."""
        return any(writer is not owner for writer in self._writers(prefix))

    def hand_over(self, prefix: str, owner: object) -> None:
        """Who has loaded a state may replace it."""
        for writer in self._writers(prefix):
            _last_saved[owner] = _last_saved.pop(writer)

    def _writers(self, prefix: str) -> list[object]:
        return [writer for writer, place in _last_saved.items() if place == self._place(prefix)]

    def _place(self, prefix: str) -> Hashable:
        return self._store.identity, prefix + self._home


def rename_paths(store: Store, renamed: Callable[[str], str]) -> None:
    """Keep the labels true, in a store in memory whose arrays have new paths."""
    for path, attributes in store.attributes.items():
        if groups.is_within(path, groups.OWN) and _LABEL in attributes:
            label = Label.from_json(attributes[_LABEL], store.name)
            paths = frozenset(map(renamed, label.paths))
            attributes[_LABEL] = label._replace(paths=paths).to_json()


def _prefix(number: int) -> str:
    return f"{groups.SECTIONS}/{number}/" if number > 1 else ""
