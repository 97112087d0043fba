import gzip
import math
import os
import select
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import seqlm
from seqlm.lattice import read_kaldi, read_slf, write_kaldi, write_slf
from tests import models
from tests.lattice.examples import all_paths, chain, random_lattice, sausage, written

WORDS = [*models.WORDS[:5], "zebra"]
SYMBOLS = {word: word_id for word_id, word in enumerate(["<eps>", *WORDS])}
LATTICES = [
    replace(random_lattice(seed, WORDS, determinized=True), lm_scale=1) for seed in range(3)
]
KALDI = ["--lattice-format", "kaldi", "--kaldi-vocabulary", "words.txt"]
FILES = ["0.slf", "1.slf", "2.slf"]
PATHS = all_paths(LATTICES[0])
WEIGHTS = [
    "--nnlm-weight=0.6",
    "--lm-scale=3",
    "--wi-penalty=-1",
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
    (folder / "unnamed.slf").write_text("lmscale=1\nJ=0 S=0 E=1 W=cat\n")
    result = command("decode", model, "--lattices", "0.slf", "cycle.slf", "absent", "unnamed.slf")
    assert (result.status, ids(result)) == (1, ["utterance0", "unnamed"])
    assert "cycle.slf, line 2: the lattice has a cycle" in result.err
    assert "absent: No such file" in result.err


def test_the_error_rate_counts_each_reference_once(command, model, folder):
    flags = "decode", model, "--output=trn", "--log-level=warn", "--lattices", *FILES
    right = command(*flags).out
    (folder / "reference").write_text(f"indeed {right}two words (other)\n")
    words, flags = len(right.split()) - 2, (*flags[:2], "--reference=reference", *flags[2:])
    result = command(*flags)
    assert result.out == right and "<s>" not in right
    assert f"[ 3 / {words + 2}, 0 ins, 3 del, 0 sub ] (1 of 4 references not decoded" in result.err
    assert f"[ 1 / {words}, 0 ins, 1 del, 0 sub ] (1 of" in command(*flags, "--partial").err
    assert "(3 of 4 references unused" in command(*flags, "--num-jobs=3").err
    result = command(*flags, "0.slf")
    assert result.status == 1 and "comes twice" in result.err and "%WER" not in result.err


def test_theanolm_s_name_brings_its_defaults(command, model, network):
    Path("one.slf").write_text(
        "acscale=2\nI=0 W=the\nI=1 W=CAT\nI=2 W=<sil>\nI=3 W=on(2)\n"
        + "".join(f"J={n} S={n} E={n + 1} a=-1\n" for n in range(3))
    )
    flags = "decode", model, "--lattices=one.slf", "--output=full"
    scorer = seqlm.TextScorer(network, use_shortlist=False)
    logprob = scorer.score_sentences([["<s>", "<unk>", "<unk>", "<unk>", "</s>"]])[0].sum()
    ((name, scores, words),) = table(command("--theanolm", *flags).out)
    assert (name, words) == ("0", ["5", "<s>", "CAT", "<sil>", "on(2)", "</s>"])
    assert scores == pytest.approx([-3, logprob, logprob - 3])
    ((name, scores, words),) = table(command(*flags, "--lm-scale=1").out)
    assert (name, scores[0], words) == ("one", -6, ["3", "the", "CAT", "on"])


def test_the_default_pruning_leaves_as_many_hypotheses_as_are_asked_for(command, model):
    Path("wide.slf").write_text(written(write_slf, sausage(WORDS[:3], 7)))
    flags = "decode", model, "--lattices=wide.slf", "--lm-scale=1", "--n-best=100"
    assert command(*flags).out == command(*flags, "--exact").out


def test_a_lattice_with_word_scores_ranks_as_the_model_does(command, model, folder):
    expected = command("decode", model, "--lattices=0.slf", *FULL).out
    flags = "--output=slf", "--output-file=new.slf"
    command("decode", model, "--lattices=0.slf", *WEIGHTS, *flags)
    again = command("decode", model, "--lattices=new.slf", "--nnlm-weight=0", *FULL[-2:]).out
    assert table(again) == table(expected)


def test_rescored_lattices_agree_between_the_formats(command, model):
    flags = "--lattices=0.slf", "--kaldi-vocabulary=words.txt", "--recombination-order=1"
    (slf,) = read_slf(command("decode", model, *flags, "--output=slf").out.splitlines())
    lines = command("decode", model, *flags, "--output=kaldi").out.splitlines()
    (kaldi,) = read_kaldi(lines, SYMBOLS)
    assert sorted(all_paths(slf)) == sorted(all_paths(kaldi))


def test_labels_that_kaldi_lacks_are_written_as_its_words(command, model):
    Path("one.slf").write_text(written(write_slf, chain("!SIL", "cat(2)")))
    flags = "--lattices=one.slf", "--kaldi-vocabulary=words.txt", "--output=kaldi", "--lm-scale=1"
    (lattice,) = read_kaldi(command("decode", model, *flags).out.splitlines(), SYMBOLS)
    assert all_paths(lattice)[0][:2] == (("cat",), -2)


def test_a_pipe_gets_each_result_before_it_sends_the_next_lattice(model):
    arguments = [sys.executable, "-m", "seqlm", "decode", model, *KALDI, "--lm-scale=1"]
    pipe = subprocess.PIPE
    with subprocess.Popen(arguments, stdin=pipe, stdout=pipe, text=True, bufsize=1) as process:
        for lattice in LATTICES:
            process.stdin.write(written(write_kaldi, lattice, SYMBOLS))
            assert select.select([process.stdout], [], [], 120)[0]
            assert process.stdout.readline().startswith(f"{lattice.utterance_id} ")
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("decode --output=kaldi", "--kaldi-vocabulary"),
        ("decode --word-scores", "--output slf"),
        ("decode --num-jobs=2 --job=2", "--job must be from 0 to 1"),
        ("decode --n-best=0", "--n-best"),
        ("decode --n-best=2 --output=slf", "--n-best does not go with"),
        ("decode --log-base=1", "--log-base"),
        ("decode --partial", "--partial needs --reference"),
        ("decode --exact --beam=9", "give --exact or --beam"),
        ("decode --lattices=lat.1.gz " + " ".join(KALDI), "--lm-scale, which `seqlm tune` finds"),
        ("rerank absent", "--lm-scale, which `seqlm tune` finds"),
        ("tune", "--reference"),
        ("tune --text=a --no-share-unk", "--share-unk does not go with --text"),
        ("tune --text=a --lm-scale=3", "--lm-scale does not go with --text"),
        ("tune --reference=words.txt --nbest=a --beam=3", "--beam does not go with n-best"),
        ("tune --reference=words.txt --ac-costs=a", "--ac-costs needs --nbest"),
        ("tune --reference=words.txt --plot=grid.doc", "must end in one of"),
        ("tune --lm-scale=3:1:1", "8:12:2"),
        ("rerank --ac-costs=costs", "--nbest-format kaldi"),
        ("rerank --nbest-format=kaldi", "--ac-costs"),
    ],
)
def test_bad_flags_are_named(command, model, arguments, message):
    name, *flags = arguments.split()
    result = command(name, model, *flags)
    assert result.status and message in result.err.splitlines()[-1]


