"""An unrolled cell and a linear map, with the compiled functions that an estimator calls."""

from collections.abc import Callable
from typing import Any

import aesara.tensor as at
import h5py
import numpy as np

from seqlm import nn
from seqlm.core.errors import IncompatibleStateError, InputError
from seqlm.core.state import file_name, stamp_version
from seqlm.engine import ops
from seqlm.engine.compilation import function
from seqlm.engine.variables import Tensor, divisor
from seqlm.estimator.columns import TargetColumn
from seqlm.estimator.examples import Batch
from seqlm.model import groups
from seqlm.nn.states import flatten, unflatten
from seqlm.optim import Optimizer
from seqlm.training.history import Outcome


def stored_form(state: h5py.Group) -> tuple[int, bool]:
    """The size of the inputs of a saved model, and whether it predicts at every step."""
    if groups.ESTIMATOR not in state:
        raise IncompatibleStateError(f"{file_name(state)} is not an estimator's checkpoint")
    return int(state[groups.ESTIMATOR].attrs["input_size"]), bool(
        state[groups.ESTIMATOR].attrs["multi_value"]
    )


class Model:
    """Each function is compiled when it is first used, with or without an initial state.

    A single value comes from each feature where that has seen the whole sequence: at the last
    step or, for a cell that runs backwards, at the first.
    """

    def __init__(
        self,
        cell: nn.Cell,
        column: TargetColumn,
        optimizer: Optimizer,
        path: str,
        multi_value: bool,
        recompute: bool,
    ) -> None:
        self.cell, self.params, self.multi_value = cell, cell.params, multi_value
        self._column, self._optimizer, self._recompute = column, optimizer, recompute
        self._output = nn.Dense(cell.params, path, cell.output_size, column.num_label_columns)
        self._reads_first_step = not multi_value and bool(cell.backward_outputs().any())
        optimizer.build(self.params)  # a model that only predicts needs its averages too
        self._compiled: dict[tuple[str, bool], Callable[..., Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": {}}

    def update(self, batch: Batch) -> Outcome:
        loss, gradient_norm = self._call("update", batch)
        return Outcome(float(loss), len(batch.rows), float(gradient_norm))

    def metric_sums(self, batch: Batch) -> dict[str, Any]:
        """Each metric's weighted sum, and under "weight" that of the weights."""
        return self._call("evaluate", batch)

    def activations(self, batch: Batch) -> tuple[np.ndarray, list[np.ndarray]]:
        """A row for each prediction, and the leaves of the final state."""
        activations, *state = self._call("predict", batch)
        return activations, state

    def get_state(self, state: h5py.Group) -> None:
        self.params.get_state(state)
        form = {"input_size": self.cell.input_size, "multi_value": int(self.multi_value)}
        state.require_group(groups.ESTIMATOR).attrs.update(form, parameters=len(self.params))
        if self._reads_first_step:
            state[groups.ESTIMATOR].attrs["reads_first_step"] = 1
            stamp_version(state, 3)

    def adopt(self, state: h5py.Group) -> None:
        """Check what `Parameters.set_state` cannot, and read the cell as that model did."""
        kinds = ("single-value", "multi-value")
        found = kinds[stored_form(state)[1]], state[groups.ESTIMATOR].attrs["parameters"]
        if found != (expected := (kinds[self.multi_value], len(self.params))):
            raise IncompatibleStateError(
                f"{file_name(state)} has a {found[0]} model with {found[1]} weight arrays, "
                f"not a {expected[0]} one with {expected[1]}"
            )
        # Before format version 3, the backward features too were read at the last step.
        reads_first_step = bool(state[groups.ESTIMATOR].attrs.get("reads_first_step", 0))
        if reads_first_step and not self.cell.backward_outputs().any():
            raise IncompatibleStateError(f"{file_name(state)} has a bidirectional model")
        if reads_first_step != self._reads_first_step:
            self._reads_first_step, self._compiled = reads_first_step, {}

    def _call(self, purpose: str, batch: Batch) -> Any:
        found, sizes = [leaf.shape[1] for leaf in batch.state], flatten(self.cell.state_sizes)
        if found and found != sizes:
            raise InputError(f"the initial state: expected arrays of sizes {sizes}, found {found}")
        if (width := batch.inputs.shape[2]) != self.cell.input_size:
            raise InputError(
                f"the inputs: expected {self.cell.input_size} features in a step, found {width}"
            )
        labels = () if purpose == "predict" else (batch.targets, batch.weights)
        if (key := (purpose, bool(found))) not in self._compiled:
            self._compiled[key] = self._compile(*key)
        run = self._compiled[key]
        return run(batch.inputs, batch.mask, batch.times, batch.rows, *batch.state, *labels)

    def _compile(self, purpose: str, has_state: bool) -> Callable[..., Any]:
        arguments, activations, final = self._graph(has_state, training=purpose == "update")
        if purpose == "predict":
            return function(arguments, [activations, *final])
        targets, weights = at.matrix(dtype=self.params.dtype), at.vector(dtype=self.params.dtype)
        arguments += [targets, weights]
        if purpose == "evaluate":
            metrics = self._column.metrics(activations, targets)
            sums = {name: (values * weights).sum() for name, values in metrics.items()}
            return function(arguments, sums | {"weight": weights.sum()})
        losses = self._column.losses(activations, targets)
        loss = (losses * weights).sum() / divisor(weights)
        updates = self._optimizer.updates(loss, self.params)
        return function(arguments, [loss, self._optimizer.gradient_norm], updates=updates)

    def _graph(self, has_state: bool, training: bool) -> tuple[list[Tensor], Tensor, list[Tensor]]:
        cell, dtype = self.cell, self.params.dtype
        self.params.random.forget_uses()  # a copy or a resumed run builds its graphs in any order
        inputs, mask = at.tensor3("inputs", dtype), at.matrix("mask", "bool")
        times, rows = at.lvector("times"), at.lvector("rows")
        leaves = [at.matrix("state", dtype) for _ in flatten(cell.state_sizes) if has_state]
        outputs, final = nn.unroll(
            cell,
            inputs,
            mask=mask,
            initial_state=unflatten(cell.state_sizes, leaves) if has_state else None,
            training=training,
            recompute=self._recompute,
        )
        steps = outputs.reshape((outputs.shape[0] * outputs.shape[1], cell.output_size))
        chosen = ops.lookup(steps, times * outputs.shape[1] + rows)
        if self._reads_first_step:
            chosen = at.switch(cell.backward_outputs(), outputs[0], chosen)
        return [inputs, mask, times, rows, *leaves], self._output(chosen), flatten(final)
