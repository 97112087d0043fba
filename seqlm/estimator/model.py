"""An unrolled cell and a linear map, with the compiled functions that an estimator calls."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import aesara.tensor as at
import h5py
import numpy as np

from seqlm import nn
from seqlm.core.errors import IncompatibleStateError, InputError
from seqlm.core.state import file_name, stamp_version
from seqlm.engine import ops
from seqlm.engine.compilation import function
from seqlm.engine.ops.stepping import without_padding
from seqlm.engine.variables import Shared, Tensor, divisor
from seqlm.estimator.best import Best
from seqlm.estimator.columns import ClassColumn, TargetColumn
from seqlm.estimator.examples import Batch
from seqlm.estimator.inputs import InputColumn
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


@dataclass
class Blueprint:
    """All that a model is made from. The first data, or a checkpoint, fills in what is open."""

    cell_for: Callable[[int], nn.Cell]
    inputs: InputColumn
    column: TargetColumn
    optimizer: Optimizer
    name: str
    multi_value: bool | None
    recompute: bool

    def build(self, input_size: int, multi_value: bool) -> "Model":
        if self.multi_value is None:
            self.multi_value = multi_value
        size = self.inputs.embedding_size if self.inputs.is_embedded else input_size
        return Model(self.cell_for(size), self)

    def names(self) -> dict[str, list[Any]]:
        """The words and the labels, where the model has any."""
        found = {"words": self.inputs.words, "labels": getattr(self.column, "labels", None)}
        return {key: names for key, names in found.items() if names is not None}

    def read_names(self, state: h5py.Group) -> None:
        stored = state[groups.ESTIMATOR].attrs
        try:
            words, labels = (json.loads(stored.get(key, "null")) for key in ("words", "labels"))
        except (TypeError, ValueError):
            raise InputError(f"{file_name(state)}: the words or the labels are damaged") from None
        if isinstance(self.column, ClassColumn):
            if self.column.lists_labels and labels != self.column.labels:
                raise IncompatibleStateError(
                    f"{file_name(state)} has the labels {labels}, not {self.column.labels}"
                )
            self.column.labels = labels
        self.inputs.words = words


class Model:
    """Each function is compiled when it is first used, with or without an initial state.

    A single value comes from each feature where that has seen the whole sequence: at the last
    step or, for a cell that runs backwards, at the first.
    """

    def __init__(self, cell: nn.Cell, blueprint: Blueprint) -> None:
        multi_value, optimizer, name = (
            bool(blueprint.multi_value),
            blueprint.optimizer,
            blueprint.name,
        )
        self.cell, self.params, self.multi_value = cell, cell.params, multi_value
        self._blueprint, self._column, self._optimizer = blueprint, blueprint.column, optimizer
        self._embedding = None
        if blueprint.inputs.is_embedded:
            shape = blueprint.inputs.vocabulary_size, cell.input_size
            self._embedding = nn.Embedding(cell.params, f"{name}/embedding", *shape)
        self._output = nn.Dense(
            cell.params, f"{name}/output", cell.output_size, self._column.num_label_columns
        )
        self.best: Best | None = None
        self._reads_first_step = not multi_value and bool(cell.backward_outputs().any())
        optimizer.build(self.params)  # a model that only predicts needs its averages too
        self._compiled: dict[tuple[str, bool], Callable[..., Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": {}}

    def variables(self) -> list[Shared]:
        """The weights and, where the optimizer keeps them, their averages."""
        averaged = "average" in self._optimizer.all_slots()
        trained = self._optimizer.build(self.params).values() if averaged else ()
        return [*self.params.values(), *(self._optimizer.get_slot(v, "average") for v in trained)]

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
        for key, names in self._blueprint.names().items():
            state[groups.ESTIMATOR].attrs[key] = json.dumps(names)
        if self._reads_first_step or self._embedding or self._blueprint.names():
            stamp_version(state, 3)
        if self.best is not None:
            self.best.get_state(state)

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
        self.best = Best.from_state(state, self.variables())

    def for_export(self) -> tuple[Any, list[np.ndarray]]:
        """A function of padded inputs, batch first, and their lengths, and an example of them."""
        dtype, random = self.params.dtype, np.random.default_rng(0)
        lengths = at.lvector("sequence_length")
        example: np.ndarray
        if self._embedding:
            given = at.lmatrix("inputs")
            example = random.integers(self._embedding.vocabulary_size, size=(2, 3))
        else:
            given = at.tensor3("inputs", dtype)
            example = random.normal(size=(2, 3, self.cell.input_size)).astype(dtype)
        mask = at.arange(given.shape[1])[:, None] < lengths
        steps = given.T[:, :, None] if self._embedding else at.swapaxes(given, 0, 1)
        outputs, _ = nn.unroll(self.cell, self._features(without_padding(steps, mask)), mask=mask)
        if self.multi_value:
            outputs = at.swapaxes(outputs, 0, 1)
        else:
            outputs = self._from_both_ends(nn.pool(outputs, "last", mask), outputs)
        results = self._column.exported(self._output(outputs))
        for name, result in results.items():
            if self.multi_value:
                result = at.switch(at.shape_padright(mask.T, result.ndim - 2), result, 0)
            results[name], result.name = result, name
        return function([given, lengths], [*results.values()]), [example, np.array([3, 2])]

    def _call(self, purpose: str, batch: Batch) -> Any:
        found, sizes = [leaf.shape[1] for leaf in batch.state], flatten(self.cell.state_sizes)
        if found and found != sizes:
            raise InputError(f"the initial state: expected arrays of sizes {sizes}, found {found}")
        if not self._embedding and (width := batch.inputs.shape[2]) != self.cell.input_size:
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
        inputs = at.tensor3("inputs", "int64" if self._embedding else dtype)
        mask = at.matrix("mask", "bool")
        times, rows = at.lvector("times"), at.lvector("rows")
        leaves = [at.matrix("state", dtype) for _ in flatten(cell.state_sizes) if has_state]
        outputs, final = nn.unroll(
            cell,
            self._features(inputs),
            mask=mask,
            initial_state=unflatten(cell.state_sizes, leaves) if has_state else None,
            training=training,
            recompute=self._blueprint.recompute,
        )
        steps = outputs.reshape((outputs.shape[0] * outputs.shape[1], cell.output_size))
        chosen = ops.lookup(steps, times * outputs.shape[1] + rows)
        activations = self._output(self._from_both_ends(chosen, outputs))
        return [inputs, mask, times, rows, *leaves], activations, flatten(final)

    def _features(self, inputs: Tensor) -> Tensor:
        return self._embedding(inputs[:, :, 0]) if self._embedding else inputs

    def _from_both_ends(self, last: Tensor, outputs: Tensor) -> Tensor:
        if not self._reads_first_step:
            return last
        return at.switch(self.cell.backward_outputs(), outputs[0], last)
