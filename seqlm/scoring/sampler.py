"""Generate text from a network."""

from typing import TYPE_CHECKING

import numpy as np

from seqlm.core.checks import check_integer, check_number
from seqlm.core.messages import warn
from seqlm.inference import Predictor
from seqlm.network.opening import as_predictor
from seqlm.scoring.batching import checked
from seqlm.text.sentences import START

if TYPE_CHECKING:
    from seqlm.network.network import Network

_PROBABILITIES_AT_ONCE = 1 << 22
_MOST_TOKENS_IN_A_WORD = 30


class TextSampler:
    """Draws text from the shortlist of a model that is not bidirectional. Threads may share one.

    Args:
        network: The model.
        seed: By default NumPy's global generator gives one.
        temperature: Below 1 it sharpens each distribution, and 0 takes the likeliest word.
        top_k: Keep only so many of the likeliest.
        exclude_unk: Never draw `<unk>`.
    """

    def __init__(
        self,
        network: "Network | Predictor",
        seed: int | None = None,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        exclude_unk: bool = False,
    ) -> None:
        self.vocabulary, self._stepper = network.vocabulary, as_predictor(network)
        self._stepper.require_causal()
        self.temperature = check_number("temperature", temperature, 0)
        self.top_k = None if top_k is None else check_integer("top_k", top_k)
        seed = np.random.randint(2**63) if seed is None else check_integer("seed", seed, 0)
        self._random = np.random.default_rng(seed)
        with np.errstate(divide="ignore"):
            self._within_class = np.log(self.vocabulary.membership_probs)
        if exclude_unk:
            self._within_class[self.vocabulary.unk_id] = -np.inf

    def generate(
        self,
        length: int,
        num_sequences: int = 1,
        seed_sequence: str | None = "",
        *,
        stop_at_end: bool = False,
    ) -> list[list[str]]:
        """Sequences of `<s>`, the words of `seed_sequence`, and `length - 1` words that are drawn.

        With `stop_at_end`, a sequence ends at its first `</s>`. A character model gives characters.
        """
        check_integer("length", length)
        check_integer("num_sequences", num_sequences, 0)
        tokenizer = self.vocabulary.tokenizer
        prompt = tokenizer.encode(self.vocabulary.respell(seed_sequence or ""))
        prompt = prompt if prompt[:1] == [START] else [START, *prompt]
        if unknown := [token for token in prompt if token not in self.vocabulary]:
            warn(f"not in the vocabulary, and read as <unk>: {' '.join(unknown)}")
        history = self._stepper.start()
        for word_id in self.vocabulary.words_to_ids(prompt):
            history = self._stepper.advance(history, [word_id])
        sequences = [list(prompt) for _ in range(num_sequences)]
        at_once = max(1, _PROBABILITIES_AT_ONCE // max(len(self._within_class), history.size))
        for first in range(0, num_sequences, at_once):
            self._extend(sequences[first : first + at_once], history, length - 1, stop_at_end)
        return [*map(tokenizer.units_of, sequences)]

    def _extend(
        self, sequences: list[list[str]], history: np.ndarray, units: int, stop: bool
    ) -> None:
        """A word of several tokens is known to be whole only when the next one starts."""
        vocabulary, tokenizer = self.vocabulary, self.vocabulary.tokenizer
        histories, going = history.repeat(len(sequences), axis=0), np.arange(len(sequences))
        started = np.zeros(len(sequences), "int64")
        for _ in range(units * (_MOST_TOKENS_IN_A_WORD if tokenizer.cuts_units else 1)):
            word_ids = self._draw(histories)
            tokens = vocabulary.id_to_word[word_ids]
            started[going] += [*map(tokenizer.starts_unit, tokens)]
            fits = started[going] <= units
            for index, token in zip(going[fits], tokens[fits], strict=True):
                sequences[index].append(token)
            unfinished = fits & (word_ids != (vocabulary.eos_id if stop else -1))
            if not len(going := going[unfinished]):
                return
            histories = self._stepper.advance(histories[unfinished], word_ids[unfinished])

    def _draw(self, histories: np.ndarray) -> np.ndarray:
        by_class = checked(self._stepper.class_logprobs(histories))
        logprobs = by_class[:, self.vocabulary.word_id_to_class_id] + self._within_class
        if self.temperature == 0:
            return logprobs.argmax(axis=1)
        if self.top_k is not None and self.top_k < logprobs.shape[1]:
            rest = np.argpartition(logprobs, -self.top_k, axis=1)[:, : -self.top_k]
            np.put_along_axis(logprobs, rest, -np.inf, axis=1)
        return draw(logprobs, self._random, self.temperature)


def draw(logprobs: np.ndarray, random: np.random.Generator, temperature: float = 1) -> np.ndarray:
    """A column for each row. The rows need not sum to one."""
    best = logprobs.max(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        bounds = np.exp((logprobs - best) / temperature).cumsum(axis=1)
    return (bounds > random.random(best.shape) * bounds[:, -1:]).argmax(axis=1)
