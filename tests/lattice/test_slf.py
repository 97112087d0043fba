import gzip
import itertools
import math
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import InputError
from seqlm.lattice import Link, parsing, read_slf, write_slf
from tests.lattice.examples import all_paths, chain, random_lattice, written

PLAIN = """\
VERSION=1.0
U=first
N=3 L=3
I=0 t=0.0
I=1 t=0.5
I=2 t=1.0
J=0 S=0 E=1 W=red a=-1.0 l=-2.0
J=1 S=0 E=1 W=blue a=-3.0 l=-4.0
J=2 S=1 E=2 W=sky a=-5.0 l=-6.25
"""
PATHS = [(("red", "sky"), -6.0, -8.25), (("blue", "sky"), -8.0, -10.25)]


def read(text):
    (lattice,) = read_slf(text.splitlines())
    return lattice


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace("N=3 L=3\n", ""),
        PLAIN.replace("N=3 L=3", "NODES=3\n\n# note\nLINKS=3 # another\nlmname=x"),
        PLAIN.replace(" S=", "\tSTART=").replace(" W=", " WORD=").replace(" a=", " acoustic="),
        "\n".join(line for line in PLAIN.splitlines() if not line.startswith("I=")),
        "\n".join(reversed(PLAIN.splitlines()[3:])) + "\n.\n",
        PLAIN.replace("=2 ", "=900000000000 "),
    ],
)
def test_spellings_of_one_lattice(text):
    assert sorted(all_paths(read(text))) == sorted(PATHS)


def test_words_on_nodes_move_to_the_links_that_end_there():
    text = "start=2 end=0\nI=0 W=!SENT_END\nI=1 W=sky\nI=2 W=<s>\nJ=0 S=1 E=0\nJ=1 S=2 E=1 a=-1"
    assert all_paths(read(text)) == [(("sky",), -1.0, 0.0)]


@pytest.mark.parametrize(
    ("field", "word"),
    [
        ('W="deep red"', "deep red"),
        ("W='deep red'", "deep red"),
        (r"W=deep\ red", "deep red"),
        ('"W=deep red"', "deep red"),
        (r'W="1\/2"', r"1\/2"),
        (r"W=1\/2", "1/2"),
        (r'W="a \"b\" \\"', 'a "b" \\'),
        (r"W=\'em", "'em"),
        ("W='n'", "'n'"),
        ('W="quote', '"quote'),
        (r"W=p\303\244iv\303\244", "päivä"),
        (r"W=p\344iv\344", "päivä"),
        ("W=c#", "c#"),
        ("W=a=b", "a=b"),
        ("W=10\xa0000", "10\xa0000"),
        *[(f"W={label}", None) for label in ("!NULL", "#0", "<s>", "</s>", "<eps>", '""')],
    ],
)
def test_words_are_unquoted_and_leave_the_scores_alone(field, word):
    assert read(PLAIN.replace("W=red", field)).links[0] == Link(0, 1, word, -1.0, -2.0)


def test_scores_become_natural_logarithms():
    lattice = read("base=10 wdpenalty=-2 lmscale=9\n" + PLAIN)
    assert (lattice.links[0].ac_logprob, lattice.wi_penalty, lattice.lm_scale) == pytest.approx(
        (math.log(0.1), math.log(0.01), 9)
    )
    lattice = read("base=0 wdpenalty=0.00\nJ=0 S=0 E=1 a=0.5 l=0")
    assert lattice.links[0][3:5] == (math.log(0.5), -math.inf)
    assert lattice.wi_penalty == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("J=1 S=0 E=1", "J=1 S=1 E=0", "line 8: the lattice has a cycle"),
        ("J=1 S=0 E=1", "J=1 S=1 E=1", "line 8: the lattice has a cycle"),
        ("J=1 S=0 E=1", "J=1 S=0 E=7", "line 8: node 7 is missing"),
        ("I=1 t=0.5", "", "line 7: node 1 is missing"),
        ("U=first", "start=5", "line 2: node 5 is missing"),
        ("U=first", "start=1 end=0", "no path leads"),
        ("J=1 S=0 E=1", "J=1 S=0", "line 8: the link has no E="),
        ("I=1 t=0.5", "I=0", "line 5: node 0 is defined twice"),
        ("I=1 t=0.5", "I=1 W=red", "line 8: .* 'blue', but its end node has 'red'"),
        ("a=-3.0", "a=-3,0", "line 8: a= must be a number"),
        ("a=-3.0", "a=nan", "line 8: a= must be a number"),
        ("S=1", "S=-1", "line 9: S= must be a whole number"),
        ("L=3", "L=4", "line 9: the header promises 4 links, but there are 3; is the file cut"),
        ("U=first", "SUBLAT=digits", "line 2: sub-lattices"),
        ("U=first", "acscale=-1", "line 2: acscale= must be at least 0"),
        ("U=first", "base=1", "line 2: base=1 is not"),
        ("U=first", "first", "line 2: expected an SLF field"),
    ],
)
def test_errors_name_the_file_and_the_line(tmp_path, old, new, message):
    path = tmp_path / "bad.slf"
    path.write_text(PLAIN.replace(old, new))
    with pytest.raises(InputError, match=f"bad.slf.*{message}"):
        list(read_slf(path))