@pytest.mark.parametrize(
    "flags", ["--prune-relative=3", "--output=slf --n-best=2", "--output=slf --nnlm-weight=0.5"]
)
def test_a_flag_without_effect_warns(command, model, flags):
    result = command("--theanolm", "decode", model, "--lattices=0.slf", *flags.split())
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
    assert (result.status, result.out) == (1, "a\nb cat\n")
    assert "bad, line 2: the LM score" in result.err and "%WER 100.00 [ 1 / 1" in result.err


@pytest.mark.parametrize("name", ["decode --lattices", "rerank"])
def test_a_failure_leaves_yesterday_s_results(command, model, folder, name):
    name, *flag = name.split()
    good = "0.slf" if flag else "list"
    Path("list").write_text("utterance0 -1 -1 1 cat\n")
    Path("out.txt").write_text("old\n")

    def run(*inputs):
        return command(name, model, *flag, *inputs, "--output-file=out.txt", "--lm-scale=1")

    assert run("absent").status == 1 and not Path("out.partial.txt").exists()
    result = run(good, "absent")
    assert result.status == 1 and "results are in out.partial.txt" in result.err
    assert Path("out.txt").read_text() == "old\n"
    assert run(good).status == 0
    assert Path("out.txt").read_text() == Path("out.partial.txt").read_text() != ""


def test_lattices_without_ids_are_named_after_their_files(command, model):
    text = written(write_slf, chain("cat"))
    Path("my talk.lat.gz").write_bytes(gzip.compress(text.encode()))
    Path("two.slf").write_text(text * 2)
    Path("reference").write_text("cat (my talk)\n")
    flags = "decode", model, "--lm-scale=1", "--lattices", "my talk.lat.gz", "two.slf"
    result = command(*flags, "--reference=reference")
    assert ids(result) == ["my_talk", "two", "2"]
    assert "--missing-ids" in result.err and "%WER 0.00 [ 0 / 1" in result.err
    assert ids(command(*flags, "--missing-ids=number")) == ["0", "1", "2"]
    result = command(*flags[:4], "0.slf", "0.slf", "my talk.lat.gz")
    assert ids(result)[2] == "my_talk" and "has the id utterance0 too" in result.err


