"""A restore of the database never brings a revoked key back, and a lost Redis alone locks nobody out."""

import json
import shutil
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psycopg
import pytest
import redis
from sqlalchemy import make_url

from opsgym.settings import Settings
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.keys import Keys, NewKey
from tests.deploy.test_backup import documented
from tests.support import databases, programs
from tests.support.api import Api, problem
from tests.support.processes import Process, free_port, wait_for

pytestmark = pytest.mark.slow


class Installation:
    """A database and a Redis database of the test's own, and at most one gateway."""

    def __init__(self, stack, another, cli, folder):
        self._stack, self._another, self._cli = stack, another, cli
        self.url = databases.empty("postgres", stack, folder)
        self.name = self.url.rpartition("/")[2]
        redis_url = stack.variables("gateway")["OPSGYM_REDIS_URL"].removesuffix("/0") + "/11"
        self.variables = {"OPSGYM_DATABASE_URL": self.url, "OPSGYM_REDIS_URL": redis_url}
        self.redis = redis.Redis.from_url(redis_url)
        self.redis.flushdb()
        cli("migrate", **self.variables)
        self.gateway = None

    def create(self):
        """Creates a key in the database alone. The command would also tell Redis, and wait for the gateways."""
        database = Database(Settings(database_url=self.url))
        secret = Keys(database).create(NewKey())[1]
        database.engine.dispose()
        return secret

    def keys(self, *arguments, status=0, **variables):
        return self._cli("keys", *arguments, status=status, **self.variables | variables)

    def listed(self, **variables):
        items = json.loads(self.keys("list", "--json", **variables).stdout)["items"]
        return ["revoked" if each["revoked_at"] else "waiting" if each["waiting"] else "works" for each in items]

    def dump(self):
        return documented("pg_dump", self.url)

    def restore(self, dump):
        self._stack.sql(f"DROP DATABASE {self.name} WITH (FORCE)")
        self._stack.sql(f"CREATE DATABASE {self.name}")
        documented("pg_restore", self.url, input=dump)

    def sql(self, statement):
        return self._stack.sql(statement, database=self.name)

    def start(self, **variables):
        self.stop()
        self.gateway = self._another("gateway", **self.variables | variables)

    def stop(self):
        if self.gateway:
            self.gateway.kill()

    def answers(self, *keys):
        with Api(f"http://{self.gateway.url.partition('@')[2]}") as api:
            return [api.get("/v1/envs", auth=key and ("", key)).json().get("code", "ok") for key in keys]


@pytest.fixture
def site(stack, another, cli, tmp_path):
    site = Installation(stack, another, cli, tmp_path)
    yield site
    site.stop()
    site.redis.flushdb()


def test_a_key_revoked_with_no_gateway_running_stays_revoked_and_then_outlasts_redis(site):
    kept, revoked = site.create(), site.create()
    site.start()
    site.stop()
    dump = site.dump()
    site.keys("revoke", revoked)
    site.restore(dump)
    assert site.listed() == ["works", "revoked"]
    assert site.listed(OPSGYM_REDIS_URL="")[0] == "waiting"
    site.start()
    assert site.answers(kept, revoked) == ["ok", "invalid_key"]

    site.stop()
    site.redis.flushdb()
    site.start()
    assert site.answers(kept, revoked) == ["ok", "invalid_key"]


def test_a_running_gateway_tells_redis_of_a_revocation_and_refills_it(site):
    kept, revoked = site.create(), site.create()
    dump = site.dump()
    site.start()
    site.keys("revoke", revoked, OPSGYM_REDIS_URL="")
    wait_for(lambda: site.redis.hlen("opsgym:keys:revoked"), "the gateway to notice")
    site.gateway.child.send_signal(signal.SIGSTOP)
    site.restore(dump)
    site.redis.flushdb()
    site.gateway.child.send_signal(signal.SIGCONT)
    wait_for(lambda: site.sql("SELECT 1 FROM keys WHERE revoked_at IS NOT NULL"), "the revocation to be written back")
    assert site.answers(kept, revoked) == ["ok", "invalid_key"] and site.redis.hlen("opsgym:keys:revoked") == 1


def test_with_redis_lost_too_restored_keys_wait_for_the_operator(site):
    first, second, revoked = (site.create() for _ in range(3))
    site.restore(site.dump())
    site.start()
    site.start()  # the first gateway's run must not have confirmed them
    assert site.answers(first, second, revoked, None) == [*["key_waiting"] * 3, "key_required"]
    assert "opsgym keys confirm" in site.gateway.log.read_text() and site.listed() == ["waiting"] * 3

    site.keys("revoke", revoked)
    site.keys("confirm", status=2)
    site.keys("confirm", revoked.split("_")[1], status=1)
    site.keys("confirm", first.split("_")[1])
    wait_for(lambda: site.answers(first, second) == ["ok", "key_waiting"], "the gateway to notice")
    site.keys("confirm", "--all")
    wait_for(lambda: site.answers(first, second, revoked) == ["ok", "ok", "invalid_key"], "the gateway to notice")


