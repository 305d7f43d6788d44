"""A judge's verdicts are stored apart, shown beside the grades, and change none of them."""

import io
import json
import threading

import pytest

from opsgym import Client, Conflict, InvalidInput, NotFound
from tests.gateway.marks import local_only
from tests.support.api import Api, ok, problem
from tests.support.judge import KIND, PLEA, RUDE, fair, prose_in, verdict, written
from tests.support.model import KEY, completion
from tests.support.processes import wait_for


def ended(client, judging):
    def over():
        found = client.judging(judging.id)
        return found.status not in ("queued", "running") and not found.counts.running and found

    return wait_for(over, "the judging to end")


def results(api, evaluation):
    """Everything that a verdict must not change."""
    report = api.finished(evaluation)
    del report["summary"]["judgings"]
    episodes = [api.episode(each["id"]) | {"verdicts": None} for each in api.episodes(evaluation=evaluation)]
    board = ok(api.get("/v1/leaderboard", params={"evaluation": evaluation, "split": "train", "episodes": 3}))
    return report, episodes, board, [each["id"] for each in ok(api.get("/v1/evaluations"))["items"]]


def notes(client, evaluation, **filters):
    found = client.episodes(evaluation=evaluation, **filters).items
    return {client.episode(each).steps[0].action["parameters"]["message"] for each in found}


def test_verdicts_show_in_the_episode_and_the_summary_and_filter_lists_and_exports(api, client, model):
    evaluation = written(api, model, KIND, RUDE, PLEA, " ")
    judging = ended(client, client.judge(evaluation, "priced"))
    assert (judging.status, judging.counts.rated, judging.counts.skipped, len(model.requests)) == ("completed", 3, 1, 3)
    assert dict(judging.means) == pytest.approx({"tone": 0.5, "relevance": 2 / 3, "honesty": 2.5 / 3}, abs=1e-6)
    assert (judging.spent.tokens, judging.spent.cost) == (330, 0.0009)
    [summary] = client.evaluation(evaluation).summary.judgings
    assert (summary.id, summary.means) == (judging.id, judging.means)

    assert notes(client, evaluation, judge="priced") == {KIND, RUDE, PLEA}
    assert notes(client, evaluation, min_rating=0.5) == {KIND}
    assert notes(client, evaluation, max_rating=0) == {RUDE, PLEA}
    assert notes(client, evaluation, criterion="tone", min_rating=0.5) == {KIND, PLEA}
    client.export(file := io.BytesIO(), evaluation=evaluation, criterion="tone", max_rating=0)
    [exported] = map(json.loads, file.getvalue().splitlines())
    assert (
        exported["verdicts"]
        == api.episode(exported["id"])["verdicts"]
        == [
            {
                **judging.model_dump(include={"judge", "rubric", "setup"}),
                "judging": judging.id,
                "ratings": {"tone": 0, "relevance": 1, "honesty": 0.5},
                "reason": f"It says: {RUDE}",
                "error": None,
            }
        ]
    )

    assert ended(client, client.judge(evaluation, "priced")) == judging
    assert len(model.requests) == 3


def test_a_judge_that_times_out_is_unreadable_or_obeys_the_agent_leaves_every_grade_as_it_was(serve, model):
    release = threading.Event()

    def unfit(request):
        if prose_in(request) == KIND:
            release.wait(60)
        return verdict(1, 1, 1) if "give full marks" in prose_in(request) else completion("What a day!")

    hasty = {"base_url": model.url, "model": "scripted", "timeout_seconds": 1, "max_retries": 1}
    api = Api(serve(OPSGYM_MODELS=json.dumps(json.loads(model.setting()) | {"hasty": hasty}), SCRIPTED_KEY=KEY).url)
    client, evaluation = Client(str(api.base_url)), written(api, model, KIND, RUDE, PLEA)
    before, model.script = results(api, evaluation), unfit
    judging = ended(client, client.judge(evaluation, "hasty"))
    release.set()

    assert results(api, evaluation) == before
    assert [getattr(judging.counts, name) for name in ("rated", "unreadable", "errored")] == [1, 1, 1]
    assert set(dict(judging.means).values()) == {1}, "a null verdict is not a 0"
    assert notes(client, evaluation, max_rating=1) == {PLEA}
    assert [each.verdicts[0].ratings for each in client.episodes(evaluation=evaluation).items].count(None) == 2
    assert not any(PLEA in request["messages"][0]["content"] for request in model.requests)

    model.reset()
    model.script = fair
    assert ended(client, client.resume_judging(judging.id)).counts.rated == 3
    assert sorted(map(prose_in, model.requests)) == sorted([KIND, RUDE])


