"""Episodes and evaluations of an environment with private views."""

import json
import re
from random import Random
from statistics import fmean

import pytest

import opsgym
from opsgym.envs.supply import Supply
from tests.gateway.marks import local_only
from tests.support.api import ok, problem, tokens
from tests.support.model import call, completion

pytestmark = local_only

TASK = "v2_train_easy"
VIEWS = {"center": ["center"], "warehouse": ["north", "east", "south"]}
VIEWS["joint"] = VIEWS["center"] + VIEWS["warehouse"]
PURCHASE = {"central_procurements": [{"sku": "rice_bag_5kg", "units": 1}]}


def view_in(request):
    found = re.search(r"^Warehouse (\w+):", request["messages"][-1]["content"], re.MULTILINE)
    return found[1] if found else "center"


def simple_agent(request):
    """Buys a bag of rice as the center, and accepts every new order as a warehouse."""
    waiting = re.findall(r"^- (\w\d+): .*due \d+$", request["messages"][-1]["content"], re.MULTILINE)
    decisions = {"order_decisions": [{"order_id": each, "decision": "accept"} for each in waiting]}
    part = json.dumps(PURCHASE if view_in(request) == "center" else decisions)
    return completion(calls=[call("act", part)]) if "tools" in request else completion(f"My move: {part}")


def evaluate(api, agent, **fields):
    """The evaluation of one episode, and that episode."""
    evaluation = api.finished(api.submit(agent, env="supply", tasks=[TASK], episodes=1, **fields))
    assert evaluation["status"] == "completed", evaluation["error"]
    [summary] = api.episodes(evaluation=evaluation["id"])
    return evaluation, api.episode(summary["id"])


@pytest.mark.parametrize("role", VIEWS)
def test_a_role_plays_over_rest_as_it_does_in_process(api, role):
    env, done = opsgym.make("supply", TASK, options={"role": role}), False
    observation, episode = env.reset(seed=4), api.start(TASK, env="supply", seed=4, options={"role": role})
    while not done:
        action = Supply.policies["baseline"](observation, Random())
        reply, (observation, reward, done, _) = ok(api.step(episode, action)), env.step(action)
        assert (reply["observation"], reply["reward"], reply["done"]) == (observation, reward, done)
    assert reply["grade"] == env.grade() and reply["grade"]["score"] > 0.3


@pytest.mark.parametrize("role", VIEWS)
def test_a_model_is_asked_once_for_each_view_and_shown_no_other(api, model, role):
    model.script = simple_agent
    evaluation, episode = evaluate(api, "with-tools", options={"role": role})
    asked = 12 * len(VIEWS[role])
    assert list(map(view_in, model.requests)) == VIEWS[role] * 12
    for request in model.requests:
        system, user = request["messages"]
        assert len(re.findall(r"^(Center|Warehouse \w+):", user["content"], re.MULTILINE)) == 1
        assert ("central_procurements" in json.dumps([system, request["tools"]])) == (view_in(request) == "center")
    assert tokens(evaluation["summary"]["overall"]["usage"]) == (100 * asked, 10 * asked)
    assert all(step["info"]["valid"] for step in episode["steps"])
    if role == "warehouse":
        assert episode["grade"]["score"] == 0.05  # accepting everything is the naive play


def test_two_agents_share_one_world_and_both_conversations_are_stored(api, model):
    model.script = simple_agent
    evaluation, episode = evaluate(api, {"warehouse": "with-json", "center": "with-tools"})
    assert list(evaluation["agent"].items()) == [("center", "with-tools"), ("warehouse", "with-json")]
    assert episode["agent"] == "center=with-tools,warehouse=with-json"

    requests, first = iter(model.requests), episode["steps"][0]["turn"]["views"]
    for step in episode["steps"]:
        assert list(step["turn"]["views"]) == VIEWS["joint"] and step["action"]["central_action"] == PURCHASE
        for view, turn in step["turn"]["views"].items():
            assert next(requests)["messages"] == [first[view]["prompt"][0], turn["prompt"][-1]]
            assert (turn["agent"], bool(turn["tool_calls"])) == (
                ("with-tools", True) if view == "center" else ("with-json", False)
            )
            assert tokens(turn["usage"]) == (100, 10)
    assert evaluation["summary"]["overall"]["breakdown"] == episode["grade"]["breakdown"]


