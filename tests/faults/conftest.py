import pytest

from tests.faults.repertoire import repertoire


@pytest.fixture
def stack(deployed):
    yield deployed
    deployed.restore()


@pytest.fixture(scope="session")
def key(deployed):
    """Of a project of its own, so that other tests on this deployment never see these episodes."""
    return deployed.new_key("--project", "faults")["key"]


@pytest.fixture(scope="session")
def pieces():
    return repertoire({"logistics": 4, "triage": 1})
