"""What an estimator's inputs mean: numbers, ids or words."""

from collections import Counter

import numpy as np

from seqlm.core.checks import check_integer, choose
from seqlm.core.errors import ArgumentError, InputError

UNKNOWN = "<unk>"
_EMBEDDING_SIZE = 64


class InputColumn:
    """Either size gives the model an embedding. `words` come from the first text that it sees."""

    def __init__(
        self, vocabulary_size: int | None, embedding_size: int | None, integers: str | None
    ) -> None:
        for name, size in ("vocabulary_size", vocabulary_size), ("embedding_size", embedding_size):
            if size is not None:
                check_integer(name, size)
        self.is_embedded = vocabulary_size is not None or embedding_size is not None
        self._limit, self.embedding_size = vocabulary_size, embedding_size or _EMBEDDING_SIZE
        self._takes_integers = integers is not None and choose(
            "integer_inputs", integers, {"quantities": True}
        )
        if self.is_embedded and self._takes_integers:
            raise ArgumentError('with an embedding, integers are ids and not "quantities"')
        self.words: list[str] | None = None

    @property
    def vocabulary_size(self) -> int:
        if self.words is None and self._limit is None:
            raise InputError("the inputs are ids, so the estimator needs a vocabulary_size")
        return len(self.words or ()) or self._limit or 0

    def learn(self, steps: np.ndarray) -> None:
        """Take the vocabulary from the first data's real steps, the most frequent word first."""
        self.words = None
        if steps.dtype.kind == "U" and self.is_embedded:
            counts = Counter(steps.ravel().tolist())
            ranked = sorted(counts.keys() - {UNKNOWN}, key=lambda word: (-counts[word], word))
            self.words = [UNKNOWN, *ranked][: self._limit]

    def encoded(self, steps: np.ndarray) -> np.ndarray:
        if steps.dtype.kind != "U":
            return steps
        if self.words is None:
            cause = "was fitted on ids" if self.is_embedded else "needs an embedding_size"
            raise InputError(f"the inputs are words, and the estimator {cause}")
        return ids_of(steps, self.words, unknown=0)

    def check(self, steps: np.ndarray, is_training: bool) -> None:
        """Refuse real steps that the model would misread."""
        if self.is_embedded:
            if steps.shape[1] != 1:
                raise InputError(f"the inputs: expected one id in a step, found {steps.shape[1]}")
            size = self.vocabulary_size
            for wrong in steps[(steps < 0) | (steps >= size) | (steps % 1 != 0)][:1]:
                raise InputError(f"the inputs: expected ids from 0 to {size - 1}, found {wrong:g}")
        elif is_training and not self._takes_integers and _may_be_ids(steps):
            raise InputError(
                "the inputs are integers. If they are ids, as of words, give the estimator an "
                "embedding with vocabulary_size; if they are amounts, give it "
                'integer_inputs="quantities"'
            )


def _may_be_ids(steps: np.ndarray) -> bool:
    """Zeros and ones mean the same as ids and as quantities."""
    return steps.dtype.kind in "iu" and bool(((steps < 0) | (steps > 1)).any())


def ids_of(values: np.ndarray, names: list, unknown: int) -> np.ndarray:
    """The place of each value among the `names`."""
    places = {name: place for place, name in enumerate(names)}
    found = [places.get(value, unknown) for value in values.ravel().tolist()]
    return np.array(found, "int64").reshape(values.shape)
