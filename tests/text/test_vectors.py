import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import InputError, SeqlmWarning
from seqlm.text import read_word_vectors
from seqlm.text import vectors as reader

WORDS = ["the", "yö", "7", "no\xa0break"]
VECTORS = np.random.default_rng(0).normal(size=(4, 5)).astype("<f4")
PAIRS = list(zip(WORDS, VECTORS, strict=True))
GLOVE = "".join(f"{word} {' '.join(map(str, vector))} \n" for word, vector in PAIRS)
BINARY = b"4 5\n" + b"".join(word.encode() + b" " + vector.tobytes() for word, vector in PAIRS)
FILES = {
    "glove": GLOVE.encode(),
    "glove with spaces in a word": ("a 1 2 3 4 5\nthe . . 1 2 3 4 5\n" + GLOVE).encode(),
    "text": f"4 5\n{GLOVE}".replace("\n", "\r\n").encode("utf-8-sig"),
    "binary": BINARY,
    "binary with newlines": b"4 5\n"
    + b"".join(f"{w} ".encode() + v.tobytes() + b"\n" for w, v in PAIRS),
    "gzip": gzip.compress(BINARY),
}


@pytest.mark.parametrize("form", FILES)
def test_vectors_are_found_by_word(form, monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK", 7)
    vectors, found, missing = read_word_vectors(io.BytesIO(FILES[form]), ["gone", *WORDS[::-1]])
    assert np.array_equal(vectors, [np.zeros(5), *VECTORS[::-1]])
    assert found.tolist() == [False, True, True, True, True]
    assert missing == ["gone"]


@pytest.mark.parametrize("form", ["glove", "text", "binary", "binary with newlines"])
@pytest.mark.parametrize("word", ["the", "yö"])
def test_a_word_that_was_cut_inside_a_character_is_left_out(form, word):
    data = FILES[form].replace(f"{word} ".encode(), "日本".encode()[:-1] + b" ")
    with pytest.warns(SeqlmWarning, match="1 words end inside a UTF-8 character"):
        vectors, found, missing = read_word_vectors(io.BytesIO(data), WORDS)
    assert missing == [word] and np.array_equal(vectors[found], VECTORS[found])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a 1\ncafés 2\n".encode("latin-1"), "line 2: byte 0xe9 .* --encoding"),
        (BINARY[:-1], "vector 4 of 4"),
        (f"9 5\n{GLOVE}".encode(), "4 of its 9"),
        (b"a 1 2\nthe 1\n", "line 2: expected 2 numbers"),
        (b"the 1 nan\n", "not finite"),
        (b"the 0,5 0,1\n", "line 1: the vector of 'the'"),
        (b"the\n", "vectors of 1 to"),
        (b"", "no word vectors"),
    ],
)
def test_a_bad_file_is_explained(data, message):
    with pytest.raises(InputError, match=message):
        read_word_vectors(io.BytesIO(data), WORDS)


@given(st.sampled_from(list(FILES.values())), st.integers(0, 120), st.binary(max_size=8))
def test_a_damaged_file_gives_vectors_or_an_input_error(data, place, damage):
    try:
        result = read_word_vectors(io.BytesIO(data[:place] + damage + data[place + 2 :]), WORDS)
    except InputError as error:
        assert str(error).startswith("the text")
    else:
        assert np.isfinite(result.vectors).all()


@pytest.mark.parametrize("form", ["glove", "binary"])
def test_words_in_another_encoding_are_not_just_missing(form):
    data = FILES[form].replace("yö".encode(), "yé".encode("latin-1")).replace(b"\xc2\xa0b", b"_b")
    with pytest.raises(InputError, match="'yé' is in another encoding"):
        read_word_vectors(io.BytesIO(data), ["yé"])
    assert np.array_equal(read_word_vectors(io.BytesIO(data), ["yé"], "latin-1")[0], VECTORS[1:2])


def test_words_match_in_any_normal_form_and_best_as_written():
    lines = ["yo\u0308 1", "cafe\u0301 2", "caf\xe9 3", "caf\xe9 4"]
    assert read_word_vectors(lines, ["y\xf6", "caf\xe9"]).vectors.tolist() == [[1], [3]]
