import gzip
import io
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import InputError, SeqlmWarning
from seqlm.lattice import parsing, read_kaldi, read_kaldi_vocabulary, write_kaldi
from tests.lattice.examples import all_paths, random_lattice, written

SYMBOLS = {"<eps>": 0, "red": 1, "blue": 2, "sky": 7, "#0": 8, "<s>": 9, "</s>": 10}
COMPACT = "first \n0\t1\t1\t2,1,4_5\n0\t1\t2\t4,3,6\n1\t2\t7\t6,5,\n2\t0.25,0.5,8\n\n"
DEAD_END = "second \n0 1 2 1,1,3\n0 2 1 0,0,3\n1\n2 Infinity,Infinity,\n\n"
DATA = Path(__file__).with_name("data")
BINARY = (DATA / "compact.ark").read_bytes()
PATHS = [(("red", "sky"), -6.5, -8.25), (("blue", "sky"), -8.5, -10.25)]


def read(text):
    (lattice,) = read_kaldi(text.splitlines(), SYMBOLS)
    return lattice


@pytest.mark.parametrize(
    "text",
    [
        COMPACT,
        "first\n0 1 4 1 2,1\n0 1 6 2 4,3\n1 3 0 0\n3 2 0 7 6,5\n2 0.25,0.5",
        "first\n9 0 9\n0 1 1 2,1,\n0 1 2 4,3,\n1 2 7 6,5,\n2 4 8\n4 3 10 0.25,0.5,\n3\n",
        "\n\n" + COMPACT.replace("\t2\t7", "\t900000000000\t7").replace("\n2\t", "\n900000000000 "),
    ],
)
def test_spellings_of_one_lattice(text):
    assert all_paths(read(text)) == PATHS


def test_transitions_and_infinite_costs_survive():
    lattice = read(COMPACT.replace("4,3", "Infinity,3"))
    assert lattice.links[1].lm_logprob == -math.inf
    assert written(write_kaldi, lattice, SYMBOLS) == (
        "first\n0 1 1 2.0,1.0,4_5\n0 1 2 Infinity,3.0,6\n1 2 7 6.0,5.0,\n2 0.25,0.5,8\n\n"
    )
    assert read("first\n0 1 44 1\n1").links[0].transitions == "44"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1\t2\t7", "1\t2\t5", "line 4: the word id 5 is not in the Kaldi vocabulary"),
        ("0\t1\t2", "1\t0\t2", "line 3: the lattice has a cycle"),
        ("2\t0.25,0.5,8\n", "", "line 4: the lattice of first has no final state"),
        ("4,3,6", "4,x,6", "line 3: a cost must be a number"),
        ("4,3,6", "4,3,6,7", "line 3: expected a weight"),
        ("4,3,6", "1 2 3", "line 3: expected at most 5 columns"),
        ("first \n", "", "line 1: expected an utterance id"),
    ],
)
def test_errors_name_the_file_and_the_line(tmp_path, old, new, message):
    path = tmp_path / "bad.ark"
    path.write_text(COMPACT.replace(old, new))
    with pytest.raises(InputError, match=f"bad.ark, {message}"):
        list(read_kaldi(path, SYMBOLS))


@pytest.mark.filterwarnings("error")
def test_a_cut_never_passes_in_silence(tmp_path):
    path = tmp_path / "cut.ark"
    for length in range(1, len(COMPACT) - 1):
        path.write_text(COMPACT[:length])
        with pytest.raises((InputError, SeqlmWarning), match="cut off"):
            list(read_kaldi(path, SYMBOLS))


def test_reading_goes_on_after_a_faulty_lattice():
    errors = []
    text = COMPACT + "empty\n\n" + COMPACT.replace("\t7\t", "\t5\t") + COMPACT
    assert len(list(read_kaldi(text.splitlines(), SYMBOLS, on_error=errors.append))) == 2
    assert "line 7: the lattice of empty is empty" in str(errors[0])
    assert "line 12: the word id 5" in str(errors[1])


@pytest.mark.parametrize("line", ["sky", "sky x", "red 3", "sky 1"])
def test_faulty_vocabularies(line):
    assert read_kaldi_vocabulary(["<eps> 0", "", "red \t1"]) == {"<eps>": 0, "red": 1}
    with pytest.raises(InputError, match="line 3"):
        read_kaldi_vocabulary(["<eps> 0", "red 1", line])


