"""A trained model, as a program uses it."""

import errno
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, overload

import numpy as np

from seqlm.core.messages import warn
from seqlm.scoring import states
from seqlm.scoring.sampler import TextSampler
from seqlm.scoring.scorer import TextScorer
from seqlm.scoring.states import State
from seqlm.scoring.totals import Totals
from seqlm.text import Vocabulary, open_text
from seqlm.text.files import Source, bare
from seqlm.text.sentences import END, START

if TYPE_CHECKING:
    from seqlm.network.network import Network

_BLANK = (START, END)
_FILE_NAME = re.compile(r"\S+|[^\n]*\S\.(txt|gz|bz2|xz)")
_SHORT_NAMES = re.compile(r"(([^\s/\\]+ )?[^\s/\\]*[/\\])+([^\s/\\]+ )?[^\s/\\]*")


class LanguageModel:
    """What `seqlm.load` and `seqlm.train` give. Threads may share one.

    All logarithms are natural. In a stream, each call reads a document of its own.
    """

    def __init__(self, scorer: TextScorer) -> None:
        self.scorer, self.vocabulary = scorer, scorer.vocabulary

    @property
    def network(self) -> "Network":
        """The model's graph, which takes Aesara to build."""
        return self.scorer.network

    @overload
    def score(self, text: str) -> float: ...  # type: ignore[overload-overlap]

    @overload
    def score(self, text: Iterable[str]) -> list[float]: ...

    def score(self, text: str | Iterable[str]) -> float | list[float]:
        """The log-probability of a sentence, or of each of many, `</s>` included."""
        if isinstance(text, str):
            (((_, logprobs),),) = self.scorer.reader.read([[bare(text)]], _BLANK)
            return _total(logprobs)
        return [_total(logprobs) for _, logprobs in self._read(text)]

    @overload
    def token_scores(self, text: str) -> list[tuple[str, float]]: ...  # type: ignore[overload-overlap]

    @overload
    def token_scores(self, text: Iterable[str]) -> list[list[tuple[str, float]]]: ...

    def token_scores(self, text: str | Iterable[str]) -> Sequence[object]:
        """Each word of a sentence with its log-probability, and then `</s>`; or a list of those.

        A character model gives characters. The score is NaN where the word is not predicted.
        """
        if isinstance(text, str):
            return self.token_scores([text])[0]
        read = self._read(text)
        return [[*zip(units[1:], logprobs.tolist(), strict=True)] for units, logprobs in read]

    def perplexity(self, text: Source, *, encoding: str | None = None) -> float:
        """The perplexity of a file, of a list of sentences, or of a string of text."""
        if isinstance(text, str) and not _is_file_name(text, self.vocabulary):
            text = text.removesuffix("\n").split("\n")
        totals = Totals()
        with open_text(text, encoding) as file:
            for scored in self.scorer.reader.read(file.blocks()):
                totals.add(np.concatenate([logprobs for _, logprobs in scored]))
        return totals.perplexity

    def start(self) -> State:
        """The state at the start of a sentence, for `advance` and `next_logprobs`."""
        return states.start(self.scorer.reader)

    @overload
    def advance(self, state: State, word: str) -> tuple[State, float]: ...

    @overload
    def advance(
        self, state: Sequence[State], word: Sequence[str]
    ) -> tuple[list[State], np.ndarray]: ...

    def advance(
        self, state: State | Sequence[State], word: str | Sequence[str]
    ) -> tuple[State | list[State], float | np.ndarray]:
        """The state after one more word, and the word's log-probability.

        Lists of states and words give a list and an array, and are much faster than a loop. The
        state after `</s>` starts the next sentence.
        """
        batch = [state] if isinstance(state, State) else state
        words = [word] * len(batch) if isinstance(word, str) else word
        new, logprobs = states.advance(self.scorer.reader, batch, words)
        return (new[0], float(logprobs[0])) if isinstance(state, State) else (new, logprobs)

    def next_logprobs(self, state: State | Sequence[State]) -> np.ndarray:
        """The log-probability of each of `vocabulary.id_to_word`, or a row of those a state."""
        if isinstance(state, State):
            return self.next_logprobs([state])[0]
        return states.next_logprobs(self.scorer.reader, state)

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
        """Sentences without tags: `prompt`, and up to `max_length` words or characters more.

        The other arguments are those of `TextSampler`.
        """
        reader = self.scorer.reader
        if reader.mix or reader.adaptation.cache or reader.adaptation.learner:
            warn("samples come from the network alone, without n-gram model or adaptation")
        source = self.network if reader.mc_samples else reader.predictor
        sampler = TextSampler(source, seed, temperature=temperature, top_k=top_k)
        sequences = sampler.generate(max_length + 1, num_sentences, prompt, stop_at_end=True)
        join = self.vocabulary.tokenizer.join
        return [join(units[1 : -1 if units[-1] == END else None]) for units in sequences]

    def _read(self, text: Iterable[str]) -> Iterator[tuple[list[str], np.ndarray]]:
        with open_text(text) as file:
            for scored in self.scorer.reader.read(file.blocks(), _BLANK):
                yield from scored


def _total(logprobs: np.ndarray) -> float:
    """Of the words that are predicted. A sentence is too short for NumPy to be quick."""
    return math.fsum(filterfalse(math.isnan, logprobs.tolist()))


def _is_file_name(text: str, vocabulary: Vocabulary) -> bool:
    """A mistyped name must give an error, not the perplexity of the name."""
    with suppress(OSError, ValueError):  # too long for a name
        if text and Path(text).exists():
            return True
    odd = [w for w in text.split() if w not in vocabulary and re.search(r"[^<][/\\]|^/|.\.\w+$", w)]
    if _FILE_NAME.fullmatch(text) or (odd and _SHORT_NAMES.fullmatch(text)):
        raise FileNotFoundError(errno.ENOENT, "No such file (put a sentence in a list)", text)
    if odd and "\n" not in text:
        warn(
            f"no file is named {text!r:.200}, so that is scored as text; put it in a list to say so"
        )
    return False
