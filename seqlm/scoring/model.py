"""A trained model as a program uses it, and `seqlm.load`."""

import errno
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_flag, check_number
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import flag, warn
from seqlm.core.state import open_state
from seqlm.model.training_state import trained_on_stream
from seqlm.network.opening import open_predictor
from seqlm.scoring import states
from seqlm.scoring.adaptation import Adaptation
from seqlm.scoring.ngram import DEFAULT_NGRAM_WEIGHT, Mix, Ngram
from seqlm.scoring.reader import Reader
from seqlm.scoring.sampler import TextSampler
from seqlm.scoring.scorer import TextScorer
from seqlm.scoring.states import State
from seqlm.scoring.totals import Coverage, Evaluation
from seqlm.text import Vocabulary, open_text
from seqlm.text.files import Source, bare
from seqlm.text.sentences import END, START

if TYPE_CHECKING:
    from seqlm.engine.devices import Device
    from seqlm.network.network import Network

_BLANK = (START, END)
_FILE_NAME = re.compile(r"\S+|[^\n]*\S\.(txt|gz|bz2|xz)")
_NEEDS = {
    "ngram": ["ngram_weight"],
    "stream": ["cache", "dynamic", "document_marker"],
    "cache": ["cache_weight", "cache_sharpness"],
    "dynamic": ["dynamic_rate", "dynamic_decay", "dynamic_steps"],
}


class LanguageModel:
    """What `seqlm.load` and `seqlm.train` give. Threads may share one.

    All logarithms are natural. In a stream, each call reads a document of its own. With
    `perplexity_streams`, a perplexity reads a stream even if sentences are scored apart.
    """

    def __init__(self, scorer: TextScorer, perplexity_streams: bool = False) -> None:
        self.scorer, self.vocabulary = scorer, scorer.vocabulary
        self.perplexity_streams = perplexity_streams or scorer.stream

    @property
    def perplexity_reader(self) -> Reader:
        return replace(self.scorer.reader, stream=self.perplexity_streams)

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

    def perplexity(
        self,
        text: Source,
        *,
        encoding: str | None = None,
        skip_unknown: bool = False,
        allow_unknown: bool = False,
    ) -> float:
        """The perplexity of a file, of a list of sentences, or of a string of text.

        It is read as a stream if the model was trained on one. A bidirectional model gives a
        pseudo-perplexity.

        Args:
            encoding: That of a file, if it is not UTF-8.
            skip_unknown: Leave out the words that are scored as `<unk>`, as KenLM's second figure
                does. The others' scores do not change.
            allow_unknown: Go on where most of the words are unknown, which is otherwise an error.
        """
        if isinstance(text, str) and not _is_file_name(text, self.vocabulary):
            text = text.removesuffix("\n").split("\n")
        reader = self.perplexity_reader
        evaluation = Evaluation(reader.knows, self.scorer.skip_impossible)
        with open_text(text, encoding) as file:
            for units, logprobs in chain.from_iterable(reader.read(file.blocks())):
                evaluation.add(units, logprobs)
        if not (allow_unknown or self.scorer.allow_unknown):
            Coverage(evaluation.word_counts, evaluation.knows, self.vocabulary).check(file.name)
        if not reader.predictor.causal:
            warn(
                "this is a pseudo-perplexity: the model is bidirectional and sees the words that "
                "follow, so it cannot be compared with a perplexity"
            )
        return (evaluation.known if skip_unknown else evaluation.totals).perplexity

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
        network_only: bool = False,
    ) -> list[str]:
        """Sentences without tags: `prompt`, and up to `max_length` words or characters more.

        They come from the network, so a model with an n-gram model or adaptation needs
        `network_only`. The other arguments are those of `TextSampler`.
        """
        reader = self.scorer.reader
        if not network_only and (
            reader.mix or reader.adaptation.cache or reader.adaptation.learner
        ):
            raise ArgumentError(
                "samples cannot follow an n-gram model, a cache or dynamic evaluation; "
                "network_only=True draws them from the network alone"
            )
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
    if _FILE_NAME.fullmatch(text) or (odd and "\n" not in text):
        raise FileNotFoundError(errno.ENOENT, "No such file (put a sentence in a list)", text)
    return False


