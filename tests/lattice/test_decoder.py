import math
import pickle
import random
import tracemalloc
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import seqlm
from seqlm import ArgumentError, InputError, SeqlmWarning
from seqlm.inference import Predictor
from seqlm.lattice import DecodingOptions, LatticeDecoder, Link, histories
from tests import models
from tests.lattice.examples import all_paths, chain, random_lattice, sausage

WORDS = [*models.WORDS[:5], "zebra"]

pytestmark = pytest.mark.filterwarnings("ignore:.* unknown to the model")


def totals(decoding):
    return {hypothesis.words: hypothesis.total_logprob for hypothesis in decoding.best()}


def best_of(scored):
    return dict(sorted(scored, key=lambda pair: pair[1]))


@pytest.mark.parametrize(
    ("kind", "classes"),
    [("lstm", None), ("gru", 4), ("hsoftmax", 6), ("glu", None), ("relu", None)],
)
def test_unpruned_decoding_equals_scoring_every_path(kind, classes):
    vocabulary = models.make_vocabulary(num_classes=classes)
    network = models.build(models.ARCHITECTURES[kind], vocabulary, dtype="float64")
    scorer = seqlm.TextScorer(network, use_shortlist=False)
    options = DecodingOptions(
        nnlm_weight=0.7, lm_scale=3.0, wi_penalty=-0.5, share_unk=False, exact=True
    )
    lattices = [random_lattice(seed, WORDS) for seed in range(12)]
    for decoding in LatticeDecoder(network, options).decode_all(lattices):
        paths = all_paths(decoding.lattice)
        scores = scorer.score_sentences([["<s>", *words, "</s>"] for words, _, _ in paths])
        expected = best_of(
            (words, acoustic + 3 * (0.7 * new.sum() + 0.3 * old) - 0.5 * (len(words) + 1))
            for (words, acoustic, old), new in zip(paths, scores, strict=True)
        )
        assert totals(decoding) == pytest.approx(expected)
        assert list(totals(decoding).values()) == sorted(totals(decoding).values(), reverse=True)


def plain_search(lattice, word_scores, limit, beam, order):
    """One token at a time, each with its own words. A token is (total, words)."""
    tokens = defaultdict(list, {lattice.initial_node: [(0.0, ())]})
    best, nodes = {lattice.initial_node: 0.0}, lattice.sorted_nodes()

    def recombined(candidates):
        merged = {words[-order:]: (total, words) for total, words in sorted(candidates)}
        return sorted(merged.values(), reverse=True)

    for node in nodes:
        later = next(at for at, n in enumerate(nodes) if lattice.times[n] >= lattice.times[node])
        threshold = max(best.get(n, -math.inf) for n in nodes[later:]) - beam
        ranked = recombined(tokens[node])[:limit]
        kept = [token for token in ranked if token[0] > threshold] or ranked[:1]
        for link in (link for link in lattice.links if link.start == node):
            for total, words in kept:
                if link.word:
                    words = (*words, link.word)
                    total += word_scores(words)[-2]
                tokens[link.end].append((total + link.ac_logprob, words))
                best[link.end] = max(best.get(link.end, -math.inf), total + link.ac_logprob)
    ended = [(total + word_scores(words)[-1], (*words, "</s>")) for total, words in kept]
    return {words[:-1]: total for total, words in recombined(ended)}


@pytest.mark.parametrize("seed", range(20))
def test_pruning_equals_a_plain_search(decode, word_scores, seed):
    rng = random.Random(seed)
    limit, beam, order = rng.choice([1, 3, 6]), rng.choice([2, 6, 50]), rng.choice([1, 2, 3, 20])
    lattice = random_lattice(seed, WORDS, positions=6, width=3)
    found = decode(lattice, max_tokens_per_node=limit, beam=beam, recombination_order=order)
    assert totals(found) == pytest.approx(plain_search(lattice, word_scores, limit, beam, order))


def test_unknown_words(decode, word_scores):
    words = "the", "dog", "zebra"  # in the shortlist, in the vocabulary, and in neither
    the, dog, zebra, end = word_scores(words)
    for options, expected in [
        ({}, dog + zebra),
        ({"unk_penalty": -9}, dog - 9),
        ({"unk_penalty": -9, "use_shortlist": False}, -18),
        ({"unk_penalty": -9, "unk_from_lattice": True}, dog - 2),
    ]:
        (found,) = decode(chain(*words), **options).best()
        assert found.nn_lm_logprob == pytest.approx(the + expected + end)


