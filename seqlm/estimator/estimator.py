"""`DynamicRNNEstimator`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from typing_extensions import NotRequired, TypedDict

from seqlm import nn, optim
from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_integer, choose
from seqlm.core.errors import ArgumentError, InputError
from seqlm.engine import ops
from seqlm.engine.parameters import Parameters
from seqlm.estimator import feeding
from seqlm.estimator.columns import ClassColumn, TargetColumn
from seqlm.estimator.config import RunConfig
from seqlm.estimator.examples import Batch, Examples, Keys, arranged_as
from seqlm.estimator.model import Model
from seqlm.estimator.run import CellMaker, Run, cell_for
from seqlm.nn.states import unflatten
from seqlm.training.checkpoints import evaluation_weights

Data: TypeAlias = ArrayLike | Sequence[ArrayLike] | Mapping[str, object]
ArrayState: TypeAlias = tuple[Union[np.ndarray, "ArrayState"], ...]
InputFunction: TypeAlias = Callable[[], Data | tuple[Data, Data] | Iterator[object]]


class Prediction(TypedDict):
    """Results for each step come as the inputs did: in a list, or padded with zeros."""

    predictions: np.ndarray | list[np.ndarray]
    probabilities: NotRequired[np.ndarray | list[np.ndarray]]  # of a classifier
    state: ArrayState


_PREDICTION_TYPES = {"single_value": False, "multi_value": True}
_EVALUATION_ROWS = 512  # where no batch size is given; the results do not depend on it


class DynamicRNNEstimator:
    """An unrolled `cell` and a linear map, which predict at every step or at the last.

    The features `x` are the inputs, or a dict that has them. Inputs are (batch, time, size),
    (batch, time), or a list of sequences of any lengths. The targets `y` are for each sequence or
    each step. In their place, `input_fn` returns or yields pairs of features and targets.

    Args:
        cell: or a function `(params, input_size) -> cell`, which is called on the first data.
        target_column: from `regression_target` or `multi_class_target`.
        optimizer: or its name. If it keeps averaged weights, those are the ones that predict.
        model_dir: keeps the checkpoint. An estimator that finds one goes on from it, exactly.
        config: the seed, and how often to save.
        gradient_clipping_norm: limits the norm of all the gradients together.
        inputs_key: the key of the inputs in a dict of features.
        sequence_length_key: that of the (batch,) lengths. What lies past them is never read.
        initial_state_key: that of the state to start from, as `predict` gives it.
        dtype: float32 or float64. A finished cell must have it already.
        parallel_iterations: caps the threads.
        swap_memory: recompute activations in place of keeping them.
        name: of the checkpoint, NAME.h5, and of the map's parameters. The default is "model".
        prediction_type: "single_value" or "multi_value". By default the first targets decide.
    """

    def __init__(
        self,
        cell: nn.Cell | CellMaker,
        target_column: TargetColumn,
        optimizer: optim.Optimizer | str,
        model_dir: StrPath | None = None,
        config: RunConfig | None = None,
        gradient_clipping_norm: float | None = None,
        inputs_key: str = "inputs",
        sequence_length_key: str = "sequence_length",
        initial_state_key: str = "initial_state",
        dtype: DTypeLike | None = None,
        parallel_iterations: int | None = None,
        swap_memory: bool = False,
        name: str | None = None,
        *,
        prediction_type: str | None = None,
    ) -> None:
        self.optimizer = optim.deserialize(optimizer) if isinstance(optimizer, str) else optimizer
        self.config, self.model_dir, self.name = config or RunConfig(), model_dir, name or "model"
        _check_type("target_column", target_column, TargetColumn)
        _check_type("optimizer", self.optimizer, optim.Optimizer)
        _check_type("config", self.config, RunConfig)
        if gradient_clipping_norm is not None:
            self.optimizer.global_clipnorm = gradient_clipping_norm
        if parallel_iterations is not None:
            check_integer("parallel_iterations", parallel_iterations)
        self._multi_value = None
        if prediction_type is not None:
            self._multi_value = choose("prediction_type", prediction_type, _PREDICTION_TYPES)
        self._column = target_column
        self._threads, self._recompute = parallel_iterations, swap_memory
        self._keys = Keys(inputs_key, sequence_length_key, initial_state_key)
        self._cell_for = cell_for(cell, dtype, self.config.tf_random_seed)
        self._run = Run(self._build, self.optimizer, self.config, model_dir, self.name)

    @property
    def params(self) -> Parameters:
        """The `Parameters` of the fitted model."""
        return self._run.fitted_model().params

    def fit(
        self,
        x: Data | None = None,
        y: Data | None = None,
        input_fn: InputFunction | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        max_steps: int | None = None,
    ) -> "DynamicRNNEstimator":
        """Train for `steps` more updates, up to `max_steps` in all, or else for one pass.

        Without a `batch_size`, each update sees all of `x`.
        """
        if steps is not None and max_steps is not None:
            raise ArgumentError("give steps or max_steps, not both")
        with ops.thread_limit(self._threads), self._run.exclusive():
            done = self._run.global_step
            if max_steps is not None:
                steps = max(check_integer("max_steps", max_steps, 0) - done, 0)
            if steps is not None and check_integer("steps", steps, 0) == 0:
                return self
            sets = self._examples(x, y, input_fn, steps, needs_targets=True)
            first = next(sets)
            params = self._run.model_for(first.inputs.width, first.multi_value).params
            size = _batch_size(batch_size, len(first))
            if input_fn is None:
                feed = feeding.shuffled(first, size, params.dtype, params.random.seed, done)
                steps = steps or len(feed)
            elif batch_size is not None:
                raise ArgumentError("batch_size applies to x; input_fn gives whole batches")
            else:
                whole = (s.batch(np.arange(len(s)), params.dtype) for s in chain([first], sets))
                feed = feeding.Feed(whole)
            self._run.train(feed, steps)
        return self

    def partial_fit(
        self,
        x: Data | None = None,
        y: Data | None = None,
        input_fn: InputFunction | None = None,
        steps: int = 1,
        batch_size: int | None = None,
    ) -> "DynamicRNNEstimator":
        """`fit`, for one update by default."""
        return self.fit(x, y, input_fn, steps, batch_size)

    def evaluate(
        self,
        x: Data | None = None,
        y: Data | None = None,
        input_fn: InputFunction | None = None,
        batch_size: int | None = None,
        steps: int | None = None,
    ) -> dict[str, float]:
        """The weighted means `loss` and, for a classifier, `accuracy`, and `global_step`.

        `steps` limits the number of batches.
        """
        model, sums = self._run.fitted_model(), Counter[str]()
        with ops.thread_limit(self._threads), evaluation_weights(self.optimizer):
            sets = self._examples(x, y, input_fn, steps, needs_targets=True)
            batches = _in_order(sets, batch_size, model)
            limit = None if steps is None else check_integer("steps", steps)
            for batch in islice(batches, limit) if input_fn is None and batch_size else batches:
                sums.update({name: float(v) for name, v in model.metric_sums(batch).items()})
        if not (weight := sums.pop("weight")):
            raise InputError("there is nothing to evaluate: no step has a weight above 0")
        means = {name: total / weight for name, total in sums.items()}
        return means | {"global_step": self._run.global_step}

    def predict(
        self,
        x: Data | None = None,
        input_fn: InputFunction | None = None,
        batch_size: int | None = None,
    ) -> Prediction:
        """The `predictions`, the final `state` and, for a classifier, the `probabilities`.

        Predictions for every step come as the inputs did: in a list, or padded (with zeros).
        """
        model, results, states = self._run.fitted_model(), [], []
        sets = list(self._examples(x, None, input_fn, None, needs_targets=False))
        with ops.thread_limit(self._threads), evaluation_weights(self.optimizer):
            for batch in _in_order(sets, batch_size, model):
                activations, state = model.activations(batch)
                results.append(activations)
                states.append(state)
        activations = np.concatenate(results)
        leaves = map(np.concatenate, zip(*states, strict=True))
        found = Prediction(
            predictions=arranged_as(sets, self._column.predictions(activations)),
            state=unflatten(model.cell.state_sizes, leaves),
        )
        if isinstance(self._column, ClassColumn):
            found["probabilities"] = arranged_as(sets, self._column.probabilities(activations))
        return found

    def predict_proba(
        self,
        x: Data | None = None,
        input_fn: InputFunction | None = None,
        batch_size: int | None = None,
    ) -> np.ndarray | list[np.ndarray]:
        """A classifier's probabilities, with the classes on the last axis."""
        if not isinstance(self._column, ClassColumn):
            raise ArgumentError("a regressor has no probabilities; use predict")
        return self.predict(x, input_fn, batch_size)["probabilities"]

    def _build(self, input_size: int, multi_value: bool) -> Model:
        if self._multi_value is None:
            self._multi_value = multi_value
        cell, path = self._cell_for(input_size), f"{self.name}/output"
        return Model(cell, self._column, self.optimizer, path, self._multi_value, self._recompute)

    def _examples(
        self,
        x: Data | None,
        y: Data | None,
        input_fn: InputFunction | None,
        steps: int | None,
        needs_targets: bool,
    ) -> Iterator[Examples]:
        if (x is None) == (input_fn is None) or (y is not None and x is None):
            raise ArgumentError("give either x (and y) or input_fn")
        pairs = iter([(x, y)]) if input_fn is None else feeding.pairs_from(input_fn, steps)
        if (first := next(pairs, None)) is None:
            raise InputError("input_fn gave no data")
        for features, targets in chain([first], pairs):
            if needs_targets and targets is None:
                raise ArgumentError("the targets are missing")
            targets = targets if needs_targets else None
            yield Examples(features, targets, self._keys, self._column, self._multi_value)


def _in_order(sets: Iterable[Examples], batch_size: int | None, model: Model) -> Iterator[Batch]:
    size = _batch_size(batch_size, _EVALUATION_ROWS)
    for examples in sets:
        yield from feeding.in_order(examples, size, model.params.dtype)


def _batch_size(given: int | None, default: int) -> int:
    return default if given is None else check_integer("batch_size", given)


def _check_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise ArgumentError(f"{name} must be an instance of {kind.__name__}, not {value!r}")