def test_a_policy_can_partner_a_model(api, model):
    model.script = simple_agent
    _, shared = evaluate(api, {"center": "with-json", "warehouse": "baseline"})
    _, alone = evaluate(api, "with-json", options={"role": "center"})
    assert set(map(view_in, model.requests)) == {"center"}
    assert shared["grade"]["breakdown"].items() >= alone["grade"]["breakdown"].items()


def offering(**changes):
    return json.dumps({"inventory_offers": [{"sku": "rice_bag_5kg", "units": 0} | changes]})


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (completion("I would rather not."), "no JSON action"),
        (completion(calls=[call("act", json.dumps(PURCHASE))]), "unknown field 'central_procurements'"),
        (completion(offering(), finish_reason="length"), "cut off"),
        (completion(calls=[call("act", offering(sku="x" * 20_001))]), "max_text_length"),
        (completion(offering(), reasoning="x" * 1_100_000), "max_body_bytes"),
        (completion(calls=[call("act", offering()) | {"extra": json.loads("[" * 40 + "]" * 40)}]), "max_json_depth"),
    ],
    ids=["prose", "the other role's list", "cut off", "long text", "long reply", "deep call"],
)
def test_a_view_whose_turn_is_unusable_idles_and_is_counted_while_the_others_go_ahead(api, model, reply, reason):
    model.script = lambda request: reply if len(model.requests) == 3 else simple_agent(request)
    evaluation, episode = evaluate(api, "with-tools", config={"max_steps": 2})
    first = episode["steps"][0]
    assert [name for name, part in first["action"]["warehouse_actions"].items() if part is None] == ["east"]
    assert first["action"]["central_action"] == PURCHASE and first["usage"]["prompt_tokens"] == 400
    assert reason in first["turn"]["views"]["east"]["error"]
    assert [view_in(each) for each in model.requests if reason in each["messages"][-1]["content"]] == ["east"]
    assert evaluation["summary"]["overall"]["breakdown"]["unparsed_turns"] == 1


def test_the_lists_of_several_calls_are_joined(api, model):
    model.script = lambda request: completion(calls=[call("act", json.dumps(PURCHASE), id) for id in "ab"])
    _, episode = evaluate(api, "with-tools", options={"role": "center"}, config={"max_steps": 1})
    assert episode["steps"][0]["action"] == {
        "central_action": {"central_procurements": PURCHASE["central_procurements"] * 2}
    }


def test_a_summary_has_the_mean_of_each_term_of_the_grades(api):
    tasks, team = [TASK, "easy"], {"center": "baseline", "warehouse": "random"}
    evaluation = api.finished(api.submit(team, env="supply", tasks=tasks, episodes=2))
    episodes = api.episodes(evaluation=evaluation["id"])
    for task, scores in (*evaluation["summary"]["tasks"].items(), (None, evaluation["summary"]["overall"])):
        grades = [each["grade"]["breakdown"] for each in episodes if task in (None, each["task"])]
        assert scores["breakdown"] == pytest.approx(
            {name: fmean(each[name] for each in grades) for name in grades[0]}, abs=1e-5
        )


def test_one_agent_in_every_role_is_just_that_agent(api):
    evaluation, episode = evaluate(api, {"center": "reference", "warehouse": "reference"})
    assert (evaluation["agent"], episode["agent"], episode["grade"]["score"]) == ("reference", "reference", 0.95)


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"agent": {"center": "noop"}}, "wrong_roles", "center, warehouse"),
        ({"agent": {}}, "wrong_roles", "center, warehouse"),
        ({"agent": {"center": "noop", "warehouse": "noop"}, "options": {"role": "center"}}, "wrong_roles", ": center."),
        ({"agent": {"center": "noop", "warehouse": "gpt"}}, "unknown_agent", "idle_center"),
        ({"agent": {"center": "reference", "warehouse": "noop"}}, "privileged_agent", "reference"),
        ({"agent": {"center": "noop"}, "env": "logistics"}, "no_roles", "logistics"),
        ({"agent": "noop", "options": {"role": "driver"}}, "invalid_options", "'warehouse'"),
    ],
)
def test_a_team_that_cannot_play_is_refused_at_once(api, fields, code, cause):
    assert cause in problem(api.post("/v1/evaluations", json={"env": "supply"} | fields), 422, code)["detail"]
