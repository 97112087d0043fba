"""Batches that treat the corpus as one stream of words."""

import h5py
import numpy as np

from seqlm.core.checks import check_integer
from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import file_name
from seqlm.text.batches import Batch, BatchIterator
from seqlm.text.corpus import Corpus, Sources
from seqlm.text.vocabulary import Vocabulary


def stream_inputs(vocabulary: Vocabulary, word_ids: np.ndarray) -> np.ndarray:
    """What a network reads of a stream: `<s>` wherever a sentence has just ended.

    A model that is trained so can also start a sentence on its own.
    """
    return np.where(word_ids == vocabulary.eos_id, vocabulary.sos_id, word_ids)


class _StreamBatch(Batch):
    vocabulary: Vocabulary

    @property
    def input_ids(self) -> np.ndarray:
        return stream_inputs(self.vocabulary, self.word_ids[:-1])


class StreamBatchIterator(BatchIterator):
    """Cuts the stream into `batch_size` columns, and gives `sequence_length` targets of each.

    Every word and `</s>` is a target once an epoch. Nothing is shuffled. A batch's `input_ids` has
    `<s>` wherever the last target was `</s>`. The other arguments are those of
    `LinearBatchIterator`.
    """

    carries_state = True

    def __init__(
        self,
        corpus: Corpus | Sources,
        vocabulary: Vocabulary,
        batch_size: int,
        sequence_length: int,
        map_oos_to_unk: bool = False,
    ) -> None:
        super().__init__(corpus, vocabulary, batch_size, map_oos_to_unk)
        self.sequence_length = check_integer("sequence_length", sequence_length)
        self._height = -(-self.corpus.num_tokens // self.batch_size)

    def __len__(self) -> int:
        return -(-self._height // self.sequence_length)

    def get_state(self, state: h5py.Group) -> None:
        """Write the place in the stream."""
        self._write_place(state, step=self._position, columns=self.batch_size, height=self._height)

    def set_state(self, state: h5py.Group) -> None:
        """Go on from a saved place."""
        place, where = self._read_place(state), file_name(state)
        if "step" not in place:
            raise IncompatibleStateError(f"{where} has no place in a stream")
        if (place["columns"], place["height"]) != (self.batch_size, self._height):
            raise IncompatibleStateError(
                f"{where} was trained on another corpus or batch size: {place['columns']} columns "
                f"of {place['height']} words, not {self.batch_size} of {self._height}"
            )
        self.epoch, self._position = place["epoch"], place["step"]

    def _read(self) -> Batch | None:
        steps = min(self.sequence_length, self._height - self._position)
        if steps <= 0:
            return None
        corpus, firsts = self.corpus, np.arange(self.batch_size) * self._height + self._position
        places = firsts + np.arange(-1, steps)[:, None]
        mask = (places < corpus.num_tokens).astype("int8")
        word_ids = np.full(places.shape, self.vocabulary.unk_id)
        for column, first in enumerate(firsts.tolist()):
            ids = self._word_ids[corpus.tokens(max(first - 1, 0), first + steps)]
            ids = ids if first else np.append(self.vocabulary.eos_id, ids)
            word_ids[: len(ids), column] = ids
        files = np.searchsorted(corpus.starts[corpus.first_lines[1:]], places, "right")
        self._position += steps
        batch = _StreamBatch(word_ids, files * mask, mask)
        batch.vocabulary = self.vocabulary
        return batch
