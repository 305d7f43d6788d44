"""An exception in an environment is reported as the environment's, and no turn is bought twice because of it."""

import json

import pytest

from tests.support import programs
from tests.support.api import Api, ok
from tests.support.local import LocalServer
from tests.support.model import KEY, call, completion
from tests.support.processes import run_opsgym


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server):
    folder = tmp_path_factory.mktemp("broken")
    (info := folder / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[opsgym.environments]\nbroken = tests.worker.broken:Broken\n")
    variables = {"PYTHONPATH": f"{folder}:{programs.ROOT}", "FAULT_FILE": folder / "fault", "SCRIPTED_KEY": KEY}
    server = LocalServer(folder, OPSGYM_MODELS=model_server.setting(), **variables)
    server.fault = variables["FAULT_FILE"]
    yield server.start().wait_ready()
    server.stop()


@pytest.fixture
def api(server, model):
    model.script = lambda request: completion(
        calls=[call("act", json.dumps({"seed": int(request["messages"][1]["content"])}))]
    )
    return Api(server.url)


@pytest.mark.parametrize(
    ("place", "turns"),
    [("generate", 0), ("action_from_call", 1), ("settle", 1), ("observe", 1), ("describe", 1), ("grade", 2)],
)
def test_only_its_own_trial_errors_and_a_resume_after_the_fix_buys_no_turn_again(server, api, model, place, turns):
    server.fault.write_text(place)
    evaluation = api.finished(api.submit("with-tools", env="broken", episodes=3))
    [failed] = api.episodes(evaluation=evaluation["id"], ending="errored")
    blamed = "errored:grader" if place == "grade" else "errored:environment"
    assert api.episodes(evaluation=evaluation["id"], error=blamed) == [failed]
    assert (evaluation["status"], evaluation["counts"]["completed"], failed["seed"]) == ("completed", 2, 1)
    assert f"\nZeroDivisionError: a bug in {place}" in server.log.read_text()
    assert len(model.requests) == 4 + turns
    if place in ("generate", "settle"):  # an episode with no steps, and one with a step that raised
        assert run_opsgym(["episodes", "show", failed["id"]], server.env, server.log.parent).returncode == 0

    server.fault.write_text("")
    ok(api.post(f"/v1/evaluations/{evaluation['id']}/resume"))
    mended = api.finished(evaluation["id"])
    overall = mended["summary"]["overall"]
    assert (overall["episodes"], overall["mean_score"], len(model.requests)) == (3, 1, 6)
    assert (mended["spent"]["tokens"], overall["usage"]["requests"]) == (660, 6)


@pytest.mark.parametrize("place", ["policy", "policy's action"])
def test_a_built_in_policys_fault_is_the_environments(server, api, place):
    server.fault.write_text(place)
    evaluation = api.finished(api.submit("reference", env="broken", episodes=3))
    assert [each["seed"] for each in api.episodes(evaluation=evaluation["id"], error="errored:environment")] == [1]


def test_an_environment_that_always_fails_fails_the_evaluation_with_its_exception(server, api, model):
    server.fault.write_text("rules")
    evaluation = api.finished(api.submit("with-tools", env="broken", episodes=3))
    assert (evaluation["status"], model.requests) == ("failed", [])
    assert "a bug in rules" in evaluation["error"]
