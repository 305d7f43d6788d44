"""What a release has stored opens whole. docs/compatibility.md says what to do when one of these fails."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest

from opsgym import registry
from tests.promises.reading import everything, without_additions
from tests.promises.stores import Stores, unpack
from tests.promises.surface import every_release
from tests.support import databases
from tests.support.api import Api, ok, problem
from tests.support.processes import wait_for


def assert_same(now, recorded):
    assert without_additions(now, recorded) == recorded


@every_release
@pytest.mark.parametrize("kind", databases.KINDS)
def test_a_deployment_reads_all_as_it_was_and_goes_on_where_it_stopped(release, kind, deployed, model, tmp_path):
    recorded = json.loads(unpack(release / kind / "recorded.json.gz"))
    # Under a newer version of its rules, an episode is still read and stored, but no longer played.
    playable = {env for env, version in recorded["versions"].items() if registry.find(env).version == version}
    with Stores(deployed, kind, tmp_path, model) as stores:
        stores.load_sql(unpack(release / kind / "history.sql.gz"))
        stores.load_redis(unpack(release / kind / "redis.json.gz"))
        stores.opsgym("migrate")
        stores.start("gateway")
        url = stores.with_key(recorded["secrets"]["full"])
        api = stores.enter_context(Api(url))

        found = everything(stores, api, recorded["found"]["replies"])
        if release.name == "0.1.0":
            assert_groups_are_only_split(found, recorded["found"], api)
        assert_same(found, recorded["found"])
        assert_keys_work(stores, recorded["secrets"])
        if "logistics" in playable:
            for each in recorded["repeats"]:
                assert ok(api.post(**each["request"]))["id"] == each["reply"]
        for env, steps in recorded["rest of play"].items():
            assert_play_goes_on(api, steps, env in playable)

        episodes = {each: api.episode(each) for each in recorded["episodes"]}
        finished = {name: each for name, each in episodes.items() if each["ending"]}
        stores.start("worker")
        wait_for(lambda: finished.keys() <= {each["id"] for each in api.episodes()}, "the archiver")
        assert {each: api.episode(each) for each in finished} == finished
        assert_the_evaluation_goes_on(api, model, recorded["unfinished"], "logistics" in playable)

        replays = json.loads(stores.opsgym("replay", "--json", "--url", url))["items"]
        assert {(each["env"], each["status"]) for each in replays} == {
            (env, "same" if env in playable else "version_mismatch") for env in recorded["versions"]
        }


def assert_groups_are_only_split(now, recorded, api):
    """0.1.0 pooled splits, setups and forks in its groups, and ranked on however few seeds its entrants shared."""
    now["replies"]["/v1/leaderboard"] = ok(api.get("/v1/leaderboard?episodes=2"))
    for path in ("/v1/aggregates", "/v1/failures"):
        new, old = (defaultdict(list), defaultdict(list))
        for found, groups in ((now, new), (recorded, old)):
            for each in found["replies"][path].pop("items"):
                groups[tuple(each["group"][name] for name in ("env", "rules", "task", "agent"))].append(each)
        assert new.keys() == old.keys()
        for key, [pooled] in old.items():
            if len(new[key]) == 1:
                assert_same(new[key][0], pooled)
            assert (
                sum(each.get("scores", each)["episodes"] for each in new[key])
                == pooled.get("scores", pooled)["episodes"]
            )


def assert_keys_work(stores, secrets):
    for name, status, code in (("play_only", 403, "play_only"), ("revoked", 401, "invalid_key")):
        with Api(stores.with_key(secrets[name])) as api:
            problem(api.get("/v1/episodes"), status, code)


def assert_play_goes_on(api, steps, is_playable):
    episode = steps[0]["reply"]["id"]
    if is_playable:
        assert_same([ok(api.step(episode, each["action"])) for each in steps], [each["reply"] for each in steps])
        assert api.episode(episode)["grade"]["score"] is not None
    else:
        problem(api.step(episode, steps[0]["action"]), 409, "version_mismatch")


def assert_the_evaluation_goes_on(api, model, evaluation, is_playable):
    assert api.finished(evaluation)["status"] == ("completed" if is_playable else "failed")
    if is_playable:
        assert len(model.requests) == 1, "its first turn was paid for"
        # The new episode has the digests of the old ones, so they are ranked together.
        [board] = ok(api.get("/v1/leaderboard?agent=scripted&task=order_tracking&episodes=3"))["items"]
        assert [len(each["evaluations"]) for each in board["entrants"]] == [2]


@every_release
def test_a_local_history_migrates_itself_and_exports_as_it_was(release, cli, tmp_path):
    replies = json.loads(unpack(release / "sqlite/recorded.json.gz"))["found"]["replies"]
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as history:
        history.executescript(unpack(release / "sqlite/history.sql.gz"))
    exported = cli("export", "--with-errored", OPSGYM_PROJECT="lab").stdout
    stored = [replies[f"/v1/episodes/{each['id']}"] for each in replies["/v1/episodes"]["items"]]
    assert_same(list(map(json.loads, exported.splitlines())), stored)
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as history:
        rolled_up = "SELECT sum(episodes) FROM rollups WHERE project = 'lab' AND evaluation IS NULL"
        assert history.execute(rolled_up).fetchall() == [(len(stored),)]


@pytest.mark.parametrize("now", [{"a": [{"b": 2}]}, {"a": [{}]}, {"a": []}, {"a": [{"b": 1}, {"b": 1}]}, {}])
def test_only_an_added_field_passes_for_the_same(now):
    recorded = {"a": [{"b": 1}]}
    assert_same({"a": [{"b": 1, "c": 2}], "d": 3}, recorded)
    assert without_additions(now, recorded) != recorded
