"""Match a checkpoint's arrays to variables whose paths differ."""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.checks import check_pattern
from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.store import Store
from seqlm.engine.variables import Shared, shape_of

Arrays: TypeAlias = dict[str, np.ndarray]
Renames: TypeAlias = Mapping[str, str | Callable[[Arrays], Mapping[str, ArrayLike]] | None]

_MOST_GUESSES = 200  # each compares a name with all the others


class LoadReport(NamedTuple):
    """What `Parameters.load` did.

    Attributes:
        loaded: The paths of the variables that got a value.
        missing: Those of the variables that kept theirs.
        unused: The names, after renaming, of the arrays that no variable took.
    """

    loaded: list[str]
    missing: list[str]
    unused: list[str]


def renamed(source: Store, renames: Renames) -> Arrays:
    """The arrays after each rule in turn."""
    if not isinstance(renames, Mapping):
        raise ArgumentError(f"rename must be a dict from patterns to new names, not {renames!r}")
    arrays = {name: np.asarray(array) for name, array in source.arrays.items()}
    for pattern, rule in renames.items():
        names = list(filter(check_pattern("rename", pattern).search, arrays))
        if not names:
            raise ArgumentError(
                f"rename: {pattern!r} matches nothing in {source.name}, which at that point has "
                f"{', '.join(arrays)}"
            )
        for name, array in _changed(pattern, rule, {name: arrays.pop(name) for name in names}):
            if name in arrays:
                raise ArgumentError(
                    f"rename: {pattern!r} makes a second {name}; a function can join arrays"
                )
            arrays[name] = np.asarray(array)
    return arrays


def _changed(pattern: str, rule: object, arrays: Arrays) -> list[tuple[str, ArrayLike]]:
    if rule is None:
        return []
    if isinstance(rule, str):
        try:
            return [(re.sub(pattern, rule, name), array) for name, array in arrays.items()]
        except (re.error, IndexError) as error:
            raise ArgumentError(f"rename: {rule!r} is no valid replacement: {error}") from None
    if not callable(rule) or not isinstance(made := rule(arrays), Mapping):
        raise ArgumentError(
            f"rename: {pattern!r} needs a new name, None, or a function that takes the dict of the "
            "matching arrays and returns a dict of new ones"
        )
    return list(made.items())


def matched(
    source: Store, variables: Mapping[str, Shared], partial: bool, problems: list[str]
) -> tuple[dict[Shared, np.ndarray], LoadReport]:
    """The variables' new values. One error lists what does not fit, and any other `problems`."""
    names = {name.lstrip("/"): name for name in source.arrays}
    found = {path: names.pop(path.lstrip("/")) for path in variables if path.lstrip("/") in names}
    report = LoadReport([*found], [path for path in variables if path not in found], [*names])
    values = {}
    for path, name in found.items():
        variable, shape = variables[path], shape_of(variables[path])
        try:
            values[variable] = source.read(name, shape, variable.dtype)
        except IncompatibleStateError as error:
            is_turned = shape != source.arrays[name].shape == shape[::-1]
            hint = "; a function in rename can transpose it" if is_turned else ""
            problems.append(str(error).removeprefix(f"{source.name}: ") + hint)
    if not partial and (report.missing or report.unused):
        spare = {name: source.arrays[names[name]].shape for name in names}
        for count, path in enumerate(report.missing):
            shape = shape_of(variables[path])
            hint = _near_match(path, shape, spare) if count < _MOST_GUESSES else ""
            problems.append(f"missing: {path} {shape}{hint}")
        problems += [f"unused: {name} {shape}" for name, shape in spare.items()]
        problems.append("rename= gives arrays other names, and partial=True loads those that fit")
    if problems:
        raise IncompatibleStateError("\n  ".join([f"{source.name} does not fit:", *problems]))
    return values, report


def _near_match(path: str, shape: tuple[int, ...], spare: Mapping[str, tuple[int, ...]]) -> str:
    """An array of the right shape is likelier than one that only has a like name."""
    fitting = [name for name, own in spare.items() if own in (shape, shape[::-1])]
    near = get_close_matches(path, fitting, 1, 0) or get_close_matches(path, spare, 1)
    return f"; is {near[0]} meant?" if near else ""
