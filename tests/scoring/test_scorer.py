import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqlm
from seqlm import ArgumentError, InputError, NumberError, TextScorer
from seqlm.scoring.reports import merge_subwords
from seqlm.text import LinearBatchIterator, StreamBatchIterator, utterance_from_line
from tests.models import ARCHITECTURES, SENTENCES, build, describe, make_vocabulary
from tests.network.reference import class_logprobs, word_logprobs

TAGGED = [utterance_from_line(line) for line in SENTENCES]


def expected(network, words):
    return word_logprobs(network, network.vocabulary.words_to_ids(words))


@pytest.fixture(scope="module", params=["lstm", "glu", "hsoftmax", "bgru"])
def scorer(request):
    return TextScorer(build(ARCHITECTURES[request.param], make_vocabulary(num_classes=5)), False)


@given(
    st.lists(st.lists(st.sampled_from(["the", "cat", "</s>", "emu"]), max_size=7), max_size=9),
    st.sampled_from([3, 16, 4096]),
)
def test_each_sentence_scores_as_it_does_alone(scorer, sentences, budget):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scorer.predictor, "token_budget", budget)
        scores = scorer.score_sentences(sentences)
    for words, found in zip(sentences, scores, strict=True):
        alone = expected(scorer.network, words) if len(words) > 1 else []
        assert found == pytest.approx(alone, abs=1e-4)


def test_each_distinct_prefix_is_read_and_normalized_once(monkeypatch):
    scorer, read, normalized = TextScorer(build()), [], []
    run, normalizers = scorer.predictor.run, scorer.predictor.normalizers
    monkeypatch.setattr(scorer.predictor, "run", lambda *a: read.append(a[2].sum()) or run(*a))
    monkeypatch.setattr(
        scorer.predictor, "normalizers", lambda x: normalized.append(len(x)) or normalizers(x)
    )
    scorer.score_sentences(TAGGED * 3)
    distinct = {tuple(words[:end]) for words in TAGGED for end in range(1, len(words))}
    assert sum(read) == sum(normalized) == len(distinct)


@pytest.mark.parametrize(
    ("options", "oos", "unknown"),
    [
        ({"use_shortlist": False}, 0, 0),
        ({"use_shortlist": False, "exclude_unk": True}, np.nan, np.nan),
        ({"use_shortlist": False, "ignore_unk": True}, np.nan, np.nan),
        ({"use_shortlist": True}, np.log(1 / 3), np.nan),
    ],
)
def test_words_outside_the_shortlist(options, oos, unknown):
    network = build(vocabulary=make_vocabulary(shortlist=9))
    scorer, words = TextScorer(network, **options), utterance_from_line("it cat emu")
    scores = expected(network, words) + np.array([oos, 0, unknown, 0])
    assert scorer.score_sentences([words])[0] == pytest.approx(scores, abs=1e-4, nan_ok=True)
    assert (scorer.num_words, scorer.num_unks, scorer.num_oos) == (5, 1, 1)
    total = scorer.score_line("it cat emu", network.vocabulary)
    assert total == pytest.approx(np.nansum(scores), abs=1e-4)
    assert scorer.score_line(" \n") is None


def test_theanolms_array_methods():
    network = build(vocabulary=make_vocabulary(num_classes=3))
    scorer, vocabulary = TextScorer(network), network.vocabulary
    batches = LinearBatchIterator(io.StringIO("the emu ran\ncat"), vocabulary, 2)
    word_ids, _, mask = next(batches)
    classes, memberships = vocabulary.get_class_memberships(word_ids)
    first, second = scorer.score_batch(word_ids, classes, memberships, mask)
    assert [logprob is None for logprob in first] == [False, True, False, False]
    assert second == pytest.approx(expected(network, ["<s>", "cat", "</s>"]), abs=1e-4)
    halved = scorer.score_sequence(word_ids[:3, 1], classes[:3, 1], memberships[:3, 1] / 2)
    assert halved == pytest.approx(sum(second) - 2 * np.log(2), abs=1e-4)
    batches.rewind()
    mean = np.mean([logprob for logprob in first + second if logprob is not None])
    assert scorer.compute_perplexity(batches) == pytest.approx(np.exp(-mean), rel=1e-4)
    assert scorer.score_batch(*[np.zeros((4, 0), int)] * 4) == []
    with pytest.raises(InputError, match="expected word ids"):
        scorer.score_sequence([0, 99], [0, 0], [1, 1])
    with pytest.raises(InputError, match="class ids"):
        scorer.score_batch(word_ids, classes * 0, memberships, mask)
    with pytest.raises(InputError, match="no word"):
        scorer.compute_perplexity([])


