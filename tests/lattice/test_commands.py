import gzip
import math
import os
import select
import subprocess
import sys

import pytest

from seqlm.lattice import read_kaldi, read_slf, write_kaldi, write_slf
from tests import models
from tests.lattice.examples import all_paths, random_lattice, written

WORDS = [*models.WORDS[:5], "zebra"]
SYMBOLS = {word: word_id for word_id, word in enumerate(["<eps>", *WORDS])}
LATTICES = [random_lattice(seed, WORDS, determinized=True) for seed in range(3)]
KALDI = ["--lattice-format", "kaldi", "--kaldi-vocabulary", "words.txt"]
FILES = ["0.slf", "1.slf", "2.slf"]
PATHS = all_paths(LATTICES[0])
WEIGHTS = [
    "--nnlm-weight=0.6",
    "--lm-scale=3",
    "--wi-penalty=-1",
    "--shortlist",
    "--unk-penalty=-8",
]
FULL = [*WEIGHTS, "--output=full", "--n-best=99"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lattice in zip(FILES, LATTICES, strict=True):
        (tmp_path / name).write_text(written(write_slf, lattice))
    archive = "".join(written(write_kaldi, lattice, SYMBOLS) for lattice in LATTICES)
    (tmp_path / "lat.1.gz").write_bytes(gzip.compress(archive.encode()))
    (tmp_path / "words.txt").write_text("".join(f"{w} {n}\n" for w, n in SYMBOLS.items()))
    return tmp_path


def table(text):
    """The lines of `--output full`, comparable within rounding."""
    rows = [line.split() for line in text.splitlines()]
    assert rows
    return [(row[0], [round(float(score), 6) for score in row[1:4]], row[4:]) for row in rows]


def ids(result):
    return [line.split()[0] for line in result.out.splitlines()]


def test_both_formats_decode_alike(command, model, folder):
    slf = command("decode", model, "--lattices", *FILES, *FULL)
    command("decode", model, "--lattices", "lat.1.gz", *KALDI, *FULL, "--output-file", "out.gz")
    assert slf.status == 0
    assert table(gzip.decompress((folder / "out.gz").read_bytes()).decode()) == table(slf.out)


def test_the_log_base_applies_to_scores_and_to_the_penalty(command, model):
    def scores(*flags):
        return table(command("decode", model, "--lattices=0.slf", "--output=full", *flags).out)[0][
            1
        ]

    natural = scores(f"--wi-penalty={-math.log(10)}")
    decimal = scores("--wi-penalty=-1", "--log-base=10")
    assert decimal == pytest.approx([score / math.log(10) for score in natural])


def test_jobs_share_out_the_files(command, model, folder):
    (folder / "list").write_text("1.slf\r\n\r\n 2.slf\r\n")
    flags = "--lattices=0.slf", "--lattice-list=list", "--num-jobs=2"
    assert ids(command("decode", model, *flags, "--job=0")) == ["utterance0", "utterance2"]
    assert ids(command("decode", model, *flags, "--job=1")) == ["utterance1"]


def test_a_batch_goes_on_after_faults_and_fails_in_the_end(command, model, folder):
    (folder / "cycle.slf").write_text("J=0 S=0 E=1\nJ=1 S=1 E=0\n")
    (folder / "unnamed.slf").write_text("J=0 S=0 E=1 W=cat\n")
    result = command("decode", model, "--lattices", "0.slf", "cycle.slf", "absent", "unnamed.slf")
    assert (result.status, ids(result)) == (1, ["utterance0", "3"])
    assert "cycle.slf, line 2: the lattice has a cycle" in result.err
    assert "absent: No such file" in result.err


def test_word_error_rate_and_no_tags(command, model, folder):
    flags = "--lattices", *FILES, "--output=trn", "--no-sentence-tags"
    right = command("decode", model, *flags).out
    assert "<s>" not in right
    (folder / "reference").write_text(f"indeed {right}words (other)\n")
    result = command("decode", model, *flags, "--reference=reference", "--log-level=warn")
    assert result.out == right
    assert f"[ 1 / {len(right.split()) - 2}, 0 ins, 1 del, 0 sub ] (1 of 4 references" in result.err


def test_a_lattice_with_word_scores_ranks_as_the_model_does(command, model, folder):
    expected = command("decode", model, "--lattices=0.slf", *FULL).out
    flags = "--output=slf", "--word-scores", "--output-file=new.slf"
    command("decode", model, "--lattices=0.slf", *WEIGHTS, *flags)
    again = command("decode", model, "--lattices=new.slf", "--nnlm-weight=0", *FULL[-2:]).out
    assert table(again) == table(expected)


def test_rescored_lattices_agree_between_the_formats(command, model):
    flags = "--lattices=0.slf", "--kaldi-vocabulary=words.txt", "--recombination-order=1"
    (slf,) = read_slf(command("decode", model, *flags, "--output=slf").out.splitlines())
    lines = command("decode", model, *flags, "--output=kaldi").out.splitlines()
    (kaldi,) = read_kaldi(lines, SYMBOLS)
    assert sorted(all_paths(slf)) == sorted(all_paths(kaldi))


def test_a_pipe_gets_each_result_before_it_sends_the_next_lattice(model):
    arguments = [sys.executable, "-m", "seqlm", "decode", model, *KALDI]
    pipe = subprocess.PIPE
    with subprocess.Popen(arguments, stdin=pipe, stdout=pipe, text=True, bufsize=1) as process:
        for lattice in LATTICES:
            process.stdin.write(written(write_kaldi, lattice, SYMBOLS))
            assert select.select([process.stdout], [], [], 120)[0]
            assert process.stdout.readline().startswith(f"{lattice.utterance_id} <s>")
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("decode --output=kaldi", "--kaldi-vocabulary"),
        ("decode --word-scores", "--output slf"),
        ("decode --num-jobs=2 --job=2", "--job must be from 0 to 1"),
        ("decode --n-best=0", "--n-best"),
        ("decode --log-base=1", "--log-base"),
        ("rerank --ac-costs=costs", "--nbest-format kaldi"),
        ("rerank --nbest-format=kaldi", "--ac-costs"),
    ],
)
def test_bad_flags_are_named(command, model, arguments, message):
    result = command(*arguments.split(), model)
    assert result.status and message in result.err.splitlines()[-1]


