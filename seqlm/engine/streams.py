"""Random numbers that are a pure function of a seed, a counter, a name, a row and a position.

No generator is consumed, so a resumed run, another back end and another process that has the same
rows of the batch all draw the same numbers. So does a gradient that computes a loop's step again.
"""

import copy
import hashlib
import json
import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import TypeAlias

import aesara
import aesara.tensor as at
import numpy as np
from aesara.gradient import DisconnectedType
from aesara.graph import Apply, Op, graph_inputs

from seqlm.core.checks import check_integer, check_number
from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.store import Store, as_text
from seqlm.engine.scan_steps import STEP_LIMIT, current_step
from seqlm.engine.variables import Shared, Tensor, TensorLike, as_ids, as_tensor
from seqlm.kernels import buffers, kernels_for
from seqlm.kernels.arrays import as_rows
from seqlm.kernels.splitmix import random_bits

_SEED, _COUNTER, _FIRST_ROW, _ROW_STRIDE = range(4)

Shape: TypeAlias = int | Sequence[int | Tensor] | Tensor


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

    def compute(
        self, key: np.ndarray, batch: int, positions: np.ndarray, xp: ModuleType = np
    ) -> np.ndarray:
        """The draw itself, for NumPy or for a module `xp` with its interface."""
        bits = random_bits(xp, self._words(key), batch, xp.atleast_1d(positions))
        if self.rate is not None:
            return (bits >= self._least_kept).astype(self.dtype) * self._scale
        digits = np.finfo(self.dtype).nmant + 1
        return (bits >> np.uint64(64 - digits)).astype(self.dtype) * 2.0**-digits

    def perform(
        self, node: Apply, inputs: list[np.ndarray], outputs: list[list[np.ndarray | None]]
    ) -> None:
        key, batch, positions = inputs
        shape = np.broadcast_shapes((int(batch), 1), positions.shape)
        if self.rate is None or 0 in shape or shape[-2] != batch:
            outputs[0][0] = self.compute(key, int(batch), positions)
            return
        out = outputs[0][0] = buffers.empty(shape, self.dtype)
        words = np.array([*self._words(key), self._least_kept], "uint64")
        places = as_rows(np.atleast_1d(positions).astype("int64", copy=False))
        kernels_for(out.dtype).draw_mask(words, shape[-2], places, self._scale, as_rows(out))

    def _words(self, key: np.ndarray) -> list[np.uint64]:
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

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        return [DisconnectedType()() for _ in inputs]


