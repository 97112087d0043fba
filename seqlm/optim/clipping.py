"""Gradients, and their clipping by value and by norm."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

import aesara.tensor as at

from seqlm.engine import ops
from seqlm.engine.ops.update import Rule
from seqlm.engine.variables import Shared, Tensor, devices_of


class Gradient(NamedTuple):
    """A variable's gradient or, with `rows`, only those rows of it or of its transpose."""

    path: str
    variable: Shared
    values: Tensor
    rows: Tensor | None = None
    transposed: bool = False
    is_trained: Tensor | bool = True  # false while the variable is frozen
    last_used: Shared | None = None  # for each row, the variable's latest update that had it

    def oriented(self, array: Tensor) -> Tensor:
        """Turn an array of the variable's shape the way that `values` is, or back."""
        return array.T if self.transposed else array

    def sum_of_squares(self, rule: Rule | None = None, arrays: Sequence[Tensor] = ()) -> Tensor:
        """Of the gradient or of `rule(gradient, *arrays)`, and zero while it is frozen."""
        rows, columns = (self.rows, self.missed_steps()) if arrays else (None, [])
        total = ops.sum_of_squares(self.values, rule, arrays, rows, columns)
        return at.switch(self.is_trained, total, 0)

    def missed_steps(self) -> list[Tensor]:
        """If they are counted, a column of the updates that each of `rows` has been left out of."""
        if self.last_used is None:
            return []
        missed = self.last_used.max() - self.last_used[self.rows]
        return [missed.astype(self.values.dtype)[:, None]]

    def marked_as_used(self, enabled: Tensor) -> list[tuple[Shared, Tensor]]:
        if self.last_used is None:
            return []
        before = self.last_used[self.rows]
        now = at.switch(enabled, self.last_used.max() + 1, before)
        return [(self.last_used, at.set_subtensor(before, now))]

    def sparse(self) -> "Gradient":
        """Only the rows that lookups have used, if the gradient comes from nothing else."""
        if self.rows is not None or self.values.ndim != 2:
            return self
        # The CPU keeps a transposed matrix as it is, but a device would copy it at each update.
        for transposed in (False,) if devices_of(self.variable) else (False, True):
            if found := ops.sparse_rows(self.values.T if transposed else self.values):
                return self._replace(rows=found[0], values=found[1], transposed=transposed)
        return self


def norm(squares: Iterable[Tensor]) -> Tensor:
    return at.sqrt(at.add(*squares))


def shrinkage(found: Tensor, limit: Tensor) -> Tensor:
    """The factor that brings a norm within its limit."""
    return at.switch(found > limit, limit / found, 1)


class Clipping:
    """`clipvalue`, then `clipnorm` for each tensor, then `global_clipnorm` over all of them."""

    def __init__(
        self, hyper: SimpleNamespace, gradients: Sequence[Gradient], clipvalue_last: bool
    ) -> None:
        self._limit, self._limits_last = hyper.clipvalue, clipvalue_last
        squares = self.unclipped_squares = {g.path: g.sum_of_squares() for g in gradients}
        if self._limit is not None and not clipvalue_last:
            squares = {
                g.path: g.sum_of_squares(lambda values: [self._bounded(values)]) for g in gradients
            }
        self._factors: dict[str, Tensor] = {}
        if hyper.clipnorm is not None:
            self._factors = {p: shrinkage(at.sqrt(s), hyper.clipnorm) for p, s in squares.items()}
            squares = {p: s * at.square(self._factors[p]) for p, s in squares.items()}
        if hyper.global_clipnorm is not None:
            common = shrinkage(norm(squares.values()), hyper.global_clipnorm)
            self._factors = {p: self._factors.get(p, 1) * common for p in squares}

    def __call__(self, path: str, values: Tensor) -> Tensor:
        """Clip some elements of the gradient of `path`."""
        values = values if self._limits_last else self._bounded(values)
        values = values * self._factors[path] if self._factors else values
        return self._bounded(values) if self._limits_last else values

    def _bounded(self, values: Tensor) -> Tensor:
        if self._limit is None:
            return values
        return at.minimum(at.maximum(values, -self._limit), self._limit)
