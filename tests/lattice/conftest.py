import math
from functools import cache

import pytest

import seqlm
from seqlm.lattice import DecodingOptions, LatticeDecoder
from tests import models


@pytest.fixture(scope="package")
def network():
    """`on` and the words after it are outside its shortlist."""
    return models.build(vocabulary=models.make_vocabulary(shortlist=3), dtype="float64")


@pytest.fixture(scope="package")
def model(network, tmp_path_factory):
    return models.save(network, tmp_path_factory.mktemp("model") / "model.h5")


@pytest.fixture(scope="package")
def decoder(network):
    return LatticeDecoder(network, DecodingOptions(lm_scale=1))


@pytest.fixture(scope="package")
def decode(decoder):
    def run(lattice, **options):
        decoder.options = DecodingOptions(**{"default_lm_scale": 1, **options})
        return decoder.decode(lattice)

    return run


@pytest.fixture(scope="package")
def word_scores(network):
    """The scorer's view of each word of a sentence and of its end, with the shares of `<unk>`."""
    scorer, counts = seqlm.TextScorer(network, use_shortlist=False), models.word_counts()
    ((first,),) = scorer.score_sentences([["<s>", "<unk>"]])
    outside = sum(counts[word] for word in models.WORDS[3:])
    shares = {word: math.log(counts[word] / outside) for word in models.WORDS[3:]}
    shares["zebra"] = math.log(0.5 / max(outside, math.exp(first) * sum(counts.values())))

    def scores(words):
        (whole,) = scorer.score_sentences([["<s>", *words, "</s>"]])
        return whole + [shares.get(word, 0) for word in (*words, "</s>")]

    return cache(scores)
