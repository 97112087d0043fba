"""The settings that are tried, and the total that each of them gives a path."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from seqlm.core.errors import ArgumentError
from seqlm.lattice.options import DecodingOptions

Axes = Mapping[str, Sequence[float | None]]
DEFAULT_AXES: Axes = {
    "lm_scale": (1, 2, 4, 6, 8, 10, 12, 15, 20, 30),
    "nnlm_weight": (0, 0.25, 0.5, 0.75, 1),
    "wi_penalty": (-20, -10, -5, -2, 0, 2, 5, 10),
    "unk_penalty": (-30, -20, -15, -10, -5, None),
}
MAX_SETTINGS = 100_000
_TYPICAL = {"lm_scale": 10, "nnlm_weight": 0.5, "wi_penalty": 0, "unk_penalty": -15}

# A path's features, which no setting changes. KNOWN is the model's score of the words that it
# knows, and AS_UNK its score of the others, of which there are UNKNOWN.
ACOUSTIC, OLD_LM, KNOWN, AS_UNK, UNKNOWN, LENGTH = FEATURES = range(6)
_IMPOSSIBLE = -1e30  # unlike minus infinity, it can be multiplied by zero


def finite(scores: np.ndarray) -> np.ndarray:
    return np.fmax(scores, _IMPOSSIBLE)


class Grid:
    """Every combination of the axes' values. A setting is an index into them, in C order."""

    def __init__(self, axes: Axes, options: DecodingOptions) -> None:
        self.axes, self._options = {name: _ordered(axes[name]) for name in DEFAULT_AXES}, options
        self.shape = tuple(map(len, self.axes.values()))
        self.size = _size(self.axes)
        if not 0 < self.size <= MAX_SETTINGS:
            raise ArgumentError(f"there must be 1 to {MAX_SETTINGS} settings, not {self.size}")
        for name, values in self.axes.items():
            if None in values and name != "unk_penalty":
                raise ArgumentError(f"the values of {name} must be numbers")
            for value in values:
                _with(options, {name: value})  # which checks it
        columns = np.meshgrid(*(np.array(v, float) for v in self.axes.values()), indexing="ij")
        self._scale, self._weight, self._insertion, penalty = (c.ravel() for c in columns)
        # What each feature adds to the model's score and to the total: (features, settings).
        self._model = np.zeros((len(FEATURES), self.size))
        self._model[KNOWN], self._model[AS_UNK] = 1, np.isnan(penalty)
        self._model[UNKNOWN] = finite(np.where(np.isnan(penalty), 0, penalty))
        self.coefficients = self._model * self._scale * self._weight
        self.coefficients[ACOUSTIC], self.coefficients[LENGTH] = 1, self._insertion
        self.coefficients[OLD_LM] = self._scale * (1 - self._weight)

    def winners(
        self, features: np.ndarray, settings: list[int] | slice = slice(None)
    ) -> np.ndarray:
        """For each setting, the best of some whole paths, each of which is a row of features."""
        if not self._options.linear_interpolation:
            return (features @ self.coefficients[:, settings]).argmax(0)
        weight = self._weight[settings]
        with np.errstate(divide="ignore"):
            new = np.log(weight) + features @ self._model[:, settings]
            mixed = np.logaddexp(new, np.log1p(-weight) + features[:, [OLD_LM]])
        rest = features[:, [ACOUSTIC]] + features[:, [LENGTH]] * self._insertion[settings]
        return (rest + self._scale[settings] * mixed).argmax(0)

    def options(self, setting: int) -> DecodingOptions:
        places = zip(self.axes.items(), np.unravel_index(setting, self.shape), strict=True)
        return _with(self._options, {name: values[place] for (name, values), place in places})

    def widened(self, edges: Mapping[str, float]) -> "Grid":
        """With two more values past each of these ends: by halves below a scale, else doubled."""
        axes = dict(self.axes)
        for name, value in edges.items():
            factor = 0.5 if name == "lm_scale" and value == axes[name][0] else 2
            axes[name] = (*axes[name], value * factor, value * factor**2)
        return Grid(axes, self._options) if _size(axes) <= MAX_SETTINGS else self

    def typical(self) -> int:
        """The setting that is most like those that usually work, with no penalty if it may."""
        places = [
            np.nan_to_num(abs(np.array(values, float) - _TYPICAL[name]), nan=-1).argmin()
            for name, values in self.axes.items()
        ]
        return int(np.ravel_multi_index(places, self.shape))

    def best(self, errors: np.ndarray) -> int:
        """Of the settings with the fewest errors, the one whose neighbours have the fewest.

        A penalty for unknown words must do better than their share of `<unk>`.
        """
        smoothed = errors.reshape(self.shape)
        for axis, count in enumerate(self.shape):
            places = np.arange(count)
            around = [smoothed.take(places + step, axis, mode="clip") for step in (-1, 0, 1)]
            smoothed = np.sum(around, axis=0)
        distances = abs(np.indices(self.shape).T - np.unravel_index(self.typical(), self.shape)).T
        has_penalty = self._model[AS_UNK] == 0
        keys = distances.sum(0).ravel(), np.ravel(smoothed), has_penalty, errors
        return int(np.lexsort(keys)[0])


def _size(axes: Axes) -> int:
    return math.prod(map(len, axes.values()))


def _ordered(values: Sequence[float | None]) -> tuple[float | None, ...]:
    """No penalty goes last, beside the mildest one."""
    return tuple(sorted(set(values), key=lambda value: math.inf if value is None else value))


def _with(options: DecodingOptions, values: Mapping[str, Any]) -> DecodingOptions:
    return replace(options, **values)