class RandomStreams:
    """A seed, and a counter that advances at each call of a compiled function that draws.

    This is `params.random`. Its `uniform`, `normal`, `bernoulli` and `categorical` give tensors
    that are new at each call of the compiled function, at each use in a graph, and at each step of
    a `scan`. They are the same on every device, and after a resume. Each takes a `name`, so that a
    draw added elsewhere changes none of the others.

    Without a `batch_axis`, all the ranks of an MPI job draw the same, as weight noise needs. With
    one, a row's numbers depend on its place in the whole batch, however that is shared out.

    >>> import seqlm
    >>> noise = seqlm.function([], seqlm.Parameters(seed=1).random.normal("noise", (2, 3)))
    >>> noise().shape, bool((noise() == noise()).any())
    ((2, 3), False)
    """

    def __init__(self, seed: int | None = None, dtype: str = "float32") -> None:
        self.dtype = dtype
        seed = secrets.randbits(63) if seed is None else check_integer("seed", seed, 0)
        if seed >= 2**63:
            raise ArgumentError(f"seed must be below 2**63, not {seed}")
        self.key = aesara.shared(np.array([seed, 0, 0, 1], "int64"), "random_key", shape=(4,))
        self.key.default_update = self.key + np.array([0, 1, 0, 0], "int64")
        self.key.tag.advances_once_a_call = True  # and never at each step of a loop
        self._held: dict[str, Shared] = {}
        self._uses: Counter[str] = Counter()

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
        for name in self._held:
            self.renew(name)

    def set_rows(self, first: int, stride: int = 1) -> None:
        """Say that row `i` of the batches here is row `first + i * stride` of the whole batch."""
        self._set(_FIRST_ROW, first)
        self._set(_ROW_STRIDE, stride)

    def held(self, name: str) -> "RandomStreams":
        """Streams whose counter stays until `renew(name)`, or until an optimizer's next step."""
        if name not in self._held:
            self.renew(name)
        held = copy.copy(self)
        held.key = at.set_subtensor(self.key[_COUNTER], self._held[name])
        return held

    def renew(self, name: str) -> None:
        """Hold the streams `name` at the present counter, which these streams then skip."""
        self._held_counter(name).set_value(self.counter)
        self.counter += 1

    def forget_uses(self) -> None:
        """Let the next graph draw as the first did. It must not be joined with an earlier one."""
        self._uses.clear()

    def uniform(self, name: str, shape: Shape = (), *, batch_axis: int | None = None) -> Tensor:
        """Numbers in [0, 1)."""
        sizes = _sizes(shape)
        if batch_axis is not None and not -len(sizes) <= batch_axis < len(sizes):
            raise ArgumentError(f"{name}: a shape of {len(sizes)} axes has no axis {batch_axis}")
        batch = None if batch_axis is None else sizes.pop(batch_axis)
        count = at.mul(np.int64(1), *sizes)
        positions = at.arange(count, dtype="int64")
        if step := current_step():
            positions = step.number * count + positions
        rows = self.uniform_at(self._next_use(f"own//{name}"), batch, positions, self.dtype)
        if batch_axis is None:
            return rows.reshape(sizes) if sizes else rows[0, 0]
        return at.moveaxis(rows.reshape([batch, *sizes]), 0, batch_axis)

    def normal(self, name: str, shape: Shape = (), *, batch_axis: int | None = None) -> Tensor:
        """Numbers from the standard normal distribution."""
        radius, angle = (self.uniform(name, shape, batch_axis=batch_axis) for _ in range(2))
        return at.sqrt(-2 * at.log1p(-radius)) * at.cos(angle * np.array(2 * np.pi, self.dtype))

    def bernoulli(
        self, name: str, shape: Shape, p: TensorLike, *, batch_axis: int | None = None
    ) -> Tensor:
        """Booleans, each true with probability `p`, which may be a tensor."""
        if isinstance(p, float | int):
            check_number(f"{name}: p", p, 0, 1)
        return self.uniform(name, shape, batch_axis=batch_axis) < as_tensor("p", p)

    def categorical(self, name: str, logits: TensorLike, *, batch_axis: int | None = -2) -> Tensor:
        """An index into the last axis of `logits`, drawn by their softmax.

        The batch is taken to be the axis before that, if there is one.
        """
        scores = as_tensor("logits", logits)
        axis = None if (scores.ndim, batch_axis) == (1, -2) else batch_axis
        draws = self.uniform(name, scores.shape, batch_axis=axis)
        least = np.finfo(self.dtype).tiny
        return (scores - at.log(-at.log(at.maximum(draws, least)))).argmax(axis=-1)

    def uniform_at(
        self, name: str, batch: TensorLike | None, positions: TensorLike, dtype: str = "float64"
    ) -> Tensor:
        """One number in [0, 1) for each of the integer `positions` and each of `batch` rows.

        `positions` is (width,), or (..., 1 or batch, width), and the result (..., batch, width).
        With `batch=None` there is one row, and it is the same for every part of the whole batch.
        """
        return self._draw(name, batch, positions, dtype, None, shared=False)

    def mask(
        self,
        name: str,
        batch: TensorLike | None,
        positions: TensorLike,
        dtype: str,
        rate: float,
        shared: bool = False,
    ) -> Tensor:
        """Like `uniform_at`, but 0 with probability `rate` and otherwise 1 / (1 - rate).

        If `shared`, all the rows are the same.
        """
        return self._draw(name, batch, positions, dtype, rate, shared)

    def fresh_mask(
        self, name: str, x: Tensor, size: int | Tensor, dtype: str, rate: float
    ) -> Tensor:
        """A `mask` of width `size` that is new at each use, and at each step of any loop.

        Its other axes are those of `x`: (time, batch) or only (batch,).
        """
        positions, span = at.arange(size, dtype="int64"), size
        if x.ndim == 3:
            positions, span = at.arange(x.shape[0])[:, None, None] * size + positions, STEP_LIMIT
        if step := current_step():
            positions = step.number * span + positions
        return self.mask(self._next_use(name), x.shape[-2], positions, dtype, rate)

    def write_state(self, store: Store, group: str) -> None:
        held = json.dumps({name: int(counter.get_value()) for name, counter in self._held.items()})
        store.annotate(group, {"seed": self.seed, "counter": self.counter, "held": held})

    def read_state(self, store: Store, group: str) -> dict[Shared, np.ndarray]:
        """The values that `write_state` gave `group`, by their variables."""
        key = self.key.get_value()
        try:
            stored = store.attributes[group]
            key[[_SEED, _COUNTER]] = stored["seed"], stored["counter"]
            held = dict(json.loads(as_text(stored.get("held", "{}"))))
            counters = {self._held_counter(n): np.array(int(held[n]), "int64") for n in held}
        except (KeyError, OverflowError, TypeError, ValueError):
            message = f"{store.name}: {group} must have an integer seed and counter"
            raise IncompatibleStateError(message) from None
        return {self.key: key, **counters}

    def _next_use(self, name: str) -> str:
        use = self._uses[name]
        self._uses[name] += 1
        return f"{name}//{use}" if use else name

    def _held_counter(self, name: str) -> Shared:
        if name not in self._held:
            self._held[name] = aesara.shared(np.array(0, "int64"), "held_random_counter")
            self._held[name].tag.renewed = self.key[_COUNTER]
        return self._held[name]

    def _draw(
        self,
        name: str,
        batch: TensorLike | None,
        positions: TensorLike,
        dtype: str,
        rate: float | None,
        shared: bool,
    ) -> Tensor:
        rows = as_tensor("batch", 1 if batch is None else batch, "int64", ndim=0)
        draw = Draw(name_hash(name), dtype, rate, by_row=batch is not None and not shared)
        return draw(self.key, rows, as_tensor("positions", positions))

    def _set(self, field: int, value: int) -> None:
        key = self.key.get_value()
        key[field] = value
        self.key.set_value(key)


def _sizes(shape: Shape) -> list[Tensor]:
    is_one = isinstance(shape, int | np.integer) or getattr(shape, "ndim", 1) == 0
    sizes = [shape] if is_one else list(shape)  # type: ignore[arg-type]
    return [
        as_ids(
            "a size",
            size if isinstance(size, at.TensorVariable) else check_integer("a size", size, 0),
            0,
        )
        for size in sizes
    ]


def renewals(outputs: Iterable[Tensor]) -> list[tuple[Shared, Tensor]]:
    """The updates that renew the held streams which `outputs` draw from.

    A clone shares its value with the counter, and lets two optimizers in one function renew it.
    """
    held = [x for x in graph_inputs(list(outputs)) if hasattr(x.tag, "renewed")]
    return [(counter.clone(), counter.tag.renewed) for counter in held]
