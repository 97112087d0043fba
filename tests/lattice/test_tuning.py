import itertools
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from seqlm import ArgumentError, InputError, SeqlmWarning
from seqlm.inference import Predictor
from seqlm.lattice import DecodingOptions, Hypothesis, Link, WordErrors, rerank, tune, word_errors
from seqlm.lattice.tuning import paths
from seqlm.lattice.tuning.grid import DEFAULT_AXES
from tests import models
from tests.lattice.examples import all_paths, random_lattice, sausage

WORDS = [*models.WORDS[:5], "zebra"]
LATTICES = [replace(random_lattice(seed, WORDS, positions=5), lm_scale=1) for seed in range(8)]
PATHS = {lattice.utterance_id: all_paths(lattice) for lattice in LATTICES}
REFERENCES = {
    key: (*random.Random(key).choice(found)[0], *["log"] * (len(found) % 2))
    for key, found in PATHS.items()
}
LISTS = {
    key: {f"{key}-{n}": Hypothesis(w, ac, lm, 0, lm) for n, (w, ac, lm) in enumerate(found)}
    for key, found in PATHS.items()
}
AXES = {
    "lm_scale": [0.5, 3],
    "nnlm_weight": [0, 0.4, 1],
    "wi_penalty": [-3, 2],
    "unk_penalty": [-9, -1, None],
}

pytestmark = pytest.mark.filterwarnings("ignore::seqlm.SeqlmWarning")


def errors_of(choose):
    """Each utterance's hypothesis is the path that `choose` gives the highest number."""
    chosen = {key: max(found, key=lambda path: choose(key, *path)) for key, found in PATHS.items()}
    return sum((word_errors(REFERENCES[k], path[0]) for k, path in chosen.items()), WordErrors())


def total(word_scores, setting, linear):
    scale, weight, insertion, penalty = setting

    def of_path(_, words, acoustic, old):
        scored = zip((*words, "the"), word_scores(words), strict=True)
        new = sum(s if w != "zebra" or penalty is None else penalty for w, s in scored)
        mixed = weight * new + (1 - weight) * old
        if linear:
            mixed = math.log(weight * math.exp(new) + (1 - weight) * math.exp(old))
        return acoustic + scale * mixed + insertion * (len(words) + 1)

    return of_path


@pytest.mark.parametrize(
    ("hypotheses", "linear"), [(LATTICES, False), (LISTS, False), (LISTS, True)]
)
def test_every_rate_is_that_of_trying_every_path(network, word_scores, hypotheses, linear):
    options = DecodingOptions(linear_interpolation=linear, exact=True)
    found = tune(network, hypotheses, REFERENCES, options, **AXES)
    settings = list(itertools.product(*AXES.values()))
    expected = [errors_of(total(word_scores, setting, linear)).rate for setting in settings]
    assert found.rates.ravel() == pytest.approx(expected) and len(set(expected)) > 3
    best = tuple(getattr(found.options, name) for name in AXES)
    assert found.errors == errors_of(total(word_scores, best, linear))
    assert found.errors.rate == pytest.approx(min(expected))
    assert found.baseline == pytest.approx(found.rates[:, 0].min())
    assert (
        found.oracle == errors_of(lambda k, w, *_: -word_errors(REFERENCES[k], w).errors).rate > 0
    )
    first = (lambda *_: 0) if hypotheses is LISTS else (lambda _, words, ac, lm: ac + lm)
    assert found.first_pass == errors_of(first)
    assert found.interval[0] < found.errors.rate < found.interval[1]
    assert found.gain_interval[0] <= found.baseline - found.errors.rate <= found.gain_interval[1]


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens_per_node": 2, "recombination_order": 1},
        {"unk_from_lattice": True},
        {"linear_interpolation": True},
    ],
)
def test_the_errors_are_those_of_decoding(network, decode, options):
    found = tune(network, LATTICES, REFERENCES, DecodingOptions(**options), **AXES)
    results = [decode(lattice, **vars(found.options)).best()[0].words for lattice in LATTICES]
    assert found.errors == sum(map(word_errors, REFERENCES.values(), results), WordErrors())
    if "unk_from_lattice" in options:
        assert found.errors.rate == pytest.approx(found.rates.min())


