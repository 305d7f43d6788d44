"""A database that answers reads but takes no writes is an outage: /ready says so, and it ends by itself."""

import resource
from contextlib import ExitStack, contextmanager

import psycopg
import pytest

from opsgym import Unavailable
from opsgym.settings import Settings
from opsgym_storage.redis.shards import Shard
from opsgym_storage.sql import schema
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.keys import Keys, NewKey
from tests.support import databases
from tests.support.api import TELL, TRACK, Api, ok, problem
from tests.support.processes import wait_for

BACKEND = "SELECT pg_backend_pid()"


@contextmanager
def read_only(stack, name):
    """As after a failover: the sessions end, and those that replace them stay read-only for as long as they last."""
    stack.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on", database="postgres")
    ending = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
    try:
        stack.sql(ending, name, database="postgres")
        yield
    finally:
        stack.sql(f"ALTER DATABASE {name} RESET default_transaction_read_only", database="postgres")


@pytest.fixture
def database(stack, tmp_path):
    database = Database(Settings(database_url=databases.empty("postgres", stack, tmp_path)))
    schema.migrate(database)
    yield database
    database.engine.dispose()


def finish(api):
    episode = api.start()
    for action in (TRACK, TELL):
        ok(api.step(episode, action))
    return episode


def test_gateways_and_workers_write_again_once_postgres_can(api, stack):
    monitor = Api(stack.monitored(stack.url))
    with read_only(stack, "opsgym"):
        episode = finish(api)
        assert "read-only" in problem(api.get("/ready"), 503, "not_ready")["detail"]
        assert 'dependency_up{dependency="database"} 0' in monitor.get("/metrics").text
        problem(api.post("/v1/evaluations", json={"env": "logistics", "agent": "noop"}), 503, "database_unavailable")
        ok(api.get("/v1/episodes"))
        wait_for(lambda: stack.redis().xpending("opsgym:outbox", "archivers")["pending"], "the archiver to try")
    wait_for(lambda: api.get("/ready").is_success, "the gateway to be ready")
    assert api.finished(api.submit("noop", tasks=["order_tracking"], episodes=1))["status"] == "completed"
    wait_for(lambda: stack.sql("SELECT 1 FROM episodes WHERE id = %s", episode), "the archiver")


def test_no_write_fails_on_a_connection_left_from_the_read_only_time(stack, database):
    def on_three_connections(statement):
        with ExitStack() as held:
            return {held.enter_context(database.begin()).exec_driver_sql(statement).scalar() for _ in range(3)}

    with read_only(stack, database.engine.url.database):
        assert on_three_connections("SHOW transaction_read_only") == {"on"}
    assert on_three_connections("SHOW transaction_read_only") == {"off"}
    assert on_three_connections(BACKEND) == on_three_connections(BACKEND)


def test_a_connection_that_refuses_a_write_is_dropped_though_it_reports_nothing(database):
    with pytest.raises(Unavailable, match="read-only"), database.begin() as connection:
        refusing = connection.exec_driver_sql(BACKEND).scalar()
        connection.exec_driver_sql("SET TRANSACTION READ ONLY; DELETE FROM keys")
    with database.begin() as connection:
        assert connection.exec_driver_sql(BACKEND).scalar() != refusing


def test_the_write_probe_waits_for_no_lock_and_needs_no_right_to_temporary_tables(stack, database):
    url, name = database.engine.url, database.engine.url.database
    stack.sql(
        f"CREATE ROLE {name} LOGIN PASSWORD 'a'; REVOKE TEMP ON DATABASE {name} FROM PUBLIC;"
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {name}",
        database=name,
    )
    limited = Database(Settings(database_url=url.set(username=name, password="a").render_as_string(False)))
    with psycopg.connect(url.set(drivername="postgresql").render_as_string(False)) as frozen:
        frozen.execute("SELECT FROM identity FOR KEY SHARE")
        limited.require_writable()
    assert Keys(limited).create(NewKey())
    limited.engine.dispose()


def test_an_episode_that_meets_a_full_disk_is_waited_for_and_never_set_aside(api, stack):
    stack.sql(
        """CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER no_room BEFORE INSERT ON episodes FOR EACH ROW EXECUTE FUNCTION no_room()"""
    )
    try:
        episode = finish(api)
        wait_for(lambda: api.get("/ready").status_code == 503, "the archiver to fail")
        assert not stack.redis().sismember(Shard().set_aside, episode)
    finally:
        stack.sql("DROP FUNCTION no_room CASCADE")
    api.wait_stored(episode)
    wait_for(lambda: api.get("/ready").is_success, "the gateway to be ready")


def test_a_local_history_that_cannot_grow_is_not_ready(serve, tmp_path):
    server = serve()
    api, usual = Api(server.url), resource.getrlimit(resource.RLIMIT_FSIZE)
    largest = max(each.stat().st_size for each in tmp_path.glob("history.sqlite*"))
    for limit in (largest + 100_000, 1):  # at first a small write still fits
        resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, (limit, usual[1]))
        assert "database" in problem(api.get("/ready"), 503, "not_ready")["detail"].lower()
    problem(api.post("/v1/evaluations", json={"env": "logistics", "agent": "noop"}), 503, "database_unavailable")
    resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, usual)
    ok(api.get("/ready"))
    api.wait_stored(finish(api))


@pytest.mark.parametrize(("configured", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_commit_returns_only_once_it_is_on_disk(stack, database, configured, used):
    stack.sql(f"ALTER DATABASE {database.engine.url.database} SET synchronous_commit = {configured}")
    database.engine.dispose()
    with database.begin() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == used
