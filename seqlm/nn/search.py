"""Beam search over a compiled step."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.checks import check_integer, check_number, check_positive
from seqlm.core.errors import ArgumentError, NumberError


class Hypothesis(NamedTuple):
    """A sequence that `beam_search` found.

    Attributes:
        tokens: Its ids, without the start and the end.
        logprob: The log-probability of the tokens and, if it has `ended`, of the end.
        score: What it is ranked by: `logprob` over the length penalty.
        ended: False if it was cut off at `max_length`.
    """

    tokens: list[int]
    logprob: float
    score: float
    ended: bool


def beam_search(
    step: Callable[..., Any],
    state: Sequence[ArrayLike],
    *,
    start: ArrayLike,
    end: int | None,
    max_length: int,
    beam_size: int = 5,
    length_penalty: float | Callable[[int], float] = 0.0,
    source: Sequence[ArrayLike] = (),
) -> list[list[Hypothesis]]:
    """The best sequences for each row of a batch, the best first.

    All the rows' hypotheses take each step in one call. As in DL4MT and Nematus, a hypothesis that
    ends keeps its place in the beam, and a row is done when all its places have ended.

    Args:
        step: Is called as `step(tokens, *state, *source)`, with the last int64 token of each
            hypothesis. It returns the next token's log-probabilities (hypotheses, vocabulary),
            followed by the new state.
        state: The arrays to start from, each (batch, ...).
        start: The token that the first step is given, or one for each row.
        end: The token that ends a sequence. With None, all have `max_length`.
        max_length: The most steps to take.
        beam_size: The most hypotheses for a row. With 1, the search is greedy.
        length_penalty: The results are ranked by `logprob / length ** length_penalty`, where the
            length counts the end. Or a function from the length to the divisor, such as GNMT's
            `lambda n: ((5 + n) / 6) ** 0.6`.
        source: Arrays that no step changes, each (time, batch, ...): an encoder's outputs and mask.

    >>> chances = np.log([[0.1, 0.5, 0.4], [0.4, 0.3, 0.3], [0.9, 0.05, 0.05]])  # from, to
    >>> (found,) = beam_search(lambda last: [chances[last]], [], start=0, end=0, max_length=9)
    >>> found[0].tokens
    [2]
    """
    check_integer("beam_size", beam_size)
    end = None if end is None else check_integer("end", end, 0)
    penalty = length_penalty
    if not callable(penalty):
        penalty = partial(pow, exp=check_number("length_penalty", penalty))
    states, sources = _arrays("state", state, 1), _arrays("source", source, 2)
    tokens = _first_tokens(start, {*(len(x) for x in states), *(x.shape[1] for x in sources)})
    found: list[list[Hypothesis]] = [[] for _ in tokens]

    def keep(row: int, ids: np.ndarray, logprob: float, ended: bool) -> None:
        divisor = check_positive("the length penalty", penalty(len(ids) + ended))
        found[row].append(Hypothesis(ids.tolist(), float(logprob), float(logprob / divisor), ended))

    # The live hypotheses, in the order of their rows.
    rows, totals, pasts = np.arange(len(tokens)), np.zeros(len(tokens)), tokens[:, None][:, :0]
    seen_rows, seen = rows, sources
    for _ in range(check_integer("max_length", max_length)):
        if not len(rows):
            break
        if not np.array_equal(rows, seen_rows):
            seen_rows, seen = rows, [x.take(rows, axis=1) for x in sources]
        logprobs, *states = _checked(step(tokens, *states, *seen), len(rows), len(states), end)
        places = [beam_size - len(ended) for ended in found]
        parents, tokens, totals = _best_extensions(totals[:, None] + logprobs, rows, places)
        has_ended = np.isin(tokens, [] if end is None else [end])
        for parent, total in zip(parents[has_ended], totals[has_ended], strict=True):
            keep(rows[parent], pasts[parent], total, ended=True)
        parents, tokens, totals = parents[~has_ended], tokens[~has_ended], totals[~has_ended]
        rows, pasts = rows[parents], np.column_stack([pasts[parents], tokens])
        states = [x[parents] for x in states]
    for row, past, total in zip(rows, pasts, totals, strict=True):
        keep(int(row), past, total, ended=False)
    return [sorted(some, key=lambda hypothesis: -hypothesis.score) for some in found]


def _best_extensions(
    totals: np.ndarray, rows: np.ndarray, places: Sequence[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hypothesis, the token and the total of each row's best. The earlier wins a tie."""
    chosen = []
    for row, first, count in zip(*np.unique(rows, True, return_counts=True), strict=True):
        own = totals[first : first + count].ravel()
        rank = min(places[row], len(own))
        good = np.flatnonzero((own >= np.partition(own, -rank)[-rank]) & (own > -np.inf))
        chosen.append(first * totals.shape[1] + good[np.argsort(-own[good], kind="stable")[:rank]])
    parents, tokens = np.divmod(np.concatenate(chosen), totals.shape[1])
    return parents, tokens, totals[parents, tokens]


def _arrays(name: str, given: Sequence[ArrayLike], axes: int) -> list[np.ndarray]:
    if not isinstance(given, list | tuple) or any(np.ndim(x) < axes for x in given):
        shape = "(batch, ...)" if axes == 1 else "(time, batch, ...)"
        raise ArgumentError(f"{name} must be a list of arrays, each {shape}")
    return [np.asarray(x) for x in given]


def _first_tokens(start: ArrayLike, batch_sizes: set[int]) -> np.ndarray:
    tokens = np.asarray(start)
    if tokens.dtype.kind not in "iu" or tokens.ndim > 1:
        raise ArgumentError(f"start must be a token's id, or one for each row, not {start!r}")
    if len(sizes := batch_sizes | set(tokens.shape)) > 1:
        raise ArgumentError(
            f"start, state and source have batches of {sorted(sizes)} rows; the batch is the "
            "first axis of a state, and the second of a source"
        )
    return np.full(max(sizes, default=1), tokens, "int64")


def _checked(results: Any, count: int, states: int, end: int | None) -> list[np.ndarray]:
    arrays = [np.asarray(x) for x in (results if isinstance(results, list | tuple) else [results])]
    shapes = [x.shape for x in arrays]
    if [shape[:1] for shape in shapes] != [(count,)] * (1 + states) or arrays[0].ndim != 2:
        raise ArgumentError(
            f"step must return log-probabilities ({count}, vocabulary) and {states} state arrays "
            f"({count}, ...), not the shapes {shapes}"
        )
    if end is not None and end >= shapes[0][1]:
        raise ArgumentError(f"end is {end}, but step scores only {shapes[0][1]} tokens")
    if not (largest := arrays[0].max()) < np.inf:
        raise NumberError(f"step returned {largest} as a log-probability")
    if largest > 1e-3:
        raise ArgumentError(f"step must return log-probabilities, which {largest:.3g} is not")
    return arrays
