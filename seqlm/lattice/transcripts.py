"""Hypotheses as lines of text."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from seqlm.core.checks import choose
from seqlm.core.messages import warn
from seqlm.text.sentences import END, START

_STYLES = {"ref": "{id} {words}", "trn": "{words} ({id})", "full": "{id} {scores} {count} {words}"}


@dataclass(frozen=True)
class Hypothesis:
    """A sentence, without its tags, and its scores as natural logarithms.

    `lat_lm_logprob` is from the recognizer's LM, and `nn_lm_logprob` from the model.
    `graph_logprob` is those two, interpolated and scaled, plus the insertion penalties.
    """

    words: tuple[str, ...]
    ac_logprob: float
    lat_lm_logprob: float
    nn_lm_logprob: float
    graph_logprob: float

    @property
    def total_logprob(self) -> float:
        """What hypotheses are ranked by: `ac_logprob + graph_logprob`."""
        return self.ac_logprob + self.graph_logprob

    def format(
        self,
        utterance_id: str,
        style: str = "ref",
        *,
        log_base: float | None = None,
        sentence_tags: bool = False,
    ) -> str:
        """The line that `seqlm decode --output STYLE` prints: "ref", "trn" or "full".

        >>> Hypothesis(("red", "sky"), -9.0, 0.0, -4.0, -4.0).format("one", "trn")
        'red sky (one)'
        """
        words = (START, *self.words, END) if sentence_tags else self.words
        unit = 1.0 if log_base is None else math.log(log_base)
        logprobs = self.ac_logprob, self.graph_logprob, self.total_logprob
        scores = " ".join(str(logprob / unit) for logprob in logprobs)
        template = choose("style", style, _STYLES)
        text = " ".join(" ".join(words).splitlines())
        utterance_id = one_word_id(utterance_id)
        if style == "trn":
            utterance_id = _replaced(r"[()]", utterance_id)
        line = template.format(id=utterance_id, scores=scores, count=len(words), words=text)
        return line.strip(" ")


def one_word_id(utterance_id: str) -> str:
    """An id that stays in its column."""
    return _replaced(r"\s+", utterance_id)


def _replaced(pattern: str, utterance_id: str) -> str:
    if (replaced := re.sub(pattern, "_", utterance_id)) != utterance_id:
        warn(f"the utterance id {utterance_id!r} would break its line, so it becomes {replaced}")
    return replaced


def without_tags(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(word for word in words if word not in (START, END))
