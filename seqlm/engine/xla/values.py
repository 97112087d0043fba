"""Padded arrays with their true sizes, as lowerings see them while JAX traces a graph."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

_conditions: ContextVar[list[Any]] = ContextVar("conditions")


class UnboundedError(Exception):
    """A length comes from data, so nothing says how much room it needs."""


def require(condition: Any) -> None:
    """State something that must hold. If it is traced, the caller learns of it after the run."""
    if not isinstance(condition, bool | np.bool_ | np.ndarray):
        _conditions.get().append(jnp.all(condition))
    elif not np.all(condition):
        raise ValueError("the arrays' shapes or indices do not fit")


@contextmanager
def collecting_conditions() -> Iterator[list[Any]]:
    token = _conditions.set([])
    try:
        yield _conditions.get()
    finally:
        _conditions.reset(token)


def all_hold(conditions: Iterable[Any]) -> Any:
    return reduce(jnp.logical_and, conditions, jnp.array(True))


class Axis(NamedTuple):
    """An axis has room for `length` elements. Its `size` is traced if it may be less."""

    length: int
    size: Any

    @classmethod
    def fixed(cls, length: int) -> "Axis":
        return cls(int(length), int(length))

    @property
    def is_padded(self) -> bool:
        return not isinstance(self.size, int)

    @property
    def is_unit(self) -> bool:
        return not self.is_padded and self.size == 1


@dataclass(frozen=True)
class Value:
    """An array whose padding holds anything at all, NaN included.

    A number that is worked out from sizes has a `bound`: what it would be if the padding were
    real. A vector of such numbers has its `items`, so that the fixed ones stay known.
    """

    array: Any
    axes: tuple[Axis, ...]
    bound: np.ndarray | None = None
    items: tuple["Value", ...] | None = None

    @classmethod
    def whole(cls, array: Any) -> "Value":
        """An array without padding. A NumPy array is a constant."""
        axes = tuple(map(Axis.fixed, array.shape))
        return cls(array, axes, array if isinstance(array, np.ndarray) else None)

    @classmethod
    def size_of(cls, axis: Axis) -> "Value":
        if axis.is_padded:
            return cls(jnp.asarray(axis.size, "int64"), (), np.array(axis.length))
        return cls.whole(np.array(axis.length))

    @property
    def is_known(self) -> bool:
        return self.array is self.bound

    @property
    def is_padded(self) -> bool:
        return any(axis.is_padded for axis in self.axes)

    def as_axis(self) -> Axis:
        """The axis whose size is this scalar."""
        if self.bound is None:
            raise UnboundedError
        length = max(int(self.bound), 0)
        require((self.array >= 0) & (self.array <= length))
        return Axis.fixed(length) if self.is_known else Axis(length, self.array.astype("int64"))

    def elements(self) -> Sequence["Value"]:
        """The scalars of a short vector."""
        if self.items is not None:
            return self.items
        if self.is_known:
            return [Value.whole(np.asarray(number)) for number in self.array]
        bounds = [None] * len(self.array) if self.bound is None else map(np.asarray, self.bound)
        return [Value(self.array[index], (), bound) for index, bound in enumerate(bounds)]

    def filled(self, fill: Any = 0, along: Iterable[int] | None = None) -> Any:
        """The array with `fill` in the padding of some axes, by default of all."""
        array = jnp.asarray(self.array)
        real = real_positions(self.axes, along)
        return array if real is True else jnp.where(real, array, jnp.asarray(fill, array.dtype))

    def resized(self, axes: Sequence[Axis]) -> "Value":
        """The same elements on axes of the same sizes, with another amount of padding."""
        array = self.array[tuple(slice(axis.length) for axis in axes)] if axes else self.array
        widths = [(0, axis.length - has) for axis, has in zip(axes, array.shape, strict=True)]
        if any(after for _, after in widths):
            array = jnp.pad(array, widths)
        return Value(array, tuple(axes))

    def with_array(self, array: Any) -> "Value":
        return replace(self, array=array, bound=None, items=None)


def real_positions(axes: Sequence[Axis], along: Iterable[int] | None = None) -> Any:
    """A mask that is false in the padding, or just True if there is none."""
    real: Any = True
    for index in range(len(axes)) if along is None else along:
        if axes[index].is_padded:
            inside = jnp.arange(axes[index].length) < axes[index].size
            real = real & inside.reshape(-1, *[1] * (len(axes) - 1 - index % len(axes)))
    return real


def lengths(axes: Iterable[Axis]) -> tuple[int, ...]:
    return tuple(axis.length for axis in axes)


def common_axis(axes: Iterable[Axis]) -> Axis:
    """The least padded of some axes, which must all have one size."""
    best, *others = sorted(axes, key=lambda axis: (axis.is_padded, axis.length))
    for other in others:
        if other.size is not best.size:
            require(other.size == best.size)
    return best


def broadcast(*values: Value) -> tuple[list[Any], tuple[Axis, ...]]:
    """Arrays that broadcast against each other, and the axes of the result."""
    unit, ndim = Axis.fixed(1), max(len(value.axes) for value in values)
    rows = [(unit,) * (ndim - len(value.axes)) + value.axes for value in values]
    axes = tuple(
        common_axis([axis for axis in column if not axis.is_unit] or [unit])
        for column in zip(*rows, strict=True)
    )
    arrays = []
    for value in values:
        pairs = zip(value.axes, axes[ndim - len(value.axes) :], strict=True)
        arrays.append(value.resized([own if own.is_unit else axis for own, axis in pairs]).array)
    return arrays, axes


def broadcast_to(value: Value, axes: Sequence[Axis]) -> Value:
    pairs = list(zip(value.axes[::-1], axes[::-1], strict=False))[::-1]
    for own, axis in pairs:
        if not own.is_unit:
            common_axis([own, axis])
    array = value.resized([own if own.is_unit else axis for own, axis in pairs]).array
    return Value(jnp.broadcast_to(array, lengths(axes)), tuple(axes))


def conform(pattern: str, *values: Any) -> list[Any]:
    """Give the axes that share a letter one length, as in "*i io o". A star is any leading axes."""
    found: dict[Any, list[Axis]] = {}
    labels = []
    for word, value in zip(pattern.split(), values, strict=True):
        axes = () if value is None else value.axes
        letters = word.lstrip("*")
        labels.append([*range(len(axes) - len(letters)), *letters] if value is not None else [])
        for label, axis in zip(labels[-1], axes, strict=True):
            found.setdefault(label, []).append(axis)
    common = {label: common_axis(axes) for label, axes in found.items()}
    return [
        None if value is None else value.resized([common[label] for label in own])
        for value, own in zip(values, labels, strict=True)
    ]


def checked_indices(indices: Value, axis: Axis, negative: bool = True) -> Any:
    """The indices into `axis`, counted from its start. Those in the padding are past its end."""
    array = jnp.asarray(indices.array, "int64")
    if negative:
        array = jnp.where(array < 0, array + axis.size, array)
    require(indices.with_array((array >= 0) & (array < axis.size)).filled(True))
    return indices.with_array(array).filled(axis.length)