def test_a_penalty_leaves_the_class_membership_of_the_word_before():
    network = models.build(vocabulary=models.make_vocabulary(num_classes=2))
    scorer = seqlm.TextScorer(network, use_shortlist=False)
    ((cat, _, end),) = scorer.score_sentences([["<s>", "cat", "zebra", "</s>"]])
    decoding = LatticeDecoder(network, DecodingOptions(unk_penalty=-4, lm_scale=1)).decode(
        chain("cat", "zebra")
    )
    assert decoding.best()[0].nn_lm_logprob == pytest.approx(cat - 4 + end, rel=1e-5)


def test_linear_interpolation_of_a_long_path_does_not_underflow(decode):
    (found,) = decode(chain(*["cat"] * 600), linear_interpolation=True, nnlm_weight=0.25).best()
    mixed = np.logaddexp(math.log(0.25) + found.nn_lm_logprob, math.log(0.75) - 1200)
    assert found.graph_logprob == pytest.approx(mixed)


def test_a_weight_of_zero_hides_an_impossible_word(decode):
    lattice = chain("zebra")
    for options, total in [({}, -math.inf), ({"nnlm_weight": 0}, -3), ({"lm_scale": 0}, -1)]:
        assert totals(decode(lattice, unk_penalty=-math.inf, **options)) == {("zebra",): total}


def test_options_outrank_the_lattice_s_weights(decode):
    lattice = chain("cat")
    lattice.lm_scale, lattice.wi_penalty = 10.0, -1.0
    assert decode(lattice, nnlm_weight=0).best()[0].graph_logprob == -22
    assert decode(lattice, nnlm_weight=0, lm_scale=2, wi_penalty=0).best()[0].graph_logprob == -4


def test_relative_pruning_tightens_crowded_nodes(decode):
    def count(**options):
        return len(decode(sausage(WORDS, 1), prune_relative=3, **options).best())

    assert count(max_tokens_per_node=4, abs_min_max_tokens=1) == 4 * 3 // 6
    assert count(max_tokens_per_node=4, abs_min_max_tokens=3) == 3
    assert count(max_tokens_per_node=4) == 4  # a floor never loosens a limit
    assert count(nnlm_weight=0, beam=0.5, abs_min_beam=0) == 3  # the words are 0.1 apart
    assert count(nnlm_weight=0, beam=0.5, abs_min_beam=0.35) == 4


def test_dead_ends_and_unreachable_nodes_are_passed_over(decode):
    lattice = chain("the", "cat")
    expected = totals(decode(lattice))
    lattice.times += [None, None]
    lattice.links += [Link(1, 3, "sat"), Link(4, 1, "sat")]
    assert totals(decode(lattice)) == expected


