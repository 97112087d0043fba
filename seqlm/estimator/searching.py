"""scikit-learn's conventions, by which its searches copy and vary an estimator."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from typing_extensions import Self

from seqlm import nn, optim
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import guess


class Searchable:
    """`_recipe` is what made the estimator, a class or a factory, and its arguments."""

    _recipe: tuple[Callable[..., Any], dict[str, Any]]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments that the estimator was made with, by the constructor or by a factory.

        With `deep`, an optimizer's numbers are there too, as in `optimizer__learning_rate`.
        """
        arguments = dict(self._recipe[1])
        if deep and isinstance(optimizer := arguments.get("optimizer"), optim.Optimizer):
            arguments |= {f"optimizer__{k}": v for k, v in optimizer.hyperparameters.values.items()}
        return arguments

    def set_params(self, **changes: Any) -> Self:
        """Make the estimator anew with other arguments. It forgets what it has learned."""
        if not changes:
            return self
        arguments = self._arguments_unfitted()
        arguments |= {name: value for name, value in changes.items() if name in arguments}
        numbers = getattr(getattr(arguments.get("optimizer"), "hyperparameters", 0), "values", ())
        known = [*arguments, *(f"optimizer__{name}" for name in numbers)]
        for name in changes.keys() - known:
            raise ArgumentError(f"the estimator has no parameter {name}{guess(name, known)}")
        for name in changes.keys() - arguments.keys():
            setattr(arguments["optimizer"], name.removeprefix("optimizer__"), changes[name])
        vars(self).update(vars(self._recipe[0](**arguments)))
        return self

    def __sklearn_clone__(self) -> Self:
        if self._recipe[1]["model_dir"] is not None:
            raise ArgumentError(
                "the copies of an estimator with a model_dir would all train one checkpoint; "
                "search without it"
            )
        return self._recipe[0](**copy.deepcopy(self._arguments_unfitted()))

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError

    @property
    def _estimator_type(self) -> str | None:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        kind = self._estimator_type
        return utils.Tags(
            estimator_type=kind,
            target_tags=utils.TargetTags(required=True),
            classifier_tags=utils.ClassifierTags() if kind == "classifier" else None,
            regressor_tags=utils.RegressorTags() if kind == "regressor" else None,
            input_tags=utils.InputTags(three_d_array=True),
        )

    def _arguments_unfitted(self) -> dict[str, Any]:
        arguments = dict(self._recipe[1])
        if not self.__sklearn_is_fitted__():
            return arguments
        if isinstance(arguments.get("cell"), nn.Cell):
            raise ArgumentError(
                "the cell has been trained, so the estimator cannot start afresh; "
                "give a function (params, input_size) -> cell in its place"
            )
        if isinstance(optimizer := arguments.get("optimizer"), optim.Optimizer):
            arguments["optimizer"] = type(optimizer).from_config(optimizer.get_config())
        return arguments


class Results(dict[str, Any]):
    """The dict that `predict` gives. scikit-learn's metrics take it for its `predictions`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self["predictions"])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self["predictions"], dtype)
