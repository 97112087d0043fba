"""One compiled update of a language model on one batch."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import aesara.tensor as at
import h5py
import numpy as np
from aesara.compile.function.types import Function
from aesara.compile.profiling import ProfileStats

from seqlm.core.checks import check_number
from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.messages import warn
from seqlm.core.state import file_name, read_array, write_array
from seqlm.engine import ranks
from seqlm.engine.compilation import function
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import devices_of
from seqlm.kernels import bfloat16
from seqlm.model.groups import CARRIED_STATE
from seqlm.nn import activation_penalty
from seqlm.optim import Optimizer
from seqlm.text import Batch
from seqlm.training.costs import CrossEntropyCost
from seqlm.training.history import Outcome


class BatchUpdate:
    """Call it with a `Batch`. Under MPI, every rank passes the whole batch.

    `file_weights` multiply the losses of the tokens from each file. With `carry_state`, each batch
    starts from the recurrent state that the one before left, until `reset`.
    """

    def __init__(
        self,
        cost: CrossEntropyCost,
        optimizer: Optimizer,
        *,
        file_weights: Iterable[float] = (),
        activation_penalties: tuple[float, float] = (0.0, 0.0),
        carry_state: bool = False,
        precision: str = "float32",
        profile: ProfileStats | bool | None = None,
    ) -> None:
        self.cost, self.optimizer, self._network = cost, optimizer, cost.network
        if carry_state and not self._network.causal:
            raise ArgumentError("a bidirectional model cannot be trained on a stream")
        given = [check_number("a weight", weight, 0) for weight in file_weights]
        self._dtype = self._network.params.dtype
        self._file_weights = np.array(given, self._dtype) if set(given) - {1} else None
        self._activation_penalties, self._carries_state = activation_penalties, carry_state
        self._widths = self._network.recurrent_state_size if carry_state else []
        self._carried: list[np.ndarray] = []  # of the whole batch
        self._rounds = precision == "bfloat16" and _can_round(self._network.params)
        with bfloat16.products(self._rounds):
            self.function = self._compile(profile)

    def __call__(self, batch: Batch) -> Outcome:
        vocabulary, rows = self._network.vocabulary, ranks.share()
        self._network.architecture.trained_on_stream = self._carries_state
        words, targets, mask = batch.input_ids, batch.target_ids, batch.target_mask
        if self._widths and not self._carried:
            self._carried = self._network.zero_state(words.shape[1])
        counted = mask != 0
        if self.cost.exclude_id is not None:
            counted &= targets != self.cost.exclude_id
        weights = counted.astype(self._dtype)
        if self._file_weights is not None:
            weights *= self._file_weights[batch.file_ids[1:]]
        count = int(counted[:, rows].sum())
        arrays = [
            array[:, rows] for array in (words, vocabulary.to_classes(targets), mask, weights)
        ]
        with bfloat16.products(self._rounds):
            loss, gradient_norm, *final = self.function(
                *arrays, count, *(state[rows] for state in self._carried)
            )
        if ranks.size() > 1:
            loss, count, final = self._joined(loss, count, final)
        # A state that is not finite would spoil every later batch.
        self._carried = final if np.isfinite(gradient_norm) else []
        return Outcome(float(loss), count, float(gradient_norm))

    def reset(self) -> None:
        self._carried = []

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Take back the updates of the block: the weights, the optimizer and the random draws."""
        updated = [
            given.variable for given in self.function.maker.inputs if given.update is not None
        ]
        values, carried = [variable.get_value() for variable in updated], self._carried
        self.reset()
        with self.optimizer.skip_reporter.muted():
            yield
        for variable, value in zip(updated, values, strict=True):
            variable.set_value(value, borrow=True)
        self._carried = carried

    def get_state(self, state: h5py.Group) -> None:
        for index, value in enumerate(self._carried):
            write_array(state, f"{CARRIED_STATE}/{index}", value)

    def set_state(self, state: h5py.Group) -> None:
        self.reset()
        if self._widths and CARRIED_STATE in state:
            if not (shape := getattr(state.get(f"{CARRIED_STATE}/0"), "shape", None)):
                raise IncompatibleStateError(f"{file_name(state)}: {CARRIED_STATE} is damaged")
            self._carried = [
                read_array(state, f"{CARRIED_STATE}/{index}", (shape[0], width), self._dtype)
                for index, width in enumerate(self._widths)
            ]

    def _compile(self, profile: ProfileStats | bool | None) -> Function:
        network, cost, optimizer = self._network, self.cost, self.optimizer
        words, classes, mask = at.lmatrix("words"), at.lmatrix("classes"), at.bmatrix("mask")
        weights, count = at.matrix("weights", self._dtype), at.lscalar("count")
        state = [at.matrix("state", self._dtype) for _ in self._widths]
        features, final = network.forward(
            words, None, mask=mask, state=tuple(state) or None, training=True
        )
        objective = loss = cost.loss(features, classes, weights)
        if any(self._activation_penalties):
            objective += activation_penalty(features, *self._activation_penalties, weights)
        if self._file_weights is not None:  # or the mean would cancel them
            objective *= weights.sum() / at.maximum(count, 1).astype(self._dtype)
        optimizer.data_parallel = True
        trained = {path: v for path, v in network.params.items() if path not in network.frozen}
        updates = optimizer.updates(cost.penalized(objective), trained, tokens=count)
        return function(
            [words, classes, mask, weights, count, *state],
            [loss, optimizer.gradient_norm, *(final if state else ())],
            updates=updates,
            name="update",
            profile=profile,
            on_unused_input="ignore",
        )

    def _joined(
        self, loss: float, count: int, final: list[np.ndarray]
    ) -> tuple[float, int, list[np.ndarray]]:
        """The results for the whole batch, from those of each rank's rows."""
        shares = ranks.gather((float(loss) * count if count else 0.0, count, final))
        whole = [np.empty_like(state) for state in self._carried]
        for rank, (_, _, states) in enumerate(shares):
            for state, part in zip(whole, states, strict=True):
                state[rank :: len(shares)] = part
        count = sum(share[1] for share in shares)
        return sum(share[0] for share in shares) / max(count, 1), count, whole


def _can_round(params: Parameters) -> bool:
    if params.dtype != "float32" or any(map(devices_of, params.values())):
        warn("--precision bfloat16 is only for float32 weights on the CPU, and has no effect here")
    elif not bfloat16.has_instructions():
        warn("this CPU has no bfloat16 instructions, so training uses float32")
    else:
        return True
    return False
