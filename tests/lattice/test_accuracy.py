from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import InputError
from seqlm.lattice import DecodingOptions, WordErrors, accuracy, read_references, word_errors
from seqlm.lattice.accuracy import ErrorCounter
from seqlm.lattice.words import WordRules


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
    assert word_errors([*reference], [*hypothesis]) == WordErrors(len(reference), *fewest)


def test_counts_add_up():
    total = word_errors([*"abcd"], [*"axcde"]) + word_errors([*"abcd"], [*"abc"])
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


def test_references_of_mixed_forms_need_their_style():
    lines = ["a red (laughs)", "b blue (sighs)", "c sky"]
    with pytest.raises(InputError, match="'c sky' does not end with .* --reference-format"):
        read_references(lines[1:])
    assert list(read_references(lines, style="ref")) == ["a", "b", "c"]


def test_a_pronunciation_mark_is_no_id():
    assert read_references(["a the red(2)"]) == {"a": ("the", "red(2)")}
    assert read_references(["the red (2)"]) == {"2": ("the", "red")}
    assert read_references(["the red(2)"], style="trn") == {"2": ("the", "red")}


def test_sclite_s_alternatives_are_not_counted_as_words():
    with pytest.raises(InputError, match="keep one of the alternatives"):
        read_references(["the { red / read } sky (a)"])


def test_a_sentence_may_be_a_string_and_have_tags(network):
    assert word_errors("the red sky", ["<s>", "the", "sky", "</s>"]) == WordErrors(3, 0, 1, 0)
    counter = ErrorCounter({"a": "the cat"}, WordRules(network, DecodingOptions()))
    assert counter.compare("a", ["the", "cat"]) == WordErrors(2)


def test_long_utterances(monkeypatch):
    reference = [f"word{n % 997}" for n in range(20_000)]
    hypothesis = ["new", *reference[:7000], *reference[7002:-1], "other"]
    assert word_errors(reference, hypothesis) == WordErrors(20_000, 1, 2, 1)
    monkeypatch.setattr(accuracy, "MAX_WORDS", 100)
    with pytest.raises(InputError, match="100 words at most"):
        word_errors(reference, hypothesis)


def test_both_sides_are_split_and_composed_as_a_model_s_text_is(network):
    references = read_references(["a 10 000\u3000yen caf\u00e9"])
    counter = ErrorCounter(references, WordRules(network, DecodingOptions(fold_case=False)))
    assert counter.compare("a", ["10\xa0000", "yen", "cafe\u0301"]) == WordErrors(4)
