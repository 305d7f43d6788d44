"""Variables that were set for another program spend nothing and leak no key."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from opsgym_cli import env_vars
from opsgym_cli.evaluation import env_defaults
from opsgym_cli.evaluation.request import read_arguments
from tests.support.model import KEY
from tests.support.processes import environment, free_port

ONE = ("eval", "logistics", "--task", "order_tracking", "--episodes", "1")
OPENAI, OWN, OTHER = "https://api.openai.com/v1", "http://localhost:8080/v1", "http://localhost:9090/v1"


def write_dotenv(folder, **variables):
    (path := folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    return path


@pytest.fixture
def load(monkeypatch, tmp_path):
    def load(shell, dotenv):
        monkeypatch.setattr(os, "environ", environment(shell))
        monkeypatch.setattr(env_vars, "_in_file", {})
        monkeypatch.setattr(env_vars, "_added", set())
        env_vars.load_dotenv(write_dotenv(tmp_path, **dotenv))

    return load


@pytest.fixture
def stranger():
    """A server that notes the key of each request, and refuses it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.keys.append(self.headers["Authorization"])
            self.send_error(404)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_model_in_a_dotenv_plays_only_when_it_is_named(cli, tmp_path, model):
    write_dotenv(tmp_path, OPENAI_MODEL="tiny", OPENAI_BASE_URL=model.url, OPENAI_API_KEY=KEY, OPSGYM_API_KEY="a")
    done = cli(*ONE, "--json")
    assert json.loads(done.stdout)["agent"] == "baseline" and "--model" in done.stderr
    assert "--model" in cli(*ONE, "--max-concurrency", "2", status=1).stderr
    assert model.requests == []

    cli(*ONE, "--model", "tiny")
    assert {each["authorization"] for each in model.requests} == {f"Bearer {KEY}"}


@pytest.mark.parametrize("name", ["OPENAI_MODEL", "MODEL_NAME", "LH360_MODEL"])
def test_only_the_shell_or_a_given_endpoint_lets_a_variable_choose_the_agent(load, name):
    def agent(shell, dotenv, **flags):
        load(shell, dotenv)
        return read_arguments("logistics", flags, None).request.agent

    assert agent({}, {name: "m"}) == "baseline"
    assert agent({name: "m"}, {"OPENAI_MODEL": "other"} | {name: "m"}) == "m"
    assert agent({}, {name: "m"}, base_url=OWN) == "m"


@pytest.mark.parametrize(
    ("shell", "dotenv", "url", "is_sent"),
    [
        ({"OPENAI_API_KEY": "a"}, {"OPENAI_BASE_URL": OWN}, OWN, False),
        ({"OPENAI_API_KEY": "a"}, {"OPENAI_BASE_URL": OWN, "OPENAI_API_KEY": "b"}, OWN, False),
        ({"OPENAI_BASE_URL": OWN}, {"OPENAI_API_KEY": "b"}, OWN, False),
        ({"OPENAI_BASE_URL": OWN}, {"OPENAI_BASE_URL": OTHER, "OPENAI_API_KEY": "b"}, OWN, False),
        ({"OPENAI_BASE_URL": OWN}, {"OPENAI_BASE_URL": OTHER, "OPENAI_API_KEY": "b"}, OPENAI, False),
        ({"HF_TOKEN": "a"}, {"API_BASE_URL": OWN}, OWN, False),
        ({}, {"OPENAI_BASE_URL": OWN, "OPENAI_API_KEY": "b"}, OPENAI, False),
        ({}, {"OPENAI_BASE_URL": OWN, "OPENAI_API_KEY": "b"}, OWN, True),
        ({"OPENAI_API_KEY": "a"}, {"OPENAI_BASE_URL": OWN, "OPENAI_API_KEY": "a"}, OWN, True),
        ({"OPENAI_API_KEY": "a"}, {"OPENAI_BASE_URL": OWN}, OPENAI, True),
        ({"OPENAI_BASE_URL": OPENAI}, {"OPENAI_API_KEY": "b"}, OPENAI, True),
    ],
)
def test_a_providers_key_goes_only_to_the_url_that_was_set_with_it(load, capsys, shell, dotenv, url, is_sent):
    load(shell, dotenv)
    assert ("api_key_env" in env_defaults.endpoint({"model": "m", "base_url": url})) == is_sent
    assert ("--api-key-env" in capsys.readouterr().err) != is_sent


def test_a_resume_does_not_send_a_key_that_is_now_another_providers(cli, model):
    model.script = lambda request: (401, {"error": "who are you"})
    own = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": KEY}
    evaluation = cli(*ONE, "--model", "tiny", status=1, **own).stderr.split()[-1]
    model.reset()
    other = {"OPENAI_BASE_URL": OTHER, "OPENAI_API_KEY": "other"}
    assert "--api-key-env" in cli("evaluations", "resume", evaluation, status=1, **other).stderr
    assert model.requests == []
    cli("evaluations", "resume", evaluation, "--api-key-env", "MINE", MINE=KEY, **other)
    assert {each["authorization"] for each in model.requests} == {f"Bearer {KEY}"}


def test_a_dotenv_sets_nothing_that_would_send_keys_elsewhere(load):
    load({}, dict.fromkeys(["http_proxy", "ALL_PROXY", "HF_ENDPOINT", "MY_KEY"], OTHER))
    assert [name for name, value in os.environ.items() if value == OTHER] == ["MY_KEY"]


@pytest.mark.parametrize("name", ["ENV_BASE_URL", "OPENENV_BASE_URL"])
def test_the_api_key_goes_only_to_url_or_opsgym_url(cli, tmp_path, stranger, name):
    def key_sent(*flags, **variables):
        cli("episodes", "list", *flags, status=1, OPSGYM_API_KEY="mine", **variables)
        return stranger.keys.pop()

    assert key_sent(**{name: stranger.url}) is None
    write_dotenv(tmp_path, **{name: stranger.url})
    assert key_sent() is None
    assert key_sent("--url", stranger.url) == key_sent(OPSGYM_URL=stranger.url) == "Bearer mine"


def test_a_hint_does_not_turn_openenvs_variable_into_a_url_that_gets_the_key(cli, local):
    assert "--url" not in cli(*ONE, ENV_BASE_URL=local.url).stdout.split("Its episodes: ")[1]
    assert "--url" in cli(*ONE, OPSGYM_URL=local.url).stdout.split("Its episodes: ")[1]


def test_another_projects_celery_broker_is_left_alone(cli):
    assert "completed" in cli(*ONE, CELERY_BROKER_URL=f"redis://127.0.0.1:{free_port()}/0").stdout


def test_a_model_in_the_shell_does_not_take_another_rows_endpoint_from_a_dotenv(cli, tmp_path, model):
    write_dotenv(tmp_path, OPENAI_MODEL="tiny", OPENAI_BASE_URL=model.url, OPENAI_API_KEY=KEY)
    assert "--base-url" in cli(*ONE, status=1, MODEL_NAME="other").stderr
    assert model.requests == []
