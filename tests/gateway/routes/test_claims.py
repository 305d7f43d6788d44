"""The claim protocol over plain HTTP and MCP, with an agent that is not trusted."""

import json
import re

import pytest

from tests.support.api import Api, act, ok, problem
from tests.support.processes import wait_for

HIDDEN = {"seed", "state", "scenario_key", "dataset_row", "evaluation", "trial"}
USAGE = {"prompt_tokens": 90, "completion_tokens": 10}


@pytest.fixture(scope="module")
def agent(deployed):
    with Api(deployed.url_with(deployed.new_key("--play-only")["key"])) as client:
        yield client


@pytest.fixture
def owner(deployed):
    with Api(deployed.url) as client:
        yield client
        client.cancel_evaluations()


def submit(api, **fields):
    return api.submit("mine", **{"external": {"digest": "1"}, "tasks": ["order_tracking"], "episodes": 1} | fields)


def claims(api, evaluation, **fields):
    return ok(api.post("/v1/claims", json={"evaluation": evaluation, **fields}))


def claim_one(api, evaluation, **fields):
    [claim] = wait_for(lambda: claims(api, evaluation, **fields)["items"], "a free trial")
    return claim


def step(api, claim, **fields):
    return api.post(f"/v1/claims/{claim['id']}/steps", json=fields)


def look_up(claim):
    return act("get_tracking", order_id=re.search(r"ORD-\d+", claim["prompt"])[0])


def report(reply):
    order = reply["info"]["tool_result"]
    facts = {"status": order["status"], "delivery_date": order["estimated_delivery"], "refund_amount": 0}
    return {"name": "update_crm", "arguments": json.dumps({"order_id": order["order_id"], **facts})}


def test_an_agent_claims_and_plays_every_trial_and_is_ranked_as_external(api):
    evaluation = submit(api, episodes=2, seed=7001)
    taken = claims(api, evaluation, count=5)["items"]
    assert len(taken) == 2 and claims(api, evaluation) == {"items": [], "status": "running"}
    for claim in taken:
        first = ok(step(api, claim, action=look_up(claim), step=1, usage=USAGE))
        assert ok(step(api, claim, action=look_up(claim), step=1)) == first
        last = ok(step(api, claim, call=report(first), usage=USAGE))
        assert (last["done"], last["grade"]["score"]) == (True, 1)
    wait_for(lambda: claims(api, evaluation)["status"] == "completed", "the evaluation to complete")

    assert api.finished(evaluation)["spent"]["tokens"] == 400
    boards = ok(api.get("/v1/leaderboard", params={"task": "order_tracking", "seed": 7001, "episodes": 2}))["items"]
    [entry] = [each for board in boards for each in board["entrants"] if each["rank"]]
    assert (entry["agent"], entry["mean_score"], entry["external"]["digest"]) == ("mine", 1, "1")


def test_nothing_hidden_can_be_read_through_a_claim_or_its_episode(owner, agent):
    evaluation = submit(owner, split="private", seed=987654321, trials=2)
    claim = claim_one(agent, evaluation)
    replies = [claim, ok(step(agent, claim, action=look_up(claim)))]
    episode = claim["id"].partition("-")[0]

    for path in (f"episodes/{episode}", f"evaluations/{evaluation}", "episodes", "export"):
        problem(agent.get(f"/v1/{path}"), 403, "play_only")
    problem(agent.step(episode, look_up(claim)), 404, "unknown_episode")
    problem(agent.post("/envs/logistics/reset", json={"resume": episode}), 404, "unknown_episode")
    problem(agent.get("/envs/logistics/state", params={"id": episode}), 404, "unknown_episode")
    problem(owner.post(f"/v1/episodes/{episode}/forks"), 403, "trial_episode")
    problem(owner.post(f"/v1/episodes/{episode}/end"), 403, "trial_episode")
    assert [owner.episode(episode)[name] for name in ("seed", "state", "scenario_key")] == [None] * 3

    ok(agent.post("/v1/claims/renew", json={"claims": [claim["id"]]}))
    agent.post("/v1/claims/release", json={"claims": [claim["id"]]})
    replies += [again := claim_one(agent, evaluation), ok(agent.post(f"/v1/claims/{again['id']}/end"))]
    assert again["steps"][0]["service_calls"] is None
    assert all(HIDDEN.isdisjoint(each) for each in replies) and "987654321" not in json.dumps(replies)
    # A cause would give the answer away for the scenario's second repeat.
    assert replies[-1]["grade"]["causes"] == [] != owner.episode(episode)["grade"]["causes"]


