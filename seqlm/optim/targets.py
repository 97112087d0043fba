"""Which variables an optimizer trains, and the paths that their slots are saved beside."""

import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TypeAlias

import aesara
import numpy as np
from aesara.compile import SharedVariable

from seqlm.core.errors import ArgumentError
from seqlm.engine.variables import Shared, Tensor, by_name

Trainable: TypeAlias = Mapping[str, Shared] | Iterable[Shared]
Frozen: TypeAlias = Iterable[Shared | str] | Shared | str


def by_path(params: Trainable) -> dict[str, Shared]:
    """A variable in a list goes by its name or, unless that is its alone, by its position."""
    variables: list[Shared] = list(params.values() if isinstance(params, Mapping) else params)
    for variable in variables:
        if not isinstance(variable, SharedVariable):
            raise ArgumentError(f"only shared variables can be trained, not {variable!r}")
    return dict(params) if isinstance(params, Mapping) else by_name(variables)


def frozen_among(variables: Mapping[str, Shared], frozen: Collection[Shared | str]) -> set[str]:
    """The paths of the variables that an entry of `frozen` names: itself, a path or a pattern."""
    return {p for p, variable in variables.items() if any(_names(e, p, variable) for e in frozen)}


def without_frozen(
    variables: Mapping[str, Shared], frozen: Collection[Shared | str]
) -> dict[str, Shared]:
    """The float variables that `frozen` leaves. Each of its entries must name a variable."""
    check_frozen(variables, frozen)
    excluded = frozen_among(variables, frozen)
    trained = {p: v for p, v in variables.items() if p not in excluded and "float" in v.dtype}
    if not trained:
        raise ArgumentError("there is nothing to train: no float variable that is not frozen")
    return trained


def check_frozen(variables: Mapping[str, Shared], frozen: Collection[Shared | str]) -> None:
    for entry in frozen:
        if not frozen_among(variables, [entry]):
            raise ArgumentError(f"frozen: {entry} is not among {', '.join(variables)}")


def check_patterns(name: str, patterns: Iterable[str], paths: Collection[str]) -> None:
    """Each regular expression must be found in a path, or a slip of the pen would go unseen."""
    for pattern in patterns:
        if not any(re.search(pattern, path) for path in paths):
            raise ArgumentError(f"{name}: {pattern!r} matches none of {', '.join(paths)}")


class Switches:
    """Which variables one graph of updates trains, so that `frozen` can change after compiling."""

    def __init__(self, variables: Mapping[str, Shared], frozen: Collection[Shared | str]) -> None:
        self._variables = {path: v for path, v in variables.items() if "float" in v.dtype}
        self._places = {path: place for place, path in enumerate(self._variables)}
        self._left_out = frozen_among(self._variables, frozen)
        self._is_trained = aesara.shared(np.ones(len(self._places), bool), "is_trained")
        self._thawed: list[str] = []

    def is_trained(self, path: str) -> Tensor:
        return self._is_trained[self._places[path]]

    def freeze(self, frozen: Collection[Shared | str]) -> None:
        now = frozen_among(self._variables, frozen)
        self._is_trained.set_value(np.array([path not in now for path in self._places]))
        self._thawed = sorted(self._left_out - now)

    def check(self) -> None:
        if self._thawed:
            raise ArgumentError(
                f"{', '.join(self._thawed)} was frozen when these updates were built, so they have "
                "no gradient for it; call updates() again, and compile that"
            )


def _names(entry: Shared | str, path: str, variable: Shared) -> bool:
    if not isinstance(entry, str):
        return entry is variable
    return path == entry or fnmatchcase(path, entry) or fnmatchcase(path, f"{entry.rstrip('/')}/*")
