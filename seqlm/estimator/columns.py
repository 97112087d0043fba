"""Target columns: what the outputs of an estimator mean, and what they cost."""

import reprlib
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, TypeAlias

import aesara.tensor as at
import numpy as np

from seqlm.core.checks import check_integer
from seqlm.core.errors import ArgumentError, InputError
from seqlm.engine.variables import Tensor
from seqlm.estimator.inputs import ids_of
from seqlm.estimator.sequences import as_numbers

Classes: TypeAlias = int | Sequence[str] | Sequence[int] | np.ndarray


class TargetColumn:
    """Made by `regression_target` or `multi_class_target`.

    Targets come under `label_name` if they are a dict. Example weights are the feature named
    `weight_column_name`.
    """

    def __init__(
        self, num_label_columns: int, label_name: str | None, weight_column_name: str | None
    ) -> None:
        self.num_label_columns = num_label_columns
        self.label_name, self.weight_column_name = label_name, weight_column_name

    @property
    def target_size(self) -> int:
        """How many numbers make one target."""
        return 1

    def select(self, targets: Any) -> Any:
        if not isinstance(targets, Mapping):
            return targets
        if self.label_name not in targets:
            raise InputError(
                f"the targets have the keys {list(targets)}, but the target column's "
                f"label_name is {self.label_name!r}"
            )
        return targets[self.label_name]

    def learn(self, targets: np.ndarray) -> None:
        """See the first targets."""

    def encoded(self, targets: np.ndarray) -> np.ndarray:
        """The targets as numbers."""
        return as_numbers("the targets", targets)

    def check(self, targets: np.ndarray) -> None:
        """Refuse values that this column cannot predict."""

    def losses(self, activations: Tensor, targets: Tensor) -> Tensor:
        """From (examples, num_label_columns) and (examples, target_size) to (examples,)."""
        raise NotImplementedError

    def metrics(self, activations: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Values for each example, whose weighted means `evaluate` reports."""
        return {"loss": self.losses(activations, targets)}

    def predictions(self, activations: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def exported(self, activations: Tensor) -> dict[str, Tensor]:
        """The outputs of an exported model, by name."""
        return {"predictions": self.predictions(activations)}


class RegressionColumn(TargetColumn):
    @property
    def target_size(self) -> int:
        return self.num_label_columns

    def losses(self, activations: Tensor, targets: Tensor) -> Tensor:
        return at.square(activations - targets).mean(axis=1)

    def predictions(self, activations: np.ndarray) -> np.ndarray:
        return activations[..., 0] if self.num_label_columns == 1 else activations


class ClassColumn(TargetColumn):
    """Two classes have one logit between them, and more have one each.

    `labels` names the classes, unless they go by their numbers.
    """

    def __init__(
        self, n_classes: Classes, label_name: str | None, weight_column_name: str | None
    ) -> None:
        self.labels: list[Any] | None = None
        if isinstance(n_classes, list | tuple | np.ndarray):
            self.labels = as_numbers("the classes", n_classes, or_text=True).ravel().tolist()
            if len(set(self.labels)) != len(n_classes):
                raise ArgumentError(f"the classes must be distinct labels, not {n_classes!r}")
            n_classes = len(n_classes)
        self.lists_labels = self.labels is not None
        self.n_classes = check_integer("the number of classes", n_classes, 2)
        super().__init__(1 if n_classes == 2 else self.n_classes, label_name, weight_column_name)

    def learn(self, targets: np.ndarray) -> None:
        if self.lists_labels:
            return
        self.labels = np.unique(targets).tolist() if targets.dtype.kind == "U" else None
        if self.labels is not None and len(self.labels) != self.n_classes:
            raise InputError(
                f"the targets: expected {self.n_classes} labels, found {len(self.labels)}: "
                f"{reprlib.repr(self.labels)}; a list of all the labels can replace their number"
            )

    def encoded(self, targets: np.ndarray) -> np.ndarray:
        if self.labels is None:
            return super().encoded(targets)
        ids = ids_of(targets, self.labels, unknown=-1)
        for wrong in targets[ids < 0][:1].tolist():
            raise InputError(f"the targets: {wrong!r} is not among {reprlib.repr(self.labels)}")
        return ids

    def check(self, targets: np.ndarray) -> None:
        wrong = targets[(targets < 0) | (targets >= self.n_classes) | (targets % 1 != 0)]
        if wrong.size:
            raise InputError(
                f"the targets: expected classes from 0 to {self.n_classes - 1}, found {wrong[0]:g}"
            )

    def losses(self, activations: Tensor, targets: Tensor) -> Tensor:
        logprobs = at.special.log_softmax(self._logits(activations, at), axis=-1)
        return -(logprobs * at.eq(targets, np.arange(self.n_classes))).sum(axis=1)

    def metrics(self, activations: Tensor, targets: Tensor) -> dict[str, Tensor]:
        correct = at.eq(self._logits(activations, at).argmax(axis=1), targets[:, 0])
        return super().metrics(activations, targets) | {"accuracy": correct}

    def predictions(self, activations: np.ndarray) -> np.ndarray:
        ids = self._logits(activations, np).argmax(axis=-1)
        return ids if self.labels is None else np.array(self.labels)[ids]

    def exported(self, activations: Tensor) -> dict[str, Tensor]:
        logits = self._logits(activations, at)
        probabilities = at.special.softmax(logits, axis=-1)
        return {"predictions": logits.argmax(axis=-1), "probabilities": probabilities}

    def probabilities(self, activations: np.ndarray) -> np.ndarray:
        logits = self._logits(activations, np)
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def _logits(self, activations: Any, xp: ModuleType) -> Any:
        if self.n_classes > 2:
            return activations
        return xp.concatenate([xp.zeros_like(activations), activations], axis=activations.ndim - 1)


def regression_target(
    label_name: str | None = None,
    weight_column_name: str | None = None,
    label_dimension: int = 1,
    *,
    target_dimension: int | None = None,
) -> TargetColumn:
    """Real targets, with mean squared error.

    Args:
        label_name: the key of the targets, if they come in a dict.
        weight_column_name: the feature that weighs each sequence or each step.
        label_dimension: the numbers in one target. `target_dimension` is its earlier name.
    """
    size = label_dimension if target_dimension is None else target_dimension
    return RegressionColumn(check_integer("label_dimension", size), label_name, weight_column_name)


def multi_class_target(
    n_classes: Classes, label_name: str | None = None, weight_column_name: str | None = None
) -> TargetColumn:
    """Targets from 0 to `n_classes - 1`, with cross-entropy. Two classes make it binary.

    The targets may be strings, if the first data has all the labels; they are then sorted.
    Otherwise give the list of the labels as `n_classes`.

    The two names are as for `regression_target`.
    """
    return ClassColumn(n_classes, label_name, weight_column_name)
