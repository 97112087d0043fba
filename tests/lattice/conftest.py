import pytest

from tests import models


@pytest.fixture(scope="package")
def network():
    """`on` and the words after it are outside its shortlist."""
    return models.build(vocabulary=models.make_vocabulary(shortlist=3), dtype="float64")


@pytest.fixture(scope="package")
def model(network, tmp_path_factory):
    return models.save(network, tmp_path_factory.mktemp("model") / "model.h5")
