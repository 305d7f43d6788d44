"""A Redis that would lose work, or refuse it, stops a role at its start."""

import re
from contextlib import ExitStack

import pytest
import redis

from opsgym import InvalidInput
from opsgym.settings import Settings
from opsgym_cli.server import redis_checks
from tests.support import databases, programs
from tests.support.api import Api, ok
from tests.support.processes import Process, free_port, wait_for
from tests.support.sockets import Host

ROLES = {"gateway": ["gateway", "--port", "0"], "worker": ["worker"], "serve": ["serve", "--port", "0"]}


@pytest.fixture
def start_redis(tmp_path):
    def start(*flags, port=None):
        port = port or free_port()
        log, durable = tmp_path / f"redis-{port}.log", ["--appendonly", "yes", "--appendfsync", "always"]
        command = [programs.find("redis-server"), "--bind", "127.0.0.1", "--port", str(port), *durable, *flags]
        server = Process(command, log, ready=lambda: "Ready to accept" in log.read_text()).start()
        servers.callback(server.kill)
        server.wait_ready()
        client = servers.enter_context(redis.Redis("127.0.0.1", port, decode_responses=True))
        client.url = f"redis://127.0.0.1:{port}"
        return client

    with ExitStack() as servers:
        yield start


def as_user(server, rules, database=0):
    name = f"user{database}"
    server.execute_command("ACL", "SETUSER", name, "reset", "on", ">secret", *rules.split())
    return f"{server.url.replace('://', f'://{name}:secret@')}/{database}"


def check(name, url):
    return "".join(redis_checks.check_redis(Settings(**{name: url}), name))


@pytest.mark.parametrize("role", ROLES)
def test_each_role_stops_with_one_line_that_names_the_cause(deployed, cli, start_redis, role):
    server, variables = start_redis(), deployed.variables("gateway" if role == "serve" else role)

    def line(url):
        [only] = cli(*ROLES[role], status=1, **variables | {"OPSGYM_REDIS_URL": url}).stderr.splitlines()
        assert only.startswith("Error: OPSGYM_REDIS_URL") and "secret" not in only
        return only

    assert "EVALSHA" in line(as_user(server, "~* +@all -@scripting"))
    server.config_set("maxmemory-policy", "volatile-lru")
    assert "volatile-lru" in line(server.url)


@pytest.mark.parametrize("withheld", ["", "-info", "-config"])
def test_every_evicting_policy_is_refused_though_info_or_config_is_withheld(start_redis, withheld):
    url = as_user(server := start_redis(), f"~* +@all {withheld}")
    check("redis_url", url)
    for policy in ("volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl", "allkeys-lfu"):
        server.config_set("maxmemory-policy", policy)
        with pytest.raises(InvalidInput, match=policy):
            check("redis_url", url)
    check("broker_url", url)


@pytest.mark.parametrize(
    ("setting", "commands"), [("redis_url", redis_checks.STORE), ("broker_url", redis_checks.BROKER)]
)
def test_each_command_that_an_acl_denies_is_named(start_redis, setting, commands):
    server = start_redis("--appendonly", "no")
    for name in [*map(redis_checks.name_of, commands), "EXEC"]:
        with pytest.raises(InvalidInput, match=rf"\b{name}\b"):
            check(setting, as_user(server, f"~* +@all -{name.replace(' ', '|')}"))
    with pytest.raises(InvalidInput, match="ACL"):
        check(setting, as_user(server, "~other:* +@all"))


def test_a_single_redis_under_a_cluster_url_is_refused_with_the_right_scheme(start_redis):
    with pytest.raises(InvalidInput, match="redis://"):
        check("redis_url", start_redis().url.replace("://", "+cluster://"))


def test_wait_must_be_allowed_only_where_a_replica_is_awaited(start_redis):
    url = as_user(start_redis(), "~* +@all -wait")
    check("redis_url", url)
    with pytest.raises(InvalidInput, match="WAIT"):
        check("redis_url", f"{url}?min_acks=1")


def test_a_renamed_command_is_named(start_redis):
    with pytest.raises(InvalidInput, match="XADD"):
        check("redis_url", start_redis("--rename-command", "XADD", "").url)


def test_a_suitable_redis_is_left_as_it_was_and_a_full_one_passes(start_redis):
    server = start_redis()
    for room in (0, 1):
        server.config_set("maxmemory", room)
        assert check("redis_url", server.url) == check("broker_url", server.url) == ""
    assert server.dbsize() == 0


def test_with_info_and_config_withheld_a_replica_is_still_refused_and_a_primary_starts(start_redis):
    url = as_user(server := start_redis(), "~* +@all -@dangerous")
    assert all(command in check("redis_url", url) for command in ("INFO", "CONFIG"))
    server.replicaof("127.0.0.1", free_port())
    with pytest.raises(InvalidInput, match="replica"):
        check("redis_url", url)


@pytest.mark.parametrize("flags", [("--appendonly", "no"), ("--appendfsync", "everysec")])
def test_a_redis_that_answers_before_it_has_written_gets_a_warning(start_redis, flags):
    assert flags[0].removeprefix("--") in check("redis_url", start_redis(*flags).url)


def test_a_redis_that_was_down_at_the_start_is_checked_once_it_is_up(another, start_redis):
    gateway = another("gateway", OPSGYM_REDIS_URL=f"redis://127.0.0.1:{(port := free_port())}")
    start_redis("--maxmemory-policy", "volatile-lru", port=port)
    wait_for(lambda: gateway.child.poll() is not None, "the gateway to stop")
    assert "volatile-lru" in gateway.log.read_text()


def test_the_checked_commands_are_all_that_a_deployment_sends(deployed, another, cli, start_redis, tmp_path):
    def only(commands):
        names = (redis_checks.name_of(each).replace(" ", "|") for each in commands)
        return "+select +multi +exec +" + " +".join(names)

    server = start_redis()
    variables = {
        "OPSGYM_REDIS_URL": as_user(server, f"~opsgym:* {only(redis_checks.STORE)}"),
        "OPSGYM_BROKER_URL": as_user(server, f"~opsgym* ~_kombu* ~unacked* {only(redis_checks.BROKER)}", 1),
        "OPSGYM_DATABASE_URL": databases.empty("postgres", deployed, tmp_path),
    }
    cli("migrate", **variables)
    key = cli("keys", "create", "--rate-limit", "1000", **variables).stdout.strip()
    bare = re.sub("//.*@", "//", another("gateway", **variables).url)
    another("worker", OPSGYM_GATEWAY_URL=bare, **variables)
    with Api(url := bare.replace("//", f"//:{key}@")) as api:
        assert api.finished(api.submit("with-json", tasks=["order_tracking"], episodes=1), 30)["status"] == "completed"
        ok(api.post("/envs/logistics/reset", json={"episode_id": "a"}, headers={"Idempotency-Key": "a"}))
        ok(api.get("/envs/logistics/state?episode_id=a"))
        ok(api.get("/ready"))
    Host(url)
    assert {each["object"] for each in server.acl_log(128)} <= {"info", "config|get", "client|setinfo"}

    # Rarer paths are found by reading the source.
    sources = [each.read_text() for pattern in ("*.py", "*.lua") for each in programs.ROOT.glob(f"[sgw]*/**/{pattern}")]
    sent = {name for text in sources for name in re.findall(r"""redis\.(?:run|p?call)\(\s*["']([A-Z]+)""", text)}
    assert len(sent) > 20 and sent - {"INFO"} <= {each.split()[0] for each in redis_checks.STORE}
