"""`theanolm.parsing`, and the counts of `theanolm.vocabulary`."""

import re
from collections.abc import Sequence
from functools import cached_property
from mmap import mmap
from typing import cast

import numpy as np
import scipy.sparse

from seqlm import text
from seqlm.compat.theanolm.seeds import next_seed
from seqlm.text import Vocabulary, compute_word_counts, utterance_from_line
from seqlm.text.batches import Batch, BatchIterator
from seqlm.text.corpus import Corpus, Sources

__all__ = [
    "BatchIterator",
    "BigramStatistics",
    "LinearBatchIterator",
    "ScoringBatchIterator",
    "ShufflingBatchIterator",
    "compute_word_counts",
    "find_sentence_starts",
    "utterance_from_line",
]


class LinearBatchIterator(text.LinearBatchIterator):
    """Gives `(word_ids, file_ids, mask)` for the sentences in order."""

    def __init__(
        self,
        input_files: Corpus | Sources,
        vocabulary: Vocabulary,
        batch_size: int = 1,
        max_sequence_length: int | None = None,
        map_oos_to_unk: bool = False,
    ) -> None:
        super().__init__(input_files, vocabulary, batch_size, max_sequence_length, map_oos_to_unk)


class ShufflingBatchIterator(text.ShufflingBatchIterator):
    """The same in a new order for each epoch."""

    def __init__(
        self,
        input_files: Corpus | Sources,
        sampling: Sequence[float] | None,
        vocabulary: Vocabulary,
        batch_size: int = 128,
        max_sequence_length: int | None = None,
        map_oos_to_unk: bool = False,
    ) -> None:
        options = batch_size, max_sequence_length, map_oos_to_unk
        super().__init__(input_files, sampling, vocabulary, *options, seed=next_seed())


class ScoringBatchIterator(LinearBatchIterator):
    """Gives `(word_ids, words, mask)`, where `words` has each sequence as it was written."""

    def __next__(self) -> tuple[np.ndarray, list[list[str]], np.ndarray]:  # type: ignore[override]
        spelled = cast(Batch, next(self._spelled, None))  # it ends when this one does
        word_ids, _, mask = super().__next__()
        spellings = self._spelled.vocabulary.id_to_word
        columns = zip(spelled.word_ids.T, mask.sum(axis=0), strict=True)
        return word_ids, [[spellings[i] for i in ids[:length]] for ids, length in columns], mask

    @cached_property
    def _spelled(self) -> LinearBatchIterator:
        every_word = Vocabulary(self.corpus.words)
        return LinearBatchIterator(self.corpus, every_word, self.batch_size, self._longest)


class BigramStatistics:
    """`unigram_counts` and the sparse `bigram_counts` of a text, by word id."""

    def __init__(
        self, input_files: Sources, vocabulary: Vocabulary, count_type: str = "int32"
    ) -> None:
        size = vocabulary.num_words()
        self.unigram_counts = np.zeros(size, count_type)
        bigrams = scipy.sparse.csr_matrix((size, size), dtype=count_type)
        for batch in LinearBatchIterator(input_files, vocabulary, batch_size=4096):
            np.add.at(self.unigram_counts, batch.word_ids[batch.mask == 1], 1)
            pairs = tuple(
                ids[batch.target_mask == 1] for ids in (batch.input_ids, batch.target_ids)
            )
            ones = np.ones(len(pairs[0]), count_type)
            bigrams += scipy.sparse.csr_matrix((ones, pairs), (size, size))
        self.bigram_counts = bigrams.todok()


def find_sentence_starts(data: bytes | mmap) -> list[int]:
    """The offset of each line in bytes or in a memory map."""
    return [0, *(end.end() for end in re.finditer(rb"\n(?=.)", data, re.DOTALL))]
