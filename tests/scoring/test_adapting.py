"""The neural cache and dynamic evaluation."""

import numpy as np
import pytest

import seqlm
from seqlm import ArgumentError
from seqlm.scoring import tune_on_text
from tests.models import SENTENCES, build, save

DOCUMENT = SENTENCES * 3
WAYS = {
    "cache": {"cache": 7},
    "dynamic": {"dynamic": True, "dynamic_steps": 4, "dynamic_rate": 200},
    "both": {"cache": 7, "dynamic": True, "dynamic_steps": 4, "dynamic_rate": 200},
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save(build(), tmp_path_factory.mktemp("adapting") / "model.h5")


@pytest.fixture(scope="module", params=WAYS)
def model(request, path):
    return seqlm.load(path, stream=True, **WAYS[request.param])


def flat(model, lines):
    return np.array([score for sentence in model.token_scores(lines) for _, score in sentence])


def test_the_cache_is_the_sum_that_the_paper_defines(path):
    size, weight, sharpness = 9, 0.3, 5.0
    plain = seqlm.load(path, stream=True)
    vocabulary = plain.vocabulary
    inputs = vocabulary.words_to_ids([w for line in DOCUMENT for w in ["<s>", *line.split()]])
    targets = vocabulary.words_to_ids([w for line in DOCUMENT for w in [*line.split(), "</s>"]])
    features = plain.network.forward(inputs[:, None])[0].eval()[:, 0]
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    expected = np.exp(flat(plain, DOCUMENT))
    for now in range(1, len(targets)):
        past = slice(max(now - size, 0), now)
        attention = np.exp(sharpness * features[past] @ features[now])
        share = attention[targets[past] == targets[now]].sum() / attention.sum()
        expected[now] = (1 - weight) * expected[now] + weight * share

    settings = {"cache": size, "cache_weight": weight, "cache_sharpness": sharpness}
    found = flat(seqlm.load(path, stream=True, **settings), DOCUMENT)
    assert found == pytest.approx(np.log(expected), abs=1e-4)


@pytest.mark.parametrize("prefix", ["", "the", "the dog sat", "a cat saw the"])
def test_the_next_word_s_probabilities_sum_to_one(model, prefix):
    words = [word for word in model.vocabulary.id_to_word if word != "</s>"]
    words.remove("<s>")  # typed at the start of a line, it is taken for the tag
    place = len(prefix.split())

    def score(word):
        return model.token_scores([*SENTENCES, f"{prefix} {word}"])[-1][place][1]

    total = np.exp([score(word) for word in [*words, ""]]).sum()
    if prefix:
        assert total + np.exp(score("<s>")) == pytest.approx(1, abs=1e-4)
    else:
        assert 0.5 < total < 1


def test_later_text_changes_no_earlier_score(model):
    whole = flat(model, DOCUMENT)
    for count in (1, 4, 11):
        known = sum(len(line.split()) + 1 for line in DOCUMENT[:count]) + 1
        other = flat(model, [*DOCUMENT[:count], DOCUMENT[count].split()[0] + " ran ran mat"])
        assert other[:known] == pytest.approx(whole[:known], abs=1e-5)


def test_adapting_helps_on_a_text_that_repeats_itself(model, path):
    assert model.perplexity(DOCUMENT) < seqlm.load(path, stream=True).perplexity(DOCUMENT)


def test_each_call_is_a_new_document_and_the_file_never_changes(model, path):
    stored, first = path.read_bytes(), flat(model, DOCUMENT)
    assert flat(model, DOCUMENT).tolist() == first.tolist()
    assert path.read_bytes() == stored


def test_a_marker_starts_a_new_document(path):
    model = seqlm.load(path, stream=True, document_marker="<doc>", **WAYS["both"])
    twice = model.score([*SENTENCES, "<doc>", *SENTENCES])
    once = model.score(SENTENCES)
    assert twice == pytest.approx([*once, 0, *once], abs=1e-5)


def test_without_steps_dynamic_evaluation_is_the_plain_stream(path):
    still = seqlm.load(path, stream=True, dynamic=True, dynamic_rate=0)
    plain = seqlm.load(path, stream=True)
    assert flat(still, DOCUMENT) == pytest.approx(flat(plain, DOCUMENT), abs=1e-4)


def test_tuned_settings_give_the_perplexity_that_was_promised(path):
    tuning = tune_on_text(seqlm.load(path, stream=True, **WAYS["both"]), DOCUMENT)
    tuned = seqlm.load(path, stream=True, **WAYS["both"] | tuning.settings)
    assert tuned.perplexity(DOCUMENT) == pytest.approx(tuning.after)
    assert tuning.after < tuning.before


def test_tune_prints_flags_that_score_takes(path, command, tmp_path):
    (text := tmp_path / "text.txt").write_text("\n".join(DOCUMENT))
    flags = command("tune", path, "--text", text, "--stream", "--cache", 50).out.split()
    assert {"--cache-weight", "--cache-sharpness"} <= set(flags)
    assert command("score", path, text, "--stream", "--cache", 50, *flags).status == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cache": 5}, "--cache needs --stream"),
        ({"stream": True, "cache_weight": 0.2}, "--cache-weight needs --cache"),
        ({"stream": True, "cache": -1}, "cache"),
        ({"stream": True, "dynamic": True, "precision": "int8"}, "cannot be int8"),
    ],
)
def test_settings_that_cannot_work_are_named(path, options, message):
    with pytest.raises(ArgumentError, match=message):
        seqlm.load(path, **options)
