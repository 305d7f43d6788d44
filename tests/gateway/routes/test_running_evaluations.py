"""Evaluations of several environments, and their caps, cancellation and resumption."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from opsgym import registry
from tests.gateway.marks import local_only
from tests.support.api import Api, ok, problem, tokens
from tests.support.configs import SMALL
from tests.support.model import Stall, competent, completion
from tests.support.processes import wait_for

TRACKING = {"tasks": ["order_tracking"]}


def resume(api, evaluation, **caps):
    return api.post(f"/v1/evaluations/{evaluation}/resume", json=caps)


@local_only
def test_one_evaluation_spans_every_environment(api):
    config = SMALL | {"triage": {"max_steps": 39}}
    evaluation = api.finished(api.submit("reference", env="all", episodes=1, config=config))
    tasks = evaluation["summary"]["tasks"]
    assert list(tasks) == [f"{env}/{task}" for env in registry.names() for task in registry.find(env).tasks]
    assert {scores["success_rate"] for scores in tasks.values()} == {1}
    assert {part["env"] for part in evaluation["plan"] if part["config"]["max_steps"] == 39} == {"triage"}
    assert evaluation["summary"]["overall"]["breakdown"] == {}


@local_only
def test_tasks_are_chosen_across_environments(api):
    evaluation = api.submit(
        "noop", env=["spatial", "office"], tasks=["spatial/object_location", "data_cleaning"], episodes=1, tags=["x"]
    )
    assert api.finished(evaluation)["counts"]["completed"] == 2
    assert {(each["env"], *each["tags"]) for each in api.episodes(evaluation=evaluation)} == {
        ("spatial", "x"),
        ("office", "x"),
    }
    flat = {"env": "all", "agent": "noop", "config": {"max_steps": 3}}
    assert "max_steps" in problem(api.post("/v1/evaluations", json=flat), 422, "invalid_config")["detail"]


def test_racing_submissions_under_one_key_make_one_evaluation(api):
    key, body = {"Idempotency-Key": uuid.uuid4().hex}, {"env": "spatial", "agent": "noop", "episodes": 1}
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: ok(api.post("/v1/evaluations", json=body, headers=key))["id"], range(8)))
    assert ids == {ok(api.get("/v1/evaluations?limit=1"))["items"][0]["id"]}
    problem(api.post("/v1/evaluations", json=body | {"seed": 1}, headers=key), 409, "idempotency_key_reused")


def test_evaluations_are_listed_newest_first_in_pages(api):
    ids = [api.submit("random", env="spatial", episodes=1) for _ in range(3)]
    api.finished(ids[0])
    first = ok(api.get("/v1/evaluations?agent=random&limit=2"))
    second = ok(api.get("/v1/evaluations", params={"agent": "random", "limit": 1, "cursor": first["next_cursor"]}))
    assert [each["id"] for each in first["items"] + second["items"]] == ids[::-1]
    assert second["items"][0]["counts"]["completed"] == 3


@pytest.mark.parametrize(("prompt", "start"), [("Be brief.", "Be brief.\n\nYou run"), ("<{rules}> {x}", "<You run")])
@local_only
def test_the_system_prompt_and_sampling_reach_the_model(api, model, prompt, start):
    sampling = {"temperature": 0.7, "top_p": 0.9}
    api.finished(api.submit("with-json", **TRACKING, episodes=1, system_prompt=prompt, sampling=sampling))
    for request in model.requests:
        assert request["messages"][0]["content"].startswith(start) and sampling.items() < request.items()
    assert len(model.requests) == 2


@pytest.mark.parametrize(("cap", "size"), [("token_cap", 1100), ("cost_cap", 0.003)])
def test_a_cap_stops_the_spending_and_a_higher_one_lets_it_go_on(api, model, cap, size):
    evaluation = api.submit("priced", **TRACKING, episodes=20, **{cap: size})
    stopped = api.finished(evaluation)
    wait_for(lambda: not api.finished(evaluation)["counts"]["running"], "its trials to stop")
    assert (stopped["status"], stopped["error_code"]) == ("cancelled", f"{cap}_reached")
    assert 10 <= len(model.requests) < 10 + 8  # those in flight go through

    ok(resume(api, evaluation, **{cap: None}))
    wait_for(lambda: api.finished(evaluation)["spent"]["tokens"] == 4400, "the spending to be saved")
    done = api.finished(evaluation)
    usage = done["summary"]["overall"]["usage"]
    assert (done["status"], len(model.requests), tokens(usage), usage["requests"]) == ("completed", 40, (4000, 400), 40)
    assert usage["cost"] == done["spent"]["cost"] == 0.012
    assert done["summary"]["overall"]["latency"] == pytest.approx(usage["seconds"] / 40, abs=1e-6)


@pytest.mark.parametrize(("cap", "code"), [("token_cap", "usage_unknown"), ("cost_cap", "cost_unknown")])
@local_only
def test_a_cap_that_cannot_be_counted_stops_the_evaluation(api, model, cap, code):
    model.script = lambda request: completion("Hello", usage=None)
    evaluation = api.finished(api.submit("priced", episodes=50, **{cap: 10**6}))
    assert (evaluation["status"], evaluation["error_code"]) == ("failed", code)
    assert evaluation["spent"] == {"tokens": None, "cost": None}
    wait_for(lambda: not api.finished(evaluation["id"])["counts"]["running"], "its trials to stop")


def test_a_cancelled_trial_keeps_its_turns_and_goes_on_when_resumed(api, model):
    model.script = stall = Stall()
    evaluation = api.submit("with-json", **TRACKING, episodes=1)
    assert stall.reached.wait(60)
    assert ok(api.post(f"/v1/evaluations/{evaluation}/cancel"))["status"] == "cancelled"
    ok(resume(api, evaluation))
    stall.release.set()
    assert (api.finished(evaluation)["summary"]["overall"]["mean_score"], len(model.requests)) == (1, 2)
    assert (
        ok(api.post(f"/v1/evaluations/{evaluation}/cancel"))["status"]
        == ok(resume(api, evaluation))["status"]
        == "completed"
    )


def test_resuming_twice_at_once_tries_only_the_errored_trials_from_their_last_steps(api, model):
    def down_for_some(request):
        is_odd = int(request["messages"][1]["content"].split("ORD-")[1][:5]) % 2
        return (503, {}) if is_odd and len(request["messages"]) > 2 else competent(request)

    model.script = down_for_some
    evaluation = api.submit("with-json", **TRACKING, episodes=8)
    errored = api.finished(evaluation)["counts"]["errored"]
    before = {each["id"] for each in api.episodes(evaluation=evaluation) if each["ending"] == "errored"}
    model.reset()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ok(resume(api, evaluation)), range(4)))

    overall, episodes = api.finished(evaluation)["summary"]["overall"], api.episodes(evaluation=evaluation)
    assert 0 < errored == len(model.requests) < 8
    assert (len(episodes), overall["errored"], overall["mean_score"], tokens(overall["usage"])) == (
        8,
        0,
        1,
        (1600, 160),
    )
    assert {each["parent"] for each in episodes} - {None} == before
    assert {api.episode(each)["ending"] for each in before} == {"errored"}


@local_only
def test_a_bad_key_stops_an_evaluation_that_can_be_resumed_once_it_is_fixed(api, model):
    model.script = lambda request: (401, {"error": "bad key"})
    evaluation = api.submit("with-json", **TRACKING, episodes=12)
    assert api.finished(evaluation)["error_code"] == "endpoint_refused"
    wait_for(lambda: not api.finished(evaluation)["counts"]["running"], "its trials to stop")
    model.reset()
    ok(resume(api, evaluation))
    assert (api.finished(evaluation)["counts"]["completed"], api.finished(evaluation)["error"]) == (12, None)


@pytest.mark.parametrize(
    ("column", "old", "new", "code"),
    [("plan", '"version":2', '"version":0', "version_mismatch"), ("models", '"scripted"', '"other"', "model_changed")],
)
def test_a_resume_under_other_rules_or_another_model_is_refused(deployed, model, column, old, new, code):
    api = Api(deployed.url)
    evaluation = api.finished(api.submit("with-json", **TRACKING, episodes=1))["id"]
    deployed.sql(
        f"UPDATE evaluations SET {column} = replace({column}::text, %s, %s)::json WHERE id = %s", old, new, evaluation
    )
    problem(resume(api, evaluation), 409, code)


def test_a_small_evaluation_runs_while_a_huge_one_waits_out_a_rate_limit(serve, model):
    model.script = lambda request: (429, {}, {"Retry-After": "300"})
    api = Api(serve(OPSGYM_MODELS=model.setting()).url)
    huge = api.submit("with-json", episodes=100_000)

    def waiting():
        found = ok(api.get(f"/v1/evaluations/{huge}"))
        return found["counts"]["running"] == 8 and found["slowed"]

    assert wait_for(waiting, "every thread to wait")["with-json"]["wait_seconds"] > 200
    asked = len(model.requests)
    assert api.finished(api.submit("reference", episodes=2))["counts"]["completed"] == 8
    assert len(model.requests) <= max(8, asked)
