import pytest

from tests.fuzz.target import Target
from tests.support.local import LocalServer
from tests.support.model import KEY


@pytest.fixture(scope="session")
def local_target(tmp_path_factory, model_server):
    server = LocalServer(tmp_path_factory.mktemp("fuzz"), OPSGYM_MODELS=model_server.setting(), SCRIPTED_KEY=KEY)
    yield Target(server.start().wait_ready().url, [server.log])
    server.stop()


@pytest.fixture(scope="session")
def deployed_target(deployed):
    url = deployed.url.replace(deployed.key, deployed.new_key("--project", "fuzz")["key"])
    return Target(url, [each.log for name, each in deployed.processes.items() if name not in ("postgres", "redis")])


@pytest.fixture(params=["local", "deployed"])
def each_target(request):
    return request.getfixturevalue(f"{request.param}_target")


@pytest.fixture
def target(deployed_target):
    """The deployment, since Postgres and the services can refuse more than their local forms do."""
    return deployed_target
