import gzip
import subprocess
import sys

import numpy as np
import pytest

import seqlm
from tests.models import ARCHITECTURES, SENTENCES, build, make_vocabulary, save
from tests.network.reference import word_logprobs

UTTERANCES = "--output", "utterance-scores"


@pytest.fixture(scope="module")
def network():
    return build(ARCHITECTURES["tied"], make_vocabulary(shortlist=9))


@pytest.fixture(scope="module")
def model(network, tmp_path_factory):
    return save(network, tmp_path_factory.mktemp("score") / "model.h5")


@pytest.fixture
def score(command, model, tmp_path):
    def run(text, *options):
        (tmp_path / "text").write_bytes(text if isinstance(text, bytes) else text.encode())
        return command("score", model, tmp_path / "text", *options)

    return run


def logprobs(network, line):
    return word_logprobs(network, network.vocabulary.words_to_ids(f"<s> {line} </s>".split()))


def totals(result):
    return {name: float(value) for name, value in (s.split(": ") for s in result.out.splitlines())}


def rows(result):
    return [float(row) for row in result.out.split()]


def test_perplexity(score, network):
    result = score("the cat\n\nit emu sat\n", "--log-base", 2)
    entropy = -np.concatenate([logprobs(network, s) for s in ("the cat", "it emu sat")]).mean()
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
    assert score("emu", "--exclude-unk").out.count("(OOV) words: 1\n") == 1


def test_subwords_count_whole_words(score):
    found = totals(score("the+ +cat sat", "--subwords", "prefix-affix"))
    assert (found["Number of words"], found["Number of tokens"]) == (4, 5)


def test_blank_lines_get_a_warning_or_a_row(score, network):
    expected = [logprobs(network, line).sum() / np.log(10) for line in ("the cat", "", "sat")]
    skipping = score("the cat\n \nsat\n", *UTTERANCES, "--log-base", 10)
    assert rows(skipping) == pytest.approx(expected[::2], rel=1e-5)
    assert "1 of 3 lines are blank" in skipping.err
    keeping = score("the cat\n \nsat\n", *UTTERANCES, "--log-base", 10, "--keep-empty-lines")
    assert rows(keeping) == pytest.approx(expected, rel=1e-5) and "blank" not in keeping.err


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
    assert len(totals(result)) == 8 and "Recurrent" in result.err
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
