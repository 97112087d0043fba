"""Batches of sentences."""

import secrets
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import h5py
import numpy as np

from seqlm.core.checks import check_integer, check_number
from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.state import file_name
from seqlm.text.corpus import Corpus, Sources
from seqlm.text.stored import ITERATOR, OWN_ITERATOR, TRAINER
from seqlm.text.vocabulary import Vocabulary

_BLOCK = 1 << 20  # lines at a time, where a whole epoch's would take much memory


class Batch(NamedTuple):
    """Arrays of (time + 1, sequences): every word but the first is a target.

    `file_ids` says which file a word is from, and `mask` is zero on the padding.
    """

    word_ids: np.ndarray
    file_ids: np.ndarray
    mask: np.ndarray

    @property
    def input_ids(self) -> np.ndarray:
        """What the network reads: (time, sequences)."""
        return self.word_ids[:-1]

    @property
    def target_ids(self) -> np.ndarray:
        """What it should predict: (time, sequences)."""
        return self.word_ids[1:]

    @property
    def target_mask(self) -> np.ndarray:
        """One where a target is real, and zero on the padding."""
        return self.mask[1:]


class BatchIterator:
    """Iterating gives the rest of the present epoch, and then moves to the start of the next."""

    carries_state = False
    """Whether each column goes on from the same column of the batch before."""

    def __init__(
        self,
        corpus: Corpus | Sources,
        vocabulary: Vocabulary,
        batch_size: int,
        map_oos_to_unk: bool,
    ) -> None:
        self.batch_size = check_integer("batch_size", batch_size)
        tokenizer = vocabulary.tokenizer
        self.corpus = corpus if isinstance(corpus, Corpus) else Corpus(corpus, tokenizer=tokenizer)
        if self.corpus.tokenizer != tokenizer:
            raise ArgumentError("make the corpus with tokenizer=vocabulary.tokenizer")
        self.corpus = self.corpus.respelled(vocabulary)
        self.vocabulary, self.epoch = vocabulary, 1
        ids = vocabulary.words_to_ids(self.corpus.words)
        self._word_ids = vocabulary.to_shortlist(ids) if map_oos_to_unk else ids
        self._position = 0

    def __iter__(self) -> Iterator[Batch]:
        return self

    def __next__(self) -> Batch:
        if (batch := self._read()) is not None:
            return batch
        self.epoch += 1
        self.rewind()
        raise StopIteration

    def __len__(self) -> int:
        """The number of batches in the present epoch."""
        raise NotImplementedError

    def get_state(self, state: h5py.Group) -> None:
        raise NotImplementedError

    def set_state(self, state: h5py.Group) -> None:
        raise NotImplementedError

    @property
    def at_start(self) -> bool:
        """Whether the next batch is the first of its epoch."""
        return self._position == 0

    def rewind(self) -> None:
        """Go back to the start of the present epoch."""
        self._position = 0

    def _read(self) -> Batch | None:
        raise NotImplementedError

    def _write_place(self, state: h5py.Group, **numbers: int) -> None:
        state.require_group(OWN_ITERATOR).attrs.update(epoch=self.epoch, **numbers)

    def _read_place(self, state: h5py.Group) -> dict[str, int]:
        """What `_write_place` wrote or, in a file of TheanoLM's, the trainer's epoch."""
        if OWN_ITERATOR in state:
            return {name: int(value) for name, value in state[OWN_ITERATOR].attrs.items()}
        trainer = state[TRAINER].attrs if TRAINER in state else {}
        return {"epoch": int(trainer.get("epoch_number", 1))}


