"""Generate text from a network."""

import warnings
from typing import Any

import numpy as np

from seqlm.core.checks import check_integer, check_number
from seqlm.core.errors import NumberError, SeqlmWarning
from seqlm.network.network import Network
from seqlm.network.stepper import Stepper
from seqlm.text.sentences import START

_PROBABILITIES_AT_ONCE = 1 << 22


class TextSampler:
    """Draws words from the shortlist. Without a `seed`, NumPy's global generator gives one.

    A `temperature` below 1 sharpens each word's distribution, and 0 takes the likeliest word.
    `top_k` keeps only so many of the likeliest. With `exclude_unk`, `<unk>` is never drawn.
    """

    def __init__(
        self,
        network: Network,
        seed: int | None = None,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        exclude_unk: bool = False,
    ) -> None:
        self.vocabulary, self._stepper = network.vocabulary, Stepper(network)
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

        With `stop_at_end`, a sequence ends at its first `</s>`.
        """
        check_integer("length", length)
        check_integer("num_sequences", num_sequences, 0)
        prompt = (seed_sequence or "").split()
        prompt = prompt if prompt[:1] == [START] else [START, *prompt]
        if unknown := [word for word in prompt if word not in self.vocabulary]:
            message = f"not in the vocabulary, and read as <unk>: {' '.join(unknown)}"
            warnings.warn(message, SeqlmWarning, stacklevel=2)
        history = self._stepper.start()
        for word_id in self.vocabulary.words_to_ids(prompt):
            history = self._stepper.advance(history, [word_id])
        sequences = [list(prompt) for _ in range(num_sequences)]
        at_once = max(1, _PROBABILITIES_AT_ONCE // max(len(self._within_class), history.size))
        for first in range(0, num_sequences, at_once):
            self._extend(sequences[first : first + at_once], history, length - 1, stop_at_end)
        return sequences

    def _extend(self, sequences: list[Any], history: np.ndarray, steps: int, stop: bool) -> None:
        histories, going = history.repeat(len(sequences), axis=0), np.arange(len(sequences))
        for _ in range(steps):
            word_ids = self._draw(histories)
            for index, word in zip(going, self.vocabulary.id_to_word[word_ids], strict=True):
                sequences[index].append(word)
            unfinished = word_ids != (self.vocabulary.eos_id if stop else -1)
            if not len(going := going[unfinished]):
                return
            histories = self._stepper.advance(histories[unfinished], word_ids[unfinished])

    def _draw(self, histories: np.ndarray) -> np.ndarray:
        by_class = self._stepper.class_logprobs(histories)
        logprobs = by_class[:, self.vocabulary.word_id_to_class_id] + self._within_class
        best = logprobs.max(axis=1, keepdims=True)
        if not np.isfinite(best).all():
            raise NumberError("the model gives a probability of NaN: its weights have diverged")
        if self.temperature == 0:
            return logprobs.argmax(axis=1)
        if self.top_k is not None and self.top_k < logprobs.shape[1]:
            rest = np.argpartition(logprobs, -self.top_k, axis=1)[:, : -self.top_k]
            np.put_along_axis(logprobs, rest, -np.inf, axis=1)
        with np.errstate(over="ignore"):
            bounds = np.exp((logprobs - best) / self.temperature).cumsum(axis=1)
        return (bounds > self._random.random(best.shape) * bounds[:, -1:]).argmax(axis=1)