@pytest.mark.parametrize(
    "how", ["lapse", "release", "cancel and resume", pytest.param("err and resume", marks=pytest.mark.slow)]
)
def test_a_trial_that_is_claimed_again_goes_on_from_its_steps(deployed, owner, agent, how):
    evaluation = submit(owner)
    old = claim_one(agent, evaluation)
    played = ok(step(agent, old, action=act("guess")))
    if how == "lapse":
        deployed.sql("UPDATE trials SET deadline = 0 WHERE evaluation = %s", evaluation)
    elif how == "err and resume":
        ok(owner.post(f"/v1/claims/{old['id']}/end", json={"reason": "errored"}))
        owner.finished(evaluation)
    else:
        agent.post("/v1/claims/release", json={"claims": [old["id"]]})
    if how == "cancel and resume":
        owner.post(f"/v1/evaluations/{evaluation}/cancel")
        problem(step(agent, old, action=look_up(old)), 409, "evaluation_stopped")
        assert claims(agent, evaluation) == {"items": [], "status": "cancelled"}
    if "resume" in how:
        ok(owner.post(f"/v1/evaluations/{evaluation}/resume"))

    new = claim_one(agent, evaluation)
    assert [(each["action"], each["observation"]) for each in new["steps"]] == [(act("guess"), played["observation"])]
    assert "guess" in new["prompt"]
    assert step(agent, old, action=look_up(old)).json()["code"] in ("stale_lease", "unknown_claim")
    assert ok(agent.post("/v1/claims/renew", json={"claims": [old["id"], new["id"], "x"]}))["claims"] == [new["id"]]
    problem(step(agent, new, action=look_up(new), step=1), 409, "step_taken")
    assert ok(step(agent, new, action=look_up(new)))["step"] == 2


def test_a_lapsed_claim_is_good_until_another_takes_its_trial(owner, agent):
    evaluation = submit(owner)
    claim = claim_one(agent, evaluation, seconds=0.01)
    wait_for(lambda: ok(owner.get(f"/v1/evaluations/{evaluation}"))["counts"]["running"] == 0, "the claim to lapse")
    assert ok(step(agent, claim, action=look_up(claim)))["step"] == 1
    assert claims(agent, evaluation)["items"] == []


def test_an_agent_cannot_void_a_score_or_move_it_to_another_name(owner, agent):
    claim = claim_one(agent, submit(owner))
    problem(agent.post(f"/v1/claims/{claim['id']}/end", json={"reason": "errored"}), 403, "play_only")
    problem(step(agent, claim, action=look_up(claim), by="baseline"), 422, "invalid_request")
    problem(
        owner.post("/v1/evaluations", json={"env": "logistics", "agent": "baseline", "external": {}}),
        422,
        "ambiguous_agent",
    )
    problem(agent.post("/v1/evaluations", json={"env": "logistics", "agent": "a", "external": {}}), 403, "play_only")


@pytest.mark.slow
def test_workers_and_other_projects_get_no_trial_of_an_external_evaluation(deployed, owner, agent):
    evaluation, for_workers = submit(owner, episodes=2), owner.submit("noop", tasks=["order_tracking"], episodes=1)
    owner.finished(for_workers)
    assert ok(owner.get(f"/v1/evaluations/{evaluation}"))["status"] == "queued"
    problem(agent.post("/v1/claims", json={"evaluation": for_workers}), 409, "not_external")
    problem(
        step(agent, {"id": owner.episodes(evaluation=for_workers)[0]["id"] + "-1"}, action={}), 404, "unknown_claim"
    )

    claim = claim_one(agent, evaluation)
    with Api(deployed.url_with(deployed.new_key("--project", "rival")["key"])) as rival:
        problem(rival.post("/v1/claims", json={"evaluation": evaluation}), 404, "unknown_evaluation")
        problem(step(rival, claim, action=look_up(claim)), 404, "unknown_claim")
        problem(rival.post(f"/v1/claims/{claim['id']}/end"), 404, "unknown_claim")
        assert ok(rival.post("/v1/claims/renew", json={"claims": [claim["id"]]}))["claims"] == []
        rival.post("/v1/claims/release", json={"claims": [claim["id"]]})
    assert ok(owner.get(f"/v1/evaluations/{evaluation}"))["counts"]["running"] == 1


