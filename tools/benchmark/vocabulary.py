"""An update of the recipe for a large corpus, beside one that touches the whole embedding."""

import io
from functools import partial
from typing import Any

import numpy as np

from tools.benchmark.racing import Work, race
from tools.benchmark.table import Row, duration

TOKENS, WORDS, LINE = 10_000_000, 100_000, 25


def large_vocabulary_row(rounds: int) -> Row:
    results = race({method: partial(_update, method) for method in ("lazy-adam", "adam")}, rounds)
    ours, dense = results.values()
    detail = " and ".join(
        f"{duration(result.seconds)} ({result.answer / result.seconds:,.0f} tokens/s)"
        for result in (ours, dense)
    )
    work = f"An update of the recipe for {TOKENS:,} words of {WORDS:,} kinds"
    return Row(work, "The same with `adam`", ours.speed_over(dense), detail)


def _update(method: Any) -> Work:
    """The words are random, and follow Zipf's law. The work gives its number of tokens."""
    from seqlm.text import Corpus
    from seqlm.training.checkpoints import StateFile
    from seqlm.training.initialization import ModelSource
    from seqlm.training.language_model import described_loop
    from seqlm.training.options import Options
    from seqlm.training.recipes import Recipe

    shares, names = 1 / np.arange(1, WORDS + 1), np.array([f"w{n}" for n in range(WORDS)], object)
    words = np.random.default_rng(0).choice(names, (TOKENS // LINE, LINE), p=shares / shares.sum())
    corpus = Corpus(io.StringIO("\n".join(map(" ".join, words))))
    options = Options(
        "", training_set="", recipe="recommended", min_count=1, optimization_method=method
    )
    recipe = Recipe(corpus)
    network = ModelSource(options, None, is_resumed=False).build(corpus, 1, recipe)
    options = recipe.options(options, network)
    loop = described_loop(options, network, corpus, None, 0.001, 1, StateFile(""), None)
    return lambda: loop.update(next(loop.batches)).count
