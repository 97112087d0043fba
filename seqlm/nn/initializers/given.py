"""Initializers whose values the user gives, now or later."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from seqlm.core.checks import check_integer
from seqlm.core.errors import ArgumentError, InputError
from seqlm.engine.blocks import Deferred, PartitionInfo

_feeds: dict["PlaceholderInitializer", ArrayLike] = {}


class Constant:
    """The same `value` for every element, or an array of the variable's shape.

    >>> Constant(2)((3,))
    array([2., 2., 2.], dtype=float32)
    """

    def __init__(self, value: ArrayLike = 0.0) -> None:
        self.value: Any = value if hasattr(value, "shape") else np.asarray(value)

    def __call__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike | None = None,
        partition_info: PartitionInfo | None = None,
    ) -> np.ndarray:
        if self.value.shape == ():
            return np.full(shape, self.value, dtype or "float32")
        return PartitionConstant(self.value)(shape, dtype, partition_info)


class PartitionConstant:
    """Each block is its own slice of `value`, which may be memory-mapped or an HDF5 dataset.

    `value` has the variable's shape. `partition_constant_initializer` is another name for this.

    >>> PartitionConstant(np.arange(4.0))((2,), None, PartitionInfo((4,), var_offset=(2,)))
    array([2., 3.])
    """

    def __init__(self, value: ArrayLike) -> None:
        self.value: Any = value

    def __call__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike | None = None,
        partition_info: PartitionInfo | None = None,
    ) -> np.ndarray:
        shape, value = tuple(shape), self.value
        whole, offset = shape, (0,) * len(shape)
        if partition_info is not None:
            whole, offset = tuple(partition_info.full_shape), tuple(partition_info.var_offset)
        if not hasattr(value, "shape"):
            if whole != shape:
                raise ArgumentError(
                    f"a value in blocks must be an array, not {type(value).__name__}"
                )
            value = np.full(shape, value) if isinstance(value, Real) else np.asarray(value)
        if value.shape != whole:
            raise ArgumentError(f"expected a value of shape {whole}, found {value.shape}")
        if dtype is not None and not np.can_cast(value.dtype, dtype, "same_kind"):
            raise ArgumentError(f"expected a value of dtype {np.dtype(dtype)}, found {value.dtype}")
        if len(shape) != len(whole) or not all(
            0 <= start <= size - length
            for start, length, size in zip(offset, shape, whole, strict=True)
        ):
            raise ArgumentError(f"a block of shape {shape} at {offset} overruns the value {whole}")
        return np.asarray(value[PartitionInfo(whole, offset).window(shape)], dtype)


partition_constant_initializer = PartitionConstant


class PlaceholderInitializer(Deferred):
    """An array that comes after the graph is built, and is read as `PartitionConstant` does.

    Call `feed(array)`, and then `params.initialize(get_init_feed_dict())`. To use the variable
    before that is an error.

    Args:
        shape: That of the array and of the variable.
        dtype: Theirs too.
    """

    def __init__(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> None:
        self.shape = tuple(check_integer("a placeholder's size", size) for size in shape)
        self.dtype = np.dtype(dtype)

    def feed(self, value: ArrayLike) -> None:
        """Register `value` in the collection of feeds. It is not copied."""
        self.fed_with(value)
        _feeds[self] = value

    def __call__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike | None = None,
        partition_info: PartitionInfo | None = None,
    ) -> np.ndarray:
        whole = shape if partition_info is None else partition_info.full_shape
        self.check(tuple(whole), dtype or self.dtype)
        if self not in _feeds:
            raise InputError("the placeholder was never fed: call its feed(array)")
        return self.fed_with(_feeds[self])(shape, dtype, partition_info)

    def check(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        if np.dtype(dtype) != self.dtype:
            raise ArgumentError(f"the placeholder has dtype {self.dtype}, not {np.dtype(dtype)}")
        if shape != self.shape:
            raise ArgumentError(f"the placeholder has shape {self.shape}, not {shape}")

    def fed_with(self, value: ArrayLike) -> PartitionConstant:
        if not (hasattr(value, "dtype") and hasattr(value, "shape")):
            raise ArgumentError(f"a placeholder takes an array, not {type(value).__name__}")
        self.check(value.shape, value.dtype)
        return PartitionConstant(value)


def get_init_feed_dict() -> dict[PlaceholderInitializer, ArrayLike]:
    """Every placeholder that has been fed, with its array."""
    return dict(_feeds)


def clear_init_feed_collection() -> None:
    """Forget the feeds, so that their arrays can be freed."""
    _feeds.clear()
