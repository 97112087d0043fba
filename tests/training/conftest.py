import pytest

from tests.training.project import Project


@pytest.fixture
def project(tmp_path, command):
    return Project(tmp_path, command)
