"""Text files, vocabularies, corpora, batches and word vectors. Nothing here needs Aesara."""

from seqlm.text.batches import Batch, LinearBatchIterator, ShufflingBatchIterator
from seqlm.text.corpus import Corpus, compute_word_counts
from seqlm.text.files import TextFile, open_output, open_text
from seqlm.text.sentences import utterance_from_line
from seqlm.text.stream import StreamBatchIterator
from seqlm.text.vectors import WordVectors, read_word_vectors
from seqlm.text.vocabulary import Vocabulary

__all__ = [
    "Batch",
    "Corpus",
    "LinearBatchIterator",
    "ShufflingBatchIterator",
    "StreamBatchIterator",
    "TextFile",
    "Vocabulary",
    "WordVectors",
    "compute_word_counts",
    "open_output",
    "open_text",
    "read_word_vectors",
    "utterance_from_line",
]
