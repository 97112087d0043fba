import csv
import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pytest

import seqlm
from seqlm.text import LinearBatchIterator
from tests.models import ARCHITECTURES, LSTM, SENTENCES, build, make_vocabulary, save
from tests.network.reference import word_logprobs

UTTERANCES = "--output", "utterance-scores"
THEANOLM = ["--theanolm"]


@pytest.fixture(scope="module")
def network():
    return build(ARCHITECTURES["tied"], make_vocabulary(shortlist=9))


@pytest.fixture(scope="module")
def model(network, tmp_path_factory):
    return save(network, tmp_path_factory.mktemp("score") / "model.h5")


@pytest.fixture
def score(command, model, tmp_path):
    def run(text, *options, name=(), model=model):
        (tmp_path / "text").write_bytes(text if isinstance(text, bytes) else text.encode())
        return command(*name, "score", model, tmp_path / "text", *options)

    return run


def logprobs(network, line):
    return word_logprobs(network, network.vocabulary.words_to_ids(f"<s> {line} </s>".split()))


def totals(result):
    return {name: float(value) for name, value in (s.split(": ") for s in result.out.splitlines())}


def rows(result):
    return [float(row) for row in result.out.split()]


def test_perplexity(score, network):
    result = score("the cat\n\nit emu sat\n", "--log-base", 2)
    scores = np.concatenate([logprobs(network, s) for s in ("the cat", "it emu sat")])
    entropy = -scores.mean()
    assert totals(result) == pytest.approx(
        {
            "Number of sentences": 2,
            "Number of words": 9,
            "Number of tokens": 9,
            "Number of predicted probabilities": 7,
            "Number of excluded (OOV) words": 0,
            "Number of zero probabilities": 0,
            "Cross entropy (base e)": entropy,
            "Cross entropy (base 2)": entropy / np.log(2),
            "Perplexity excluding unknown words": np.exp(-np.delete(scores, [3, 4]).mean()),
            "Perplexity": np.exp(entropy),
        },
        rel=1e-5,
    )
    assert "warning: 2 of 5 words (40.0%) are unknown" in result.err


def test_word_scores(score, network):
    lines = score("it emu the cat", "--output", "word-scores", "--shortlist").out.splitlines()
    assert [line.partition(" = ")[0] for line in lines[:6]] == [
        "# Sentence 1",
        "log(p(it | <s>))",
        "p(emu | <s> it) is not predicted  [emu:OOV]",
        "log(p(the | <s> it emu))",
        "log(p(cat | ... it emu the))",
        "log(p(</s> | ... emu the cat))",
    ]
    number, status = lines[1].split()[-2:]
    assert float(number) == pytest.approx(logprobs(network, "it")[0] - np.log(3), rel=1e-5)
    assert status == "[it:OOS]" and lines[6].startswith("Sentence perplexity: ")


def test_excluding_unknown_words_renormalizes(score, network):
    unknown = np.exp([logprobs(network, "emu")[0], logprobs(network, "emu emu")[1]])
    expected = logprobs(network, "emu")[1] - np.log1p(-unknown[1])
    assert rows(score("emu", *UTTERANCES, "--exclude-unk")) == pytest.approx([expected], rel=1e-5)
    assert score("emu cat", "--exclude-unk").out.count("(OOV) words: 1\n") == 1


def test_subwords_count_whole_words(score):
    found = totals(score("the+ +cat sat", "--subwords", "prefix-affix"))
    assert (found["Number of words"], found["Number of tokens"]) == (4, 5)


def test_every_line_has_a_row(score, network):
    expected = [logprobs(network, line).sum() / np.log(10) for line in ("the cat", "", "sat", "")]
    arguments = "the cat\n \nsat\n\n", *UTTERANCES, "--log-base", 10
    for keeping in score(*arguments), score(*arguments, "--keep-empty-lines", name=THEANOLM):
        assert rows(keeping) == pytest.approx(expected, rel=1e-5) and "blank" not in keeping.err
    for skipping in score(*arguments, name=THEANOLM), score(*arguments, "--no-keep-empty-lines"):
        assert rows(skipping) == pytest.approx(expected[::2], rel=1e-5)
        assert "2 of 4 lines are blank" in skipping.err


@pytest.mark.parametrize(
    "text",
    ["the\rcat\n\nsat", "the cat\r\r\n\r\r\nsat\r\r\n", "the cat\r\rsat", "the\u2028cat\n\f\nsat"],
)
def test_lines_are_counted_as_paste_counts_them(score, text):
    assert score(text, *UTTERANCES).out == score("the cat\n\nsat\n", *UTTERANCES).out


@pytest.mark.parametrize("marker", ["===", ""])
def test_a_marker_has_a_row(score, network, marker):
    result = score(f"cat\n{marker}\ncat\n", *UTTERANCES, "--stream", "--document-marker", marker)
    alone = logprobs(network, "cat").sum()
    assert rows(result) == pytest.approx([alone, 0, alone], rel=1e-5)


