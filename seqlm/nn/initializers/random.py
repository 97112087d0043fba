"""Initializers that draw. The seed comes from the variable's `Parameters` and its path."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from seqlm.core.checks import check_number, check_positive
from seqlm.core.errors import ArgumentError
from seqlm.engine.blocks import PartitionInfo

Shape = tuple[int, ...]


class _Random:
    def __call__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike | None = None,
        partition_info: PartitionInfo | None = None,
    ) -> np.ndarray:
        shape = tuple(shape)
        info = partition_info or PartitionInfo(shape, (0,) * len(shape))
        seed = getattr(info, "seed", None)
        random = np.random.default_rng(seed and [*seed, *info.var_offset])
        # Blocks of rows are pieces of one matrix, while blocks of columns are gates of their own.
        matrix = (*info.full_shape[:-1], *shape[-1:])
        return self._draw(random, shape, np.dtype(dtype or "float32"), matrix)

    def _draw(self, random: Generator, shape: Shape, dtype: np.dtype, matrix: Shape) -> np.ndarray:
        raise NotImplementedError


def _scaled(values: Any, scale: float, offset: float) -> np.ndarray:
    values = np.asarray(values)
    values *= scale  # in place, as an embedding can be large
    values += offset
    return values


def _glorot_variance(shape: Shape) -> float:
    rows, columns = (1, 1, *shape)[-2:] if len(shape) != 1 else shape * 2
    return 2 / ((rows + columns) * math.prod(shape[:-2]))


@dataclass(frozen=True)
class Uniform(_Random):
    """Uniform between `minval` and `maxval`."""

    minval: float = -0.05
    maxval: float = 0.05

    def __post_init__(self) -> None:
        check_number("maxval", self.maxval, check_number("minval", self.minval))

    def _draw(self, random: Generator, shape: Shape, dtype: np.dtype, matrix: Shape) -> np.ndarray:
        return _scaled(random.random(shape, dtype), self.maxval - self.minval, self.minval)


@dataclass(frozen=True)
class Normal(_Random):
    """Normal, with `mean` and standard deviation `stddev`."""

    mean: float = 0.0
    stddev: float = 0.05

    def __post_init__(self) -> None:
        check_number("mean", self.mean)
        check_number("stddev", self.stddev, 0)

    def _draw(self, random: Generator, shape: Shape, dtype: np.dtype, matrix: Shape) -> np.ndarray:
        return _scaled(random.standard_normal(shape, dtype), self.stddev, self.mean)


@dataclass(frozen=True)
class GlorotUniform(_Random):
    """Uniform, with variance 2 / (inputs + outputs)."""

    def _draw(self, random: Generator, shape: Shape, dtype: np.dtype, matrix: Shape) -> np.ndarray:
        limit = math.sqrt(3 * _glorot_variance(matrix))
        return _scaled(random.random(shape, dtype), 2 * limit, -limit)


@dataclass(frozen=True)
class GlorotNormal(_Random):
    """Normal, with variance 2 / (inputs + outputs)."""

    def _draw(self, random: Generator, shape: Shape, dtype: np.dtype, matrix: Shape) -> np.ndarray:
        return _scaled(random.standard_normal(shape, dtype), math.sqrt(_glorot_variance(matrix)), 0)


@dataclass(frozen=True)
class Orthogonal(_Random):
    """Each block has orthonormal rows or columns, whichever are fewer, times `gain`."""

    gain: float = 1.0

    def __post_init__(self) -> None:
        check_positive("gain", self.gain)

    def _draw(self, random: Generator, shape: Shape, dtype: np.dtype, matrix: Shape) -> np.ndarray:
        if len(shape) < 2:
            raise ArgumentError(f"an orthogonal initializer needs a matrix, not shape {shape}")
        rows, columns = math.prod(shape[:-1]), shape[-1]
        q, r = np.linalg.qr(random.standard_normal((max(rows, columns), min(rows, columns))))
        q *= self.gain * np.sign(np.diag(r))  # QR's choice of signs is not uniform
        return (q if rows >= columns else q.T).reshape(shape).astype(dtype)
