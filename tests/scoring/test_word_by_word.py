import csv
import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import seqlm
from seqlm.text import utterance_from_line
from tests.models import ARCHITECTURES, CAUSAL, SENTENCES, build, make_vocabulary, save
from tests.network.reference import word_logprobs


@pytest.fixture(params=CAUSAL)
def network(request):
    classes = None if request.param == "tied" else 6  # which fill an hsoftmax, with the tags
    return build(ARCHITECTURES[request.param], make_vocabulary(num_classes=classes))


@pytest.fixture
def model(network, tmp_path):
    return seqlm.load(save(network, tmp_path / "model.h5"))


def test_every_way_gives_the_reference_s_scores(network, model):
    words = utterance_from_line(SENTENCES[3])
    ids = network.vocabulary.words_to_ids(words)
    expected = word_logprobs(network, ids)
    tokens, scores = zip(*model.token_scores(SENTENCES[3]), strict=True)
    assert list(tokens) == words[1:]
    assert scores == pytest.approx(expected, abs=1e-4)

    state = model.start()
    for word, word_id, score in zip(words[1:], ids[1:], expected, strict=True):
        distribution = model.next_logprobs(state)
        state, found = model.advance(state, word)
        assert [found, distribution[word_id]] == pytest.approx([score, score], abs=1e-4)
        assert np.exp(distribution).sum() == pytest.approx(1, abs=1e-4)


def test_states_branch_and_advance_together(model):
    the, _ = model.advance(model.start(), "the")
    words = ["cat", "dog", "emu"]
    states, scores = model.advance([the] * 3, words)
    alone = [model.advance(the, word) for word in words]
    assert scores == pytest.approx([score for _, score in alone], abs=1e-5)
    expected = np.array([model.next_logprobs(state) for state, _ in alone])
    assert model.next_logprobs(states) == pytest.approx(expected, abs=1e-5)


def test_threads_can_share_a_model(model):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(model.score, SENTENCES * 20)) == [*map(model.score, SENTENCES)] * 20


@pytest.mark.parametrize("form", ["tsv", "jsonl"])
def test_the_command_writes_a_row_for_each_word(command, tmp_path, form):
    path = save(build(), tmp_path / "model.h5")
    (text := tmp_path / "text.txt").write_text("\n".join(SENTENCES))
    lines = command("score", path, text, "--output", form).out.splitlines()
    rows = [*(csv.DictReader(lines, delimiter="\t") if form == "tsv" else map(json.loads, lines))]
    expected = [pair for sentence in seqlm.load(path).token_scores(SENTENCES) for pair in sentence]
    assert [row["token"] for row in rows] == [word for word, _ in expected]
    bits = [-score / math.log(2) for _, score in expected]
    assert [float(row["surprisal"]) for row in rows] == pytest.approx(bits, abs=1e-3)