def test_a_file_cut_anywhere_before_its_last_number_is_refused(tmp_path):
    path = tmp_path / "cut.slf"
    for length in range(PLAIN.index("6.25") + 1):
        path.write_text(PLAIN[:length])
        with pytest.raises(InputError, match="cut.slf"):
            list(read_slf(path))
    path.write_bytes(gzip.compress(PLAIN.encode())[:-12])
    with pytest.raises(InputError, match="cut.slf"):
        list(read_slf(path))


def test_reading_goes_on_after_a_faulty_lattice():
    errors = []
    text = PLAIN + PLAIN.replace("a=-3.0", "a=?") + PLAIN.replace("first", "third")
    lattices = list(read_slf(text.splitlines(), on_error=errors.append))
    assert [lattice.utterance_id for lattice in lattices] == ["first", "third"]
    assert len(errors) == 1 and "line 17" in str(errors[0])


def test_limits(monkeypatch):
    with pytest.raises(InputError, match="1000000 characters at most"):
        read(PLAIN.replace("red", "r" * 1_000_000))
    monkeypatch.setattr(parsing, "MAX_LINES", 8)
    with pytest.raises(InputError, match="8 lines at most"):
        read(PLAIN)


@pytest.mark.parametrize("line", ["J=0 S=0 E=1", "# a comment", ""])
@pytest.mark.parametrize("limit", ["MAX_LINES", "MAX_CHARACTERS"])
def test_an_endless_lattice_is_read_only_up_to_the_limit(monkeypatch, limit, line):
    monkeypatch.setattr(parsing, limit, 1000)
    errors = []
    assert not list(read_slf(itertools.repeat(line), on_error=errors.append))
    assert len(errors) == 1 and "may have 1000 " in str(errors[0])


def test_the_header_scales_acoustic_and_pronunciation_scores_and_times():
    text = "acscale=0.5 prscale=2 tscale=10\n" + PLAIN.replace("a=-1.0", "a=-1.0 r=-3")
    first, second = read_slf((PLAIN + text).splitlines())
    assert all_paths(first) == PATHS
    assert [path[1:] for path in all_paths(second)] == [(-9, -8.25), (-4, -10.25)]
    assert second.times == [0, 5, 10]


def test_an_acoustic_score_may_be_on_the_end_node():
    assert all_paths(read("I=0\nI=1 W=sky a=-2\nJ=0 S=0 E=1 l=-1")) == [(("sky",), -2, -1)]


@pytest.mark.parametrize(
    ("old", "new", "by_htk", "by_theanolm"),
    [
        ("I=0", "I=0 W=dark a=-2", (("dark", "red", "sky"), -8, -8.25), PATHS[0]),
        ("l=-2.0", "n=-2.0", PATHS[0], (("red", "sky"), -6, -6.25)),
        ("l=-2.0", "l=-2.0 n=-9 ds=-9 x1=-3 r=-1", (("red", "sky"), -13, -8.25), PATHS[0]),
        ("W=red", "W=#red", (("#red", "sky"), -6, -8.25), (("sky",), -6, -8.25)),
        ("W=red", "W=!", (("!", "sky"), -6, -8.25), (("sky",), -6, -8.25)),
    ],
)
def test_what_theanolm_passes_over_counts(old, new, by_htk, by_theanolm):
    lines = ["x1scale=2", *PLAIN.replace(old, new).splitlines()]
    for dialect, expected in ("htk", by_htk), ("theanolm", by_theanolm):
        (lattice,) = read_slf(lines, dialect=dialect)
        assert all_paths(lattice)[0] == expected


def test_a_lattice_may_be_one_word_on_one_node():
    lattice = read("I=0 t=0.4 W=yes")
    assert (all_paths(lattice), lattice.times[lattice.initial_node]) == ([(("yes",), 0, 0)], 0)


def test_htk_would_not_take_an_apostrophe_for_a_quote():
    text = written(write_slf, chain("'em", "'n'", "it's"))
    assert [line.split()[3] for line in text.splitlines()[-3:]] == [
        'W="\'em"',
        "W=\"'n'\"",
        "W=it's",
    ]


WORDS = st.text(min_size=1).filter(lambda w: w[0] not in "!#" and w[0] + w[-1] != "<>")


@given(st.integers(), st.lists(WORDS, min_size=1), st.text(), st.booleans())
def test_round_trip(seed, words, utterance_id, early_end):
    lattice = replace(random_lattice(seed, words), utterance_id=utterance_id, lm_scale=2.5)
    if early_end:
        lattice.final_nodes |= {1}
    assert list(read_slf(written(write_slf, lattice).encode().splitlines())) == [lattice]


def test_the_formats_work_without_aesara():
    code = "import sys, seqlm.lattice; sys.exit('aesara' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