def test_empty_files_are_noticed():
    with pytest.warns(SeqlmWarning, match="holds no lattices"):
        assert not list(read_kaldi([""], SYMBOLS))
    with pytest.raises(InputError, match="vocabulary is empty"):
        read_kaldi_vocabulary([""])


def test_what_kaldi_cannot_hold_is_refused():
    lattice = random_lattice(1, ["green"])
    with pytest.raises(InputError, match="'green' is not in the Kaldi vocabulary"):
        written(write_kaldi, lattice, SYMBOLS)
    lattice.utterance_id = "two words"
    with pytest.raises(InputError, match="without spaces"):
        written(write_kaldi, lattice, SYMBOLS)


@given(st.integers(), st.sets(st.integers(0, 2)))
def test_round_trip(seed, early_ends):
    lattice = random_lattice(seed, ["red", "blue", "sky"], nulls=0.4)
    lattice.final_nodes |= early_ends
    again = read(written(write_kaldi, lattice, SYMBOLS))
    assert sorted(all_paths(again)) == sorted(all_paths(lattice))
    assert all_paths(read(written(write_kaldi, again, SYMBOLS))) == all_paths(again)


@pytest.mark.parametrize("weight", ["Infinity,Infinity,", "Infinity,Infinity", "inf,0"])
def test_an_infinite_final_weight_makes_a_dead_end(weight):
    text = DEAD_END.replace("Infinity,Infinity,", weight)
    assert all_paths(read(text)) == all_paths(read(text.strip())) == [(("blue",), -1, -1)]
    with pytest.raises(InputError, match="no path leads"):
        read(f"key\n0 {weight}\n1 2 1\n2\n")


def test_binary_archives_equal_their_text():
    expected = list(read_kaldi((COMPACT + DEAD_END).splitlines(), SYMBOLS))
    assert list(read_kaldi(DATA / "compact.ark", SYMBOLS)) == expected
    assert list(read_kaldi(io.BytesIO(gzip.compress(BINARY)), SYMBOLS)) == expected
    plain = list(read_kaldi(DATA / "plain.ark", SYMBOLS))
    assert list(map(all_paths, plain)) == list(map(all_paths, expected))
    assert {link.transitions for link in plain[0].links} == {"", "4", "5", "6", "8"}


def test_a_cut_binary_archive_is_refused():
    for length in set(range(10, len(BINARY))) - {BINARY.index(b"second")}:
        with pytest.raises(InputError, match="cut off"):
            list(read_kaldi(io.BytesIO(BINARY[:length]), SYMBOLS))


def test_binary_faults_name_their_entry(monkeypatch):
    errors = []
    (second,) = read_kaldi(io.BytesIO(BINARY), {"red": 1, "blue": 2}, on_error=errors.append)
    assert second.utterance_id == "second" and "entry 'first': the word id 7" in str(errors[0])
    with pytest.raises(InputError, match="another kind of Kaldi object"):
        list(read_kaldi(io.BytesIO(b"key \0BFM \4\1\0\0\0"), SYMBOLS))
    monkeypatch.setattr(parsing, "MAX_LINES", 2)
    with pytest.raises(InputError, match="2 states and arcs at most"):
        list(read_kaldi(io.BytesIO(BINARY), SYMBOLS))


def test_a_list_names_places_in_archives_and_runs_no_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a b.ark").write_bytes(BINARY)
    Path("text.ark").write_text(COMPACT + DEAD_END)
    Path("alone.gz").write_bytes(gzip.compress(BINARY[6:]))
    good = ["a a b.ark:235", "b text.ark:6", f"c text.ark:{len(COMPACT) + 7}", "d alone.gz"]
    bad = ["e touch ran |", "f absent:3", "g a b.ark:9", "h"]
    Path("lat.scp").write_text("\n".join([*bad, "", *good]))
    errors = []
    found = {
        lattice.utterance_id: all_paths(lattice)
        for lattice in read_kaldi("lat.scp", SYMBOLS, on_error=errors.append)
    }
    second = all_paths(read(DEAD_END))
    assert found == {"a": second, "b": PATHS, "c": second, "d": PATHS}
    assert [str(error)[:15] for error in errors] == [f"lat.scp, line {n}" for n in (1, 2, 3, 4)]
    assert "are not run" in str(errors[0]) and not Path("ran").exists()
