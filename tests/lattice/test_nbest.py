import math

import pytest

from seqlm import InputError
from seqlm.lattice.nbest import read_kaldi_nbest, read_srilm_nbest

TEN, BYTELOG = math.log(10), 1024 * math.log(1.0001)
TIMED = (
    "(-10) red ( st: 0.00 et: 0.30 g: -1 a: -2 ) r ( st: 0.00 et: 0.10 g: 0 a: -1 ) "
    "-pau- ( st: 0.31 et: 0.40 g: 0 a: -4 ) sky ( st: 0.41 et: 0.70 g: -2 a: -1 )"
)


@pytest.mark.parametrize(
    ("text", "acoustic", "language"),
    [
        ("-7 -3 2 <s> red sky </s>", -7 * TEN, -3 * TEN),
        ("one -7 -3 2 red sky", -7 * TEN, -3 * TEN),
        ("NBestList1.0\n(-10) red sky", -10 * BYTELOG, 0),
        ("## a comment\n(-10) red sky", -10 * BYTELOG, 0),
        (f"NBestList2.0\n{TIMED}", -7 * BYTELOG, -3 * BYTELOG),
    ],
)
def test_srilm_s_forms(tmp_path, text, acoustic, language):
    path = tmp_path / "one.score"
    path.write_text(text)
    found = read_srilm_nbest(path)["one"]["one-1"]
    assert found.words == ("red", "sky")
    assert (found.ac_logprob, found.lat_lm_logprob) == pytest.approx((acoustic, language))


@pytest.mark.parametrize("utterance_id", ["17", "17_004", "1e5"])
def test_ids_that_look_like_numbers(utterance_id):
    assert list(read_srilm_nbest([f"{utterance_id} -7 0 1 red"])) == [utterance_id]


def test_a_cut_off_hypothesis_is_refused():
    with pytest.raises(InputError, match="line 2: the line promises 2 words"):
        read_srilm_nbest(["-1 -1 1 red", "-1 -1 2 red"])


@pytest.mark.parametrize(
    ("words", "costs", "message"),
    [
        (["a-1 red", "a-2"], ["a-1 1"], "line 2: a-2 is missing from the acoustic costs"),
        (["a-1 red"], ["a-1 1", "a-2 1"], "a-2 is missing, though the acoustic costs have it"),
        (["a-1 red", "a-1"], ["a-1 1"], "line 2: the key a-1 occurs twice"),
        (["a red"], ["a 1"], "line 1: expected a key such as"),
    ],
)
def test_kaldi_s_tables_must_agree(words, costs, message):
    with pytest.raises(InputError, match=message):
        read_kaldi_nbest(words, costs)


def unit(word, start, end):
    return f"{word} ( st: {start} et: {end} g: 0 a: -1 )"


@pytest.mark.parametrize(
    ("units", "words"),
    [
        ([("red", 0, 0.3), ("d", 0.3, 0.3), ("a", 0.31, 0.31)], ("red", "a")),
        ([("red", 0, 0.3), ("sky", 0.3, 0.6)], ("red", "sky")),
        ([("red", 0, 0.3), ("d", 0.2, 0.3), ("d-2", 0.31, 0.31), ("a", 0.31, 0.4)], ("red", "a")),
        ([("plan", 0, 0.3), ("b-2", 0.31, 0.5)], ("plan", "b-2")),
    ],
)
def test_phones_and_states_are_told_from_words(units, words):
    line = " ".join(["(-9)", *(unit(*each) for each in units)])
    ((found,),) = (
        entries.values() for entries in read_srilm_nbest(["NBestList2.0", line]).values()
    )
    assert (found.words, found.ac_logprob) == (words, pytest.approx(-2 * BYTELOG))


def test_an_utterance_is_in_one_file_only():
    errors = []
    lists = read_srilm_nbest(["a -1 0 1 red"], ["a -1 0 1 sky"], on_error=errors.append)
    assert lists["a"]["a-1"].words == ("red",) and "has the utterance a too" in str(errors[0])
