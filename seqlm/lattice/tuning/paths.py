"""The best path through a graph of scores, under many settings at once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

Words = tuple[str, ...]

_CELLS_AT_ONCE = 1 << 23


class Candidates(NamedTuple):
    """An utterance's hypotheses, each with a row of features."""

    words: list[Words]
    features: np.ndarray


class Utterance(NamedTuple):
    id: str
    first_pass: Words | None  # None if the recognizer's LM scale is not known
    unscored: Candidates  # for the settings without the model
    rescored: Candidates
    oracle: int  # the fewest errors of any hypothesis


class ScoreGraph:
    """Steps that lead forward from node 0 to the last node, each with a word and with features.

    Most nodes are reached by one step alone. The search skips those, and takes whole stretches
    from one junction to the next.
    """

    def __init__(
        self, starts: np.ndarray, ends: np.ndarray, words: np.ndarray, features: np.ndarray
    ) -> None:
        is_junction = np.bincount(ends) != 1
        is_junction[-1] = True
        step_into = np.zeros(len(is_junction), int)
        step_into[ends] = np.arange(len(ends))
        origins, sums = starts.copy(), features.copy()
        while (short := np.flatnonzero(~is_junction[origins])).size:  # each round doubles them
            before = step_into[origins[short]]
            sums[short] += sums[before]
            origins[short] = origins[before]
        last_steps = np.flatnonzero(is_junction[ends])
        last_steps = last_steps[np.argsort(ends[last_steps], kind="stable")]
        junctions = is_junction.cumsum() - 1
        self._origins, self._sums = junctions[origins[last_steps]], sums[last_steps]
        self._bounds = np.bincount(junctions[ends[last_steps]]).cumsum().tolist()
        self._last_steps, self._words = last_steps, words
        self._step_before = np.where(is_junction[starts], -1, step_into[starts])

    def best_paths(self, coefficients: np.ndarray) -> Candidates:
        """Each path that is the best for some column of `coefficients`, once."""
        width = max(_CELLS_AT_ONCE // len(self._sums), 32)
        paths: dict[tuple[int, ...], None] = {}
        for first in range(0, coefficients.shape[1], width):
            paths |= dict.fromkeys(self._search(coefficients[:, first : first + width]))
        features = np.array([self._sums[list(path)].sum(0) for path in paths])
        return Candidates([self._spelling(path) for path in paths], features)

    def _search(self, coefficients: np.ndarray) -> list[tuple[int, ...]]:
        """Viterbi's algorithm. A path is its stretches, from the last to the first."""
        totals = self._sums @ coefficients
        best = np.zeros((len(self._bounds), coefficients.shape[1]))
        for junction, (first, end) in enumerate(pairwise(self._bounds), 1):
            totals[first:end] += best[self._origins[first:end]]
            totals[first:end].max(0, out=best[junction])
        return self._trace_back(totals)

    def _trace_back(self, totals: np.ndarray) -> list[tuple[int, ...]]:
        settings = np.arange(totals.shape[1])
        junctions, rows = np.full(len(settings), len(self._bounds) - 1), []
        while junctions.any():
            stretches = np.full(len(settings), -1)
            for junction in set(junctions.tolist()) - {0}:
                here = settings[junctions == junction]
                first, end = self._bounds[junction - 1 : junction + 1]
                stretches[here] = first + totals[first:end, here].argmax(0)
            junctions = np.where(stretches < 0, 0, self._origins[stretches])
            rows.append(stretches)
        paths = {path.tobytes(): path for path in np.array(rows).T.copy()}
        return [tuple(path[path >= 0].tolist()) for path in paths.values()]

    def _spelling(self, path: tuple[int, ...]) -> Words:
        words = []
        for step in self._last_steps[list(path)]:
            while step >= 0:
                words.append(self._words[step])
                step = self._step_before[step]
        return tuple(filter(None, reversed(words)))