def test_the_errors_are_those_of_reranking(network):
    found = tune(network, LISTS, REFERENCES)
    ranked = rerank(network, LISTS, found.options).values()
    results = [next(iter(entries.values())).words for entries in ranked]
    assert found.errors == sum(map(word_errors, REFERENCES.values(), results), WordErrors())


def test_the_model_reads_no_more_than_in_two_decodes(network, decoder, monkeypatch):
    counts, advance = [], Predictor.advance
    monkeypatch.setattr(Predictor, "advance", lambda *a: counts.append(len(a[1])) or advance(*a))
    decoder.options = DecodingOptions(exact=True)
    list(decoder.decode_all(LATTICES))
    once = sum(counts)
    assert tune(network, LATTICES, REFERENCES, decoder.options, **DEFAULT_AXES).rates.size > 200
    assert 0 < sum(counts) - once <= 2 * once


def test_the_settings_may_be_taken_a_few_at_a_time(network, monkeypatch):
    expected = tune(network, LATTICES, REFERENCES).rates
    monkeypatch.setattr(paths, "_CELLS_AT_ONCE", 1)
    np.testing.assert_array_equal(tune(network, LATTICES, REFERENCES).rates, expected)


def test_weights_without_effect_are_not_searched(network):
    lattice = sausage(WORDS[:3], 2)
    lattice.links = [link._replace(lm_logprob=None) for link in lattice.links]
    found = tune(network, [lattice], {"sausage": WORDS[:2]})
    assert (found.axes["nnlm_weight"], found.axes["unk_penalty"]) == ((1,), (None,))


def test_a_best_value_at_the_end_of_its_range_gives_a_warning(network):
    lattice, fixed = sausage([None, "cat"], 1), {"lm_scale": [1], "nnlm_weight": [0]}
    with pytest.warns(SeqlmWarning, match="best --wi-penalty, 1, ends its range"):
        tune(network, [lattice], {"sausage": ["cat"]}, wi_penalty=[-1, 0, 1], **fixed)


def test_a_default_range_grows_until_the_best_is_inside(network):
    lattice = sausage(["cat"], 1)
    lattice.links = [Link(0, 1, "cat", -25.0, -1.0), Link(0, 1, "the", 0.0, -2.0)]
    found = tune(network, [lattice], {"sausage": ["cat"]}, nnlm_weight=[0])
    assert max(found.axes["lm_scale"]) > 30 and not found.errors.errors


@pytest.mark.parametrize("hypotheses", [LATTICES, LISTS])
def test_an_utterance_without_hypotheses_counts_in_every_rate(network, hypotheses):
    references = REFERENCES | {"lost": ("the",) * 50}
    part = tune(network, hypotheses, references, partial=True, **AXES)
    whole, words = tune(network, hypotheses, references, **AXES), part.errors.words
    assert whole.errors == part.errors + WordErrors(50, deletions=50)
    assert whole.first_pass == part.first_pass + WordErrors(50, deletions=50)
    for name in "rates", "baseline", "oracle":
        expected = (getattr(part, name) * words + 50) / (words + 50)
        assert getattr(whole, name) == pytest.approx(expected)


def test_the_first_pass_never_assumes_a_scale(network):
    unscaled = [replace(lattice, lm_scale=None) for lattice in LATTICES]
    found = tune(network, unscaled, REFERENCES, **AXES)
    assert found.first_pass.rate == pytest.approx(found.baseline)


def test_bad_input_is_named(network):
    with pytest.raises(InputError, match="no utterance id is found"):
        tune(network, LATTICES, {"other": ["cat"]})
    with pytest.raises(InputError, match="utterance0 comes twice"):
        tune(network, LATTICES * 2, REFERENCES)
    with pytest.raises(ArgumentError, match="lm_scale"):
        tune(network, LATTICES, REFERENCES, lm_scale=[math.nan])
    with pytest.raises(ArgumentError, match="settings, not 0"):
        tune(network, LATTICES, REFERENCES, wi_penalty=[])


def test_a_penalty_that_only_ties_does_not_replace_the_share_of_unk(network):
    lists = {"a": {"a-1": Hypothesis(("the", "zebra"), -1, -1, 0, -1)}}
    tuning = tune(network, lists, {"a": "the zebra"})
    assert len(tuning.axes["unk_penalty"]) > 1 and tuning.options.unk_penalty is None
