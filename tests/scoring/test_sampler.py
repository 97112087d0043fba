import numpy as np
import pytest

import seqlm
from seqlm import ArgumentError, SeqlmWarning, TextSampler
from tests.models import ARCHITECTURES, CAUSAL, SENTENCES, build, make_vocabulary, save
from tests.network.reference import class_logprobs, word_logprobs


def next_word_probs(network, words):
    vocabulary = network.vocabulary
    by_class = np.exp(class_logprobs(network, vocabulary.words_to_ids(words))[-1])
    return by_class[vocabulary.word_id_to_class_id] * vocabulary.membership_probs


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 0.5}, {"top_k": 3}, {"exclude_unk": True, "temperature": 3}]
)
def test_words_are_drawn_with_their_probabilities(options):
    network = build(vocabulary=make_vocabulary(num_classes=4))
    probs = next_word_probs(network, ["<s>", "the", "cat"]) ** (1 / options.get("temperature", 1))
    probs[np.argsort(-probs)[options.get("top_k", 99) :]] = 0
    probs[network.vocabulary.unk_id] *= "exclude_unk" not in options
    sequences = TextSampler(network, 1, **options).generate(2, 8000, "the cat")
    assert {tuple(words[:-1]) for words in sequences} == {("<s>", "the", "cat")}
    drawn = network.vocabulary.words_to_ids(words[-1] for words in sequences)
    shares = np.bincount(drawn, minlength=len(probs)) / len(drawn)
    assert shares == pytest.approx(probs / probs.sum(), abs=0.015)
    assert not shares[probs == 0].any()


@pytest.mark.parametrize("name", CAUSAL)
def test_temperature_zero_takes_the_likeliest_word_under_every_causal_layer(name):
    network = build(ARCHITECTURES[name])
    (words,) = TextSampler(network, temperature=0).generate(6)
    likeliest = [next_word_probs(network, words[:end]).argmax() for end in range(1, 6)]
    assert words == ["<s>", *network.vocabulary.id_to_word[likeliest]]


def test_stopping_at_the_end_keeps_each_sequence_with_its_own_history():
    network = build()
    for words in TextSampler(network, 2, top_k=8).generate(9, 40, stop_at_end=True):
        assert "</s>" not in words[:-1] and (len(words) == 9 or words[-1] == "</s>")
        for end in range(1, len(words)):
            probs = next_word_probs(network, words[:end])
            assert probs[network.vocabulary.word_to_id[words[end]]] >= np.sort(probs)[-8]


def test_bad_requests_are_explained():
    with pytest.warns(SeqlmWarning, match="read as <unk>: emu"):
        assert TextSampler(build()).generate(1, 1, "<s> emu") == [["<s>", "emu"]]
    with pytest.raises(ArgumentError, match="temperature"):
        TextSampler(build(), temperature=-1)
    with pytest.raises(ArgumentError, match="bidirectional"):
        TextSampler(build(ARCHITECTURES["blstm"]))


def test_a_loaded_model_scores_and_samples(tmp_path):
    network = build()
    model = seqlm.load(save(network, tmp_path / "model.h5"))
    sentences = [f"<s> {line} </s>".split() for line in [*SENTENCES, ""]]
    scores = [word_logprobs(network, network.vocabulary.words_to_ids(s)) for s in sentences]
    assert model.score(SENTENCES[0]) == pytest.approx(scores[0].sum(), rel=1e-5)
    assert model.score([*SENTENCES, ""]) == pytest.approx(list(map(sum, scores)), rel=1e-5)
    path = tmp_path / "my text"
    path.write_text("\n".join(SENTENCES))
    perplexity = np.exp(-np.concatenate(scores[:-1]).mean())
    for text in (SENTENCES, path, str(path), path.read_text()):
        assert model.perplexity(text) == pytest.approx(perplexity, rel=1e-5)
    for name in "no such.txt", "the cat on the mat/held out set":
        with pytest.raises(FileNotFoundError):
            model.perplexity(name)
    samples = model.sample(5, prompt="the cat", max_length=3, seed=1)
    assert samples == model.sample(5, prompt="the cat", max_length=3, seed=1)
    assert all(s.startswith("the cat") and len(s.split()) <= 5 and "</s>" not in s for s in samples)
