import gzip
import io
import subprocess
import sys
import tracemalloc
from collections import Counter
from itertools import islice

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import ArgumentError, IncompatibleStateError, InputError, Vocabulary
from seqlm.text import (
    Corpus,
    LinearBatchIterator,
    ShufflingBatchIterator,
    StreamBatchIterator,
    compute_word_counts,
)

FIRST, SECOND = "a b c d e f g\n\n<s> b a </s>\nc\n", "x y\ny x z\n"
VOCABULARY = Vocabulary.from_file(
    ["a", "b", "c", "d", "e", "f", "g", "x"], "words", oos_words=["y"]
)
texts = st.lists(st.lists(st.sampled_from("abc"), max_size=9).map(" ".join)).map(
    lambda lines: "\n".join([*lines, "a"])
)


def corpus_of(*contents):
    return Corpus([io.BytesIO(text.encode()) for text in contents])


def sequences(batches):
    return [
        " ".join(VOCABULARY.id_to_word[ids[real == 1]])
        for word_ids, _, mask in batches
        for ids, real in zip(word_ids.T, mask.T, strict=True)
    ]


def test_text_and_architectures_need_no_aesara():
    code = "import sys; from seqlm import Architecture, Vocabulary; print('aesara' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_corpus_counts_words_and_reports_progress(tmp_path):
    paths, calls = [tmp_path / "first", tmp_path / "second"], []
    paths[0].write_text(FIRST)
    paths[1].write_bytes(gzip.compress(SECOND.encode("utf-16")))
    corpus = Corpus(paths, progress=lambda *numbers: calls.append(numbers))
    assert corpus.word_counts == compute_word_counts(paths)
    assert [corpus.word_counts[word] for word in ("<s>", "</s>", "a", "z")] == [5, 5, 2, 1]
    assert (len(corpus), corpus.num_sentences, corpus.num_tokens) == (6, 5, 20)
    assert corpus.unknown_share(VOCABULARY) == 3 / 20
    total = sum(path.stat().st_size for path in paths)
    assert calls == [(len(FIRST), total), (total, total)]
    assert corpus.fingerprint == corpus_of(FIRST, SECOND).fingerprint


@pytest.mark.parametrize("text", ["", " \n\n"])
def test_an_empty_corpus_is_refused(text):
    with pytest.raises(InputError, match="no words"):
        corpus_of(text)


@pytest.mark.parametrize(
    ("other", "message"),
    [("a b\n", "2 lines, not 1"), ("b a\nc\n", "other words or another order")],
)
def test_another_corpus_is_told_apart(other, message):
    with h5py.File(io.BytesIO(), "w") as state:
        corpus_of("a b\nc\n").get_state(state)
        corpus_of("a  b\r\nc").check_state(state)
        with pytest.raises(IncompatibleStateError, match=message):
            corpus_of(other).check_state(state)


def test_memory_is_a_few_bytes_a_sentence():
    text = io.BytesIO(gzip.compress(b"a b c d e f g a b c d e f g\n" * 50_000))
    tracemalloc.start()
    batches = ShufflingBatchIterator(Corpus(text), [], VOCABULARY)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 12 * len(batches.corpus)


def test_linear_batches_split_long_sentences_and_name_their_files():
    batches = LinearBatchIterator(corpus_of(FIRST, SECOND), VOCABULARY, 4, 4)
    first, second = batches
    assert sequences([first]) == ["<s> a b c", "d e f g", "<s> b a </s>", "<s> c </s>"]
    assert sequences([second]) == ["<s> x y </s>", "<s> y x <unk>"]
    assert (first.file_ids.max(), second.file_ids.min()) == (0, 1)
    assert first.word_ids[3, 3] == VOCABULARY.unk_id
    assert (len(batches), batches.epoch, batches.at_start) == (2, 2, True)
    mapped = LinearBatchIterator(corpus_of(SECOND), VOCABULARY, map_oos_to_unk=True)
    assert sequences(mapped)[0] == "<s> x <unk> </s>"


