"""`seqlm.load`: a trained model with three methods."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, overload

import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.network.network import Network
from seqlm.scoring.sampler import TextSampler
from seqlm.scoring.scorer import TextScorer
from seqlm.scoring.totals import Totals
from seqlm.text import open_text, utterance_from_line
from seqlm.text.files import Source
from seqlm.text.sentences import END, START


class LanguageModel:
    """A network and its scorer. `load` makes one."""

    def __init__(self, scorer: TextScorer) -> None:
        self.scorer, self.network, self.vocabulary = scorer, scorer.network, scorer.vocabulary

    @overload
    def score(self, text: str) -> float: ...  # type: ignore[overload-overlap]

    @overload
    def score(self, text: Iterable[str]) -> list[float]: ...

    def score(self, text: str | Iterable[str]) -> float | list[float]:
        """The natural log-probability of a sentence, or of each of many, `</s>` included."""
        if isinstance(text, str):
            return self.score([text])[0]
        self.scorer.reset()
        scores = []
        with open_text(text) as file:
            for lines in file.blocks():
                sentences = [utterance_from_line(line) or [START, END] for line in lines]
                scores += [float(np.nansum(s)) for s in self.scorer.score_sentences(sentences)]
        return scores

    def perplexity(self, text: Source, *, encoding: str | None = None) -> float:
        """The perplexity of a file, of a list of sentences, or of a string of text."""
        if isinstance(text, str) and not _is_file_name(text):
            text = text.split("\n")
        self.scorer.reset()
        totals = Totals()
        with open_text(text, encoding) as file:
            for lines in file.blocks():
                scores = self.scorer.score_sentences(map(utterance_from_line, lines))
                totals.add(np.concatenate(scores))
        return totals.perplexity

    def sample(
        self,
        num_sentences: int = 1,
        *,
        prompt: str = "",
        max_length: int = 30,
        seed: int | None = None,
        temperature: float = 1.0,
        top_k: int | None = None,
    ) -> list[str]:
        """Sentences without their tags: `prompt`, and up to `max_length` words more."""
        sampler = TextSampler(self.network, seed, temperature=temperature, top_k=top_k)
        sequences = sampler.generate(max_length + 1, num_sentences, prompt, stop_at_end=True)
        return [" ".join(words[1 : -1 if words[-1] == END else None]) for words in sequences]


def load(
    path: StrPath,
    *,
    exclude_unk: bool = False,
    shortlist: bool = False,
    stream: bool = False,
    mc_samples: int | None = None,
    device: Any = None,
) -> LanguageModel:
    """Open a model of seqlm's or TheanoLM's. The options are those of `seqlm score`."""
    network = Network.from_file(path, exclude_unk=exclude_unk, default_device=device)
    scorer = TextScorer(network, shortlist, exclude_unk, stream=stream, mc_samples=mc_samples)
    return LanguageModel(scorer)


def _is_file_name(text: str) -> bool:
    """A mistyped name must give an error, not the perplexity of the name."""
    with suppress(OSError, ValueError):  # too long for a name
        if text and Path(text).exists():
            return True
    return re.fullmatch(r"\S+|[^\n]*\S\.(txt|gz|bz2|xz)", text) is not None
