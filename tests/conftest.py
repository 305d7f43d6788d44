import gc
import signal

import pytest
from hypothesis import settings

from opsgym_storage.redis.shards import Shard
from tests.support import programs, watchdog
from tests.support.api import Api
from tests.support.deployment import Deployment
from tests.support.local import LocalServer
from tests.support.model import KEY, ScriptedModel
from tests.support.processes import forking, run_opsgym, wait_for

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Under nohup or in the background these start out ignored, and the servers under test would inherit that.
for number in (signal.SIGINT, signal.SIGHUP):
    signal.signal(number, signal.default_int_handler)

_resets = {}  # for each shared server that has been started, the function that undoes what a test left


def pytest_addoption(parser):
    parser.addoption("--exit-with-parent", action="store_true", help="End the run if its parent, such as make, dies.")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        watchdog.join(config.workerinput["run"])
    elif config.getoption("--exit-with-parent"):
        watchdog.exit_with_parent()


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["run"] = tuple(watchdog.current())


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session, exitstatus):
    """Ctrl-C does not reach the watchdog's process group, and xdist would wait for the workers in it."""
    if exitstatus == pytest.ExitCode.INTERRUPTED and session.config.pluginmanager.has_plugin("dsession"):
        watchdog.end()


def pytest_unconfigure():
    watchdog.end()


def pytest_collection_modifyitems(items):
    """The folders with the longest files go first, so that the processes finish together."""
    order = {"faults": 0, "system": 1, "docs": 2, "promises": 3, "worker": 4, "gateway": 5, "openenv": 5, "cli": 6}
    items.sort(key=lambda item: order.get(item.path.parent.name, len(order)))


def pytest_collection_finish():
    """Spares the garbage collector from walking every imported module again and again."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", "Nothing in this suite may be skipped."
    return report


@pytest.fixture(scope="session", autouse=True)
def quick_starts():
    with forking():
        yield


@pytest.fixture(scope="session")
def model_server():
    return ScriptedModel()


@pytest.fixture
def model(model_server):
    model_server.reset()
    return model_server


@pytest.fixture(scope="session")
def local(tmp_path_factory, model_server):
    server = LocalServer(tmp_path_factory.mktemp("local"), OPSGYM_MODELS=model_server.setting(), SCRIPTED_KEY=KEY)
    with Api(server.start().wait_ready().url) as api:
        _resets["local"] = api.cancel_evaluations
        yield server
    server.stop()


@pytest.fixture(scope="session")
def deployed(model_server):
    assert not programs.missing(), "Run `make test`, which installs Redis and Postgres."
    quick = {"OPSGYM_LEASE_SECONDS": 4, "OPSGYM_DRAIN_SECONDS": 0}
    with Deployment({"OPSGYM_MODELS": model_server.setting()}, {"SCRIPTED_KEY": KEY, **quick}) as stack:
        _resets["deployed"] = stack.reset
        yield stack


@pytest.fixture
def stack(deployed):
    """The deployment, for a test that stops its processes or runs evaluations. It is put back in order afterwards."""
    yield deployed
    deployed.reset()
    # An episode that stays set aside logs a traceback each minute, which would fail a later test that reads the log.
    with deployed.redis() as redis:
        wait_for(lambda: not redis.scard(Shard().set_aside), "no episode to be left set aside", timeout=90)


@pytest.fixture(params=["local", "deployed"])
def api(request):
    """Runs the test against a local server, and again against the deployment."""
    with Api(request.getfixturevalue(request.param).url) as client:
        yield client


@pytest.fixture(autouse=True)
def reset_after_failure(request):
    """An evaluation that a failed test leaves running would go on calling the model during the next tests."""
    failures = request.session.testsfailed
    yield
    if request.session.testsfailed > failures:
        for reset in _resets.values():
            reset()


@pytest.fixture
def serve(tmp_path):
    """Starts servers of the test's own, which share one data folder."""
    servers = []

    def start(*flags, **variables):
        servers.append(LocalServer(tmp_path, *flags, **variables).start())
        return servers[-1].wait_ready()

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def cli(tmp_path):
    def run(*arguments, input="", status=0, **variables):
        done = run_opsgym(arguments, {"OPSGYM_DATA_DIR": tmp_path, **variables}, tmp_path, input)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