@pytest.mark.parametrize("flags", ["--prune-relative=3", "--output=slf --n-best=2"])
def test_a_flag_without_effect_warns(command, model, flags):
    result = command("decode", model, "--lattices=0.slf", *flags.split())
    assert result.status == 0 and "no effect" in result.err


def test_a_listed_lattice_is_not_overwritten(command, model, folder):
    (folder / "list").write_text("0.slf\n")
    before = (folder / "0.slf").read_bytes()
    result = command("decode", model, "--lattice-list=list", "--output=slf", "--output-file=0.slf")
    assert result.status == 1 and (folder / "0.slf").read_bytes() == before


def test_reranking_every_path_equals_decoding(command, model, folder):
    expected = table(command("decode", model, "--lattices=0.slf", *FULL).out)
    ten = math.log(10)
    lines = [f"{a / ten} {lm / ten} {len(words)} {' '.join(words)}\n" for words, a, lm in PATHS]
    (folder / "utterance0.score.gz").write_bytes(gzip.compress("".join(lines).encode()))
    assert table(command("rerank", model, "utterance0.score.gz", *FULL).out) == expected

    keyed = {f"utterance0-{rank}": path for rank, path in enumerate(PATHS, 1)}
    tables = {
        "text": [f"{k} {' '.join(str(SYMBOLS[w]) for w in p[0])}" for k, p in keyed.items()],
        "ac": [f"{key} {-path[1]}" for key, path in reversed(keyed.items())],
        "lm": [f"{key} {-path[2]}" for key, path in keyed.items()],
    }
    for name, rows in tables.items():
        (folder / name).write_text("\n".join(rows))
    flags = "text", "--nbest-format=kaldi", "--kaldi-vocabulary=words.txt", "--lm-costs=lm"
    assert table(command("rerank", model, *flags, "--ac-costs=ac", *FULL).out) == expected
    costs = command("rerank", model, *flags, "--nnlm-weight=0", "--output=costs").out
    assert costs.splitlines() == tables["lm"]


def test_reranking_keeps_empty_hypotheses_and_goes_on_after_a_fault(command, model, folder):
    (folder / "all").write_text("a -9 0 1 cat\nb -1 0 1 cat\n\na -1 0 0\n")
    (folder / "bad").write_text("-1 -1 1 cat\n-1 x 1 cat\n")
    (folder / "reference").write_text("a\nb the\n")
    result = command("rerank", model, "bad", "all", "--lm-scale=0", "--reference=reference")
    assert (result.status, result.out) == (1, "a <s> </s>\nb <s> cat </s>\n")
    assert "bad, line 2: the LM score" in result.err and "%WER 100.00 [ 1 / 1" in result.err


SCALE = """awk -F, -v OFS=, -v OFMT=%.12g -v CONVFMT=%.12g -v k="$k" \
'NF == 3 { n = split($1, f, " "); sub(/[^ ]+$/, f[n] * k, $1) } 1'"""
STAND_INS = {  # for text archives whose graph scores are all from the old LM
    "lattice-prune": "cat",
    "lattice-scale": f"k=${{1#*=}}; {SCALE}",
    "lattice-lmrescore-const-arpa": f'k=$(awk "BEGIN {{ print 1 + ${{1#*=}} }}"); {SCALE}',
    "seqlm": f'exec "{sys.executable}" -m seqlm "$@"',
    "run.pl": 'shift 2; exec "${@/#JOB/1}"',
}


@pytest.mark.parametrize("flags", [[], pytest.param(["--cmd", "run.pl"], marks=pytest.mark.slow)])
def test_the_kaldi_script_replaces_a_share_of_the_old_lm(command, model, folder, request, flags):
    for name, body in STAND_INS.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (folder / name).chmod(0o755)
    (folder / "num_jobs").write_text("1\n")
    (folder / "G.carpa").touch()
    script = request.config.rootpath / "tools/rescore_kaldi.sh"
    subprocess.run(
        ["bash", script, *flags, "--weight", "0.6", ".", model, ".", "new", "--", *WEIGHTS[-2:]],
        env={**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"},
        check=True,
    )
    expected = command("decode", model, "--lattices", *FILES, *FULL).out
    found = command(
        "decode", model, "--lattices=new/lat.1.gz", *KALDI, *FULL, "--nnlm-weight=0"
    ).out
    for got, want in zip(table(found), table(expected), strict=True):
        assert got == (want[0], pytest.approx(want[1]), want[2])
