"""`theanolm.vocabulary`, where each class of words is an object."""

from collections.abc import Iterator, Mapping

import numpy as np

from seqlm import text
from seqlm.core.differences import THEANOLM_DEFAULTS

__all__ = ["Vocabulary", "WordClass"]


class WordClass:
    """Word ids, each with its probability within the class."""

    def __init__(self, class_id: int, word_id: int, prob: float) -> None:
        self.id, self._probs = class_id, {word_id: prob}

    def add(self, word_id: int, prob: float) -> None:
        self._probs[word_id] = prob

    def get_prob(self, word_id: int) -> float:
        return self._probs[word_id]

    def set_prob(self, word_id: int, prob: float) -> None:
        self.add(word_id, prob)

    def normalize_probs(self) -> None:
        total = sum(self._probs.values())
        self._probs = {word_id: prob / total for word_id, prob in self}

    def sample(self) -> int:
        return int(np.random.choice(list(self._probs), p=list(self._probs.values())))

    def __len__(self) -> int:
        return len(self._probs)

    def __iter__(self) -> Iterator[tuple[int, float]]:
        return iter(self._probs.items())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, WordClass):
            return NotImplemented
        if self.id != other.id or self._probs.keys() != other._probs.keys():
            return False
        return all(np.isclose(prob, other.get_prob(word_id)) for word_id, prob in self)


class Vocabulary(text.Vocabulary):
    """seqlm's vocabulary, with the private attributes that scripts read."""

    _NORMALIZE_UNICODE = THEANOLM_DEFAULTS["score"]["normalize_unicode"]

    def compute_probs(
        self,
        word_counts: Mapping[str, int],
        update_class_probs: bool = True,
        *,
        unseen_count: float = 0,
    ) -> None:
        super().compute_probs(word_counts, update_class_probs, unseen_count=unseen_count)

    @property
    def _unigram_probs(self) -> np.ndarray | None:
        return self.unigram_probs

    @property
    def _word_classes(self) -> tuple[WordClass, ...]:
        """Copies: a change to one does not reach the vocabulary."""
        classes: dict[int, WordClass] = {}
        for word_id, class_id in enumerate(self.word_id_to_class_id.tolist()):
            member = word_id, float(self.membership_probs[word_id])
            classes.setdefault(class_id, WordClass(class_id, *member)).add(*member)
        return tuple(classes[class_id] for class_id in sorted(classes))