def test_utterance_scores_add_up_whole_words(score, network):
    arguments = "<w> the <w>", *UTTERANCES, "--subwords", "word-boundary"
    each = logprobs(network, "<w> the <w>")
    assert rows(score(*arguments)) == pytest.approx([each[1:].sum()], rel=1e-5)
    assert rows(score(*arguments, name=THEANOLM)) == pytest.approx([each.sum()], rel=1e-5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("THE CAT SAT", "the text has capitals"),
        ("The Cat, sat.", "punctuation"),
        ("it rained it", "--shortlist"),
        ("4 17 2", "ids"),
        ("kissa istui matolla", "another language"),
    ],
)
def test_a_text_that_is_mostly_unknown_is_refused(score, model, network, tmp_path, text, cause):
    (out := tmp_path / "out").write_text("old")
    refused = score(text, "--output-file", out)
    assert refused.status == 1 and cause in refused.err and "--allow-unknown" in refused.err
    assert out.read_text() == "old" and "Perplexity" not in score(text).out
    expected = pytest.approx(np.exp(-logprobs(network, text).mean()), rel=1e-5)
    for result in score(text, "--allow-unknown"), score(text, name=THEANOLM):
        assert totals(result)["Perplexity"] == expected
    assert score(text, *UTTERANCES).status == 0
    assert score(f"{text}\n" * 7, *UTTERANCES).status == 1

    loaded = seqlm.load(model)
    with pytest.raises(seqlm.InputError, match=cause):
        loaded.perplexity([text])
    with pytest.raises(seqlm.InputError, match=cause):
        loaded.scorer.compute_perplexity(LinearBatchIterator(io.StringIO(text), loaded.vocabulary))
    assert loaded.perplexity([text], allow_unknown=True) == expected
    assert seqlm.load(model, allow_unknown=True).perplexity([text]) == expected


def test_the_wrong_encoding_is_named(score, tmp_path):
    model = save(build(vocabulary=seqlm.Vocabulary(["yö"])), tmp_path / "finnish.h5")
    assert "wrong --encoding" in score("yö", "--encoding", "latin-1", model=model).err


def test_a_written_unk_is_left_out_of_one_perplexity_but_is_no_error(score, model, network):
    known = pytest.approx(np.exp(-logprobs(network, "<unk> <unk> cat")[2:].mean()), rel=1e-5)
    assert totals(score("<unk> <unk> cat"))["Perplexity excluding unknown words"] == known
    assert seqlm.load(model).perplexity(["<unk> <unk> cat"], skip_unknown=True) == known
    assert "excluding" not in score("<unk> <unk> cat", name=THEANOLM).out


def test_a_bidirectional_model_has_a_pseudo_perplexity(score, tmp_path):
    model = save(build(ARCHITECTURES["bgru"]), tmp_path / "both.h5")
    ours, theirs = (totals(score("the cat", model=model, name=name)) for name in ((), THEANOLM))
    assert ours["Pseudo-perplexity"] == theirs["Perplexity"] and "Perplexity" not in ours
    assert "Sentence pseudo-perplexity" in score("a", "--output", "word-scores", model=model).out
    with pytest.warns(seqlm.SeqlmWarning, match="pseudo-perplexity"):
        seqlm.load(model).perplexity(["the cat"])


def test_a_perplexity_reads_as_the_model_was_trained(score, command, tmp_path):
    (training := tmp_path / "train").write_text(text := "\n".join(SENTENCES))
    start = save(build(LSTM), tmp_path / "start.h5")
    options = {"stream": True, "batch_size": 2, "max_epochs": 1, "initial_model": start}
    trained = seqlm.train(model := tmp_path / "stream.h5", training_set=training, **options)
    apart, streamed = (seqlm.load(model, stream=on) for on in (False, True))
    assert trained.perplexity(text) == streamed.perplexity(text) != apart.perplexity(text)
    assert trained.score(SENTENCES) == apart.score(SENTENCES)
    assert rows(score(text, *UTTERANCES, model=model)) == pytest.approx(apart.score(SENTENCES))
    for flags, name, like in (
        ([], (), streamed),
        (["--no-stream"], (), apart),
        ([], THEANOLM, apart),
    ):
        found = totals(score(text, *flags, name=name, model=model))["Perplexity"]
        assert found == pytest.approx(like.perplexity(text))
    assert score(text, "--cache", 5, model=model).status == 0
    assert (
        command("convert", model, bare := tmp_path / "bare.h5", "--strip-training-state").status
        == 0
    )
    assert seqlm.load(bare).perplexity(text) == streamed.perplexity(text)
    assert "--cache needs --stream" in score(text, "--cache", 5).err


