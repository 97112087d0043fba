import pytest

from seqlm import SeqlmWarning
from seqlm.lattice import Hypothesis


def test_lines():
    hypothesis = Hypothesis(("red", "{sky}"), -1.0, -9.0, -9.0, -2.5)
    assert hypothesis.format("a", sentence_tags=True) == "a <s> red {sky} </s>"
    assert hypothesis.format("a", "trn") == "red {sky} (a)"
    assert hypothesis.format("a", "full") == "a -1.0 -2.5 -3.5 2 red {sky}"


def test_no_id_or_word_breaks_a_line():
    hypothesis = Hypothesis(("red\nsky",), 0.0, 0.0, 0.0, 0.0)
    with pytest.warns(SeqlmWarning, match="would break its line"):
        assert hypothesis.format("a b\nc") == "a_b_c red sky"
        assert hypothesis.format("a(1)", "trn") == "red sky (a_1_)"
