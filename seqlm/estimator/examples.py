"""Checked features and targets, and the batches that are cut from them."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqlm.core.errors import InputError
from seqlm.estimator.columns import TargetColumn
from seqlm.estimator.inputs import InputColumn
from seqlm.estimator.sequences import Sequences, as_numbers, is_list
from seqlm.nn.states import flatten


class Keys(NamedTuple):
    inputs: str
    sequence_length: str
    initial_state: str


class Batch(NamedTuple):
    """Padded, time-major inputs. A prediction is made at each pair of `times` and `rows`."""

    inputs: np.ndarray
    mask: np.ndarray
    times: np.ndarray
    rows: np.ndarray
    state: list[np.ndarray]  # empty for the cell's own initial state
    targets: np.ndarray | None
    weights: np.ndarray | None


class Examples:
    """`multi_value` says whether every step has a prediction. If None, the targets decide.

    The columns learn their words and labels from the examples that are `first`.
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        keys: Keys,
        columns: tuple[InputColumn, TargetColumn],
        multi_value: bool | None,
        *,
        is_training: bool = False,
        first: bool = False,
    ) -> None:
        features = x if isinstance(x, Mapping) else {keys.inputs: x}
        input_column, column = self._input_column, self._column = columns
        self.inputs = Sequences("the inputs", _feature(features, keys.inputs), or_text=True)
        if not len(self.inputs):
            raise InputError("the inputs have no sequences")
        self.lengths = self._lengths(features.get(keys.sequence_length))
        self._rows, real = np.arange(len(self.lengths)), self.inputs.real(self.lengths)
        if first:
            input_column.learn(self.inputs.steps[real])
        self.inputs.steps = input_column.encoded(self.inputs.steps)
        if input_column.is_embedded or self.inputs.steps.dtype.kind != "f":
            input_column.check(self.inputs.steps[real], is_training)
        self.state = self._state(features.get(keys.initial_state))
        y = None if y is None else column.select(y)
        self.multi_value = self._has_step_targets(y) if multi_value is None else multi_value
        if not self.multi_value and not self.lengths.all():
            raise InputError(
                f"sequence {self.lengths.argmin()} is empty, so it has no last step to predict at"
            )
        self._targets = self._weights = None
        if y is not None:
            given = self._labels("the targets", y, self.multi_value, column.target_size, True)
            self._targets = self._encoded(given, first)
            if column.weight_column_name is not None:
                weights = _feature(features, column.weight_column_name)
                each_step = self.multi_value and _has_steps(weights, 1)
                self._weights = self._labels("the weights", weights, each_step, 1)

    def __len__(self) -> int:
        return len(self._rows)

    def split(self, share: float, seed: int) -> tuple["Examples", "Examples"]:
        """The examples without a random share of them, and that share."""
        count = max(round(share * len(self)), 1)
        if count >= len(self):
            raise InputError(f"{len(self)} sequences are too few for a validation_fraction")
        held, kept = copy.copy(self), copy.copy(self)
        held._rows, kept._rows = np.split(
            np.random.default_rng(seed).permutation(len(self)), [count]
        )
        return kept, held

    def batch(self, chosen: np.ndarray, dtype: str) -> Batch:
        """The sequences with the `chosen` numbers. Whatever their padding holds is left out."""
        chosen = self._rows[chosen]
        lengths = self.lengths[chosen]
        mask = np.arange(max(lengths.max(), 1))[:, None] < lengths
        rows, times = np.nonzero(mask.T)
        kind = "int64" if self._input_column.is_embedded else dtype
        inputs = np.zeros((*mask.shape, self.inputs.width), kind)
        inputs[times, rows] = _finite("the inputs", self.inputs.at(chosen[rows], times))
        if not self.multi_value:
            rows, times = np.arange(len(chosen)), lengths - 1
        targets = weights = None
        if self._targets is not None:
            targets = _pick("the targets", self._targets, chosen[rows], times).astype(dtype)
            self._column.check(targets)
            weights = np.ones(len(rows), dtype)
            if self._weights is not None:
                weights[:] = _pick("the weights", self._weights, chosen[rows], times)[:, 0]
                if (weights < 0).any():
                    raise InputError(f"the weights: expected at least 0, found {weights.min():g}")
        state = [leaf[chosen].astype(dtype) for leaf in self.state]
        return Batch(inputs, mask, times, rows, state, targets, weights)

    def _lengths(self, given: Any) -> np.ndarray:
        if given is None:
            return self.inputs.room
        lengths = as_numbers("the sequence lengths", given).ravel()
        if (lengths < 0).any() or (lengths % 1 != 0).any():
            raise InputError("the sequence lengths must be whole numbers of at least 0")
        self.inputs.check_lengths(lengths := lengths.astype("int64"))
        return lengths

    def _state(self, given: Any) -> list[np.ndarray]:
        leaves = [] if given is None else flatten(given)
        state = [as_numbers("the initial state", leaf) for leaf in leaves]
        for leaf in state:
            if leaf.ndim != 2 or len(leaf) != len(self):
                raise InputError(
                    f"the initial state: expected arrays of ({len(self)}, size), found {leaf.shape}"
                )
        return state

    def _has_step_targets(self, y: Any) -> bool:
        return y is not None and _has_steps(y, self._column.target_size)

    def _encoded(self, targets: Any, first: bool) -> Any:
        """The targets as numbers. Whatever their padding holds is no label."""
        each_step = isinstance(targets, Sequences)
        real = targets.real(self.lengths) if each_step else slice(None)
        values = targets.steps[real] if each_step else targets
        if first:
            self._column.learn(values)
        values = self._column.encoded(values)
        if not each_step:
            return values
        targets.steps = np.zeros(targets.steps.shape, values.dtype)
        targets.steps[real] = values
        return targets

    def _labels(
        self, name: str, value: Any, each_step: bool, width: int, or_text: bool = False
    ) -> Any:
        """`Sequences` with a vector for each step, or a matrix with one for each sequence."""
        if each_step:
            steps = Sequences(name, value, or_text)
            steps.check_lengths(self.lengths)
            room = self.inputs.room if steps.is_list else self.inputs.room.max()
            for row in np.flatnonzero(steps.room > room):
                raise InputError(
                    f"{name}: sequence {row} has {steps.room[row]} steps, not {self.lengths[row]}"
                )
            if steps.width != width:
                raise InputError(f"{name}: expected {width} for each step, found {steps.width}")
            return steps
        array = as_numbers(name, value, or_text)
        matrix = array[:, None] if array.ndim == 1 else array
        if matrix.shape != (len(self), width):
            raise InputError(f"{name}: expected shape {(len(self), width)}, found {array.shape}")
        return matrix