def test_a_line_of_a_million_words_is_split():
    batches = LinearBatchIterator(corpus_of("a b " * 500_000), VOCABULARY, 64, 100)
    assert sum(batch.mask.sum() for batch in batches) == 1_000_002


def test_the_seed_and_the_epoch_decide_the_order():
    corpus = corpus_of("\n".join("a " * length for length in range(1, 30)))
    one, same, other = (ShufflingBatchIterator(corpus, [], VOCABULARY, seed=s) for s in (1, 1, 2))
    first, second = sequences(one), sequences(one)
    assert first == sequences(same) != sequences(other)
    assert first != second == sequences(same)
    assert (
        sorted(first)
        == sorted(second)
        == sorted(sequences(LinearBatchIterator(corpus, VOCABULARY)))
    )


def test_sampling_takes_a_fraction_of_each_file():
    corpus = corpus_of("a\n" * 10, "b\n" * 10, "c\n" * 10)
    found = Counter(sequences(ShufflingBatchIterator(corpus, [0.3, 2.5], VOCABULARY)))
    assert found == {"<s> a </s>": 3, "<s> b </s>": 25, "<s> c </s>": 10}
    for sampling in ([0, 0, 0], [1] * 4, [-1]):
        with pytest.raises(ArgumentError, match="sampling"):
            ShufflingBatchIterator(corpus, sampling, VOCABULARY)


@given(texts, st.integers(1, 4), st.integers(2, 6), st.integers(0, 8), st.booleans())
def test_batches_resume_exactly(text, batch_size, length, taken, stream):
    def make(seed):
        if stream:
            return StreamBatchIterator(corpus_of(text), VOCABULARY, batch_size, length)
        return ShufflingBatchIterator(
            corpus_of(text), [], VOCABULARY, batch_size, length, seed=seed
        )

    unbroken, resumed = make(1), make(2)
    assert len(unbroken) == len(list(unbroken))
    list(islice(unbroken, taken))
    with h5py.File(io.BytesIO(), "w") as state:
        resumed.get_state(state)
        unbroken.get_state(state)
        resumed.set_state(state)
    for _ in range(2):
        assert sequences(resumed) == sequences(unbroken)


def test_a_place_that_theanolm_saved_is_resumed():
    batches = ShufflingBatchIterator(corpus_of("a\nb\nc\n"), [], VOCABULARY)
    with h5py.File(io.BytesIO(), "w") as state:
        state["iterator/order"] = [1, 2, 0]
        state["iterator"].attrs["next_line"] = 1
        state.create_group("trainer").attrs["epoch_number"] = 4
        batches.set_state(state)
        with pytest.raises(IncompatibleStateError, match="3 lines an epoch, not 1"):
            ShufflingBatchIterator(corpus_of("a"), [], VOCABULARY).set_state(state)
    assert batches.epoch == 4
    assert sequences(batches) == ["<s> c </s>", "<s> a </s>"]


@given(texts, texts, st.integers(1, 7), st.integers(1, 5))
def test_a_stream_predicts_every_word_once(first, second, columns, length):
    batches = list(StreamBatchIterator(corpus_of(first, second), VOCABULARY, columns, length))
    real = np.vstack([batch.target_mask for batch in batches]).T == 1

    def stream(part):
        return np.vstack([part(batch) for batch in batches]).T[real].tolist()

    words, inputs, files = [], [], []
    for file, text in enumerate((first, second)):
        for sentence in filter(None, map(str.split, text.splitlines())):
            words += [*sentence, "</s>"]
            inputs += ["<s>", *sentence]
            files += [file] * (len(sentence) + 1)
    assert stream(lambda batch: VOCABULARY.id_to_word[batch.target_ids]) == words
    assert stream(lambda batch: VOCABULARY.id_to_word[batch.input_ids]) == inputs
    assert stream(lambda batch: batch.file_ids[1:]) == files
