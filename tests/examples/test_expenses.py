"""The example, installed as a package of its own, works everywhere with no edit to opsgym."""

import ast
import json
import sys

import pytest

from tests.support.api import Api, ok
from tests.support.processes import install_package
from tests.support.programs import ROOT

PACKAGE = ROOT / "examples" / "expenses"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return install_package(PACKAGE, tmp_path_factory.mktemp("site"))


def test_it_is_one_short_file_that_needs_only_the_public_names():
    source = (PACKAGE / "opsgym_expenses.py").read_text()
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    modules = {getattr(node, "module", None) or node.names[0].name for node in imports}
    assert {each for each in modules if each.partition(".")[0] not in sys.stdlib_module_names} == {"opsgym"}
    assert len(source.splitlines()) < 140


def test_it_is_served_and_its_episodes_are_stored(site, serve):
    server = serve(PYTHONPATH=site)
    api = Api(server.url)
    assert "receipt" in json.dumps(ok(api.get("/v1/envs/expenses")))
    episode = api.start("claims", env="expenses")
    replies = [ok(api.step(episode, {"decision": "Approve."})) for _ in range(5)]
    approved = sum("approve" in each["info"]["explanation"] for each in replies)
    assert 0 < approved < 5 and replies[-1]["grade"]["score"] == approved / 5
    assert sum(each["reward"] for each in replies) == approved
    assert [each["code"] for each in replies[-1]["grade"]["causes"]] == ["wrong_decision"] * (5 - approved)
    api.wait_stored(episode)
    server.stop()
    assert Api(serve(PYTHONPATH=site).url).episode(episode)["grade"] == replies[-1]["grade"]


def test_it_is_evaluated(site, cli):
    evaluation = json.loads(cli("eval", "expenses", "--agent", "reference", "--json", PYTHONPATH=site).stdout)
    overall = evaluation["summary"]["overall"]
    assert (overall["episodes"], overall["mean_score"]) == (20, 1)


def test_it_passes_every_check_of_the_audit(site, cli):
    [report] = json.loads(cli("audit", "expenses", "--seeds", "40", "--json", PYTHONPATH=site).stdout)["reports"]
    checks = report["tasks"]["claims"]["checks"]
    assert {name: each["status"] for name, each in checks.items() if each["status"] != "passed"} == {
        "prose": "not_checked"
    }