def test_memory_stays_bounded_without_pruning(decode):
    lattice = sausage(WORDS[:5], 12)
    exact = decode(lattice, max_tokens_per_node=2000).best(1)
    tracemalloc.start()
    try:
        with pytest.warns(
            SeqlmWarning, match="sausage has more than 5000 .* --max-tokens-per-node"
        ):
            found = decode(lattice, max_live_tokens=5000, default_tokens=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.best(1)[0].words == exact[0].words
    assert peak < 3 * histories.POOL_BYTES


def test_an_exact_search_stops_rather_than_prune(decode):
    with pytest.raises(ArgumentError, match="more than 100000 tokens alive; leave out --exact"):
        decode(sausage(WORDS[:5], 8), exact=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_default_pruning_finds_the_best_paths_with_less_work(decode, monkeypatch, seed):
    rows, advance = [], Predictor.advance
    monkeypatch.setattr(Predictor, "advance", lambda *a: rows.append(len(a[1])) or advance(*a))
    lattice = random_lattice(seed, WORDS, positions=13, width=3, nulls=0)
    exact = decode(lattice, exact=True, keep_recombined=False).best(5)
    work = sum(rows)
    assert [each.words for each in decode(lattice).best(5)] == [each.words for each in exact]
    assert sum(rows) - work <= min(64 * len(lattice.times), work / 3)


def test_the_default_pruning_spares_the_best_from_recombination(decode):
    lattice = chain("the", *["cat"] * 9)
    lattice.links += [Link(0, 1, word, -1.0) for word in WORDS[1:]]
    assert len(decode(lattice).best()) == len(WORDS)
    assert len(decode(lattice, default_tokens=2).best()) == 2


def test_the_default_pruning_widens_for_many_hypotheses(decode):
    lattice = sausage(WORDS[:3], 7)
    exact, decoding = decode(lattice, exact=True).best(150), decode(lattice)
    assert len(decoding.best()) < 150
    assert [each.words for each in decoding.best(150)] == [each.words for each in exact]
    with pytest.raises(ArgumentError, match="default_tokens=600"):
        pickle.loads(pickle.dumps(decoding)).best(150)
    assert len(pickle.loads(pickle.dumps(decode(chain("cat")))).best(150)) == 1


def test_a_scale_is_needed(decode):
    with pytest.raises(ArgumentError, match="lattice sausage.* --lm-scale.* tune"):
        decode(sausage(WORDS, 1), default_lm_scale=None)
    muted = replace(chain("cat"), lm_scale=0.0)
    with pytest.raises(ArgumentError, match="--lm-scale"):
        decode(muted, default_lm_scale=None)
    assert decode(muted, strict=False).best()[0].graph_logprob == 0


def test_each_history_is_computed_once_and_in_few_batches(decoder, monkeypatch):
    batches = []
    advance = Predictor.advance
    monkeypatch.setattr(
        Predictor, "advance", lambda *given: batches.append(len(given[1])) or advance(*given)
    )
    decoder.options = DecodingOptions(lm_scale=1, exact=True, use_shortlist=False)
    lattices = [random_lattice(seed, WORDS, nulls=0) for seed in range(10)]
    list(decoder.decode_all(lattices))
    sentences = [words for lattice in lattices for words, _, _ in all_paths(lattice)]
    assert sum(batches) == len({words[:n] for words in sentences for n in range(len(words) + 1)})
    assert len(batches) <= 5


def test_results_do_not_depend_on_batching_or_on_the_pool(decoder, monkeypatch):
    decoder.options = DecodingOptions(lm_scale=1, max_tokens_per_node=5, beam=9)
    lattices = [random_lattice(seed, WORDS, positions=3 + seed, width=3) for seed in range(8)]
    alone = [totals(decoder.decode(lattice)) for lattice in lattices]
    for name, value in ("POOL_BYTES", 1), ("_ROWS_AT_ONCE", 7), ("_PAIRS_AT_ONCE", 4):
        monkeypatch.setattr(histories, name, value)
    for decoding, expected in zip(decoder.decode_all(lattices), alone, strict=True):
        assert totals(decoding) == pytest.approx(expected)


def test_lattices_before_a_faulty_one_get_their_results(decoder):
    faulty = chain("cat")
    faulty.links.append(Link(0, 7))
    decodings = decoder.decode_all([chain("the"), faulty])
    assert next(decodings).best()[0].words == ("the",)
    with pytest.raises(InputError, match="node 7 is missing"):
        next(decodings)


@pytest.mark.parametrize(
    "options",
    [
        {"beam": math.nan},
        {"max_tokens_per_node": 0},
        {"recombination_order": -1},
        {"lm_scale": math.inf},
        {"fillers": "sil"},
        {"unk_penalty": 5},
        {"beam": 5, "exact": True},
        {"nnlm_weight": 2, "linear_interpolation": True},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ArgumentError, match=next(iter(options))):
        DecodingOptions(**options)


def test_threads_share_a_decoder(network):
    decoder = LatticeDecoder(network, DecodingOptions(lm_scale=1, max_tokens_per_node=5))
    lattices = [random_lattice(seed, WORDS) for seed in range(40)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(decoder.decode, lattices))
    for decoding in found:
        assert totals(decoding) == pytest.approx(totals(decoder.decode(decoding.lattice)))


@pytest.mark.parametrize("keep", [False, True])
def test_a_long_result_survives_pickling(decode, keep):
    lattice = sausage(WORDS[:2], 1100 if keep else 3)
    decoding = decode(lattice, recombination_order=1, keep_recombined=keep)
    again = pickle.loads(pickle.dumps(decoding))
    assert (again.lattice, again.best()) == (lattice, decoding.best())
    if keep:
        assert again.rescored() == decoding.rescored()
        assert again.rescored(word_scores=False) == decoding.rescored(word_scores=False)
    else:
        with pytest.raises(ArgumentError, match="keep_recombined"):
            again.rescored()
