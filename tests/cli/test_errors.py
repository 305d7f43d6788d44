"""A likely mistake gets one line that names its cause."""

import socket

import pytest

from tests.support.processes import free_port


@pytest.mark.parametrize(
    ("command", "variables", "cause"),
    [
        ("eval logistic", {}, "logistics, office"),
        ("eval logistics --task x --url {local}", {}, "order_tracking"),
        ("eval logistics --agent x --url {local}", {}, "reference, baseline"),
        ("eval logistics --model x", {}, "--base-url"),
        ("eval logistics --model x --base-url localhost:1", {}, "http://"),
        ("eval logistics --model x --base-url {closed}", {}, "Nothing answers"),
        ("eval logistics --model x --url {local}", {}, "reference, baseline"),
        ("eval logistics --agent nowhere.py:run", {}, "nowhere.py"),
        ("eval logistics --url {closed}", {}, "Is `opsgym serve` or a gateway running there?"),
        ("judge x --model x --base-url {closed} --url {closed}", {}, "local mode"),
        ("episodes list", {"OPSGYM_DATA_DIR": f"{__file__}/data"}, "OPSGYM_DATA_DIR"),
        ("eval night.yaml", {}, "night.yaml: No such file"),
        ("eval logistics --model x --base-url {closed} --api-key-env hunter2", {}, "that one is not set"),
        ("episodes show", {}, "No episode is stored"),
        ("episodes show nope --url {local}", {}, "no episode"),
        ("service billing", {}, "inventory, ticketing"),
        ("gateway", {}, "OPSGYM_REDIS_URL"),
        ("serve", {"OPSGYM_MAX_TRIALS": "many"}, "OPSGYM_MAX_TRIALS"),
        ("serve", {"OPSGYM_MODELS": "{"}, "OPSGYM_MODELS"),
        ("serve", {"OPSGYM_MODELS": '{"a": {"model": "m"}}'}, "a base_url"),
        ("serve", {"OPSGYM_REDIS_URL": "redis://localhost", "OPSGYM_BROKER_URL": "redis://localhost:6379/0"}, "same"),
        ("serve", {"OPSGYM_BROKER_URL": "redis+cluster://:hunter2@localhost"}, "without it"),
        ("migrate", {"OPSGYM_DATABASE_URL": "mysql://me:hunter2@localhost"}, "postgresql://"),
    ],
)
def test_a_likely_mistake_gets_one_helpful_line(cli, local, command, variables, cause):
    arguments = command.format(local=local.url, closed=f"http://127.0.0.1:{free_port()}").split()
    [line] = cli(*arguments, status=1, **variables).stderr.splitlines()
    assert cause in line and "hunter2" not in line


@pytest.mark.parametrize("key", ["", "wrong"])
def test_a_missing_or_wrong_key_gets_one_line_that_names_its_variable(cli, deployed, key):
    address = f"http://{deployed.url.rpartition('@')[2]}/v1"
    [line] = cli("episodes", "list", "--url", address, status=1, OPSGYM_API_KEY=key).stderr.splitlines()
    assert "OPSGYM_API_KEY" in line


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"{port}: Address already in use" in cli("serve", "--port", port, status=1).stderr
