"""The desk through MCP, forks, replay and exports. Tests of every environment cover REST and OpenEnv."""

import json

from opsgym import replay
from opsgym.api.episodes import EpisodeRecord
from opsgym_services.dispatch.records import Region
from tests.core.envs.desk.playing import CONVERSATION, SHIFT, solved
from tests.gateway.marks import local_only
from tests.support.api import ok, problem
from tests.support.configs import SMALL

pytestmark = local_only


def test_an_mcp_host_serves_a_customer(api):
    def rpc(method, headers=None, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return api.post("/envs/desk/mcp", json=request, headers=headers)

    def call(tool, parameters):
        return ok(rpc("tools/call", session, name=tool, arguments=parameters))["result"]["content"][0]["text"]

    run, session = solved(CONVERSATION, 0), {"Mcp-Session-Id": rpc("initialize").headers["Mcp-Session-Id"]}
    assert run.last.state.handbook in call("start_episode", {"task": "conversation", "split": "test", "seed": 0})
    for step, action in enumerate(run.actions, 1):
        text = call(**action)
        assert run.view(step)["describe"] in text
    assert text.endswith("success.")


def test_a_shift_is_forked_replayed_and_exported(api):
    run = solved(SHIFT, 0)
    parent, half = api.start("shift", env="desk", split="test", config=SMALL["desk"]), len(run.actions) // 2
    for action in run.actions[:half]:
        ok(api.step(parent, action))
    [fork] = (each["id"] for each in ok(api.post(f"/v1/episodes/{parent}/forks", json={}))["items"])
    for action in run.actions[half:]:
        reply = ok(api.step(fork, action))
    assert reply["grade"] == run.last.progress.grade
    assert not ok(api.post(f"/v1/episodes/{parent}/end"))["grade"]["success"]

    api.wait_stored(fork)
    replay.verify(EpisodeRecord.model_validate(api.episode(fork)))
    exported = map(json.loads, api.get("/v1/export", params={"env": "desk"}).raise_for_status().text.splitlines())
    assert [step["action"] for each in exported if each["id"] == fork for step in each["steps"]] == run.actions


def test_the_cheapest_plan_is_given_only_after_the_end_and_costs_the_grades_optimum(api):
    episode = api.start("shift", env="desk", config=SMALL["desk"])
    problem(api.get(f"/v1/episodes/{episode}/solution"), 409, "episode_live")
    breakdown = ok(api.post(f"/v1/episodes/{episode}/end"))["grade"]["breakdown"]
    [plan] = ok(api.get(f"/v1/episodes/{episode}/solution"))["solution"]["plans"]
    best = Region.model_validate(plan["region"]).with_bookings(plan["best_bookings"])
    assert best.bookings == plan["best_bookings"] and best.cost() == plan["best_cost"] == breakdown["optimum"]
    assert plan["cost"] == breakdown["cost"] - breakdown["penalties"] > plan["best_cost"]
