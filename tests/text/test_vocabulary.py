import io

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import ArgumentError, IncompatibleStateError, InputError, Vocabulary


def in_memory():
    return h5py.File(io.BytesIO(), "w")


def test_words_keep_their_order_and_the_tags_follow():
    vocabulary = Vocabulary.from_file(["b", "", "<unk>", "a"], "words", oos_words=["a", "z"])
    assert list(vocabulary.words()) == ["b", "<unk>", "a", "<s>", "</s>", "z"]
    assert (vocabulary.num_words(), vocabulary.num_shortlist_words()) == (6, 5)
    assert (vocabulary.num_classes(), vocabulary.num_normal_classes) == (5, 3)
    ids = vocabulary.words_to_ids(["z", "a", "never"])
    assert ids.tolist() == [5, 2, 1]
    assert vocabulary.to_shortlist(ids).tolist() == [1, 2, 1]
    assert "z" in vocabulary and not vocabulary.in_shortlist(5)


def test_classes_are_renumbered_and_get_probabilities_from_counts():
    vocabulary = Vocabulary.from_file(["a 7", "b 2", "c 7", "d 2", "e 7"], "classes", ["x", "y"])
    vocabulary.compute_probs({"a": 3, "c": 1, "x": 1, "y": 3, "</s>": 4}, unseen_count=0)
    classes, probs = vocabulary.get_class_memberships(np.arange(6))
    assert classes.tolist() == [0, 1, 0, 1, 0, 2]
    assert probs.tolist() == [0.75, 0.5, 0.25, 0.5, 0, 1]
    assert vocabulary.get_oos_probs()[-3:] == pytest.approx([1, 0.25, 0.75])
    assert vocabulary.get_class_probs() == pytest.approx([0.5, 0, 0, 0.5, 0])


def test_srilm_probabilities_are_normalized_and_drawn_from():
    lines = ["X 0.1 a", "Y 1 b", "X 0 never", "X 0.3 c"]
    vocabulary = Vocabulary.from_file(lines, "srilm-classes")
    assert vocabulary.get_word_prob(3) == pytest.approx(0.75)
    drawn = vocabulary.class_ids_to_word_ids([0] * 4000 + [1], np.random.default_rng(0))
    assert np.bincount(drawn[:-1]) / 4000 == pytest.approx([0.25, 0, 0, 0.75], abs=0.02)
    assert drawn[-1] == 1


@pytest.mark.parametrize(
    ("lines", "input_format"),
    [
        (["cat 010", "1999 10", "dog 010"], "classes"),
        (["010\tcat\t12", "10\t1999\t3", "010\tdog\t12"], "classes"),
        (["010 cat", "10 1 1999", "010 1.0e0 dog"], "srilm-classes"),
    ],
)
def test_class_labels_are_names_in_every_layout(lines, input_format):
    vocabulary = Vocabulary.from_file(lines, input_format)
    assert list(vocabulary.words())[:3] == ["cat", "1999", "dog"]
    assert vocabulary.word_id_to_class_id[:3].tolist() == [0, 1, 0]
    assert vocabulary.membership_probs[:3].tolist() == [0.5, 1, 0.5]


def test_counts_deal_words_into_classes_and_the_end_mark_keeps_its_count():
    vocabulary = Vocabulary.from_word_counts({"a": 6, "b": 1, "c": 2, "</s>": 3}, 2)
    assert list(vocabulary.words()) == ["b", "c", "a", "<s>", "</s>", "<unk>"]
    assert vocabulary.word_id_to_class_id.tolist() == [0, 1, 0, 2, 3, 4]
    assert vocabulary.get_class_probs()[3] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("data", "input_format", "message"),
    [
        (b"a\nb\na\n", "words", "line 3: 'a' is already on line 1"),
        (b"a 1\n", "words", "--vocabulary-format classes or --vocabulary-format counts"),
        (b"a 3\nb 2\nc 2\nd 1\n", "words", "its class or its count"),
        (b"a 1\nb 70\nc 3\n", "words", "its class or its count"),
        (b"a 110\nb 10\n", "words", "its class or its count"),
        (b"a NOUN\n", "words", "line 1: .* --vocabulary-format classes"),
        (b"a 9\nb -1\n", "counts", "line 2: expected a count"),
        (b"a 9\nb\n", "words", "line 2: expected WORD COUNT"),
        (b"X nan a\n", "srilm-classes", "line 1: expected a probability"),
        (b"X 0,5 a\n", "srilm-classes", "line 1: expected a probability"),
        (b"X 1 a\nCITY 0.5 new york\n", "srilm-classes", "line 2: .* several words, 'new york'"),
        (b"CITY new york\n", "srilm-classes", "several words"),
        (b"0110 cat 12\n", "srilm-classes", "Brown.* --vocabulary-format classes"),
        (b"0110 cat 12\n", "words", "--vocabulary-format classes"),
        (b"cat 3\n", "srilm-classes", "--vocabulary-format classes"),
        (b"\n", "words", "no words"),
        (b"2 2\nab " + np.float32([0.1, -2, 3, 4]).tobytes(), "words", "word2vec binary.*vectors="),
        (b"1 3\nab 0.1 0.2 0.3\n", "classes", "word2vec text.*vectors="),
        (b"ab 0.1 0.2 -0.3 1e-2\n", "words", "GloVe.*vectors="),
    ],
)
def test_a_bad_file_is_explained(data, input_format, message):
    with pytest.raises(InputError, match=message):
        Vocabulary.from_file(io.BytesIO(data), input_format)


