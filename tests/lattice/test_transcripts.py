from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import InputError
from seqlm.lattice import Hypothesis, WordErrors, read_references, word_errors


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


@pytest.mark.parametrize("lines", [["a <s> red sky </s>", "", "b"], ["red sky (a)", " (b) "]])
def test_references(lines):
    assert read_references(lines) == {"a": ("red", "sky"), "b": ()}
    with pytest.raises(InputError, match="'a' has two references"):
        read_references(lines * 2)


def test_lines():
    hypothesis = Hypothesis(("red", "{sky}"), -1.0, -9.0, -9.0, -2.5)
    assert hypothesis.format("a") == "a <s> red {sky} </s>"
    assert hypothesis.format("a", "trn", sentence_tags=False) == "red {sky} (a)"
    assert hypothesis.format("a", "full") == "a -1.0 -2.5 -3.5 4 <s> red {sky} </s>"
