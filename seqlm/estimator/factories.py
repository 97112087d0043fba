"""The four ready-made estimators, with the arguments of TensorFlow's in their order."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from seqlm import nn, optim
from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_integer, choose
from seqlm.core.errors import ArgumentError, SeqlmWarning
from seqlm.engine.parameters import Parameters
from seqlm.estimator.columns import TargetColumn, multi_class_target, regression_target
from seqlm.estimator.config import RunConfig
from seqlm.estimator.estimator import DynamicRNNEstimator

_CELLS = {"basic_rnn": nn.RNNCell, "lstm": nn.LSTMCell, "gru": nn.GRUCell}
_OPTIMIZERS = {
    "SGD": optim.SGD,
    "Momentum": optim.SGD,
    "Adagrad": optim.Adagrad,
    "Adadelta": optim.Adadelta,
    "RMSProp": optim.RMSprop,
    "Adam": optim.Adam,
}


def _estimator(
    prediction_type: str,
    column: TargetColumn,
    num_units: int,
    cell_type: str | type[nn.Cell] = "basic_rnn",
    cell_dtype: Any = None,
    num_rnn_layers: int = 1,
    optimizer_type: str | type[optim.Optimizer] = "SGD",
    learning_rate: Any = 0.1,
    momentum: float | None = None,
    gradient_clipping_norm: float | None = 10.0,
    model_dir: StrPath | None = None,
    config: RunConfig | None = None,
    **options: Any,
) -> DynamicRNNEstimator:
    options = {"dtype": cell_dtype, **options, "prediction_type": prediction_type}
    cell = _cell_maker(cell_type, num_units, num_rnn_layers)
    optimizer = _optimizer(optimizer_type, learning_rate, momentum)
    return DynamicRNNEstimator(
        cell, column, optimizer, model_dir, config, gradient_clipping_norm, **options
    )


def multi_value_rnn_regressor(num_units: int, *args: Any, **options: Any) -> DynamicRNNEstimator:
    """Predicts a number at every step.

    The further arguments are `cell_type="basic_rnn"`, `cell_dtype`, `num_rnn_layers=1`,
    `optimizer_type="SGD"`, `learning_rate=0.1`, `momentum`, `gradient_clipping_norm=10.0`,
    `model_dir`, `config`, and by name `weight_column_name` and those of `DynamicRNNEstimator`.
    """
    column = regression_target(weight_column_name=options.pop("weight_column_name", None))
    return _estimator("multi_value", column, num_units, *args, **options)


def single_value_rnn_regressor(num_units: int, *args: Any, **options: Any) -> DynamicRNNEstimator:
    """Predicts a number for each sequence. It has `multi_value_rnn_regressor`'s arguments."""
    column = regression_target(weight_column_name=options.pop("weight_column_name", None))
    return _estimator("single_value", column, num_units, *args, **options)


def multi_value_rnn_classifier(
    num_classes: int, num_units: int, *args: Any, **options: Any
) -> DynamicRNNEstimator:
    """Predicts a class at every step. The rest of the arguments are the regressors'."""
    column = multi_class_target(num_classes, None, options.pop("weight_column_name", None))
    return _estimator("multi_value", column, num_units, *args, **options)


def single_value_rnn_classifier(
    num_classes: int, num_units: int, *args: Any, **options: Any
) -> DynamicRNNEstimator:
    """Predicts a class for each sequence. The rest of the arguments are the regressors'."""
    column = multi_class_target(num_classes, None, options.pop("weight_column_name", None))
    return _estimator("single_value", column, num_units, *args, **options)


def _cell_maker(cell_type: Any, units: int, layers: int) -> Callable[[Parameters, int], nn.Cell]:
    kind = _class_of("cell_type", cell_type, nn.Cell, _CELLS)
    units, layers = check_integer("num_units", units), check_integer("num_rnn_layers", layers)
    return partial(_stack, kind, units, layers)


def _stack(kind: Any, units: int, layers: int, params: Parameters, input_size: int) -> nn.Cell:
    cells: list[nn.Cell] = []
    for number in range(1, layers + 1):
        size = cells[-1].output_size if cells else input_size
        cells.append(kind(params, f"layers/rnn_{number}", size, units))
    return nn.StackedCell(cells) if layers > 1 else cells[0]


def _optimizer(optimizer_type: Any, learning_rate: Any, momentum: float | None) -> optim.Optimizer:
    rule = _class_of("optimizer_type", optimizer_type, optim.Optimizer, _OPTIMIZERS)
    optimizer = rule(learning_rate)
    if momentum is None and str(optimizer_type).lower() == "momentum":
        momentum = 0.9
    if momentum is not None and hasattr(optimizer, "momentum"):
        optimizer.momentum = momentum
    elif momentum is not None:
        warnings.warn(f"{optimizer.name} has no use for momentum", SeqlmWarning, stacklevel=4)
    return optimizer


def _class_of(name: str, given: Any, base: type, known: dict[str, Any]) -> Any:
    if not isinstance(given, type):
        return choose(
            name, next((k for k in known if k.lower() == str(given).lower()), given), known
        )
    if not issubclass(given, base):
        raise ArgumentError(
            f"{name} must be a name or a subclass of {base.__name__}, not {given!r}"
        )
    return given
