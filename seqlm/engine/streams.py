"""Random numbers that are a pure function of a seed, a counter, a name, a row and a position.

No generator is consumed, so a resumed run, another back end and another process that has the same
rows of the batch all draw the same numbers.
"""

import copy
import hashlib
import secrets
from typing import Any

import aesara
import aesara.tensor as at
import numpy as np
from aesara.gradient import DisconnectedType
from aesara.graph import Apply, Op

from seqlm.core.checks import check_integer
from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.store import State, Store
from seqlm.engine.variables import Tensor, as_tensor
from seqlm.kernels import buffers, kernels_for
from seqlm.kernels.arrays import as_rows
from seqlm.kernels.splitmix import random_bits
from seqlm.model import groups

_SEED, _COUNTER, _FIRST_ROW, _ROW_STRIDE = range(4)


def name_hash(name: str) -> int:
    """A 63-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little") >> 1


class Draw(Op):
    """Uniform numbers in [0, 1) or, given a rate, a mask of 0 and 1 / (1 - rate)."""

    __props__ = ("stream", "dtype", "rate", "by_row")

    def __init__(self, stream: int, dtype: str, rate: float | None, by_row: bool) -> None:
        self.stream, self.dtype, self.rate, self.by_row = stream, dtype, rate, by_row
        if rate is not None:
            self._least_kept = np.uint64(rate * 2.0**64)
            self._scale = np.array([1 / (1 - rate)], dtype)

    def make_node(self, key: Tensor, batch: Tensor, positions: Tensor) -> Apply:
        shape = (None,) * max(positions.ndim, 2)
        return Apply(self, [key, batch, positions], [at.TensorType(self.dtype, shape)()])

    def compute(self, key: Any, batch: int, positions: Any, xp: Any = np) -> Any:
        """The draw itself, for NumPy or for a module `xp` with its interface."""
        bits = random_bits(xp, self._words(key), batch, xp.atleast_1d(positions))
        if self.rate is not None:
            return (bits >= self._least_kept).astype(self.dtype) * self._scale
        digits = np.finfo(self.dtype).nmant + 1
        return (bits >> np.uint64(64 - digits)).astype(self.dtype) * 2.0**-digits

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        key, batch, positions = inputs
        shape = np.broadcast_shapes((int(batch), 1), positions.shape)
        if self.rate is None or 0 in shape or shape[-2] != batch:
            outputs[0][0] = self.compute(*inputs)
            return
        out = outputs[0][0] = buffers.empty(shape, self.dtype)
        words = np.array([*self._words(key), self._least_kept], "uint64")
        places = as_rows(np.atleast_1d(positions).astype("int64", copy=False))
        kernels_for(out.dtype).draw_mask(words, shape[-2], places, self._scale, as_rows(out))

    def _words(self, key: Any) -> list[Any]:
        seed, counter, *rows = key.astype("uint64")
        return [
            np.uint64(self.stream),
            seed,
            counter,
            *(rows if self.by_row else [np.uint64(0)] * 2),
        ]

    def R_op(self, inputs: list[Tensor], eval_points: list[Tensor | None]) -> list[None]:
        return [None]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]] * 3

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Any]:
        return [DisconnectedType()() for _ in inputs]


class RandomStreams:
    """A seed, and a counter that advances at each call of a compiled function that draws."""

    def __init__(self, seed: int | None = None) -> None:
        seed = secrets.randbits(63) if seed is None else check_integer("seed", seed, 0)
        if seed >= 2**63:
            raise ArgumentError(f"seed must be below 2**63, not {seed}")
        self.key = aesara.shared(np.array([seed, 0, 0, 1], "int64"), "random_key", shape=(4,))
        self.key.default_update = self.key + np.array([0, 1, 0, 0], "int64")

    @property
    def seed(self) -> int:
        return int(self.key.get_value()[_SEED])

    @property
    def counter(self) -> int:
        return int(self.key.get_value()[_COUNTER])

    @counter.setter
    def counter(self, value: int) -> None:
        self._set(_COUNTER, value)

    def restart(self, seed: int) -> None:
        """Begin afresh from `seed`, also in the functions that are already compiled."""
        self.key.set_value(RandomStreams(seed).key.get_value())

    def set_rows(self, first: int, stride: int = 1) -> None:
        """Say that row `i` of the batches here is row `first + i * stride` of the whole batch."""
        self._set(_FIRST_ROW, first)
        self._set(_ROW_STRIDE, stride)

    def held(self) -> "RandomStreams":
        """Streams that stay at the present counter, which these streams then skip."""
        held = copy.copy(self)
        held.key = aesara.shared(self.key.get_value(), "held_random_key", shape=(4,))
        self.counter += 1
        return held

    def uniform(self, name: str, batch: Any, positions: Any, dtype: str = "float64") -> Tensor:
        """One number in [0, 1) for each of the integer `positions` and each of `batch` rows.

        `positions` is (width,), or (..., 1 or batch, width), and the result (..., batch, width).
        With `batch=None` there is one row, and it is the same for every part of the whole batch.
        """
        return self._draw(name, batch, positions, dtype, None, shared=False)

    def mask(
        self, name: str, batch: Any, positions: Any, dtype: str, rate: float, shared: bool = False
    ) -> Tensor:
        """Like `uniform`, but 0 with probability `rate` and otherwise 1 / (1 - rate).

        If `shared`, all the rows are the same.
        """
        return self._draw(name, batch, positions, dtype, rate, shared)

    def get_state(self, state: State) -> None:
        Store.of(state).annotate(groups.RANDOM, {"seed": self.seed, "counter": self.counter})

    def read_state(self, state: State) -> np.ndarray:
        """The value for `key` that `state` holds, or the present one where it holds none."""
        key, store = self.key.get_value(), Store.of(state)
        if groups.RANDOM in store:
            try:
                stored = store.attributes[groups.RANDOM]
                key[[_SEED, _COUNTER]] = stored["seed"], stored["counter"]
            except (KeyError, TypeError, ValueError):
                message = f"{store.name}: {groups.RANDOM} must have an integer seed and counter"
                raise IncompatibleStateError(message) from None
        return key

    def _draw(
        self, name: str, batch: Any, positions: Any, dtype: str, rate: float | None, shared: bool
    ) -> Tensor:
        rows = as_tensor("batch", 1 if batch is None else batch, "int64", ndim=0)
        draw = Draw(name_hash(name), dtype, rate, by_row=batch is not None and not shared)
        return draw(self.key, rows, as_tensor("positions", positions))

    def _set(self, field: int, value: int) -> None:
        key = self.key.get_value()
        key[field] = value
        self.key.set_value(key)
