"""Choose the settings of adaptation and of the n-gram mix, for the lowest perplexity of a text."""

import logging
import math
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from seqlm.core.errors import ArgumentError, InputError
from seqlm.scoring.adaptation import Adaptation, Cache
from seqlm.scoring.model import LanguageModel
from seqlm.scoring.ngram import best_weight, mixed
from seqlm.scoring.reader import Reader
from seqlm.scoring.totals import Totals
from seqlm.text import TextFile, open_text
from seqlm.text.files import Source

log = logging.getLogger(__name__)

_SHARPNESSES = (2, 3, 4, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40, 60)
_DYNAMIC_FACTORS = {"dynamic_rate": 1.5, "dynamic_decay": 2.5}
_MOST_STEPS = 8


class TextTuning(NamedTuple):
    """The perplexity before and after, and the best settings as keywords of `seqlm.load`."""

    before: float
    after: float
    settings: dict[str, float]


def tune_on_text(model: LanguageModel, text: Source, encoding: str | None = None) -> TextTuning:
    """Tune dynamic evaluation, then the cache on top of it, and then the n-gram model's weight."""
    reader = model.perplexity_reader
    if not (reader.mix or reader.adaptation.cache or reader.adaptation.learner):
        raise ArgumentError("--text has nothing to tune without --ngram, --cache or --dynamic")
    with open_text(text, encoding) as file:
        lines = list(file)
    before = model.perplexity(TextFile(file.name, lines, None))
    if math.isinf(before):
        raise InputError(
            f"{file.name}: some words have probability zero; --skip-impossible leaves them out"
        )
    settings: dict[str, float] = {}
    if reader.adaptation.learner:
        settings |= _tune_dynamic(_adapting(replace(reader, mix=None), cache=None), lines)
    if reader.adaptation.cache:
        settings |= _tune_cache(_adapting(replace(reader, mix=None), **settings), lines)
    reader = _adapting(reader, **settings)
    if reader.mix is None:
        return TextTuning(before, _perplexity(reader, lines), settings)
    network, ngram = _parts(replace(reader, mix=reader.mix._replace(weight=0.5)), lines)
    weight = settings["ngram_weight"] = _inside(best_weight(network, ngram))
    return TextTuning(before, Totals().add(mixed(network, ngram, weight)).perplexity, settings)


def _tune_dynamic(reader: Reader, lines: list[str]) -> dict[str, float]:
    """Each setting in turn moves by a factor, for as long as that helps."""

    @cache
    def perplexity(**settings: float) -> float:
        found = _perplexity(_adapting(reader, **settings), lines)
        log.info("%s: perplexity %.2f", ", ".join(f"{n} {v:g}" for n, v in settings.items()), found)
        return found

    best = {name: getattr(reader.adaptation, name) for name in _DYNAMIC_FACTORS}
    for name, factor in _DYNAMIC_FACTORS.items():
        first = best[name]
        for change in (factor, 1 / factor):
            for _ in range(_MOST_STEPS if best[name] == first else 0):
                trial = best | {name: float(f"{best[name] * change:.2g}")}
                if trial["dynamic_decay"] > 1 or perplexity(**trial) >= perplexity(**best):
                    break
                best = trial
    return best


def _tune_cache(reader: Reader, lines: list[str]) -> dict[str, float]:
    recording = _Recording(**vars(reader.adaptation))
    _perplexity(replace(reader, adaptation=recording), lines)
    network, *by_sharpness = np.concatenate(recording.scores, axis=1)
    weights = [_inside(best_weight(network, own)) for own in by_sharpness]
    tried = zip(by_sharpness, weights, strict=True)
    best = np.argmin([Totals().add(mixed(network, own, w)).perplexity for own, w in tried])
    return {"cache_weight": weights[best], "cache_sharpness": _SHARPNESSES[best]}


@dataclass(frozen=True)
class _Recording(Adaptation):
    """Its cache notes the network's scores and its own at every sharpness, and changes none."""

    scores: list[np.ndarray] = field(default_factory=list)

    def empty_cache(self) -> Cache:
        return _Recorder(self.cache or 1, 0, 0, notes=self.scores)


@dataclass(frozen=True, eq=False)
class _Recorder(Cache):
    notes: list[np.ndarray] = field(default_factory=list)

    def mix(self, logprobs: np.ndarray, features: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        own = [replace(self, sharpness=s).scores(logprobs, features, tokens) for s in _SHARPNESSES]
        self.notes.append(np.array([logprobs, *own])[:, tokens >= 0])
        return logprobs


def _adapting(reader: Reader, **settings: float | None) -> Reader:
    return replace(reader, adaptation=replace(reader.adaptation, **settings))  # type: ignore[arg-type]


def _inside(weight: float) -> float:
    """At 0 or 1, the words that only one side knows would be treated otherwise."""
    return min(max(round(weight, 3), 0.001), 0.999)


def _perplexity(reader: Reader, lines: list[str]) -> float:
    (scored,) = reader.read([lines])
    return Totals().add(np.concatenate([[], *(logprobs for _, logprobs in scored)])).perplexity


def _parts(reader: Reader, lines: list[str]) -> np.ndarray:
    found: list[np.ndarray] = []
    for document in reader.adaptation.documents(lines):
        sentences = [units for units in map(reader.units, document) if len(units) > 1]
        found += map(np.array, reader.parts(sentences, reader.new_document()))
    return np.concatenate(found, axis=1)
