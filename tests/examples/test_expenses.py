"""The example, installed as a package of its own, works everywhere with no edit to opsgym."""

import ast
import json
import sys
from contextlib import ExitStack

import pytest

from tests.support.api import Api, ok, problem
from tests.support.processes import OPSGYM, Process, answers, free_port, install_package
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
    assert len(source.splitlines()) < 180


def test_it_is_served_and_its_episodes_are_stored(site, serve):
    server = serve(PYTHONPATH=site)
    api = Api(server.url)
    assert "receipt" in json.dumps(ok(api.get("/v1/envs/expenses")))
    assert api.get("/views/expenses/view.js").text == (PACKAGE / "opsgym_expenses_view/view.js").read_text()
    episode = api.start("claims", env="expenses")
    replies = [ok(api.step(episode, {"decision": "Approve."})) for _ in range(5)]
    approved = sum("approve" in each["info"]["explanation"] for each in replies)
    assert 0 < approved < 5 and replies[-1]["grade"]["score"] == approved / 5
    assert sum(each["reward"] for each in replies) == approved
    assert [each["code"] for each in replies[-1]["grade"]["causes"]] == ["wrong_decision"] * (5 - approved)
    api.wait_stored(episode)
    server.stop()
    assert Api(serve(PYTHONPATH=site).url).episode(episode)["grade"] == replies[-1]["grade"]


def test_a_deployed_gateway_calls_its_service_in_another_process(site, deployed):
    port, variables = free_port(), deployed.variables("gateway") | {"PYTHONPATH": site}
    url = f"http://127.0.0.1:{port}"
    command = [OPSGYM, "service", "ledger", "--port", str(port)]
    ledger = Process(command, deployed.folder / "ledger.log", env=variables, ready=lambda: answers(f"{url}/health"))
    gateway = deployed.process("gateway", gateway_port := free_port())
    gateway.env |= {"PYTHONPATH": site, "OPSGYM_LEDGER_URL": url}
    with ExitStack() as processes:
        for each in (ledger, gateway):
            processes.callback(each.start().stop)
        ledger.wait_ready()
        gateway.wait_ready()
        api = Api(f"http://:{deployed.new_key('--project', 'expenses')['key']}@127.0.0.1:{gateway_port}")
        started = ok(api.post("/v1/episodes", json={"env": "expenses", "seed": 0}))
        episode, dollars = started["id"], started["observation"]["claim"]["dollars"]
        posting = {"decision": "approve", "dollars_paid": dollars}
        assert ok(api.step(episode, {"decision": "Approve."}))["info"]["tool_result"] == posting
        assert not ok(api.step(episode, {"decision": "shred"}))["info"]["valid"]

        ledger.stop()
        problem(api.step(episode, {"decision": "refer"}), 503, "service_unavailable")
        ok(api.post(f"/v1/episodes/{episode}/end"))
        [posted], [refused] = (step["service_calls"] for step in api.episode(episode)["steps"])
    call = {"service": "ledger", "tool": "post_decision", "arguments": {"decision": "Approve."}}
    assert posted == call | {"result": posting, "error": None}
    assert (refused["result"], refused["error"]) == (None, "The decision must be one of approve, reject, refer.")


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
