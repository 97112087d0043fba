"""Let a text choose among the readings of a checkpoint, and test the result."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import flag
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.doubts import Undecided, UnknownWindowError
from seqlm.migrate.language_model import to_language_model
from seqlm.migrate.language_model.draft import Choices, Tokens
from seqlm.migrate.writers.containers import encode_hdf5
from seqlm.text import open_text

NO_BETTER = (
    "that is no better than guessing, so nothing is written: the vocabulary's order or an "
    "assumption is likely wrong. --accept-poor-fit converts it all the same"
)

_MOST_READINGS = 200
_CHARACTERS_TO_CHOOSE_BY = 20_000
# The best reading must make the text a thousand times likelier, and by more than chance.
_CLEAR_LOG_RATIO, _CLEAR_DEVIATIONS = math.log(1000), 2


class Fit(NamedTuple):
    """A text's log-probabilities, NaN where the original had no such token, and its `size`.

    `shares` are each token's frequency in that text.
    """

    logprobs: np.ndarray
    shares: np.ndarray
    size: int
    length: int

    @property
    def known(self) -> np.ndarray:
        return self.logprobs[~np.isnan(self.logprobs)]

    @property
    def perplexity(self) -> float:
        return math.exp(min(-self.known.mean(), 700))

    @property
    def beats_guessing(self) -> bool:
        return self.perplexity < self.size

    @property
    def gains(self) -> np.ndarray:
        """Over guessing."""
        return np.nan_to_num(self.logprobs + math.log(self.size), neginf=-700)

    @property
    def beats_frequencies(self) -> bool:
        """Any list by frequency beats guessing, but only the right one lets the context help."""
        return _is_clear(np.nan_to_num(self.logprobs - np.log(self.shares), neginf=-700))


def read_lines(text: StrPath, encoding: str | None, characters: float = math.inf) -> list[str]:
    lines, length = [], 0
    with open_text(text, encoding) as file:
        for line in file:
            lines.append(line if characters == math.inf else line[: int(characters)])
            if (length := length + len(line)) >= characters:
                break
    return lines


def fit_of(model: Checkpoint, lines: list[str]) -> Fit:
    from seqlm.scoring import load

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.h5")).write_bytes(encode_hdf5(model))
        loaded = load(path)
        scores = [pair for sentence in loaded.token_scores(lines) for pair in sentence]
    vocabulary, added = loaded.vocabulary, model.added_marks
    scores = [(token, score) for token, score in scores if token not in added]
    logprobs = np.array([score if token in vocabulary else math.nan for token, score in scores])
    length, tokenizer = len(scores), vocabulary.tokenizer
    if cleaning := tokenizer.cleaning:  # the tokens that it drops count as unknown
        keeping = type(tokenizer)(replace(cleaning, kept=None))  # type: ignore[call-arg]
        length = max(length, sum(len(keeping.encode(line.rstrip("\n"))) for line in lines))
    counts = Counter(token for token, _ in scores)
    shares = np.array([counts[token] / len(scores) for token, _ in scores])
    return Fit(logprobs, shares, vocabulary.num_shortlist_words() - len(added), length)


def checked_fit(model: Checkpoint, text: StrPath, encoding: str | None) -> Fit:
    fit = fit_of(model, read_lines(text, encoding))
    if len(fit.known) < fit.length / 2 or not fit.length:
        raise InputError(
            f"the vocabulary has only {len(fit.known):,} of the {fit.length:,} tokens of {text}, "
            "so its perplexity would check nothing; give a text like the one that the model learned"
        )
    return fit


def best_reading(source: Checkpoint, choices: Choices, text: StrPath | None) -> Checkpoint:
    """The language model. Where the file leaves a doubt, `text` or else the corpus settles it."""
    if choices.corpus is not None and choices.vocabulary is not None:
        raise ArgumentError("give --vocabulary or --corpus, not both")
    try:
        return to_language_model(source, choices)
    except Undecided as error:
        doubt = error
    if (text := text or choices.corpus) is None:
        hint = ", or --check TEXT to try each" if doubt.readings else ""
        raise Undecided(f"{doubt}{hint}") from None
    lines = read_lines(text, choices.encoding, _CHARACTERS_TO_CHOOSE_BY)
    fits: list[tuple[Fit, Choices, list[str]]] = []
    for model, chosen, described in _readings(source, choices, doubt, []):
        if len(fits) == _MOST_READINGS:
            raise Undecided(f"{doubt}; there are more than {_MOST_READINGS} readings to try")
        fits.append((fit_of(model, lines), chosen, described))
    (best, chosen, described), *others = sorted(fits, key=lambda entry: -entry[0].gains.sum())
    if choices.corpus:
        _check_corpus(source, chosen, choices.corpus)
    for other, _, rival in others:
        is_paired = len(other.gains) == len(best.gains)
        leads = best.gains - other.gains if is_paired else np.append(best.gains, -other.gains)
        if np.abs(leads).max(initial=0) > 1e-5 and not _is_clear(leads):
            raise Undecided(
                f"{doubt}: {text} does not tell {' '.join(described)} from {' '.join(rival)}"
            )
        if not best.known.size:
            raise Undecided(f"{doubt}: the model knows no token of {text}")
    model = to_language_model(source, chosen)
    model.notes.append(f"of {len(fits)} readings, {text} chose {' '.join(described)}")
    return model


def _check_corpus(source: Checkpoint, chosen: Choices, corpus: StrPath) -> None:
    lines = read_lines(corpus, chosen.encoding, _CHARACTERS_TO_CHOOSE_BY)
    if not fit_of(_provisional(source, chosen), lines).beats_frequencies:
        raise InputError(
            f"with no usual vocabulary of {corpus} does it clearly beat guessing by each token's "
            "frequency; give the very text that it learned, in the same lines, or --vocabulary"
        )


def _provisional(source: Checkpoint, choices: Choices) -> Checkpoint:
    try:
        return to_language_model(source, choices)
    except UnknownWindowError:
        return to_language_model(source, replace(choices, padding="none"))


def _is_clear(leads: np.ndarray) -> bool:
    chance = _CLEAR_DEVIATIONS * math.sqrt(
        np.square(leads - leads.sum() / max(len(leads), 1)).sum()
    )
    return bool(leads.sum() > max(_CLEAR_LOG_RATIO, chance))


def _readings(
    source: Checkpoint, choices: Choices, doubt: Undecided, described: list[str]
) -> Iterator[tuple[Checkpoint, Choices, list[str]]]:
    if not doubt.readings:
        raise doubt
    for reading in doubt.readings:
        activations = {**choices.activations, **reading.get("activations", {})}
        chosen = replace(choices, **{**reading, "activations": activations})
        flags = [*described, *_flags(reading)]
        try:
            model = _provisional(source, chosen)
        except Undecided as further:
            yield from _readings(source, chosen, further, flags)
        else:
            yield model, chosen, flags


def _flags(reading: Mapping[str, Any]) -> Iterator[str]:
    for name, value in reading.items():
        if isinstance(value, Tokens):
            yield f"a vocabulary of {value.rule}"
        elif name == "activations":
            yield from (f"--activation {layer}={function}" for layer, function in value.items())
        else:
            yield f"{flag(name)} {','.join(value) if name == 'layers' else value}"
