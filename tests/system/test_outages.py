import json
import re
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from opsgym import Unavailable
from opsgym.settings import Settings
from opsgym_storage.redis.shards import Shard
from opsgym_storage.sql import archive, postgres
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.tables import marks
from tests.faults import faults
from tests.support.api import REROUTING, TELL, TRACK, Api, ok, problem
from tests.support.processes import wait_for

MARK = dict.fromkeys(marks.c.keys(), "never committed") | {"ended_at": datetime.now(UTC)}


def full_redis(stack):
    return faults.memory_limit(stack.redis(), 1)


@pytest.mark.parametrize(
    ("part", "number", "code"),
    [
        ("tracking", 4, "service_unavailable"),
        ("inventory", 2, "service_unavailable"),
        ("crm", 5, "service_unavailable"),
        ("redis", 3, "redis_unavailable"),
    ],
)
def test_a_step_that_met_an_outage_applies_once_when_repeated(api, stack, part, number, code):
    episode = api.start("shipment_rerouting")
    for action in REROUTING[: number - 1]:
        ok(api.step(episode, action))
    stack[part].kill()

    refused = api.step(episode, REROUTING[number - 1], number)
    assert part in problem(refused, 503, code)["detail"].lower()
    assert refused.headers["retry-after"] == "1"
    assert part in problem(api.get("/ready"), 503, "not_ready")["detail"].lower()

    stack[part].ensure_running()
    for step, action in enumerate(REROUTING, 1):
        ok(api.step(episode, action, step))
    api.wait_stored(episode)
    assert [step["action"] for step in api.episode(episode)["steps"]] == REROUTING
    assert api.episode(episode)["grade"]["score"] == 1


@pytest.mark.slow
def test_a_commit_that_lands_after_its_timeout_is_not_played_again(api, stack):
    episode = api.start()
    with faults.pause(stack, stack["redis"]):
        problem(api.step(episode, TRACK, 1), 503, "redis_unavailable")
    assert ok(api.step(episode, TRACK, 1))["reward"] == 0.5
    assert api.episode(episode)["step_count"] == 1


def test_a_full_redis_refuses_a_step_whole(api, stack):
    episode = api.start()
    with full_redis(stack):
        problem(api.step(episode, TRACK, 1), 503, "redis_unavailable")
        assert api.episode(episode)["steps"] == []
    assert ok(api.step(episode, TRACK, 1))["reward"] == 0.5


def test_play_goes_on_without_postgres_and_the_history_catches_up(api, stack):
    stack["postgres"].stop()
    episode = api.start()
    ok(api.step(episode, TRACK))
    ok(api.step(episode, TELL))
    problem(api.get("/v1/episodes"), 503, "database_unavailable")
    wait_for(lambda: stack.redis().xpending("opsgym:outbox", "archivers")["pending"], "the archiver to try")
    assert api.episode(episode)["grade"]["score"] == 0.95

    stack["postgres"].ensure_running()
    wait_for(lambda: not stack.redis().exists(Shard().episode(episode)), "the episode to leave Redis")
    assert stack.sql("SELECT score FROM episodes WHERE id = %s", episode) == [(0.95,)]


def test_a_hung_postgres_is_not_confused_with_a_slow_statement_and_blocks_one_caller_at_most(stack, monkeypatch):
    monkeypatch.setattr(postgres, "_POLL_SECONDS", 0.02)
    database = Database(Settings(database_url=stack.variables("worker")["OPSGYM_DATABASE_URL"] + "?connect_timeout=2"))

    def ask(statement="SELECT 1"):
        try:
            with database.begin() as connection:
                return connection.exec_driver_sql(statement).scalar()
        except Unavailable as outage:
            return outage.detail

    assert ask("SELECT 1 FROM pg_sleep(0.4)") == 1
    with ThreadPoolExecutor(3) as pool, ExitStack() as held:
        with pytest.raises(Unavailable), database.begin() as connection:
            held.enter_context(faults.pause(stack, stack["postgres"]))
            pool.submit(archive.copy, connection, marks, [MARK]).result(60)
        timed_out = pool.submit(ask).result(60)
        assert "timeout" in timed_out  # psycopg's message
        callers = as_completed([pool.submit(ask) for _ in range(3)], 60)
        assert all(next(callers).result() not in (1, timed_out) for _ in range(2)), "two are refused without waiting"
    assert ask() == 1
    database.engine.dispose()


@pytest.mark.slow
def test_a_process_that_freezes_inside_a_copy_is_rolled_back_and_a_slow_statement_is_not(stack):
    database = Database(Settings(database_url=stack.variables("worker")["OPSGYM_DATABASE_URL"]))
    copying = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'COPY marks%' AND backend_xid IS NOT NULL"

    def rows():
        # Postgres writes a thousand at a time, and the driver sends when it has enough.
        yield from (MARK | {"episode": str(number)} for number in range(3000))
        wait_for(lambda: stack.sql(copying), "the first rows to be locked")
        wait_for(lambda: not stack.sql(copying), "the worker to end the copy")

    def slow():
        with database.begin() as connection:
            return connection.exec_driver_sql("SELECT txid_current() > 0, pg_sleep(4.5)").scalar()

    with ThreadPoolExecutor() as pool:
        finished = pool.submit(slow)
        with pytest.raises(Unavailable), database.begin() as connection:
            archive.copy(connection, marks, rows())
    assert finished.result()
    database.engine.dispose()


