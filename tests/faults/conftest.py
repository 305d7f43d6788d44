import pytest

from tests.faults.scripts import make_scripts


@pytest.fixture(scope="session")
def key(deployed):
    """A key of a separate project, so that other tests on this deployment never see these episodes."""
    return deployed.new_key("--project", "faults")["key"]


@pytest.fixture(scope="session")
def scripts():
    return make_scripts({"logistics": 4, "triage": 1})