@pytest.mark.parametrize(
    ("lines", "input_format"),
    [(["</s> 2", "the\t90", "7 12", "cat 3"], "words"), (["cat 3", "7 12", "the 90"], "counts")],
)
def test_a_file_of_counts_gives_words_without_classes(lines, input_format):
    vocabulary = Vocabulary.from_file(lines, input_format)
    assert vocabulary.num_classes() == vocabulary.num_words() == 6
    frequent = Vocabulary.from_file(lines, input_format, min_count=4)
    assert [*frequent.words()] == ["the", "7", "<s>", "</s>", "<unk>"]


def test_words_that_are_numbers_are_not_taken_for_vectors():
    assert "1999" in Vocabulary.from_file(io.BytesIO(b"1999 3\nyear 3\n2000 4\n"), "classes")


PIECES = [b"a", b"<s>", b"1", b"-1", b"1e999", b" ", b" ", b"\n", b"\xff", b"9" * 5000]


@given(
    st.lists(st.sampled_from(PIECES)).map(b"".join) | st.binary(),
    st.sampled_from(["words", "counts", "classes", "srilm-classes"]),
)
def test_any_file_gives_a_vocabulary_or_an_input_error(data, input_format):
    try:
        vocabulary = Vocabulary.from_file(io.BytesIO(data), input_format)
    except InputError as error:
        assert str(error).startswith("the text")
    else:
        sums = np.bincount(vocabulary.word_id_to_class_id, vocabulary.membership_probs)
        assert sums == pytest.approx(1)


@given(
    st.dictionaries(st.text(st.characters(categories=["L"]), min_size=1), st.integers(0, 9)),
    st.none() | st.integers(1, 5),
)
def test_a_vocabulary_survives_its_state(counts, num_classes):
    vocabulary = Vocabulary.from_word_counts(counts, num_classes)
    with in_memory() as state:
        Vocabulary(["older"]).get_state(state)
        vocabulary.get_state(state)
        loaded = Vocabulary.from_state(state)
    assert loaded.word_to_id == vocabulary.word_to_id
    assert loaded.membership_probs == pytest.approx(vocabulary.membership_probs)
    assert loaded.get_class_probs() == pytest.approx(vocabulary.get_class_probs())


def test_another_vocabulary_is_told_apart():
    with in_memory() as state:
        Vocabulary(["a", "b"]).get_state(state)
        Vocabulary(["a", "b"]).check_state(state)
        for other, message in [
            (Vocabulary(["a"]), "5 shortlist words, not 4"),
            (Vocabulary(["a", "c"]), "word 1 is 'b', not 'c'"),
            (Vocabulary.from_file(["a 1", "b 1"], "classes"), "'b' is in another class"),
        ]:
            with pytest.raises(IncompatibleStateError, match=message):
                other.check_state(state)
        state["vocabulary/classes"][0] = 1 << 40
        with pytest.raises(IncompatibleStateError, match="class ids"):
            Vocabulary.from_state(state)


@pytest.mark.parametrize("ids", [[-1], [4], [0.5]])
def test_an_id_out_of_range_is_refused(ids):
    with pytest.raises(InputError, match="word ids"):
        Vocabulary(["a"]).get_class_memberships(ids)


def test_a_word_twice_is_refused():
    with pytest.raises(ArgumentError, match="'a' is listed twice"):
        Vocabulary(["a", "b", "a"])


@pytest.mark.parametrize(("options", "share"), [({}, 0.2), ({"unseen_count": 0}, 0)])
def test_a_listed_word_that_was_never_seen_has_a_share_of_its_class(options, share):
    vocabulary = Vocabulary.from_file(["cat 1", "emu 1"], "classes")
    vocabulary.compute_probs({"cat": 2}, **options)
    assert vocabulary.membership_probs[:2] == pytest.approx([1 - share, share])
    assert vocabulary.unigram_probs[:2].tolist() == [1, 0]