def test_with_redis_down_only_keys_that_were_not_restored_work(site):
    restored = site.create()
    site.restore(site.dump())
    made_since, down = site.create(), f"redis://127.0.0.1:{free_port()}"
    site.start(OPSGYM_REDIS_URL=down)
    assert site.answers(restored, made_since) == ["redis_unavailable", "ok"]
    assert "Redis" in site.keys("revoke", made_since, status=1, OPSGYM_REDIS_URL=down).stderr
    wait_for(lambda: site.answers(made_since) == ["invalid_key"], "the gateway to notice")


def test_a_restore_to_before_the_first_key_does_not_open_the_server(site):
    dump = site.dump()
    key = site.keys("create").stdout.strip()
    site.restore(dump)
    site.start(OPSGYM_ACCESS="auto")
    assert site.answers(None, key) == ["key_required", "invalid_key"]


def test_the_last_releases_keys_work_and_a_revocation_in_its_redis_copy_counts(site):
    kept, revoked = site.create(), site.create()
    site.sql("UPDATE keys SET stamp = NULL")
    columns = "id, digest, name, project, play_only, rate_limit, created_at, revoked_at"
    [(mirror,)] = site.sql(f"SELECT json_agg(k) FROM (SELECT {columns} FROM keys ORDER BY created_at) k")
    site.redis.set("opsgym:keys", json.dumps([mirror[0], mirror[1] | {"revoked_at": mirror[1]["created_at"]}]))
    assert site.listed() == ["works", "revoked"]
    site.start()
    assert site.answers(kept, revoked) == ["ok", "invalid_key"]
    assert json.loads(site.redis.get("opsgym:keys"))[0].keys() == mirror[0].keys()


def test_a_recovery_from_a_base_backup_counts_as_a_restore(site, stack):
    def restored(url):
        with suppress(psycopg.OperationalError), psycopg.connect(url) as connection:
            if connection.execute("SELECT pg_is_in_recovery()").fetchone() == (False,):
                database = Database(Settings(database_url=url))
                cleanup.callback(database.engine.dispose)
                return [Keys(database).read().restored]
        return None

    key, original, port = site.create(), stack["postgres"], free_port()
    copy = Path(original.popen["cwd"]) / site.name
    backup = [programs.find("pg_basebackup"), "-d", site.url, "-D", copy, "--checkpoint=fast", "--no-sync"]
    subprocess.run(backup, check=True, **original.popen)
    (copy / "recovery.signal").touch()
    command = [original.command[0], "-D", copy, "-h", "127.0.0.1", "-p", str(port), "-k", "", "--fsync=off"]
    recovered = Process([*command, "--restore_command=false"], stack.folder / "recovered.log", **original.popen)
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, copy)
        cleanup.callback(recovered.start().stop, signal.SIGINT)
        url = make_url(site.url).set(port=port).render_as_string(hide_password=False)
        assert wait_for(lambda: restored(url), "the recovery") == [{key.split("_")[1]}]
        assert restored(site.url) == [set()]


def test_a_postgres_that_withholds_its_timeline_still_detects_a_restored_dump(site, stack):
    stack.sql(f"CREATE ROLE {site.name} LOGIN PASSWORD 'a'")
    limits = f"GRANT ALL ON keys TO {site.name}; REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn FROM PUBLIC"
    url = make_url(site.url).set(username=site.name, password="a").render_as_string(hide_password=False)
    database = Database(Settings(database_url=url))
    site.sql(limits)
    key, _ = Keys(database).create(NewKey())
    site.sql("VACUUM (FULL, FREEZE) keys")
    assert Keys(database).read().restored == set()
    site.restore(site.dump())
    assert Keys(database).read().restored == {key.id}
    database.engine.dispose()


def test_a_local_history_that_is_restored_keeps_its_revocations(cli, serve, tmp_path):
    def copy(source, target):
        with closing(sqlite3.connect(tmp_path / source)) as old, closing(sqlite3.connect(tmp_path / target)) as new:
            old.backup(new)

    key = cli("keys", "create").stdout.strip()
    copy("history.sqlite", "backup")
    cli("keys", "revoke", key)
    copy("backup", "history.sqlite")
    assert json.loads(cli("keys", "list", "--json").stdout)["items"][0]["revoked_at"]
    problem(Api(serve().url).get("/v1/envs", auth=("", key)), 401, "invalid_key")