@pytest.mark.parametrize("name", ["lstm", "glu"])
def test_a_stream_carries_the_state_across_sentences_and_calls(name):
    network = build(ARCHITECTURES[name])
    ids = network.vocabulary.words_to_ids([word for words in TAGGED for word in words[:-1]])
    targets = network.vocabulary.words_to_ids([word for words in TAGGED for word in words[1:]])
    whole = class_logprobs(network, ids)[np.arange(len(ids)), targets]
    scorer = TextScorer(network, stream=True)
    found = scorer.score_sentences(TAGGED[:2]) + scorer.score_sentences(TAGGED[2:])
    assert np.concatenate(found) == pytest.approx(whole, abs=1e-4)
    batches = StreamBatchIterator(io.StringIO("\n".join(SENTENCES)), network.vocabulary, 1, 4)
    assert scorer.compute_perplexity(batches) == pytest.approx(np.exp(-whole.mean()), rel=1e-4)


@pytest.mark.parametrize("stream", [False, True])
def test_monte_carlo_averages_probabilities_over_masks(stream):
    network, words = build(describe("fc size=1", "dropout")), TAGGED[4]
    found = TextScorer(network, mc_samples=300, stream=stream).score_sentences([words])[0]
    weights = {path: variable.get_value() for path, variable in network.params.items()}
    ids, matrix = network.vocabulary.words_to_ids(words), "layers/out/input/W"
    cases = [word_logprobs(network, ids, weights | {matrix: weights[matrix] * k}) for k in (0, 2)]
    assert np.exp(found) == pytest.approx(np.exp(cases).mean(0), rel=0.15)
    assert np.exp(found) != pytest.approx(np.exp(expected(network, words)), rel=0.01)


def test_what_cannot_be_scored_is_refused():
    with pytest.raises(ArgumentError, match="no dropout"):
        TextScorer(build(), mc_samples=2)
    with pytest.raises(ArgumentError, match="bidirectional"):
        TextScorer(build(ARCHITECTURES["blstm"]), stream=True)
    network = build()
    network.params["layers/out/input/b"].set_value(np.full(15, np.nan, "float32"))
    with pytest.raises(NumberError, match="diverged"):
        TextScorer(network).score_line("the cat")


def test_a_word_of_probability_zero_gives_its_sentence_minus_infinity():
    vocabulary = seqlm.Vocabulary.from_file(["X 1 cat", "X 0 emu"], "srilm-classes")
    assert TextScorer(build(vocabulary=vocabulary)).score_line("cat emu") == -np.inf


@pytest.mark.slow
def test_a_line_of_a_million_words_takes_little_memory():
    scorer = TextScorer(build(describe("lstm size=64")))
    line = "the cat sat on " * 250_000
    scorer.score_line("the")
    tracemalloc.start()
    total = scorer.score_line(line)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert -1e8 < total < -1e5 and peak < 300e6  # the gates alone would take 1 GB


@pytest.mark.parametrize(
    ("marking", "text", "words", "scores"),
    [
        ("prefix-affix", "a+ +b+ +c d+ e", ["a+ +b+ +c", "d+", "e", "</s>"], [7, 8, 16, 32]),
        ("word-boundary", "<w> a b <w> <w> c <w>", ["a b", "c", "</s>"], [14, 96, 128]),
        ("word-boundary", "a <unk> b <w> c", ["<unk>", "c </s>"], [15, 48]),
    ],
)
def test_subwords_join_into_words(marking, text, words, scores):
    tokens = utterance_from_line(text)
    merged, logprobs = merge_subwords(tokens, 2.0 ** np.arange(len(tokens) - 1), marking)
    assert (merged, logprobs.tolist()) == (["<s>", *words], scores)
