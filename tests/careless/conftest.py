import pytest

from tests.careless.scene import Scene
from tests.support.local import LocalServer
from tests.support.model import KEY


@pytest.fixture(scope="session")
def local_scene(tmp_path_factory, model_server):
    server = LocalServer(tmp_path_factory.mktemp("careless"), OPSGYM_MODELS=model_server.setting(), SCRIPTED_KEY=KEY)
    yield Scene(server.start().wait_ready().url, [server.log])
    server.stop()


@pytest.fixture(scope="session")
def deployed_scene(deployed):
    url = deployed.url.replace(deployed.key, deployed.new_key("--project", "careless")["key"])
    return Scene(url, [each.log for name, each in deployed.processes.items() if name not in ("postgres", "redis")])


@pytest.fixture(params=["local", "deployed"])
def either(request):
    return request.getfixturevalue(f"{request.param}_scene")


@pytest.fixture
def scene(deployed_scene):
    """The deployment, since Postgres and the services can refuse more than their local forms do."""
    return deployed_scene
