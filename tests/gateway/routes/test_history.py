import asyncio
import csv
import io
import json
import uuid

import pytest

import opsgym
from opsgym.api.episodes import EpisodeRecord
from tests.gateway.marks import local_only
from tests.support.api import TELL, TRACK, ok, problem
from tests.support.processes import wait_for

FORMULA = '=HYPERLINK("x"),\r\nü'


@pytest.fixture
def played(client):
    """A tag, and under it a success, a failure and an errored episode."""
    tag = uuid.uuid4().hex
    won, lost, errored = (client.start("logistics", seed=0, agent=FORMULA, tags=[tag, "b"]) for _ in range(3))
    client.step(client.step(won, TRACK), TELL)
    client.end(client.step(lost, None))
    client.end(errored, reason="errored")
    wait_for(lambda: len(client.episodes(tag=tag).items) == 3, "the archiver")
    return tag, [won.id, lost.id, errored.id]


def test_played_episodes_are_found_summed_up_and_deleted(api, client, played):
    tag, (won, lost, errored) = played
    assert [each["id"] for each in api.episodes(tag=[tag, "b"], tool=["get_tracking", "update_crm"])] == [won]
    assert [each.id for each in client.walk(client.episodes, tag=tag, sort="oldest", limit=1)] == [won, lost, errored]
    assert [each.id for each in client.episodes(tag=tag, error="penalty:invalid", after="1h").items] == [lost]
    [group] = client.aggregates(tag=tag).items
    assert (group.group["agent"], group.scores.success_rate, group.scores.errored) == (FORMULA, 0.5, 1)
    [group] = client.failures(tag=tag, by="split").items
    assert [each.error for each in group.errors] == ["penalty:invalid", "unparsable_turn", "errored:caller"]

    assert client.delete_episodes(tag=tag).episodes == 3
    assert client.delete_episodes(tag=tag, success=False, confirm=True).episodes == 1
    problem(api.get(f"/v1/episodes/{lost}"), 404, "unknown_episode")


def test_an_evaluation_is_ranked_until_it_is_deleted(api, client):
    tag = uuid.uuid4().hex
    evaluations = [
        api.submit(agent, tasks=["order_tracking"], episodes=2, tags=[tag]) for agent in ("noop", "reference")
    ]
    for each in evaluations:
        api.finished(each)
    [board] = client.leaderboard(tag=tag, episodes=2).items
    assert [(each.rank, each.agent) for each in board.entrants] == [(1, "reference"), (2, "noop")]
    assert client.delete_episodes(evaluation=evaluations[1], confirm=True).evaluations == 1
    assert [each.agent for each in client.leaderboard(tag=tag).items[0].entrants] == ["noop"]
    problem(api.post(f"/v1/evaluations/{evaluations[1]}/resume"), 404, "unknown_evaluation")


@local_only
def test_a_cause_leads_from_an_evaluations_report_to_its_episodes(api, client, tmp_path):
    evaluation = api.submit("noop", env="supply", tasks=["v2_train_easy"], episodes=2)
    overall = api.finished(evaluation)["summary"]["overall"]
    [group] = client.failures(evaluation=evaluation).items
    assert [each.model_dump() for each in group.causes] == overall["causes"]
    assert group.lost == pytest.approx(1 - overall["mean_score"], abs=1e-5)
    cause = group.causes[0]
    listed = client.episodes(cause=cause.code, evaluation=evaluation).items
    assert (
        cause.code != "unexplained" and len(listed) == cause.episodes and cause.example in [each.id for each in listed]
    )

    client.export(tmp_path / "rows.csv", cause=cause.code, evaluation=evaluation)
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines()))
    assert [(json.loads(row["causes"]), float(row["settlement"])) for row in rows] == [
        (each.grade["causes"], each.settlement) for each in listed
    ]
    assert cause.code in problem(api.get("/v1/episodes?cause=misspelt"), 422, "unknown_cause")["choices"]


def test_jsonl_holds_whole_episodes_and_csv_holds_escaped_rows(api, client, played, tmp_path):
    tag, (won, lost, errored) = played
    client.export(tmp_path / "all.jsonl", tag=tag)
    lines = (tmp_path / "all.jsonl").read_bytes()
    assert [EpisodeRecord.model_validate_json(each) for each in lines.splitlines()] == [
        *map(client.episode, (lost, won))
    ]
    assert api.get("/v1/export", params={"tag": tag}).content == lines
    for asked in ({"with_errored": True, "limit": 1}, {"ending": "errored"}, {"error": "errored:caller"}):
        assert ok(api.get("/v1/export", params={"tag": tag} | asked))["id"] == errored

    client.export(tmp_path / "all.CSV", tag=tag, with_errored=True)
    text = (tmp_path / "all.CSV").read_bytes().decode()
    assert text.startswith("\ufeffid,") and text.endswith("\r\n")
    rows = list(csv.DictReader(io.StringIO(text[1:], newline="")))
    assert [(row["id"], row["success"]) for row in rows] == [(errored, ""), (lost, "FALSE"), (won, "TRUE")]
    assert (rows[1]["agent"], rows[1]["total_reward"]) == (f"'{FORMULA}", "0.0")
    assert json.loads(rows[2]["tools"]) == ["get_tracking", "update_crm"]

    async def awaited(file):
        async with opsgym.AsyncClient(str(api.base_url)) as async_client:
            await async_client.export(file, tag=tag)
            return [
                each.id async for each in async_client.walk(async_client.episodes, tag=tag, limit=2)
            ], file.getvalue()

    assert asyncio.run(awaited(io.BytesIO())) == ([errored, lost, won], lines)


@pytest.mark.parametrize(
    "route", ["GET episodes", "GET aggregates", "GET failures", "GET export", "DELETE episodes", "GET leaderboard"]
)
def test_a_misspelt_name_is_an_error_and_a_right_one_may_find_nothing(api, route):
    def ask(query):
        return api.request(route.split()[0], f"/v1/{route.split()[1]}?agent=nobody&{query}")

    problem(ask("env=logistic"), 404, "unknown_environment")
    problem(ask("env=spatial&task=order_tracking"), 422, "unknown_task")
    for query in ("split=tests", "tags=x", "agent=twice", "before=30", "ending=won", "by=colour"):
        problem(ask(query), 422, "invalid_query")
    if "leaderboard" in route:
        problem(ask("success=true"), 422, "invalid_query")
    else:
        assert "get_tracking" in problem(ask("env=logistics&tool=get_trackin"), 422, "unknown_tool")["choices"]
        problem(ask("error=penalty:invalidd"), 422, "unknown_error")
        assert ask("env=logistics&tool=issue_refund&error=cut_off_turn").is_success


def test_a_filter_that_was_left_blank_does_not_widen_a_deletion(api, client):
    problem(api.delete("/v1/episodes?confirm=true"), 422, "no_filter")
    problem(api.delete("/v1/episodes?before=1d&agent="), 422, "invalid_query")
    for blank in ({"agent": None}, {"agent": ""}, {"tag": []}):
        with pytest.raises(opsgym.InvalidInput):
            client.delete_episodes(before="1d", **blank)