class LinearBatchIterator(BatchIterator):
    """Gives a `Batch` at a time of the sentences, in order.

    A `for` loop gives the rest of the present epoch, and then `epoch` advances.

    Args:
        corpus: A `Corpus`, or its sources.
        vocabulary: Gives the ids.
        batch_size: The most sequences in a batch.
        max_sequence_length: A longer sentence, tags included, is split.
        map_oos_to_unk: Whether words outside the shortlist get the id of `<unk>`.

    >>> import io
    >>> batches = LinearBatchIterator(io.StringIO("a b\\nb"), Vocabulary(["a", "b"]), 2)
    >>> next(batches).target_ids.T.tolist()
    [[0, 1, 3], [1, 3, 4]]
    """

    def __init__(
        self,
        corpus: Corpus | Sources,
        vocabulary: Vocabulary,
        batch_size: int = 1,
        max_sequence_length: int | None = None,
        map_oos_to_unk: bool = False,
    ) -> None:
        super().__init__(corpus, vocabulary, batch_size, map_oos_to_unk)
        self._longest = self.corpus.num_tokens + 1
        if max_sequence_length is not None:
            self._longest = check_integer("max_sequence_length", max_sequence_length, 2)
        self._used = 0  # words of the line before `_position`, if that is only partly read
        self._order = self._new_order()

    def __len__(self) -> int:
        """The number of batches in the present epoch."""
        starts, pieces = self.corpus.starts, 0
        for first in range(0, len(self._order), _BLOCK):
            lines = self._order[first : first + _BLOCK]
            lengths = (starts[lines + 1] - starts[lines]).astype("int64") + 1
            pieces += int(((lengths - 2) // self._longest + 1).sum())
        return -(-pieces // self.batch_size)

    def rewind(self) -> None:
        """Go back to the start of the present epoch."""
        self._position = self._used = 0

    def get_state(self, state: h5py.Group) -> None:
        """Write the place in the corpus, in TheanoLM's layout."""
        group = state.require_group(ITERATOR)
        if "order" in group and group["order"].shape != self._order.shape:
            del group["order"]
        group.require_dataset("order", self._order.shape, "int64")[...] = self._order
        group.attrs["next_line"] = self._position
        self._write_place(state, words_used=self._used)

    def set_state(self, state: h5py.Group) -> None:
        """Go on from a saved place."""
        where, order = file_name(state), state.get(f"{ITERATOR}/order")
        if not isinstance(order, h5py.Dataset) or "next_line" not in state[ITERATOR].attrs:
            raise IncompatibleStateError(f"{where} has no place in a corpus of sentences")
        if order.shape != self._order.shape:
            raise IncompatibleStateError(
                f"{where} was trained on another corpus or with other sampling: "
                f"{order.size} lines an epoch, not {len(self._order)}"
            )
        lines, position = order.astype(self._order.dtype)[()], state[ITERATOR].attrs["next_line"]
        if lines.max() >= len(self.corpus) or not 0 <= position <= len(lines):
            raise IncompatibleStateError(f"{where} refers to lines that this corpus does not have")
        place = self._read_place(state)
        self._order, self._position = lines, int(position)
        self.epoch, self._used = place["epoch"], place.get("words_used", 0)

    def _new_order(self) -> np.ndarray:
        return self._line_numbers(0, len(self.corpus))

    def _line_numbers(self, start: int, stop: int) -> np.ndarray:
        return np.arange(start, stop, dtype="uint32" if len(self.corpus) < 1 << 31 else "int64")

    def _read(self) -> Batch | None:
        pieces = list(islice(self._pieces(), self.batch_size))
        if not pieces:
            return None
        shape = max(len(ids) for _, ids in pieces), len(pieces)
        word_ids, mask = np.full(shape, self.vocabulary.unk_id), np.zeros(shape, "int8")
        for column, (_, ids) in enumerate(pieces):
            word_ids[: len(ids), column], mask[: len(ids), column] = ids, 1
        files = np.searchsorted(self.corpus.first_lines, [line for line, _ in pieces], "right") - 1
        return Batch(word_ids, files * mask, mask)

    def _pieces(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each piece that has something to predict, with its line."""
        while self._used or self._position < len(self._order):
            self._position += self._used == 0
            line, first = int(self._order[self._position - 1]), self._used
            start, stop = self.corpus.starts[line : line + 2].tolist()
            length = stop - start + 1  # with the <s> that is not stored
            last = min(first + self._longest, length)
            self._used = last if last < length else 0
            if last - first > 1:
                ids = self._word_ids[
                    self.corpus.tokens(start + max(first - 1, 0), start + last - 1)
                ]
                yield line, ids if first else np.append(self.vocabulary.sos_id, ids)


class ShufflingBatchIterator(LinearBatchIterator):
    """The sentences in an order that only `seed` and the epoch decide.

    `sampling` has the fraction of each file's lines that an epoch takes, which is 1 by default and
    may be more. The other arguments are those of `LinearBatchIterator`.
    """

    def __init__(
        self,
        corpus: Corpus | Sources,
        sampling: Sequence[float] | None,
        vocabulary: Vocabulary,
        batch_size: int = 128,
        max_sequence_length: int | None = None,
        map_oos_to_unk: bool = False,
        *,
        seed: int | None = None,
    ) -> None:
        self.seed = secrets.randbits(63) if seed is None else check_integer("seed", seed, 0)
        given = () if sampling is None else sampling
        self.sampling = [check_number("sampling", fraction, 0) for fraction in given]
        super().__init__(corpus, vocabulary, batch_size, max_sequence_length, map_oos_to_unk)

    def __next__(self) -> Batch:
        try:
            return super().__next__()
        except StopIteration:
            self._order = self._new_order()
            raise

    def get_state(self, state: h5py.Group) -> None:
        """Write the place in the corpus, and the seed."""
        super().get_state(state)
        self._write_place(state, seed=self.seed)

    def set_state(self, state: h5py.Group) -> None:
        """Go on from a saved place, with its seed."""
        super().set_state(state)
        self.seed = self._read_place(state).get("seed", self.seed)

    def _new_order(self) -> np.ndarray:
        unnamed = len(self.corpus.names) - len(self.sampling)
        if unnamed < 0:
            raise ArgumentError("sampling has more fractions than there are files")
        random, samples = np.random.default_rng([self.seed, self.epoch]), []
        bounds = pairwise(self.corpus.first_lines.tolist())
        files = zip(bounds, self.sampling + [1] * unnamed, strict=True)
        for (start, stop), fraction in files:
            lines = self._line_numbers(start, stop)
            size = round(fraction * len(lines))
            if size < len(lines):
                random.shuffle(lines)
            samples.append(lines[:size] if size <= len(lines) else random.choice(lines, size))
        order = np.concatenate(samples) if len(samples) > 1 else samples[0]
        if len(order) == 0:
            raise ArgumentError(f"sampling {self.sampling} leaves no lines to train on")
        random.shuffle(order)
        return order
