"""Join subword tokens, and their scores, into words."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from seqlm.text.sentences import UNKNOWN

BOUNDARY = "<w>"
Span = tuple[list[str], int, int]
"""A word's parts, and the range of the tokens whose scores are its own."""


def _between_boundaries(tokens: Sequence[str]) -> Iterator[Span]:
    """A boundary belongs to the word before it. One that follows no word is not scored."""
    start = 1
    for end in (*(i for i in range(1, len(tokens)) if tokens[i] == BOUNDARY), len(tokens)):
        if parts := list(tokens[start:end]):
            yield [UNKNOWN] if UNKNOWN in parts else parts, start, end + 1
        start = end + 1


def _by_plus_signs(tokens: Sequence[str]) -> Iterator[Span]:
    """`cat+ +s` is one word."""
    later = range(2, len(tokens))
    starts = [i for i in later if not (tokens[i - 1].endswith("+") and tokens[i].startswith("+"))]
    for start, end in pairwise([1, *starts, len(tokens)]):
        yield list(tokens[start:end]), start, end


MARKINGS: dict[str, Callable[[Sequence[str]], Iterator[Span]]] = {
    "word-boundary": _between_boundaries,
    "prefix-affix": _by_plus_signs,
}


def merge_subwords(
    tokens: Sequence[str], logprobs: np.ndarray, marking: str
) -> tuple[list[str], np.ndarray]:
    """The words, with spaces between their parts, and the scores of all but the first."""
    spans, scores = list(MARKINGS[marking](tokens)), logprobs.tolist()
    words = [tokens[0], *(" ".join(parts) for parts, _, _ in spans)]
    return words, np.array([sum(scores[start - 1 : end - 1]) for _, start, end in spans])