def test_an_episode_in_a_newer_format_is_kept_whole_for_a_newer_worker(api, stack):
    stack["worker"].stop()
    newer, usual = api.start(), api.start()
    for episode in (newer, usual):
        ok(api.post(f"/v1/episodes/{episode}/end"))
    stack.redis().hset(Shard().episode(newer), "format", 3)
    try:
        problem(api.get(f"/v1/episodes/{newer}"), 503, "newer_episode")
        problem(api.step(newer, TRACK), 503, "newer_episode")
        stack["worker"].ensure_running()
        api.wait_stored(usual)
        assert stack.redis().sismember(Shard().set_aside, newer)
        assert stack.sql("SELECT 1 FROM episodes WHERE id = %s", newer) == []
    finally:
        stack.redis().hset(Shard().episode(newer), "format", 2)
        stack["worker"].kill()
    stack["worker"].ensure_running()
    api.wait_stored(newer)


def test_episodes_that_sql_refuses_block_nothing_and_are_stored_once_it_accepts_them(api, stack):
    stack.sql(
        """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''Not this one''; END';
        CREATE TRIGGER refuse BEFORE INSERT ON episodes FOR EACH ROW WHEN (NEW.seed = 661) EXECUTE FUNCTION refuse();
        ALTER TABLE episodes ADD CONSTRAINT refuse CHECK (agent <> 'poison')"""
    )
    try:
        bad, good = api.start(agent="poison"), api.start()
        for episode in (bad, good):
            ok(api.post(f"/v1/episodes/{episode}/end"))
        evaluation = api.submit("reference", tasks=["order_tracking"], episodes=3, seed=660)
        found = api.finished(evaluation)
        assert (found["status"], found["counts"]["completed"]) == ("failed", 2)
        assert found["error_code"] == "episodes_set_aside"
        api.wait_stored(good)
        assert api.episode(bad)["ending"] == "ended_by_caller"
        assert bad in stack["worker"].log.read_text()
        assert stack.redis().scard(Shard().set_aside) == 2
    finally:
        stack.sql("DROP FUNCTION refuse CASCADE; ALTER TABLE episodes DROP CONSTRAINT refuse")

    stack["worker"].kill()  # a new worker retries them at once, and a running one only after a minute
    stack["worker"].ensure_running()
    api.wait_stored(bad)
    ok(api.post(f"/v1/evaluations/{evaluation}/resume"))
    found = api.finished(evaluation)
    assert (found["status"], found["counts"]["completed"], found["error"]) == ("completed", 3, None)
    wait_for(lambda: not stack.redis().scard(Shard().set_aside), "both to be stored")


def test_idle_episodes_are_ended_and_stored_though_redis_is_full_and_one_is_unreadable(api, stack, another):
    unreadable, idle = api.start(), api.start()
    key = Shard().episode(unreadable)
    stack.redis().hset(key, mapping=dict.fromkeys(stack.redis().hkeys(key), "?"))
    with full_redis(stack):
        another("worker", OPSGYM_IDLE_SECONDS=0.2)
        wait_for(lambda: stack.sql("SELECT 1 FROM episodes WHERE id = %s", idle), "the reaper")
    assert api.episode(idle)["ending"] == "abandoned"


def test_an_episode_of_an_older_version_is_readable_but_not_playable(api, stack):
    episode = api.start()
    ok(api.step(episode, TRACK, 1))
    key = Shard().episode(episode)
    origin = json.loads(stack.redis().hget(key, "origin")) | {"version": 0}
    stack.redis().hset(key, mapping={"origin": json.dumps(origin), "token": "older"})

    problem(api.step(episode, TELL), 409, "version_mismatch")
    assert ok(api.step(episode, TRACK, 1))["reward"] == 0.5
    assert api.episode(episode)["version"] == 0


def test_a_gateway_with_the_wrong_service_token_says_so(another):
    api = Api(another("gateway", OPSGYM_SERVICE_TOKEN="wrong").url)
    assert "OPSGYM_SERVICE_TOKEN" in problem(api.step(api.start(), TRACK), 503, "service_unavailable")["detail"]


def test_a_worker_that_starts_on_a_full_redis_works_once_there_is_room(api, stack):
    worker = stack["worker"]
    worker.kill()
    logged = len(worker.log.read_text())
    with full_redis(stack):
        worker.start()
        wait_for(lambda: re.search("celery.*(maxmemory|OutOfMemory)", worker.log.read_text()[logged:]), "a refusal")
    evaluation = api.submit("reference", tasks=["order_tracking"], episodes=1)
    wait_for(lambda: worker.wait_ready() and api.episodes(evaluation=evaluation), "the same worker to play it")