@pytest.mark.parametrize("flags", [[], ["--encoding=latin-1"]])
def test_a_file_s_name_may_be_latin_1(command, model, flags):
    Path(os.fsdecode(b"p\xe4iv\xe4.score")).write_text("-1 -1 1 cat\n")
    Path("list").write_bytes(b"p\xe4iv\xe4.score\n")
    result = command("rerank", model, "--nbest-list=list", "--lm-scale=1", *flags)
    assert (result.status, result.out) == (0, "päivä cat\n")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("decode --lattices=bare.slf --nnlm-weight=0.5", 1, "no LM scores (l="),
        ("decode --lattices=bare.slf --unk-from-lattice", 1, "has none to keep"),
        ("decode --lattices=bare.slf", 0, "no acoustic scores"),
        ("rerank bare.score --nnlm-weight=0.5", 1, "no LM scores"),
        ("rerank bare.score", 0, "warning: 2 of 2 words (100.0%) are unknown"),
        ("rerank ids --nbest-format=kaldi --output=costs", 1, "give --kaldi-vocabulary"),
    ],
)
def test_what_the_input_lacks_is_reported(command, model, arguments, status, message):
    Path("bare.slf").write_text("J=0 S=0 E=1 W=cat\n")
    Path("bare.score").write_text("NBestList1.0\n(-5) chat gato\n")
    Path("ids").write_text("a-1 1 2\n")
    name, *flags = arguments.split()
    result = command(name, model, *flags, "--lm-scale=1")
    assert result.status == status and message in result.err


@pytest.mark.parametrize(
    "arguments",
    [
        "decode --lattices=one.slf",
        "rerank one.score",
        "tune --lattices=one.slf --reference=reference",
        "tune --nbest=one.score --reference=reference",
    ],
)
def test_a_model_of_another_language_is_refused(command, model, arguments):
    words = ["le", "chat"] * 25
    Path("one.slf").write_text(written(write_slf, chain(*words)))
    Path("one.score").write_text(f"-1 -1 50 {' '.join(words)}\n")
    Path("reference").write_text("one le chat\n")
    name, *flags = *arguments.split(), "--lm-scale=1"
    result = command(name, model, *flags)
    assert (result.status, result.out) == (1, "") and "--allow-unknown" in result.err
    assert command(name, model, *flags, "--allow-unknown").status == 0
    if name == "decode":
        assert command("--theanolm", name, model, *flags).status == 0


def test_an_input_without_utterances_is_an_error(command, model):
    Path("empty").write_text("")
    Path("out.txt").write_text("old\n")
    flags = model, "--lm-scale=1", "--output-file=out.txt"
    decode = "decode", *flags, *KALDI, "--lattices", "empty"
    rerank = "rerank", model, "empty", *flags[1:], "--nbest-format=kaldi", "--ac-costs=empty"
    for arguments in (decode, rerank):
        result = command(*arguments)
        assert result.status == 1 and "no utterances" in result.err
        assert Path("out.txt").read_text() == "old\n"
    assert command(*decode, "lat.1.gz").status == 0
    assert command(*decode, "--num-jobs=2", "--job=1").status == 0
    assert command("--theanolm", *decode).status == 0


def test_two_files_never_lend_one_name_to_their_lattices(command, model):
    for speaker in "ab":
        Path(speaker).mkdir()
        Path(speaker, "1.lat").write_text(written(write_slf, chain("cat")))
    flags = "decode", model, "--lm-scale=1", "--lattices", "a/1.lat", "b/1.lat"
    result = command(*flags)
    assert result.status == 1 and "both would be called 1" in result.err
    assert ids(command(*flags, "--missing-ids=number")) == ["0", "1"]


def test_tune_prints_flags_that_give_its_error_rate(command, model, folder):
    pytest.importorskip("matplotlib")
    lines = [f"{each.utterance_id} {' '.join(all_paths(each)[1][0])}\n" for each in LATTICES]
    Path("reference").write_text("".join(lines))
    shared = "--lattices=lat.1.gz", *KALDI, "--reference=reference", "--max-tokens-per-node=3"
    result = command("tune", model, *shared, "--lm-scale=0.5:2:0.5", "--plot=grid.png")
    assert result.out.split()[:6:2] == ["--lm-scale", "--nnlm-weight", "--wi-penalty"]
    assert all(text in result.err for text in ("first pass", "oracle            0.00%", "1.5 "))
    rate = command("decode", model, *shared, *result.out.split()).err.splitlines()[-1]
    assert rate == result.err.splitlines()[-1]
    assert (folder / "grid.png").read_bytes().startswith(b"\x89PNG")
