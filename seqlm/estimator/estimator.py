"""`DynamicRNNEstimator`."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Literal, TypeAlias, Union, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from typing_extensions import NotRequired, TypedDict

import seqlm
from seqlm import nn, optim
from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_integer, check_rate, choose
from seqlm.core.errors import ArgumentError, InputError
from seqlm.engine import ops
from seqlm.engine.parameters import Parameters
from seqlm.estimator import feeding
from seqlm.estimator.columns import ClassColumn, TargetColumn
from seqlm.estimator.config import RunConfig
from seqlm.estimator.examples import Batch, Examples, Keys, arranged_as
from seqlm.estimator.inputs import InputColumn
from seqlm.estimator.model import Blueprint, Model
from seqlm.estimator.run import CellMaker, Run, cell_for
from seqlm.estimator.searching import Results, Searchable
from seqlm.nn.states import unflatten
from seqlm.training.checkpoints import evaluation_weights

if TYPE_CHECKING:
    from seqlm.exporting.function import Report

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
_MOST_EPOCHS = 200  # where only `patience` says when to stop


class DynamicRNNEstimator(Searchable):
    """An unrolled `cell` and a linear map, which predict at every step or at the last.

    The features `x` are the inputs, or a dict that has them. Inputs are (batch, time, size),
    (batch, time), or a list of sequences of any lengths. With an embedding, a step is an id or a
    word. The targets `y` are for each sequence or each step. In their place, `input_fn` returns or
    yields pairs of features and targets. scikit-learn's searches and pipelines take the estimator.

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
        vocabulary_size: embed the inputs, which are ids below it. For words, it keeps only the most
            frequent of those in the first data. All others are `<unk>`.
        embedding_size: embed the inputs in so many features. By default a finished cell's input
            size, or else 64.
        integer_inputs: "quantities" lets `fit` take integers as amounts. Otherwise it refuses any
            but 0 and 1 without an embedding, since they may be ids.
        epochs: the default of `fit`'s argument, which a search can then vary.
        batch_size: likewise.
        validation_fraction: likewise.
        patience: likewise.

    Attributes:
        validation_losses: those of the last `fit`, by the number of the step.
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
        vocabulary_size: int | None = None,
        embedding_size: int | None = None,
        integer_inputs: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation_fraction: float | None = None,
        patience: int | None = None,
    ) -> None:
        self._recipe = type(self), {k: v for k, v in locals().items() if v is not self}
        self.optimizer = optim.deserialize(optimizer) if isinstance(optimizer, str) else optimizer
        self.config, self.model_dir, self.name = config or RunConfig(), model_dir, name or "model"
        _check_type("target_column", target_column, TargetColumn)
        _check_type("optimizer", self.optimizer, optim.Optimizer)
        _check_type("config", self.config, RunConfig)
        if gradient_clipping_norm is not None:
            self.optimizer.global_clipnorm = gradient_clipping_norm
        if parallel_iterations is not None:
            check_integer("parallel_iterations", parallel_iterations)
        multi_value = None
        if prediction_type is not None:
            multi_value = choose("prediction_type", prediction_type, _PREDICTION_TYPES)
        if isinstance(cell, nn.Cell) and embedding_size not in (None, cell.input_size):
            raise ArgumentError(
                f"embedding_size is {embedding_size}, but {cell.path} takes {cell.input_size}"
            )
        self._column, self._threads = copy.copy(target_column), parallel_iterations
        self._inputs = InputColumn(vocabulary_size, embedding_size, integer_inputs)
        self._epochs, self._batch_size = epochs, batch_size
        self._validation_fraction, self._patience = validation_fraction, patience
        self.validation_losses: dict[int, float] = {}
        self._keys = Keys(inputs_key, sequence_length_key, initial_state_key)
        make = cell_for(cell, dtype, self.config.tf_random_seed)
        self._blueprint = Blueprint(
            make, self._inputs, self._column, self.optimizer, self.name, multi_value, swap_memory
        )
        self._run = Run(self._blueprint, self.config, model_dir)

    @property
    def params(self) -> Parameters:
        """The `Parameters` of the fitted model."""
        return self._run.fitted_model().params

    @property
    def classes_(self) -> np.ndarray:
        """A fitted classifier's labels, in the order of its probabilities."""
        if not isinstance(self._column, ClassColumn) or self._run.model is None:
            raise AttributeError("only a fitted classifier has classes_")
        return np.array(self._column.labels or range(self._column.n_classes))

    @property
    def vocabulary_(self) -> list[str]:
        """The words by their ids, if the estimator was fitted on words."""
        if self._run.model is None or self._inputs.words is None:
            raise AttributeError("only an estimator that was fitted on words has a vocabulary_")
        return list(self._inputs.words)

    def fit(
        self,
        x: Data | None = None,
        y: Data | None = None,
        input_fn: InputFunction | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        max_steps: int | None = None,
        *,
        epochs: int | None = None,
        validation_data: tuple[Data, Data] | None = None,
        validation_fraction: float | None = None,
        patience: int | None = None,
    ) -> "DynamicRNNEstimator":
        """Train on from the present weights, by default for one pass over the data.

        With validation, the loss is measured after each pass, and the model ends with the weights
        for which it was least.

        Args:
            x: the features.
            y: the targets.
            input_fn: gives whole batches, in place of those two.
            steps: make so many more updates.
            batch_size: by default each update sees all of `x`.
            max_steps: or go on to so many updates in all, as a script that is run again should.
            epochs: or make so many passes over `x`.
            validation_data: features and targets to validate on.
            validation_fraction: or hold out this share of `x`, chosen by the seed.
            patience: stop after so many passes without a better validation loss. Without another
                limit, there are at most 200 passes.
        """
        if sum(limit is not None for limit in (steps, max_steps, epochs)) > 1:
            raise ArgumentError("give steps or max_steps, not both, or else epochs")
        if validation_data is not None and validation_fraction:
            raise ArgumentError("give validation_data or validation_fraction, not both")
        if validation_fraction is None and validation_data is None:
            validation_fraction = self._validation_fraction
        validates = validation_data is not None or bool(validation_fraction)
        if patience is None and validation_fraction != 0:
            patience = self._patience
        if patience is not None and check_integer("patience", patience) and not validates:
            raise ArgumentError("patience needs validation_data or a validation_fraction")
        if steps is None and max_steps is None and epochs is None:
            epochs = _MOST_EPOCHS if self._epochs is None and patience else self._epochs
        batch_size = self._batch_size if batch_size is None else batch_size
        if input_fn is not None and (validates or (batch_size, epochs) != (None, None)):
            raise ArgumentError(
                "batch_size applies to x, as epochs and validation do; input_fn gives whole batches"
            )
        with ops.thread_limit(self._threads), self._run.exclusive():
            done = self._run.global_step
            if max_steps is not None:
                steps = max(check_integer("max_steps", max_steps, 0) - done, 0)
            has_nothing_to_do = steps is not None and check_integer("steps", steps, 0) == 0
            if has_nothing_to_do and not (validates and done):
                return self
            sets = self._examples(x, y, input_fn, steps, needs_targets=True, is_training=True)
            examples = next(sets)
            model = self._run.model_for(examples.inputs.width, examples.multi_value)
            dtype, seed = model.params.dtype, model.params.random.seed
            if validation_data is not None:
                held = next(self._examples(*_pair(validation_data), None, None, needs_targets=True))
            elif validates:
                share = check_rate("validation_fraction", validation_fraction)
                examples, held = examples.split(share, seed)
            if input_fn is None:
                size = _batch_size(batch_size, len(examples))
                feed = feeding.shuffled(examples, size, dtype, seed, done)
                passes = 1 if epochs is None else check_integer("epochs", epochs)
                steps = passes * len(feed) if steps is None else steps
            else:
                whole = (s.batch(np.arange(len(s)), dtype) for s in chain([examples], sets))
                feed = feeding.Feed(whole)
            if validates:
                loss = partial(self._loss, model, held)
                self.validation_losses = self._run.train_validated(feed, steps or 0, loss, patience)
            else:
                model.best, self.validation_losses = None, {}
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
        """`fit`, for one update by default, and without validation."""
        return self.fit(x, y, input_fn, steps, batch_size, validation_fraction=0)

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
        model = self._run.fitted_model()
        sets = self._examples(x, y, input_fn, steps, needs_targets=True)
        batches = _in_order(sets, batch_size, model)
        limit = None if steps is None else check_integer("steps", steps)
        means = self._means(model, islice(batches, limit if not input_fn and batch_size else None))
        return means | {"global_step": self._run.global_step}

    def score(self, x: Data, y: Data) -> float:
        """What scikit-learn maximizes: a classifier's accuracy, or a regressor's R².

        For a target of several numbers, R² is weighted by their variances.
        """
        results = self.evaluate(x, y)
        if "accuracy" in results:
            return results["accuracy"]
        sets = self._examples(x, y, None, None, needs_targets=True)
        parts = [(b.targets, b.weights) for b in _in_order(sets, None, self._run.fitted_model())]
        targets, weights = (np.concatenate(p, dtype="float64") for p in zip(*parts, strict=True))
        deviations = targets - np.average(targets, 0, weights)
        variance = np.average(np.square(deviations).mean(1), 0, weights)
        return float(1 - results["loss"] / variance if variance else not results["loss"])

    def export(self, path: StrPath, to: Literal["onnx", "torch", "jax"] | None = None) -> "Report":
        """Write the fitted model for ONNX or, with `to`, for "torch" or "jax", by `seqlm.export`.

        It takes the padded `inputs`, batch first, and their int64 `sequence_length`. It gives the
        `predictions` and a classifier's `probabilities`. Words and labels go by their places in
        `vocabulary_` and `classes_`.

        Returns:
            The report of `seqlm.export`, which has tried the result on random inputs.
        """
        function, example = self._run.fitted_model().for_export()
        with evaluation_weights(self.optimizer):
            return seqlm.export(function, path, to=to, example=example)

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
        return cast("Prediction", Results(found))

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

    def __sklearn_is_fitted__(self) -> bool:
        return self._run.model is not None

    @property
    def _estimator_type(self) -> str | None:
        if self._blueprint.multi_value:
            return None  # scikit-learn cannot stratify by sequences of labels
        return "classifier" if isinstance(self._column, ClassColumn) else "regressor"

    def _loss(self, model: Model, examples: Examples) -> float:
        return self._means(model, _in_order([examples], None, model))["loss"]

    def _means(self, model: Model, batches: Iterable[Batch]) -> dict[str, float]:
        sums = Counter[str]()
        with ops.thread_limit(self._threads), evaluation_weights(self.optimizer):
            for batch in batches:
                sums.update({name: float(v) for name, v in model.metric_sums(batch).items()})
        if not (weight := sums.pop("weight")):
            raise InputError("there is nothing to evaluate: no step has a weight above 0")
        return {name: total / weight for name, total in sums.items()}

    def _examples(
        self,
        x: Data | None,
        y: Data | None,
        input_fn: InputFunction | None,
        steps: int | None,
        needs_targets: bool,
        is_training: bool = False,
    ) -> Iterator[Examples]:
        if (x is None) == (input_fn is None) or (y is not None and x is None):
            raise ArgumentError("give either x (and y) or input_fn")
        pairs = iter([(x, y)]) if input_fn is None else feeding.pairs_from(input_fn, steps)
        if (first := next(pairs, None)) is None:
            raise InputError("input_fn gave no data")
        is_new = is_training and self._run.model is None
        for number, (features, targets) in enumerate(chain([first], pairs)):
            if needs_targets and targets is None:
                raise ArgumentError("the targets are missing")
            targets = targets if needs_targets else None
            yield Examples(
                features,
                targets,
                self._keys,
                (self._inputs, self._column),
                self._blueprint.multi_value,
                is_training=is_training,
                first=is_new and number == 0,
            )


def _in_order(sets: Iterable[Examples], batch_size: int | None, model: Model) -> Iterator[Batch]:
    size = _batch_size(batch_size, _EVALUATION_ROWS)
    for examples in sets:
        yield from feeding.in_order(examples, size, model.params.dtype)


def _pair(data: tuple[Data, Data]) -> tuple[Data, Data]:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ArgumentError("validation_data must be a pair of features and targets")
    return data


def _batch_size(given: int | None, default: int) -> int:
    return default if given is None else check_integer("batch_size", given)


def _check_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise ArgumentError(f"{name} must be an instance of {kind.__name__}, not {value!r}")
