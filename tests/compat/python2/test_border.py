"""Values that cross between Python 3 and Python 2 code."""

import pickle

import numpy as np

from seqlm.compat.python2 import pickles
from seqlm.compat.python2.border import to_python2, to_python3
from seqlm.compat.python2.inexact import likely_causes
from seqlm.core.python2 import set_order


def test_text_goes_in_as_utf8_and_comes_back():
    value = {"é": ["café", ("à", 1)], "b": {"x"}}
    old = to_python2(value)
    assert sorted(map(len, old)) == [1, 2]
    assert to_python3(old) == value
    assert to_python3(to_python2(np.array(["é", "ab"]))).tolist() == ["é", "ab"]


def test_what_needs_no_change_is_not_copied():
    value = [np.ones(2), [1, 2], "word"]
    assert to_python2(value) is value and to_python3(value) is value


def test_a_dict_gets_python_2s_order_and_keeps_it():
    old = to_python2(dict.fromkeys("abc"))
    assert list(old) == list(to_python3(old)) == ["a", "c", "b"]
    assert set_order([b"a", b"b", b"c"]) == [b"a", b"c", b"b"]


def test_deletions_by_python_3_code_lose_no_key():
    old = to_python2(dict.fromkeys("abc"))
    list(old)
    del old["a"], old["b"]
    old["x"] = old["b"] = old["y"] = None
    assert sorted(old) == ["b", "c", "x", "y"]


def test_keys_that_went_by_address_keep_their_order():
    keys = ["c", *(object() for _ in range(20)), "a"]
    assert list(to_python2(dict.fromkeys(keys))) == keys


def test_a_pickle_opens_without_seqlm():
    value = {"café": [{1}, list(range(9))]}
    data = pickles.dumps(to_python2(value)).encode("ascii", "surrogateescape")
    assert pickle.loads(data, encoding="utf-8") == value
    assert b"seqlm" not in data + pickle.dumps(to_python2(value))


def test_an_svd_is_named_as_a_likely_cause():
    assert ["LAPACK" in cause for cause in likely_causes("u, s, v = numpy.linalg.svd(W)")] == [True]
    assert likely_causes("words = set(text)") == []
