"""Which variables an optimizer trains, and the paths that their slots are saved beside."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TypeAlias

from aesara.compile import SharedVariable

from seqlm.core.errors import ArgumentError
from seqlm.engine.variables import Shared

Trainable: TypeAlias = Mapping[str, Shared] | Iterable[Shared]
Frozen: TypeAlias = Iterable[Shared | str] | Shared | str


def by_path(params: Trainable) -> dict[str, Shared]:
    """A variable in a list goes by its name or, unless that is its alone, by its position."""
    variables: list[Shared] = list(params.values() if isinstance(params, Mapping) else params)
    for variable in variables:
        if not isinstance(variable, SharedVariable):
            raise ArgumentError(f"only shared variables can be trained, not {variable!r}")
    if isinstance(params, Mapping):
        return dict(params)
    variables = list(dict.fromkeys(variables))
    uses = Counter(variable.name for variable in variables)
    return {
        variable.name if variable.name and uses[variable.name] == 1 else f"variable_{i}": variable
        for i, variable in enumerate(variables)
    }


def without_frozen(
    variables: dict[str, Shared], frozen: Collection[Shared | str]
) -> dict[str, Shared]:
    """The float variables that no entry of `frozen` names, as itself, a path or a pattern."""
    excluded = set()
    for entry in frozen:
        matches = {path for path, variable in variables.items() if _names(entry, path, variable)}
        if not matches:
            raise ArgumentError(f"frozen: {entry} is not among {', '.join(variables)}")
        excluded |= matches
    trained = {p: v for p, v in variables.items() if p not in excluded and "float" in v.dtype}
    if not trained:
        raise ArgumentError("there is nothing to train: no float variable that is not frozen")
    return trained


def _names(entry: Shared | str, path: str, variable: Shared) -> bool:
    if not isinstance(entry, str):
        return entry is variable
    return path == entry or fnmatchcase(path, entry) or fnmatchcase(path, f"{entry.rstrip('/')}/*")
