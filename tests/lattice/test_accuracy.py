from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import InputError, SeqlmWarning
from seqlm.lattice import DecodingOptions, WordErrors, accuracy, read_references, word_errors
from seqlm.lattice.accuracy import ErrorCounter


@cache
def edits(reference, hypothesis):
    """Every (substitutions, deletions, insertions) that some alignment has."""
    if not reference or not hypothesis:
        return {(0, len(reference), len(hypothesis))}
    wrong = reference[0] != hypothesis[0]
    return (
        {(s + wrong, d, i) for s, d, i in edits(reference[1:], hypothesis[1:])}
        | {(s, d + 1, i) for s, d, i in edits(reference[1:], hypothesis)}
        | {(s, d, i + 1) for s, d, i in edits(reference, hypothesis[1:])}
    )


@given(st.text("abc", max_size=7), st.text("abc", max_size=7))
def test_word_errors_are_the_fewest_of_any_alignment(reference, hypothesis):
    fewest = min(edits(reference, hypothesis), key=lambda counts: (sum(counts), counts[0]))
    assert word_errors(reference, hypothesis) == WordErrors(len(reference), *fewest)


def test_counts_add_up():
    total = word_errors("abcd", "axcde") + word_errors("abcd", "abc")
    assert str(total) == "%WER 37.50 [ 3 / 8, 1 ins, 1 del, 1 sub ]"
    assert WordErrors().rate == 0


@pytest.mark.parametrize(
    "lines",
    [
        ["a <s> red sky </s>", "", "b"],
        ["red sky (a)", " (b) "],
        [";; note", "red\xa0sky(a)", "(b)"],
    ],
)
def test_references(lines):
    assert read_references(lines) == {"a": ("red", "sky"), "b": ()}
    with pytest.raises(InputError, match="'a' has two references"):
        read_references(lines * 2)


def test_references_of_mixed_forms_give_a_warning():
    with pytest.warns(SeqlmWarning, match="'c sky' does not end with"):
        read_references(["red (a)", "blue (b)", "c sky"])


def test_long_utterances(monkeypatch):
    reference = [f"word{n % 997}" for n in range(20_000)]
    hypothesis = ["new", *reference[:7000], *reference[7002:-1], "other"]
    assert word_errors(reference, hypothesis) == WordErrors(20_000, 1, 2, 1)
    monkeypatch.setattr(accuracy, "MAX_WORDS", 100)
    with pytest.raises(InputError, match="100 words at most"):
        word_errors(reference, hypothesis)


def test_both_sides_are_split_as_a_model_s_text_is():
    counter = ErrorCounter(read_references(["a 10 000\u3000yen"]), DecodingOptions())
    assert counter.compare("a", ["10\xa0000", "yen"]) == WordErrors(3)


@pytest.mark.parametrize(
    ("word", "message"), [("cafe\u0301", "normal form"), ("CAFÉ", "--fold-case")]
)
def test_words_that_are_only_spelled_otherwise_give_a_warning(word, message):
    counter = ErrorCounter({"a": ["café"]}, DecodingOptions())
    assert counter.compare("a", [word]).errors == 1
    with pytest.warns(SeqlmWarning, match=message):
        counter.check()