def arranged_as(sets: Sequence[Examples], values: np.ndarray) -> np.ndarray | list[np.ndarray]:
    """From a row for each prediction, in order, to the form that the inputs had."""
    if not sets[0].multi_value:
        return values
    lengths = np.concatenate([examples.lengths for examples in sets])
    if sets[0].inputs.is_list:
        return np.split(values, np.cumsum(lengths)[:-1])
    time = max(examples.inputs.room.max() for examples in sets)
    padded = np.zeros((len(lengths), time, *values.shape[1:]), values.dtype)
    padded[np.arange(time) < lengths[:, None]] = values
    return padded


def _feature(features: Mapping[str, Any], key: str) -> Any:
    if features.get(key) is None:
        raise InputError(f"the features have no {key!r}, only {list(features)}")
    return features[key]


def _has_steps(value: Any, width: int) -> bool:
    """Whether a row holds anything but one vector of `width`."""
    if is_list(value):
        shapes = {as_numbers("a sequence", row, or_text=True).shape for row in value}
    else:
        shapes = {np.shape(value)[1:]}
    return not shapes <= {(), (width,)}


def _pick(name: str, labels: Any, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    return _finite(name, labels.at(rows, times) if isinstance(labels, Sequences) else labels[rows])


def _finite(name: str, values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise InputError(f"{name} have a NaN or an infinity outside the padding")
    return values