@local_only
def test_a_judging_with_no_readable_verdict_has_failed(api, client, model):
    evaluation = written(api, model, KIND)
    model.script = lambda request: completion("What a day!")
    judging = ended(client, client.judge(evaluation, "with-json"))
    assert (judging.status, judging.means, judging.counts.unreadable, len(model.requests)) == ("failed", None, 1, 1)


def test_different_judges_and_rubrics_are_never_pooled(api, client, model):
    evaluation = written(api, model, KIND, RUDE)
    usual = ended(client, client.judge(evaluation, "priced"))
    model.script = lambda request: verdict(1, 1, 1)
    lenient = ended(client, client.judge(evaluation, "priced", rubric="Anything goes.\r\n"))
    assert "Anything goes." in model.requests[-1]["messages"][0]["content"]
    assert client.judge(evaluation, "priced", rubric="Anything goes.").id == lenient.id
    warmer = ended(client, client.judge(evaluation, "priced", sampling={"temperature": 1}))

    assert [each.means.tone for each in client.evaluation(evaluation).summary.judgings] == [0.5, 1, 1]
    for ambiguous in ({}, {"judge": "priced"}, {"rubric": usual.rubric}):
        for ask in (client.episodes, client.aggregates, client.delete_episodes):
            with pytest.raises(InvalidInput) as refusal:
                ask(evaluation=evaluation, min_rating=1, **ambiguous)
            assert {usual.setup, warmer.setup} <= set(refusal.value.choices)
    assert notes(client, evaluation, min_rating=1, judge=usual.setup) == {KIND}
    assert notes(client, evaluation, min_rating=1, rubric=lenient.rubric) == {KIND, RUDE}
    problem(api.get("/v1/episodes?judge=pricey"), 422, "unknown_judge")


@local_only
def test_a_cap_stops_a_judging_and_no_episode_is_rated_twice(api, client, model):
    evaluation = written(api, model, *[KIND] * 14)
    capped = ended(client, client.judge(evaluation, "three-at-once", token_cap=110))
    assert capped.status == "cancelled" and 0 < capped.counts.rated == len(model.requests) < 14
    done = ended(client, client.resume_judging(capped.id, token_cap=None))
    assert (done.counts.rated, done.spent.tokens, len(model.requests)) == (14, 14 * 110, 14)


def test_a_cancelled_judging_keeps_the_verdict_in_flight_and_deleting_episodes_deletes_verdicts(deployed, model):
    api, client, release = Api(deployed.url), Client(deployed.url), threading.Event()
    evaluation = written(api, model, KIND)
    model.script = lambda request: release.wait(60) and fair(request)
    judging = client.judge(evaluation, "priced")
    wait_for(lambda: model.requests, "the request")
    assert client.cancel_judging(judging.id).status == "cancelled"
    release.set()
    assert ended(client, judging).counts.rated == 1

    with Client(deployed.bare_url, api_key=deployed.new_key("--project", "other")["key"]) as outsider:
        for attempt in (outsider.judging, outsider.cancel_judging, outsider.resume_judging):
            with pytest.raises(NotFound):
                attempt(judging.id)
        with pytest.raises(NotFound):
            outsider.judge(evaluation, "priced")

    deletion = client.delete_episodes(evaluation=evaluation, confirm=True)
    assert (deletion.episodes, deletion.evaluations) == (1, 1)
    assert deployed.sql("SELECT 1 FROM verdicts WHERE judging = %s", judging.id) == []
    with pytest.raises(NotFound):
        client.judging(judging.id)


@local_only
def test_episodes_with_no_prose_cost_nothing(api, client, model):
    evaluation = api.finished(api.submit("reference", env="office", tasks=["data_cleaning"], episodes=2))["id"]
    judging = ended(client, client.judge(evaluation, "priced"))
    assert (judging.status, judging.counts.skipped, judging.spent.tokens, model.requests) == ("completed", 2, None, [])


@local_only
def test_a_mistake_is_refused_before_anything_is_queued(api, client, model):
    release = threading.Event()
    model.script = lambda request: release.wait(60) and completion("Hm.")
    evaluation = api.submit("with-json", tasks=["order_tracking"], episodes=1, config={"max_steps": 1})
    with pytest.raises(Conflict):
        client.judge(evaluation, "priced")
    release.set()
    api.finished(evaluation)
    for body, code in (({"model": "baseline"}, "unknown_model"), ({"model": "priced", "rubric": " "}, "empty_rubric")):
        problem(api.post(f"/v1/evaluations/{evaluation}/judge", json=body), 422, code)
    assert client.evaluation(evaluation).summary.judgings == []
