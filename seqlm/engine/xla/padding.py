"""Padded arrays with their true sizes, as the rules see them while JAX traces a program."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Array: TypeAlias = jax.Array | np.ndarray
Size: TypeAlias = int | jax.Array
Truth: TypeAlias = bool | Array

_conditions: ContextVar[list[jax.Array]] = ContextVar("conditions")


class MisfitError(Exception):
    """The arrays do not fit: either with this padding, or at all."""


def require(condition: Truth) -> None:
    """State something that must hold. If it is traced, the caller learns of it after the run."""
    if isinstance(condition, jax.Array):
        _conditions.get().append(condition.all() if condition.ndim else condition)
    elif not np.all(condition):
        raise MisfitError


@contextmanager
def collecting_conditions() -> Iterator[list[jax.Array]]:
    token = _conditions.set([])
    try:
        yield _conditions.get()
    finally:
        _conditions.reset(token)


def all_hold(conditions: Sequence[Array]) -> Array:
    return reduce(jnp.logical_and, conditions) if conditions else np.array(True)


class Axis(NamedTuple):
    """An axis has room for `length` elements. Its `size` is traced if it may be less."""

    length: int
    size: Size

    @classmethod
    def fixed(cls, length: int) -> "Axis":
        return cls(int(length), int(length))

    @property
    def is_padded(self) -> bool:
        return not isinstance(self.size, int)

    def is_same(self, other: "Axis") -> bool:
        """As far as can be told before the run."""
        is_fixed = not (self.is_padded or other.is_padded)
        return self.length == other.length and (is_fixed or self.size is other.size)


UNIT = Axis.fixed(1)


class Padded(NamedTuple):
    """An array whose padding holds anything at all, NaN included.

    Numbers that are worked out from sizes have a `bound`: what they would be if the padding were
    real. That says how much room an axis of such a size needs.
    """

    array: Array
    axes: tuple[Axis, ...]
    bound: np.ndarray | None = None
    measures: Axis | None = None  # if this is an axis's size, which then needs no check

    @classmethod
    def whole(cls, array: Array) -> "Padded":
        """An array without padding. A NumPy array is a constant."""
        axes = tuple(map(Axis.fixed, array.shape))
        return cls(array, axes, array if isinstance(array, np.ndarray) else None)

    @classmethod
    def size_of(cls, axis: Axis) -> "Padded":
        length = np.array(axis.length)
        return cls(length if isinstance(axis.size, int) else axis.size, (), length, axis)

    @property
    def is_known(self) -> bool:
        return self.array is self.bound

    @property
    def is_padded(self) -> bool:
        return any(axis.is_padded for axis in self.axes)

    @property
    def number(self) -> Size:
        """An integer scalar, as an int if it is known."""
        return int(self.array) if isinstance(self.array, np.ndarray) else self.array

    def as_axis(self) -> Axis:
        """The axis whose size is this scalar."""
        if self.measures:
            return self.measures
        if self.bound is None:
            raise NotImplementedError("its result's shape depends on the data")
        length = max(int(self.bound), 0)
        require((self.number >= 0) & (self.number <= length))
        return Axis(length, self.number)

    def filled(self, fill: float = 0, along: Iterable[int] | None = None) -> jax.Array:
        """The array with `fill` in the padding of some axes, by default of all."""
        array, real = jnp.asarray(self.array), real_positions(self.axes, along)
        return array if real is True else jnp.where(real, array, np.array(fill, array.dtype))

    def resized(self, axes: Sequence[Axis]) -> "Padded":
        """The same elements, on axes with another amount of padding."""
        array = self.array
        widths = [(0, a.length - has, 0) for a, has in zip(axes, array.shape, strict=True)]
        if array.shape != lengths(axes):
            array = jax.lax.pad(array, np.zeros((), array.dtype), widths)
        return Padded(array, tuple(axes))

    def with_array(self, array: Array) -> "Padded":
        return Padded(array, self.axes)


def real_positions(axes: Sequence[Axis], along: Iterable[int] | None = None) -> Truth:
    """A mask that is false in the padding, or just True if there is none."""
    real: Truth = True
    for index in range(len(axes)) if along is None else along:
        if axes[index].is_padded:
            inside = jnp.arange(axes[index].length) < axes[index].size
            inside = inside.reshape(axes[index].length, *[1] * ((-1 - index) % len(axes)))
            real = inside if real is True else real & inside
    return real


def lengths(axes: Iterable[Axis]) -> tuple[int, ...]:
    return tuple(axis.length for axis in axes)


def common_axis(axes: Iterable[Axis]) -> Axis:
    """The least padded of some axes, which must all have one size."""
    best, *others = sorted(axes, key=lambda axis: (axis.is_padded, axis.length))
    for other in others:
        if not other.is_same(best):
            require(other.size == best.size)
    return best


def joint_axis(axes: Sequence[Axis]) -> Axis:
    """What some axes broadcast to. One with room for more than one element is not stretched."""
    if not (wide := [axis for axis in axes if axis.length != 1]):
        return common_axis(axes)
    common_axis([UNIT, *(axis for axis in axes if axis.length == 1)])
    return common_axis(wide)


def _aligned(x: Padded, axes: Sequence[Axis]) -> Array:
    pairs = zip(x.axes, axes[len(axes) - len(x.axes) :], strict=True)
    return x.resized([own if own.length == 1 else axis for own, axis in pairs]).array


def broadcast(*operands: Padded) -> tuple[list[Array], tuple[Axis, ...]]:
    """Arrays that broadcast against each other, and the axes of the result."""
    places = range(-max(len(x.axes) for x in operands), 0)
    axes = tuple(joint_axis([x.axes[i] for x in operands if len(x.axes) >= -i]) for i in places)
    return [_aligned(x, axes) for x in operands], axes


def broadcast_to(x: Padded, axes: Sequence[Axis]) -> Padded:
    require(len(x.axes) <= len(axes))
    for own, axis in zip(x.axes[::-1], axes[::-1], strict=False):
        common_axis([own, UNIT if own.length == 1 else axis])
    return Padded(jnp.broadcast_to(_aligned(x, axes), lengths(axes)), tuple(axes))


def conform(pattern: str, *operands: Padded | None) -> list[Padded]:
    """Give the axes that share a letter one length, as in "*i io o". A star is any leading axes.

    An operand that is None stays so.
    """
    found: dict[int | str, list[Axis]] = {}
    labels: list[list[int | str]] = []
    for word, x in zip(pattern.split(), operands, strict=True):
        letters = word.lstrip("*")
        labels.append([*range(len(x.axes) - len(letters)), *letters] if x else [])
        for label, axis in zip(labels[-1], x.axes if x else (), strict=True):
            found.setdefault(label, []).append(axis)
    common = {label: common_axis(axes) for label, axes in found.items()}
    pairs = zip(operands, labels, strict=True)
    return [x and x.resized([common[label] for label in own]) for x, own in pairs]  # type: ignore[misc]


def checked_indices(indices: Padded, axis: Axis, wraps: bool) -> jax.Array:
    """The indices into `axis`, counted from its start. Those in the padding are past its end."""
    require(axis.length > 0)
    array = jnp.asarray(indices.array, "int64")
    if wraps:
        array = jnp.where(array < 0, array + axis.size, array)
    require(indices.with_array((array >= 0) & (array < axis.size)).filled(True))
    return indices.with_array(array).filled(axis.length)
