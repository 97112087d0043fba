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
    return LatticeDecoder(network)


@pytest.fixture(scope="package")
def decode(decoder):
    def run(lattice, **options):
        decoder.options = DecodingOptions(**options)
        return decoder.decode(lattice)

    return run


@pytest.fixture(scope="package")
def word_scores(network):
    """The scorer's view of each word of a sentence, and of its end."""
    scorer = seqlm.TextScorer(network, use_shortlist=False)
    return cache(lambda words: scorer.score_sentences([["<s>", *words, "</s>"]])[0])
