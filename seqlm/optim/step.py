"""The graph of one update: clip, adapt, clip again, move, decay and average."""

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING

import aesara.tensor as at

from seqlm.engine import ops
from seqlm.engine.variables import Shared, Tensor
from seqlm.optim import accumulation
from seqlm.optim.clipping import Clipping, Gradient, norm, shrinkage

if TYPE_CHECKING:
    from seqlm.optim.optimizer import Optimizer


class Step:
    """The new values of the variables and their slots. `hyper` has the settings as scalars.

    While gradients accumulate, `is_due` is false, and nothing but a moving average changes.
    """

    def __init__(
        self,
        rule: "Optimizer",
        hyper: SimpleNamespace,
        gradients: Sequence[Gradient],
        is_due: Tensor | None = None,
    ) -> None:
        self._rule, self._hyper, self._gradients = rule, hyper, gradients
        self._is_due = is_due
        self._slot_names = [name for name in rule.all_slots() if name != accumulation.NAME]
        self._clipping = Clipping(hyper, gradients, rule.clipvalue_last)
        self.squares = self._clipping.unclipped_squares
        self.gradient_norm = norm(self.squares.values())
        self.is_finite = self.gradient_norm < float("inf")
        self._shrinkage = None
        if hyper.update_clipnorm is not None:
            self._shrinkage = shrinkage(self._direction_norm(), hyper.update_clipnorm)

    def updates(self) -> list[tuple[Shared, Tensor]]:
        updates: list[tuple[Shared, Tensor]] = []
        for gradient in self._gradients:
            old = [gradient.variable, *self._slots(gradient)]
            rule = partial(self._new_values, gradient.path)
            arrays = [*map(gradient.oriented, old)]
            enabled = self.is_finite & gradient.is_trained
            missed = gradient.missed_steps()
            new = ops.update(gradient.values, rule, arrays, gradient.rows, enabled, missed)
            updates += zip(old, map(gradient.oriented, new), strict=True)
            updates += gradient.marked_as_used(enabled)
        return updates

    def _slots(self, gradient: Gradient) -> list[Shared]:
        return [self._rule.get_slot(gradient.variable, name) for name in self._slot_names]

    def _arguments(
        self, path: str, arrays: Sequence[Tensor]
    ) -> tuple[SimpleNamespace, SimpleNamespace]:
        """A rule's `hyper` and `slots`. `arrays` are the slots, and then any missed steps."""
        hyper = self._rule.hyperparameters_at(path, self._hyper)
        hyper.missed_steps = next(iter(arrays[len(self._slot_names) :]), None)
        return hyper, SimpleNamespace(**dict(zip(self._slot_names, arrays, strict=False)))

    def _direction_norm(self) -> Tensor:
        def direction(path: str, values: Tensor, *arrays: Tensor) -> list[Tensor]:
            hyper, slots = self._arguments(path, arrays)
            return [self._rule.direction(hyper, self._clipping(path, values), slots)]

        def squares(g: Gradient) -> Tensor:
            slots = [*map(g.oriented, self._slots(g))]
            return g.sum_of_squares(partial(direction, g.path), slots)

        return norm(map(squares, self._gradients))

    def _new_values(
        self, path: str, values: Tensor, weights: Tensor, *slot_values: Tensor
    ) -> list[Tensor]:
        (hyper, slots), old = self._arguments(path, slot_values), weights
        direction = self._rule.direction(hyper, self._clipping(path, values), slots)
        if self._shrinkage is not None:
            direction = direction * self._shrinkage
        if hyper.weight_decay is not None:
            decay = hyper.weight_decay * hyper.learning_rate
            if hyper.missed_steps is not None:
                decay = -at.expm1(at.log1p(-at.minimum(decay, 1)) * (hyper.missed_steps + 1))
            weights = weights - weights * decay
        weights = weights + self._rule.move(hyper, direction, slots)
        if self._is_due is not None:
            weights = at.switch(self._is_due, weights, old)
            for name, before in zip(self._slot_names, slot_values, strict=True):
                setattr(slots, name, at.switch(self._is_due, getattr(slots, name), before))
        if hasattr(slots, "average"):
            slots.average = slots.average + (weights - slots.average) * self._newest_share()
        return [weights, *(getattr(slots, name) for name in self._slot_names)]

    def _newest_share(self) -> Tensor:
        hyper = self._hyper
        if hyper.average_from is not None:
            share = 1 / (at.maximum(hyper.step - hyper.average_from, 0) + 1)
            return share if self._is_due is None else share * self._is_due
        return at.switch(hyper.step > 0, 1 - hyper.ema_momentum, 1)
