"""A mistake stops a start with one line. An outage does not, and /ready names it."""

import re
import signal

import pytest

from tests.support.api import Api, problem
from tests.support.processes import free_port

ROLES = {"gateway": ["gateway", "--port", "0"], "worker": ["worker"]}


@pytest.mark.parametrize(
    ("role", "name", "pattern", "wrong", "cause"),
    [
        ("gateway", "REDIS_URL", r":\w+@", ":hunter2@", "invalid username-password"),
        ("gateway", "REDIS_URL", r":\w+@", "", "Authentication required"),
        ("gateway", "REDIS_URL", "/0$", "/99", "out of range"),
        ("gateway", "REDIS_URL", "$", "?colour=red", "colour"),
        ("gateway", "DATABASE_URL", r":\w+@", ":hunter2@", "password authentication failed"),
        ("gateway", "DATABASE_URL", "$", "?sslmode=always", "invalid sslmode"),
        ("gateway", "DATABASE_URL", "$", "?colour=red", "colour"),
        ("gateway", "LOG_FORMAT", "json", "xml", "text"),
        ("gateway", "WORKER_TOKEN", ".+", "", ""),
        ("worker", "BROKER_URL", r":\w+@", ":hunter2@", "invalid username-password"),
        ("worker", "DATABASE_URL", "/opsgym$", "/other", "does not exist"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(deployed, cli, role, name, pattern, wrong, cause):
    variables, name = deployed.variables(role), f"OPSGYM_{name}"
    variables[name] = re.sub(pattern, wrong, variables[name])
    [line] = cli(*ROLES[role], status=1, **variables).stderr.splitlines()
    assert line.startswith(f"Error: {name}") and cause in line and "hunter2" not in line


@pytest.mark.parametrize("role", ROLES)
def test_an_unmigrated_database_stops_the_start(deployed, cli, role):
    variables = deployed.variables(role)
    variables["OPSGYM_DATABASE_URL"] = re.sub("/opsgym$", "/postgres", variables["OPSGYM_DATABASE_URL"])
    [line] = cli(*ROLES[role], status=1, **variables).stderr.splitlines()
    assert "opsgym migrate" in line


def test_a_redis_that_would_evict_episodes_is_refused(deployed, cli):
    deployed.redis().config_set("maxmemory-policy", "allkeys-lru")
    try:
        assert "noeviction" in cli(*ROLES["gateway"], status=1, **deployed.variables("gateway")).stderr
    finally:
        deployed.redis().config_set("maxmemory-policy", "noeviction")


def test_a_replica_is_refused(deployed, cli):
    deployed.redis().replicaof("127.0.0.1", free_port())
    try:
        assert "replica" in cli(*ROLES["gateway"], status=1, **deployed.variables("gateway")).stderr
    finally:
        deployed.redis().replicaof("NO", "ONE")


def test_a_gateway_starts_through_outages_and_names_each_even_one_that_hangs(stack, another):
    gateway = another("gateway", OPSGYM_REDIS_URL=f"redis://127.0.0.1:{free_port()}")
    stack["crm"].child.send_signal(signal.SIGSTOP)
    try:
        detail = problem(Api(gateway.url).get("/ready"), 503, "not_ready")["detail"]
    finally:
        stack["crm"].child.send_signal(signal.SIGCONT)
    assert "Redis" in detail and "crm" in detail and "tracking" not in detail


def test_a_redis_that_is_demoted_or_full_later_is_not_ready(deployed, another):
    redis, api = deployed.redis(), Api(deployed.monitored(another("gateway").url))
    redis.replicaof("127.0.0.1", free_port())
    try:
        assert "read only" in problem(api.get("/ready"), 503, "not_ready")["detail"]
        assert 'opsgym_dependency_up{dependency="redis"} 0' in api.get("/metrics").text
    finally:
        redis.replicaof("NO", "ONE")
    room = redis.config_get("maxmemory")["maxmemory"]
    redis.config_set("maxmemory", 1)
    try:
        assert "maxmemory" in problem(api.get("/ready"), 503, "not_ready")["detail"]
    finally:
        redis.config_set("maxmemory", room)