def test_a_word_of_probability_zero_is_not_passed_over(score, tmp_path):
    vocabulary = seqlm.Vocabulary.from_file(["X 1 cat", "X 0 emu"], "srilm-classes")
    model = save(network := build(vocabulary=vocabulary), tmp_path / "zero.h5")
    result = score("cat emu", model=model)
    assert totals(result)["Perplexity"] == np.inf and "--skip-impossible" in result.err
    assert seqlm.load(model).perplexity(["cat emu"]) == np.inf
    with np.errstate(divide="ignore"):
        rest = pytest.approx(np.exp(-logprobs(network, "cat emu")[::2].mean()), rel=1e-5)
    assert totals(score("cat emu", "--skip-impossible", model=model))["Perplexity"] == rest
    assert totals(score("cat emu", model=model, name=THEANOLM))["Perplexity"] == rest


@pytest.mark.parametrize("options", [(), ("--profile",), ("--stream", "--dynamic")])
def test_an_hsoftmax_shares_out_an_excluded_unk(score, tmp_path, options):
    model = save(network := build(ARCHITECTURES["hsoftmax"]), tmp_path / "tree.h5")
    plain = logprobs(network, "cat")
    unknown = np.exp([logprobs(network, "emu")[0], logprobs(network, "cat emu")[1]])
    found = rows(score("cat", *UTTERANCES, "--exclude-unk", *options, model=model))
    assert found == pytest.approx([(plain - np.log1p(-unknown)).sum()], rel=1e-5)
    found = rows(score("cat", *UTTERANCES, "--exclude-unk", model=model, name=THEANOLM))
    assert found == pytest.approx([plain.sum()], rel=1e-5)


def test_the_shortlist_skips_unknown_words_without_frequencies_too(score, tmp_path):
    model = save(build(vocabulary=seqlm.Vocabulary(["cat"])), tmp_path / "old.h5")
    for name, excluded in ((), 1), (THEANOLM, 0):
        found = totals(score("cat emu", "--shortlist", model=model, name=name))
        assert found["Number of excluded (OOV) words"] == excluded


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--shortlist", "--exclude-unk"), "give one of them"),
        (("--random-seed", 1), "--mc-samples"),
    ],
)
def test_flags_that_cannot_apply_are_refused(score, options, message):
    assert (result := score("the", *options)).status == 1 and message in result.err


def test_a_table_holds_no_formula(score):
    words = ["=1+2", "+3", "-a", "@b", "'=c", "\uff1d1", '="x"', "a,=1", "'s", '"', ",", "a-b"]
    table = score(" ".join(words), "--output", "tsv").out
    cells = [row["token"] for row in csv.DictReader(io.StringIO(table), dialect="excel-tab")]
    assert cells == [*(f"'{word}" for word in words[:7]), *words[7:], "</s>"]
    assert '\t"a,=1"\t' in table
    records = score(" ".join(words), "--output", "jsonl").out.splitlines()
    assert [json.loads(record)["token"] for record in records] == [*words, "</s>"]


def test_an_empty_text_has_counts_and_no_perplexity(score):
    result = score("")
    assert result.status == 0 and list(totals(result).values()) == [0] * 6
    assert "no words" in result.err


def test_stream_and_monte_carlo(score, model):
    text = "\n".join(SENTENCES)
    streamed = seqlm.load(model, stream=True).score(SENTENCES)
    assert rows(score(text, *UTTERANCES, "--stream")) == pytest.approx(streamed)
    assert streamed != pytest.approx(rows(score(text, *UTTERANCES)))
    one, same, other = (score(text, "--mc-samples", 3, "--random-seed", s).out for s in (1, 1, 2))
    assert one == same != other


def test_encodings_and_a_compressed_output_file(score, tmp_path):
    failed = score("the\ncafé\n".encode("latin-1"), "--output-file", tmp_path / "out.gz")
    assert failed.status == 1 and "line 2" in failed.err and "--encoding" in failed.err
    assert not (tmp_path / "out.gz").exists()
    options = "--output", "word-scores", "--output-file", tmp_path / "out.gz"
    assert score("café".encode("latin-1"), "--encoding", "latin-1", *options).out == ""
    assert "[café:OOV]" in gzip.decompress((tmp_path / "out.gz").read_bytes()).decode()


def test_the_profile_and_the_log_stay_out_of_the_results(score, tmp_path):
    result = score(
        "the cat", "--profile", "--log-file", tmp_path / "log", "--default-device", "cpu"
    )
    assert len(totals(result)) == 9 and "Recurrent" in result.err
    assert "0 of 2 words" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("options", [("--log-base", 1), ("--mc-samples", 0)])
def test_a_bad_option_is_a_usage_error(score, options):
    assert score("the", *options).status == 2


def test_a_pipe_is_answered_line_by_line(model, network):
    command = [sys.executable, "-m", "seqlm", "score", model, "-", *UTTERANCES]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        for line in ("a", "the cat"):
            print(line, file=run.stdin, flush=True)
            assert float(run.stdout.readline()) == pytest.approx(
                logprobs(network, line).sum(), 1e-5
            )
    assert run.returncode == 0
