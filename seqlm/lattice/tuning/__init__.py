"""Search the weights of rescoring for the lowest word error rate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqlm.core.errors import ArgumentError
from seqlm.core.messages import flag, warn
from seqlm.lattice.accuracy import ErrorCounter, WordErrors
from seqlm.lattice.graph import Lattice
from seqlm.lattice.nbest import NBestLists
from seqlm.lattice.options import DecodingOptions
from seqlm.lattice.survey import Survey
from seqlm.lattice.tuning.grid import DEFAULT_AXES, Axes, Grid
from seqlm.lattice.tuning.lattices import Lattices
from seqlm.lattice.tuning.lists import Lists
from seqlm.lattice.tuning.paths import Candidates, Utterance
from seqlm.lattice.words import WordRules
from seqlm.scoring.words import Model, prepared

_RESAMPLINGS = 2000
_WIDENINGS = 4


@dataclass(frozen=True, eq=False)
class Tuning:
    """What `tune` found. A rate is errors per reference word.

    Attributes:
        options: The given options, with the best weights.
        errors: Those of decoding or reranking with `options`.
        interval: The rate lies in this with 95% confidence, by resampling the utterances.
        first_pass: The errors of the lattices under their own weights, or of each list's first.
            A lattice that has no LM scale takes the weights of `baseline`.
        baseline: The rate without the model, at the best scale and insertion penalty for that.
        gain_interval: The same confidence interval, for `baseline` less the tuned rate.
        oracle: The rate if the hypothesis with the fewest errors were always chosen.
        axes: The values tried of `lm_scale`, `nnlm_weight`, `wi_penalty` and `unk_penalty`.
        rates: The rate of each setting, with one axis for each of those. For lattices, it goes by
            the paths that one search kept.
    """

    options: DecodingOptions
    errors: WordErrors
    interval: tuple[float, float]
    first_pass: WordErrors
    baseline: float
    gain_interval: tuple[float, float]
    oracle: float
    axes: Axes
    rates: np.ndarray


def tune(
    model: Model,
    hypotheses: Iterable[Lattice] | NBestLists,
    references: Mapping[str, Sequence[str]],
    options: DecodingOptions | None = None,
    *,
    lm_scale: Sequence[float] | None = None,
    nnlm_weight: Sequence[float] | None = None,
    wi_penalty: Sequence[float] | None = None,
    unk_penalty: Sequence[float | None] | None = None,
    partial: bool = False,
) -> Tuning:
    """Try every combination of four weights, and give a `Tuning` with the best.

    Args:
        model: What `seqlm.load` gives, or a `Network`.
        hypotheses: Lattices with ids, as from `read_lattices`, or n-best lists.
        references: From `read_references`. An utterance without one is left out, with a warning.
        options: All but the four weights, such as the pruning.
        lm_scale, nnlm_weight, wi_penalty, unk_penalty: The values to try, in place of a wide range.
            An `unk_penalty` of None is a rare word's share of `<unk>`.
        partial: Leave out the references that have no hypothesis, rather than count them as errors.
    """
    model, options = prepared(model), options or DecodingOptions()
    counter = ErrorCounter(references, WordRules(model, options), partial=partial)
    source = (
        Lists(model, hypotheses, counter)
        if isinstance(hypotheses, dict)
        else Lattices(model, hypotheses, counter)
    )
    missing = counter.missing()
    values = zip(DEFAULT_AXES, (lm_scale, nnlm_weight, wi_penalty, unk_penalty), strict=True)
    given = {name: v for name, v in values if v is not None}
    trial = _try(source, _grid(model, source, given, options), counter)
    for _ in range(_WIDENINGS):
        if not (edges := {n: v for n, v in trial.edges().items() if n not in given}):
            break
        trial = _try(source, trial.grid.widened(edges), counter)
    for name, value in trial.edges().items():
        warn(f"the best {flag(name)}, {value:g}, ends its range; try a wider one")

    grid, unscored, utterances, totals, baselines = trial
    best, plain = grid.best(totals), int(baselines.sum(0).argmin())
    first_pass = sum(missing, WordErrors())
    for each in utterances:
        first = each.first_pass
        if first is None:
            first = each.unscored.words[unscored.winners(each.unscored.features, [plain])[0]]
        first_pass += counter.compare(each.id, first)
    if not (words := first_pass.words):
        raise ArgumentError("the references have no words")
    ids = [each.id for each in utterances]
    tuned = [*map(counter.compare, ids, source.choices(grid, best)), *missing]
    errors, lengths = np.array([(each.errors, each.words) for each in tuned]).T
    deleted = errors[len(ids) :]
    baseline = np.concatenate([baselines[:, plain], deleted])
    return Tuning(
        options=grid.options(best),
        errors=sum(tuned, WordErrors()),
        interval=_interval(errors, lengths),
        first_pass=first_pass,
        baseline=float(baseline.sum() / words),
        gain_interval=_interval(baseline - errors, lengths),
        oracle=float((sum(each.oracle for each in utterances) + deleted.sum()) / words),
        axes=grid.axes,
        rates=(totals.reshape(grid.shape) + deleted.sum()) / words,
    )


class _Trial(NamedTuple):
    """The errors of every setting of a grid, and of those without the model."""

    grid: Grid
    unscored: Grid
    utterances: list[Utterance]
    totals: np.ndarray  # (settings,)
    baselines: np.ndarray  # (utterances, settings without the model)

    def edges(self) -> dict[str, float]:
        """The best values that end their ranges, where the errors still fall."""
        grid, found = self.grid, {}
        best, totals = grid.best(self.totals), self.totals.reshape(grid.shape)
        for axis, (name, values) in enumerate(grid.axes.items()):
            place = int(np.unravel_index(best, grid.shape)[axis])
            inner, value = {0: 1, len(values) - 1: len(values) - 2}.get(place), values[place]
            is_limit = name == "nnlm_weight" and value in (0, 1)
            if len(values) < 3 or inner is None or value is None or is_limit:
                continue
            if totals.take(inner, axis).min() > totals.min():
                found[name] = value
        return found


def _try(source: Lattices | Lists, grid: Grid, counter: ErrorCounter) -> _Trial:
    unscored = Grid({**grid.axes, "nnlm_weight": [0], "unk_penalty": [None]}, DecodingOptions())

    def errors_of(utterance_id: str, candidates: Candidates, settings: Grid) -> np.ndarray:
        winners, places = np.unique(settings.winners(candidates.features), return_inverse=True)
        return counter.count(utterance_id, [candidates.words[row] for row in winners])[places]

    utterances = list(source.utterances(grid, unscored))
    totals = np.zeros(grid.size, int)
    for each in utterances:
        totals += errors_of(each.id, each.rescored, grid)
    baselines = np.array([errors_of(each.id, each.unscored, unscored) for each in utterances])
    return _Trial(grid, unscored, utterances, totals, baselines)


def _grid(model: Model, source: Lattices | Lists, given: Axes, options: DecodingOptions) -> Grid:
    """By default, a weight that can have no effect is not searched."""
    axes = {**DEFAULT_AXES, **({} if source.has_old_lm else {"nnlm_weight": [1]}), **given}
    grid = Grid(axes, options)
    survey = Survey(WordRules(model, grid.options(grid.typical())))
    source.show(survey)
    survey.report()
    if options.unk_from_lattice and "unk_penalty" in given:
        warn("--unk-penalty has no effect with --unk-from-lattice")
    if options.unk_from_lattice or not (survey.unknown or "unk_penalty" in given):
        return Grid({**axes, "unk_penalty": [None]}, options)
    return grid


def _interval(errors: np.ndarray, lengths: np.ndarray) -> tuple[float, float]:
    random = np.random.default_rng(0)
    draws = (random.integers(len(errors), size=len(errors)) for _ in range(_RESAMPLINGS))
    rates = [errors[draw].sum() / max(lengths[draw].sum(), 1) for draw in draws]
    low, high = np.quantile(rates, [0.025, 0.975]).tolist()
    return low, high
