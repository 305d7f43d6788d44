import statistics

import pytest

from tests.gateway.marks import local_only
from tests.support.api import TRACK, Api, problem
from tests.support.model import Stall


def test_an_evaluation_stores_each_task_seed_and_trial_once_and_sums_them_up(api):
    tasks = ["order_tracking", "order_exception"]
    evaluation = api.finished(api.submit("random", tasks=tasks, episodes=4, trials=3, seed=10))
    episodes = api.episodes(evaluation=evaluation["id"])

    assert evaluation["status"] == "completed"
    assert evaluation["counts"] == {"total": 24, "queued": 0, "running": 0, "completed": 24, "errored": 0}
    assert sorted((each["task"], each["seed"], each["trial"], each["split"]) for each in episodes) == sorted(
        (task, seed, trial, "test") for task in tasks for seed in range(10, 14) for trial in range(3)
    )
    for task, scores in evaluation["summary"]["tasks"].items():
        own = [each for each in episodes if each["task"] == task]
        assert scores["mean_score"] == pytest.approx(statistics.mean(each["grade"]["score"] for each in own), abs=1e-6)
        assert scores["mean_steps"] == pytest.approx(statistics.mean(each["step_count"] for each in own), abs=1e-6)
        assert set(scores["usage"].values()) == {None}


@pytest.mark.parametrize(("agent", "score"), [("reference", 1), ("noop", 0)])
@local_only
def test_the_reference_scores_1_and_noop_scores_0(api, agent, score):
    summary = api.finished(api.submit(agent, episodes=2))["summary"]
    assert len(summary["tasks"]) == 4
    assert (summary["overall"]["mean_score"], summary["overall"]["success_rate"]) == (score, score)


@local_only
def test_an_evaluations_config_reaches_its_episodes(api):
    evaluation = api.finished(api.submit("reference", episodes=1, config={"max_steps": 1}))
    assert {each["ending"] for each in api.episodes(evaluation=evaluation["id"])} == {"step_limit"}


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"agent": "gpt"}, "unknown_agent", "gpt"),
        ({"tasks": ["order_tracking", "nope"]}, "unknown_task", "stockout_crisis"),
        ({"base_url": "http://localhost/v1"}, "invalid_request", "base_url"),
        ({"episodes": 250_001}, "too_many_trials", "max_trials"),
        ({"seed": 2**53 - 1}, "invalid_request", "seed"),
        ({"config": {"loop_repeats": 9}}, "invalid_config", "loop_window"),
    ],
)
@local_only
def test_a_bad_evaluation_is_refused_at_once(api, fields, code, cause):
    response = api.post("/v1/evaluations", json={"env": "logistics", "agent": "noop"} | fields)
    assert cause in problem(response, 422, code)["detail"]


def test_only_a_worker_may_open_step_or_end_a_trial(deployed, model):
    model.script = stall = Stall()
    api = Api(deployed.url)
    evaluation = api.submit("with-json", tasks=["order_tracking"], episodes=1)
    assert stall.reached.wait(60)
    [(episode,)] = deployed.sql("SELECT episode_id FROM trials WHERE evaluation = %s", evaluation)
    forged = {"Opsgym-Lease": "1", "Authorization": "Bearer guess"}

    problem(api.step(episode, TRACK), 403, "trial_episode")
    problem(api.post(f"/v1/episodes/{episode}/end"), 403, "trial_episode")
    problem(api.post(f"/v1/episodes/{episode}/end", headers=forged), 403, "workers_only")
    problem(api.put("/internal/trials/abc", headers=forged), 403, "workers_only")
    problem(api.post("/v1/episodes", json={"env": "logistics", "evaluation": evaluation}), 422, "invalid_request")
    stall.release.set()
    assert api.finished(evaluation)["summary"]["overall"]["mean_score"] == 1
