"""Fill an array block by block from an initializer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from seqlm.core.errors import ArgumentError

Given = TypeVar("Given")


class PartitionInfo(NamedTuple):
    """Where a block lies in its variable, and the seed for a random initializer."""

    full_shape: tuple[int, ...]
    var_offset: tuple[int, ...]
    seed: tuple[int, ...] | None = None

    def window(self, shape: tuple[int, ...]) -> tuple[slice, ...]:
        """The index of a block of `shape` within the variable."""
        return tuple(slice(o, o + n) for o, n in zip(self.var_offset, shape, strict=True))


class Initializer(Protocol):
    """Gives a variable's first values. It is called once for each block."""

    def __call__(
        self,
        shape: Sequence[int],
        /,
        dtype: DTypeLike | None = None,
        partition_info: PartitionInfo | None = None,
    ) -> ArrayLike: ...


class Deferred:
    """The base of initializers whose values arrive later, through `Parameters.initialize`."""

    def check(self, shape: tuple[int, ...], dtype: str) -> None:
        """Refuse a variable that the values will not fit."""
        raise NotImplementedError

    def fed_with(self, value: ArrayLike) -> Initializer:
        """An initializer that gives blocks of `value`."""
        raise NotImplementedError


def or_default(given: Given | None, default: Initializer) -> Given | Initializer:
    """Only None asks for the default, so that a mistaken 0 or array is reported."""
    return default if given is None else given


@dataclass(frozen=True)
class Blocks:
    """A variable's shape, cut into `count` nearly equal blocks along `axis`."""

    path: str
    shape: tuple[int, ...]
    count: int
    axis: int
    seed: tuple[int, ...]

    def fill(self, initializer: Initializer, dtype: str) -> np.ndarray:
        whole = np.empty(self.shape, dtype)
        for shape, info in self._cut():
            try:
                block = initializer(shape, dtype=dtype, partition_info=info)
            except ArgumentError as error:
                raise ArgumentError(f"{self.path}: {error}") from None
            if np.shape(block) != shape:
                raise ArgumentError(
                    f"{self.path}: expected shape {shape} from the initializer, "
                    f"found {np.shape(block)}"
                )
            whole[info.window(shape)] = block
        return whole

    def _cut(self) -> Iterator[tuple[tuple[int, ...], PartitionInfo]]:
        shape, offset = list(self.shape), [0] * len(self.shape)
        if self.count == 1:
            yield self.shape, PartitionInfo(self.shape, tuple(offset), self.seed)
            return
        length = self.shape[self.axis]
        for start, end in pairwise(length * i // self.count for i in range(self.count + 1)):
            offset[self.axis], shape[self.axis] = start, end - start
            yield tuple(shape), PartitionInfo(self.shape, tuple(offset), self.seed)
