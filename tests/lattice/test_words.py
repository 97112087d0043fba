"""A recognizer's labels against a model's words, in lattices and in lists alike."""

import math
from pathlib import Path

import numpy as np
import pytest

import seqlm
from seqlm.lattice import DecodingOptions, Hypothesis, LatticeDecoder, rerank
from seqlm.text.tokenizers import Characters
from tests import models
from tests.lattice.examples import chain

pytestmark = pytest.mark.filterwarnings("ignore:.* unknown to the model")

TAGS = {"<s>": 100, "</s>": 100}
CASED = {"the": 9, "The": 2, "us": 3, "US": 2, "McCoy": 1, "[noise]": 4, "a(2)": 1, "sp": 1}


def model_of(counts, shortlist=None, unk_bias=-9.0):
    vocabulary = seqlm.Vocabulary.from_file(
        [word for word in counts if word[0] != "<"][:shortlist], oos_words=counts
    )
    vocabulary.compute_probs(counts)
    network = models.build(vocabulary=vocabulary, dtype="float64")
    bias = network.params["layers/out/input/b"]
    bias.set_value(
        bias.get_value() + unk_bias * (np.arange(len(bias.get_value())) == vocabulary.unk_id)
    )
    return network


@pytest.fixture(scope="module")
def cased():
    return model_of(CASED | TAGS)


def as_scored(network, *words):
    scorer = seqlm.TextScorer(network, use_shortlist=False)
    return scorer.score_sentences([["<s>", *words, "</s>"]])[0]


def found(network, labels, **options):
    """The words and the model's score, on which `decode` and `rerank` agree."""
    options = DecodingOptions(lm_scale=1, **options)
    (decoded,) = LatticeDecoder(network, options).decode(chain(*labels)).best()
    lists = {"a": {"a-1": Hypothesis(tuple(labels), -1, -1, 0, -1)}}
    reranked = rerank(network, lists, options)["a"]["a-1"]
    assert reranked.words == decoded.words
    assert reranked.nn_lm_logprob == pytest.approx(decoded.nn_lm_logprob, rel=1e-5)
    return " ".join(decoded.words), pytest.approx(decoded.nn_lm_logprob, rel=1e-5)


@pytest.mark.parametrize(
    ("counts", "shortlist", "share"),
    [
        ({"a": 50, "b": 2, "<unk>": 40} | TAGS, None, 1 / 40),
        ({"a": 50, "b": 30, "c": 2, "<unk>": 8} | TAGS, 1, 1 / 40),
        ({"a": 50, "b": 2} | TAGS, None, 1 / 2),  # <unk> is already as rare as a word can be
        ({"a": 50, "b": 2}, None, 1 / 10),  # the tags were not counted
        ({"a": 0, "b": 0}, None, 1 / 10),
    ],
)
def test_an_unknown_word_is_half_as_likely_as_the_rarest(counts, shortlist, share):
    network = model_of(counts, shortlist)
    whole = as_scored(network, "a", "<unk>").sum()
    assert found(network, ["a", "zebra"]) == ("a zebra", whole + math.log(share))
    assert found(network, ["a", "zebra"], share_unk=False) == ("a zebra", whole)
    assert found(network, ["a", "<UNK>"]) == ("a <UNK>", whole)


def test_a_model_that_favours_unk_against_its_counts_does_not_favour_unknown_words():
    network = model_of({"a": 50, "b": 2} | TAGS, unk_bias=9)
    assert found(network, ["zebra"])[1] == as_scored(network, "<unk>")[1] + math.log(1 / 252)


def test_a_word_outside_the_shortlist_gets_its_own_share():
    network = model_of({"a": 50, "b": 30, "c": 2, "unseen": 0} | TAGS, 1)
    whole = as_scored(network, "<unk>").sum()
    assert found(network, ["b"]) == ("b", whole + math.log(30 / 32))
    assert found(network, ["b"], unk_penalty=-9) == ("b", whole + math.log(30 / 32))
    assert found(network, ["unseen"]) == ("unseen", whole + math.log(1 / 32))
    assert found(network, ["b"], use_shortlist=False) == ("b", whole + math.log(1 / 32))


@pytest.mark.parametrize(
    ("labels", "printed", "scored"),
    [
        ("<sil> the [COUGH] ++UH++ !SIL {breath} SIL -pau- <S> <sil>(2)", "the", "the"),
        ("the(2) US(12)", "the US", "the US"),
        ("THE MCCOY The Us", "THE MCCOY The Us", "the McCoy The us"),
        ("[noise] [NOISE](2) a(2) sp", "[noise] [NOISE] a(2) sp", "[noise] [noise] a(2) sp"),
    ],
)
def test_a_label_changes_only_where_the_model_lacks_it(cased, labels, printed, scored):
    assert found(cased, labels.split()) == (printed, as_scored(cased, *scored.split()).sum())


def test_options_normalize_always_or_never(cased):
    labels = ["[noise]", "a(2)", "sp", "<sil>", "the(2)", "THE"]
    always = {"drop_fillers": True, "drop_pronunciation_marks": True}
    assert found(cased, labels, **always)[0] == "a sp the THE"
    assert found(cased, labels, fillers=["sp", "the"])[0] == "[noise] a(2) THE"
    never = dict.fromkeys([*always, "fold_case", "share_unk"], False)
    assert found(cased, labels, **never) == (" ".join(labels), as_scored(cased, *labels).sum())


def test_a_model_that_spells_gets_the_case_that_it_finds_likelier():
    network = models.build(vocabulary=seqlm.Vocabulary([*"abAB <>"], tokenizer=Characters()))
    bias = network.params["layers/out/input/b"]
    bias.set_value(bias.get_value() + np.float32([0, 9, -9, 0, 0, 0, 0, 0, 0, 0]))
    expected = found(network, ["aa", "bb", "Ab"], fold_case=False)[1]
    assert found(network, ["AA", "<a>", "BB(2)", "Ab"]) == ("AA BB Ab", expected.expected)


def test_case_is_an_error_only_between_words_that_the_model_tells_apart(command, cased, tmp_path):
    models.save(cased, model := tmp_path / "model.h5")

    def errors(heard, said, *flags):
        (listed := Path(tmp_path, "a")).write_text(f"-1 -1 0 {heard}\n", "utf-8")
        (reference := Path(tmp_path, "reference")).write_text(f"a {said}\n", "utf-8")
        result = command("rerank", model, listed, "--lm-scale=1", "--reference", reference, *flags)
        return int(result.err.split("[ ")[-1].split()[0])

    assert errors("THE THE ZEBRA CAF\u00c9", "The <sil> the zebra(2) cafe\u0301") == 0
    assert errors("US", "us") == 1
    assert errors("US", "us", "--fold-case") == 0
    assert errors("THE", "the", "--no-fold-case") == 1
