"""The four ready-made estimators, with the arguments of TensorFlow's in their order."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypedDict

from numpy.typing import DTypeLike
from typing_extensions import Unpack

from seqlm import nn, optim
from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_integer, choose
from seqlm.core.errors import ArgumentError
from seqlm.core.signatures import passes_on
from seqlm.engine.parameters import Parameters
from seqlm.estimator.columns import Classes, multi_class_target, regression_target
from seqlm.estimator.config import RunConfig
from seqlm.estimator.estimator import DynamicRNNEstimator
from seqlm.optim.hyperparameters import Value

_CELLS = {"basic_rnn": nn.RNNCell, "lstm": nn.LSTMCell, "gru": nn.GRUCell}
_OPTIMIZERS = {
    "SGD": optim.SGD,
    "Momentum": optim.SGD,
    "Adagrad": optim.Adagrad,
    "Adadelta": optim.Adadelta,
    "RMSProp": optim.RMSprop,
    **{rule.__name__: rule for rule in (optim.Adam, optim.AdamW, optim.Adamax, optim.Nadam)},
}


class _Keywords(TypedDict, total=False):
    """The arguments of `_estimator`, for mypy and editors."""

    cell_type: str | type[nn.Cell]
    cell_dtype: DTypeLike | None
    num_rnn_layers: int
    optimizer_type: str | type[optim.Optimizer]
    learning_rate: Value
    momentum: float | None
    gradient_clipping_norm: float | None
    model_dir: StrPath | None
    config: RunConfig | None
    weight_column_name: str | None
    inputs_key: str
    sequence_length_key: str
    initial_state_key: str
    dtype: DTypeLike | None
    parallel_iterations: int | None
    swap_memory: bool
    name: str | None
    vocabulary_size: int | None
    embedding_size: int | None
    integer_inputs: str | None
    epochs: int | None
    batch_size: int | None
    validation_fraction: float | None
    patience: int | None


def _estimator(
    prediction_type: str,
    num_classes: Classes | None,
    /,
    num_units: int,
    cell_type: str | type[nn.Cell] = "basic_rnn",
    cell_dtype: DTypeLike | None = None,
    num_rnn_layers: int = 1,
    optimizer_type: str | type[optim.Optimizer] = "SGD",
    learning_rate: Value = 0.1,
    momentum: float | None = None,
    gradient_clipping_norm: float | None = 10.0,
    model_dir: StrPath | None = None,
    config: RunConfig | None = None,
    *,
    weight_column_name: str | None = None,
    inputs_key: str = "inputs",
    sequence_length_key: str = "sequence_length",
    initial_state_key: str = "initial_state",
    dtype: DTypeLike | None = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    name: str | None = None,
    vocabulary_size: int | None = None,
    embedding_size: int | None = None,
    integer_inputs: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    validation_fraction: float | None = None,
    patience: int | None = None,
) -> DynamicRNNEstimator:
    arguments = dict(locals())
    del arguments["prediction_type"]
    column = regression_target(weight_column_name=weight_column_name)
    if num_classes is not None:
        column = multi_class_target(num_classes, weight_column_name=weight_column_name)
    keys = inputs_key, sequence_length_key, initial_state_key
    cell = _cell_maker(cell_type, num_units, num_rnn_layers)
    optimizer = _optimizer(optimizer_type, learning_rate, momentum)
    made = DynamicRNNEstimator(
        cell,
        column,
        optimizer,
        model_dir,
        config,
        gradient_clipping_norm,
        *keys,
        cell_dtype if dtype is None else dtype,
        parallel_iterations,
        swap_memory,
        name,
        prediction_type=prediction_type,
        vocabulary_size=vocabulary_size,
        embedding_size=embedding_size,
        integer_inputs=integer_inputs,
        epochs=epochs,
        batch_size=batch_size,
        validation_fraction=validation_fraction,
        patience=patience,
    )
    made._recipe = partial(_by_keywords, prediction_type), arguments
    return made


def _by_keywords(kind: str, num_classes: Classes | None, **options: Any) -> DynamicRNNEstimator:
    return _estimator(kind, num_classes, **options)


@passes_on(_estimator)
def multi_value_rnn_regressor(
    num_units: int, *args: Any, **options: Unpack[_Keywords]
) -> DynamicRNNEstimator:
    """An estimator that predicts a number at every step. The first data sets its input size.

    Args:
        num_units: of each layer.
        cell_type: "basic_rnn", "lstm", "gru", or a class with `nn.LSTMCell`'s first four arguments.
        cell_dtype: float32 by default, or float64. `dtype` is another name for it.
        num_rnn_layers: how many cells are stacked.
        optimizer_type: "Momentum", or a class of `seqlm.optim` or its name.
        learning_rate: a number or a schedule.
        momentum: of SGD and RMSprop. For "Momentum" it is 0.9 by default.
        weight_column_name: the feature that has the examples' weights.

    `DynamicRNNEstimator` describes the other arguments.
    """
    return _estimator("multi_value", None, num_units, *args, **options)


@passes_on(_estimator)
def single_value_rnn_regressor(
    num_units: int, *args: Any, **options: Unpack[_Keywords]
) -> DynamicRNNEstimator:
    """An estimator that predicts a number for each sequence. See `multi_value_rnn_regressor`."""
    return _estimator("single_value", None, num_units, *args, **options)


@passes_on(_estimator)
def multi_value_rnn_classifier(
    num_classes: Classes, num_units: int, *args: Any, **options: Unpack[_Keywords]
) -> DynamicRNNEstimator:
    """An estimator that predicts a class at every step. See `multi_value_rnn_regressor`."""
    return _estimator("multi_value", num_classes, num_units, *args, **options)


@passes_on(_estimator)
def single_value_rnn_classifier(
    num_classes: Classes, num_units: int, *args: Any, **options: Unpack[_Keywords]
) -> DynamicRNNEstimator:
    """An estimator that predicts a class for each sequence. See `multi_value_rnn_regressor`.

    >>> model = single_value_rnn_classifier(2, num_units=4).fit([[0, 0], [1, 1, 1]], [0, 1])
    >>> model.predict_proba([[1, 1]]).shape
    (1, 2)
    """
    return _estimator("single_value", num_classes, num_units, *args, **options)


def _cell_maker(
    cell_type: str | type, units: int, layers: int
) -> Callable[[Parameters, int], nn.Cell]:
    kind = _class_of("cell_type", cell_type, nn.Cell, _CELLS)
    units, layers = check_integer("num_units", units), check_integer("num_rnn_layers", layers)
    return partial(_stack, kind, units, layers)


def _stack(kind: Any, units: int, layers: int, params: Parameters, input_size: int) -> nn.Cell:
    cells: list[nn.Cell] = []
    for number in range(1, layers + 1):
        size = cells[-1].output_size if cells else input_size
        cells.append(kind(params, f"layers/rnn_{number}", size, units))
    return nn.StackedCell(cells) if layers > 1 else cells[0]


def _optimizer(
    optimizer_type: str | type, learning_rate: Value, momentum: float | None
) -> optim.Optimizer:
    rule = _class_of("optimizer_type", optimizer_type, optim.Optimizer, _OPTIMIZERS)
    optimizer = rule(learning_rate)
    if momentum is None and str(optimizer_type).lower() == "momentum":
        momentum = 0.9
    if momentum is not None and hasattr(optimizer, "momentum"):
        optimizer.momentum = momentum
    elif momentum is not None:
        raise ArgumentError(f"{optimizer.name} has no momentum; leave momentum= out")
    return optimizer


def _class_of(name: str, given: str | type, base: type, known: dict[str, Any]) -> Any:
    if not isinstance(given, type):
        return choose(
            name, next((k for k in known if k.lower() == str(given).lower()), given), known
        )
    if not issubclass(given, base):
        raise ArgumentError(
            f"{name} must be a name or a subclass of {base.__name__}, not {given!r}"
        )
    return given
