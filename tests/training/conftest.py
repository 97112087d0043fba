import pytest

from seqlm.engine.ops import thread_limit
from tests.training.project import Project


@pytest.fixture
def project(tmp_path, command):
    with thread_limit(1):  # as in the other processes, whose results must be the same
        yield Project(tmp_path, command)