def load(
    path: StrPath,
    *,
    exclude_unk: bool = False,
    shortlist: bool = False,
    stream: bool | None = None,
    mc_samples: int | None = None,
    device: "Device" = None,
    precision: Literal["float32", "float64", "int8"] | None = None,
    ngram: StrPath | None = None,
    ngram_weight: float | None = None,
    cache: int | None = None,
    cache_weight: float | None = None,
    cache_sharpness: float | None = None,
    dynamic: bool = False,
    dynamic_rate: float | None = None,
    dynamic_decay: float | None = None,
    dynamic_steps: int | None = None,
    document_marker: str | None = None,
    encoding: str | None = None,
    allow_unknown: bool = False,
    skip_impossible: bool = False,
    normalize_unicode: bool = True,
) -> LanguageModel:
    """Open a model of seqlm's or TheanoLM's. `seqlm score` has the same options, as flags.

    Args:
        path: The model file, which never changes.
        exclude_unk: Skip unknown words, and give the probability of `<unk>` to the others.
        shortlist: Skip unknown words, and let those outside the shortlist share `<unk>`.
        stream: Whether to carry the state from each sentence to the next. By default a perplexity
            does, if the model was trained so, and the scores of sentences and words do not.
        mc_samples: Keep dropout on, and average each probability over so many masks.
        device: Where layers that name none run, such as "cuda0".
        precision: That of the products, by default the file's. "int8" is the fastest.
        ngram: An ARPA file or a binary file of KenLM's, to mix with.
        ngram_weight: Its share of each word's probability, 0.3 by default.
        cache: In a stream, favour the words among the last so many.
        cache_weight: The cache's share of each word's probability.
        cache_sharpness: How much it prefers words that came in states like the present one.
        dynamic: In a stream, learn from each few words once they are scored.
        dynamic_rate: The size of those steps, as a multiple of the usual one.
        dynamic_decay: How fast the weights go back to the file's.
        dynamic_steps: The words between two steps.
        document_marker: A line that starts a new document, and is not scored.
        encoding: That of the n-gram model's words, if it is not UTF-8.
        allow_unknown: Give a perplexity even to a text that is mostly unknown.
        skip_impossible: Leave words of probability zero out of a perplexity.
        normalize_unicode: Match the words whatever their Unicode normal form.
    """
    given: dict[str, Any] = {n: v for n, v in locals().items() if v is not None and v is not False}
    with open_state(path) as state:
        as_trained = stream is None and trained_on_stream(state)
        if as_trained and given.keys() & _NEEDS["stream"]:
            stream = given["stream"] = True
        _check_together(given)
        adaptation = Adaptation(**{n: v for n, v in given.items() if n in vars(Adaptation())})
        weight = check_number("ngram_weight", given.get("ngram_weight", DEFAULT_NGRAM_WEIGHT), 0, 1)
        predictor = open_predictor(state, exclude_unk, precision, device)
        vocabulary = predictor.vocabulary
        vocabulary.normalize_unicode = normalize_unicode
        scorer = TextScorer(
            predictor,
            shortlist,
            exclude_unk or shortlist,  # a model without word frequencies skips them too
            stream=bool(stream),
            mc_samples=mc_samples,
            allow_unknown=allow_unknown,
            skip_impossible=skip_impossible,
        )
        mix = None if ngram is None else Mix(Ngram(ngram, encoding, normalize_unicode), weight)
        if mix and 0 < weight < 1 and not scorer.reader.lexicon.spells:
            mix.ngram.check_case(islice(vocabulary.words(), vocabulary.num_shortlist_words()))
        if dynamic:
            from seqlm.scoring.dynamic import Learner

            adaptation = replace(adaptation, learner=Learner(state, predictor))
    scorer.reader = replace(scorer.reader, mix=mix, whole_words=bool(mix), adaptation=adaptation)
    return LanguageModel(scorer, as_trained)


def _check_together(given: Mapping[str, object]) -> None:
    for needed, names in _NEEDS.items():
        for name in filter(given.__contains__, () if needed in given else names):
            raise ArgumentError(f"{flag(name)} needs {flag(needed)}")
    if given.get("shortlist") and given.get("exclude_unk") and not given.get("skip_impossible"):
        raise ArgumentError(
            "--shortlist shares out the probability of <unk>, which --exclude-unk takes away; "
            "give one of them"
        )
    if given.get("mc_samples") and (given.get("cache") or given.get("dynamic")):
        raise ArgumentError("--mc-samples goes with neither --cache nor --dynamic")
    if check_flag("dynamic", given.get("dynamic", False)) and given.get("precision") == "int8":
        raise ArgumentError("--dynamic changes the weights, so they cannot be int8")
