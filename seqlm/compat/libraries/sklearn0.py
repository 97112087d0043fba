"""scikit-learn before 0.20, whose splits were told the data's size and then iterated over."""

from importlib import import_module
from typing import Any

import numpy as np

_SELECTION = "sklearn.model_selection"


class _Splits(list[tuple[np.ndarray, np.ndarray]]):
    """`n` is a number of samples, or their labels for a stratified split."""

    def __init__(self, n: Any, count: int, **options: Any) -> None:
        splitter = getattr(import_module(_SELECTION), type(self).__name__)(count, **options)
        labels = np.asarray(n) if np.ndim(n) else np.zeros(n)
        super().__init__(splitter.split(labels, labels))


class KFold(_Splits):
    def __init__(
        self, n: Any, n_folds: int = 3, shuffle: bool = False, random_state: Any = None
    ) -> None:
        super().__init__(
            n, n_folds, shuffle=shuffle, random_state=random_state if shuffle else None
        )


class ShuffleSplit(_Splits):
    def __init__(
        self, n: Any, n_iter: int = 10, test_size: float | None = 0.1, **options: Any
    ) -> None:
        super().__init__(n, n_iter, test_size=test_size, **options)


class StratifiedKFold(KFold):
    def __init__(self, y: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(y, *arguments, **options)


class StratifiedShuffleSplit(ShuffleSplit):
    def __init__(self, y: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(y, *arguments, **options)


def cross_validation() -> dict[str, object]:
    selection = import_module(_SELECTION)
    functions = selection.cross_val_predict, selection.cross_val_score, selection.train_test_split
    splits = KFold, ShuffleSplit, StratifiedKFold, StratifiedShuffleSplit
    return {value.__name__: value for value in (*functions, *splits)}