@pytest.mark.slow
def test_a_visitor_can_claim_only_the_trials_of_a_visitors_evaluation(serve):
    url = serve("--open", OPSGYM_OWNER_KEY="the-key-of-the-owner").url
    with Api(url) as visitor, Api(url.replace("://", "://:the-key-of-the-owner@")) as owner:
        owners, visitors = submit(owner), submit(visitor, external={"digest": "1", "visitor": False})
        problem(visitor.post("/v1/claims", json={"evaluation": owners}), 404, "unknown_evaluation")
        problem(visitor.post(f"/v1/claims/{claim_one(owner, owners)['id']}/end"), 404, "unknown_claim")
        ok(visitor.post(f"/v1/claims/{claim_one(visitor, visitors)['id']}/end"))
        assert visitor.finished(visitors)["external"]["visitor"] is True


def test_a_cap_stops_the_evaluation_and_a_repeated_step_counts_once(owner, agent):
    evaluation = submit(owner, episodes=2, token_cap=150)
    claim = claim_one(agent, evaluation)
    statuses = [ok(step(agent, claim, action=act("guess"), step=n, usage=USAGE))["status"] for n in (1, 1, 2)]
    assert statuses == ["running", "running", "cancelled"]
    problem(step(agent, claim, action=look_up(claim)), 409, "evaluation_stopped")
    ok(owner.post(f"/v1/evaluations/{evaluation}/resume"))
    assert claims(agent, evaluation) == {"items": [], "status": "cancelled"}
    stopped = owner.finished(evaluation)
    assert (stopped["error_code"], stopped["spent"]["tokens"]) == ("token_cap_reached", 200)


def test_a_cap_that_cannot_be_counted_fails_the_evaluation(owner, agent):
    evaluation = submit(owner, cost_cap=1)
    claim = claim_one(agent, evaluation)
    assert ok(step(agent, claim, action=look_up(claim), usage=USAGE))["status"] == "failed"
    assert owner.finished(evaluation)["error_code"] == "cost_unknown"


def test_a_malformed_call_costs_a_step_and_a_malformed_request_does_not(owner, agent):
    claim = claim_one(agent, submit(owner))
    for fields in ({}, {"action": look_up(claim), "call": {"name": "get_tracking"}}):
        problem(step(agent, claim, **fields), 422, "invalid_request")
    reply = ok(step(agent, claim, call={"name": "get_tracking", "arguments": '{"order_id": '}))
    assert (reply["step"], reply["info"]["valid"]) == (1, False) and "JSON" in reply["text"]


def test_an_mcp_host_plays_an_evaluation(owner, agent):
    def tool(name, arguments, env="logistics"):
        hello = agent.post(f"/envs/{env}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "initialize"})
        body = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        session = {"Mcp-Session-Id": hello.headers["Mcp-Session-Id"]}
        return ok(agent.post(f"/envs/{env}/mcp", json=body, headers=session))["result"]

    evaluation = submit(owner)
    assert tool("start_episode", {"evaluation": evaluation}, env="spatial")["isError"]
    assert tool("start_episode", {"evaluation": evaluation, "seed": 1})["isError"]
    claim = tool("start_episode", {"evaluation": evaluation})["structuredContent"]
    assert tool("start_episode", {"evaluation": evaluation})["structuredContent"] == {"id": None, "status": "running"}
    order = re.findall(r"ORD-\d+", claim["text"])[-1]
    found = tool("get_tracking", {"episode": claim["id"], "order_id": order})["structuredContent"]
    tool("update_crm", {"episode": claim["id"], **json.loads(report(found)["arguments"])})
    assert owner.finished(evaluation)["summary"]["overall"]["mean_score"] == 1
