import math

import numpy as np
import pytest

from seqlm import SeqlmWarning
from seqlm.lattice import read_kaldi, rescoring, write_kaldi
from tests import models
from tests.lattice.examples import all_paths, chain, random_lattice, sausage, written

WORDS = [*models.WORDS[:5], "zebra"]

pytestmark = pytest.mark.filterwarnings("ignore::seqlm.SeqlmWarning")


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_word_scores_add_up_to_each_path_s_interpolated_score(decode, word_scores, seed, linear):
    lattice = random_lattice(seed, WORDS, determinized=linear)
    decoding = decode(lattice, nnlm_weight=0.5, linear_interpolation=linear, exact=True)
    found, originals = all_paths(decoding.rescored()), all_paths(lattice)
    for got, (words, acoustic, old) in zip(sorted(found), sorted(originals), strict=True):
        new = word_scores(words).sum()
        mixed = np.logaddexp(old, new) - math.log(2) if linear else (old + new) / 2
        assert got == (words, pytest.approx(acoustic), pytest.approx(mixed))


def test_each_word_has_its_own_score(decode, word_scores):
    rescored = decode(chain("the", "cat"), nnlm_weight=0.5).rescored()
    expected = (word_scores(("the", "cat")) + np.array([-2, -2, 0])) / 2
    assert [link.lm_logprob for link in rescored.links] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(6))
def test_theanolm_s_lattices_carry_the_sum_of_both_models(decode, word_scores, seed):
    lattice = random_lattice(seed, WORDS, determinized=True)
    found, originals = all_paths(decode(lattice).rescored(word_scores=False)), all_paths(lattice)
    for got, (words, acoustic, old) in zip(sorted(found), sorted(originals), strict=True):
        assert got == (
            words,
            pytest.approx(acoustic),
            pytest.approx(old + word_scores(words).sum()),
        )


@pytest.mark.parametrize("seed", range(40))
def test_recombined_paths_stay_in_an_acyclic_lattice(decode, seed):
    lattice = random_lattice(seed, WORDS[:2], positions=5, nulls=0.4)
    decoding = decode(lattice, recombination_order=1)
    rescored = decoding.rescored()
    assert sorted((w, round(a, 6)) for w, a, _ in all_paths(rescored)) == sorted(
        (w, round(a, 6)) for w, a, _ in all_paths(lattice)
    )
    rescored = decoding.rescored(word_scores=False)
    assert len(rescored.sorted_nodes()) == len(rescored.times)
    assert decoding.best()[0].words in {words for words, _, _ in all_paths(rescored)}


def test_scores_after_the_last_word_are_not_dropped_in_silence(decode):
    decoding = decode(chain("cat", None))
    with pytest.warns(SeqlmWarning, match="final weights; --word-scores keeps them"):
        assert all_paths(decoding.rescored(word_scores=False))[0][1] == -1
    assert all_paths(decoding.rescored())[0][1] == -2


def test_the_steps_looked_at_grow_with_the_length_alone(decode, monkeypatch):
    counts, walk = [], rescoring.unseen_steps
    monkeypatch.setattr(rescoring, "unseen_steps", lambda *a: counts.append(s := walk(*a)) or s)
    rescored = decode(sausage(WORDS[:2], 200), recombination_order=1).rescored(word_scores=False)
    assert len(rescored.links) > 400
    assert sum(map(len, counts)) <= 4 * 201


@pytest.mark.parametrize("seed", range(8))
def test_a_pruned_lattice_keeps_its_best_path_labels_and_times(decode, seed):
    labels = ["the", "CAT", "sat(2)", "<sil>", "zebra"]
    lattice = random_lattice(seed, labels, positions=9, width=3)
    decoding = decode(lattice, nnlm_weight=0.7, lm_scale=5, wi_penalty=-1, default_tokens=3)
    rescored = decoding.rescored()
    (best,), (again,) = decoding.best(1), decode(rescored, nnlm_weight=0).best(1)
    assert (again.words, again.total_logprob) == (best.words, pytest.approx(best.total_logprob))

    def timed(graph):
        return {(k.word, graph.times[k.start], graph.times[k.end]) for k in graph.links if k.word}

    assert timed(rescored) <= timed(lattice)


def test_kaldi_s_final_weight_stays_a_final_weight(decode, word_scores):
    (lattice,) = read_kaldi(["a", "0 1 1 1,2,7", "1 4,8,9"], {"cat": 1})
    text = written(write_kaldi, decode(lattice, nnlm_weight=0.5).rescored(), {"cat": 1})
    _, _, _, _, _, state, weight = text.split()
    graph, acoustic, transitions = weight.split(",")
    assert float(graph) == pytest.approx((4 - word_scores(("cat",))[1]) / 2)
    assert (state, acoustic, transitions) == ("1", "8.0", "9")
