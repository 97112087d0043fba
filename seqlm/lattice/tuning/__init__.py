"""Search the weights of rescoring for the lowest word error rate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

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
from seqlm.lattice.tuning.paths import Candidates
from seqlm.lattice.unknown import WordRules
from seqlm.scoring.words import Model, prepared

_RESAMPLINGS = 2000


@dataclass(frozen=True, eq=False)
class Tuning:
    """What `tune` found. A rate is errors per reference word.

    Attributes:
        options: The given options, with the best weights.
        errors: Those of decoding or reranking with `options`.
        interval: The rate lies in this with 95% confidence, by resampling the utterances.
        first_pass: The errors of the lattices under their own weights, or of each list's first.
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
) -> Tuning:
    """Try every combination of four weights, and give a `Tuning` with the best.

    Args:
        model: What `seqlm.load` gives, or a `Network`.
        hypotheses: Lattices with ids, as from `read_lattices`, or n-best lists.
        references: From `read_references`. An utterance without one is left out, with a warning.
        options: All but the four weights, such as the pruning.
        lm_scale, nnlm_weight, wi_penalty, unk_penalty: The values to try, in place of a wide range.
            An `unk_penalty` of None is the model's own score of `<unk>`.
    """
    model, options = prepared(model), options or DecodingOptions()
    counter = ErrorCounter(references, options)
    source = (
        Lists(model, hypotheses, counter)
        if isinstance(hypotheses, dict)
        else Lattices(model, hypotheses, counter)
    )
    given = zip(DEFAULT_AXES, (lm_scale, nnlm_weight, wi_penalty, unk_penalty), strict=True)
    grid = _grid(model, source, {name: v for name, v in given if v is not None}, options)
    unscored = Grid({**grid.axes, "nnlm_weight": [0], "unk_penalty": [None]}, DecodingOptions())

    def errors_of(utterance_id: str, candidates: Candidates, settings: Grid) -> np.ndarray:
        winners, places = np.unique(settings.winners(candidates.features), return_inverse=True)
        return counter.count(utterance_id, [candidates.words[row] for row in winners])[places]

    totals, oracle, first_pass = np.zeros(grid.size, int), 0, WordErrors()
    ids, baselines = [], []
    for utterance in source.utterances(grid, unscored):
        ids.append(utterance.id)
        totals += errors_of(utterance.id, utterance.rescored, grid)
        baselines.append(errors_of(utterance.id, utterance.unscored, unscored))
        first_pass += counter.compare(utterance.id, utterance.first_pass)
        oracle += utterance.oracle
    counter.check()
    if not (words := first_pass.words):
        raise ArgumentError("the references have no words")

    best = grid.best(totals)
    _warn_of_edges(grid, totals, best)
    tuned = list(map(counter.compare, ids, source.choices(grid, best)))
    baseline = np.array(baselines)[:, np.sum(baselines, 0).argmin()]
    errors, lengths = np.array([(each.errors, each.words) for each in tuned]).T
    return Tuning(
        options=grid.options(best),
        errors=sum(tuned, WordErrors()),
        interval=_interval(errors, lengths),
        first_pass=first_pass,
        baseline=float(baseline.sum() / words),
        gain_interval=_interval(baseline - errors, lengths),
        oracle=oracle / words,
        axes=grid.axes,
        rates=totals.reshape(grid.shape) / words,
    )


def _grid(model: Model, source: Lattices | Lists, given: Axes, options: DecodingOptions) -> Grid:
    """By default, a weight that can have no effect is not searched."""
    axes = {**DEFAULT_AXES, **({} if source.has_old_lm else {"nnlm_weight": [1]}), **given}
    grid = Grid(axes, options)
    survey = Survey(WordRules(model, grid.options(grid.typical())))
    source.show(survey)
    survey.report()
    if options.unk_from_lattice and "unk_penalty" in given:
        warn("--unk-penalty has no effect with --unk-from-lattice")
    if options.unk_from_lattice or not (survey.unknown() or "unk_penalty" in given):
        return Grid({**axes, "unk_penalty": [None]}, options)
    return grid


def _warn_of_edges(grid: Grid, totals: np.ndarray, best: int) -> None:
    """Only where the errors still fall at the end of a range."""
    for axis, (name, values) in enumerate(grid.axes.items()):
        place = int(np.unravel_index(best, grid.shape)[axis])
        inner = {0: 1, len(values) - 1: len(values) - 2}.get(place)
        is_limit = values[place] is None or (name == "nnlm_weight" and values[place] in (0, 1))
        if len(values) < 3 or inner is None or is_limit:
            continue
        if totals.reshape(grid.shape).take(inner, axis).min() > totals[best]:
            warn(f"the best {flag(name)}, {values[place]:g}, ends its range; try a wider one")


def _interval(errors: np.ndarray, lengths: np.ndarray) -> tuple[float, float]:
    random = np.random.default_rng(0)
    draws = (random.integers(len(errors), size=len(errors)) for _ in range(_RESAMPLINGS))
    rates = [errors[draw].sum() / max(lengths[draw].sum(), 1) for draw in draws]
    low, high = np.quantile(rates, [0.025, 0.975]).tolist()
    return low, high
