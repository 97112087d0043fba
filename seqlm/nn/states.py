"""States, which are tuples that nest as the cells do."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias, Union

from seqlm.core.errors import ArgumentError
from seqlm.engine.variables import Tensor, as_tensor

State: TypeAlias = tuple[Union[Tensor, "State"], ...]
"""A (batch, size) tensor for each state of a cell, or such a tuple for each cell within it."""

Sizes: TypeAlias = tuple[Union[int, "Sizes"], ...]
"""The widths of a state's tensors, nested as they are."""


def flatten(nest: Any) -> list[Any]:
    """The leaves of nested tuples, in order."""
    if isinstance(nest, tuple | list):
        return [leaf for part in nest for leaf in flatten(part)]
    return [nest]


def unflatten(like: Any, leaves: Iterable[Any]) -> Any:
    """Nest `leaves` as `like` is nested."""

    def build(part: Any, remaining: Iterator[Any]) -> Any:
        if isinstance(part, tuple | list):
            return tuple(build(child, remaining) for child in part)
        return next(remaining)

    return build(like, iter(leaves))


def as_state(name: str, state: Any, sizes: Any, dtype: str) -> Any:
    """Check that `state` nests as `sizes` does, and make (batch, size) tensors of its leaves."""
    if not isinstance(sizes, tuple):
        if isinstance(state, tuple):
            raise ArgumentError(f"{name}: expected a (batch, {sizes}) matrix, found a tuple")
        return as_tensor(name, state, dtype, ndim=2)
    if not isinstance(state, tuple | list) or len(state) != len(sizes):
        found = len(state) if isinstance(state, tuple | list) else f"a {type(state).__name__}"
        raise ArgumentError(f"{name}: expected a tuple of {len(sizes)}, found {found}")
    parts = enumerate(zip(state, sizes, strict=True))
    return tuple(as_state(f"{name}[{i}]", part, size, dtype) for i, (part, size) in parts)
