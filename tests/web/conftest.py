import json
import tomllib

import pytest

from tests.support.api import Api
from tests.support.local import LocalServer
from tests.support.programs import ROOT
from tests.web.chromium import chromium
from tests.web.tab import AGENT, WIDE, Tab


def _announce_expenses(folder):
    """Makes the example and its variants look installed, which is much quicker than building them."""
    package = ROOT / "examples" / "expenses"
    points = tomllib.loads((package / "pyproject.toml").read_text())["project"]["entry-points"]["opsgym.environments"]
    (info := folder / "opsgym_expenses-0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: opsgym-expenses\nVersion: 0\n")
    points |= {name: f"view_variants:{name.title()}" for name in ("plain", "unloadable", "throwing", "missing")}
    lines = ("[opsgym.environments]", *(f"{name} = {target}" for name, target in points.items()))
    (info / "entry_points.txt").write_text("\n".join(lines))
    return f"{folder}:{package}:{ROOT / 'tests/web/environments'}"


@pytest.fixture(scope="session")
def site(tmp_path_factory, model_server):
    folder = tmp_path_factory.mktemp("site")
    models = json.loads(model_server.setting())
    models[AGENT] = models["priced"]
    server = LocalServer(folder, OPSGYM_MODELS=json.dumps(models), PYTHONPATH=_announce_expenses(folder))
    yield server.start().wait_ready()
    server.stop()


@pytest.fixture(scope="session")
def api(site):
    with Api(site.url) as client:
        yield client


@pytest.fixture(scope="session")
def only_tab(site):
    """The tests share it, since a new one costs more than most of them do."""
    with chromium() as browser:
        yield Tab(browser.new_page(viewport=WIDE, locale="en-GB", timezone_id="UTC"), site.url)


@pytest.fixture
def tab(only_tab, site):
    yield only_tab
    assert only_tab.reset(site.url) == []
