"""Variables that were set for another program spend no money and leak no key."""

import json

import pytest

from opsgym import InvalidInput
from opsgym_cli import env_vars
from opsgym_cli.evaluation import env_defaults
from opsgym_cli.evaluation.request import read_arguments
from tests.support.model import KEY

ONE = ("eval", "logistics", "--task", "order_tracking", "--episodes", "1")
OPENAI, OWN, OTHER = "https://api.openai.com/v1", "http://localhost:8080/v1", "http://localhost:9090/v1"


@pytest.fixture
def load(variables, write_dotenv):
    def load(shell, dotenv):
        variables.update(shell)
        env_vars.load_dotenv(write_dotenv(**dotenv))

    return load


def test_a_model_in_a_dotenv_plays_only_when_it_is_named(cli, write_dotenv, model):
    write_dotenv(OPENAI_MODEL="tiny", OPENAI_BASE_URL=model.url, OPENAI_API_KEY=KEY, OPSGYM_API_KEY="a")
    done = cli(*ONE, "--json")
    assert json.loads(done.stdout)["agent"] == "baseline" and "--model" in done.stderr
    assert "--model" in cli(*ONE, "--max-concurrency", "2", status=1).stderr
    assert model.requests == []

    cli(*ONE, "--model", "tiny")
    assert {each["authorization"] for each in model.requests} == {f"Bearer {KEY}"}


@pytest.mark.parametrize("name", ["OPENAI_MODEL", "MODEL_NAME", "LH360_MODEL"])
def test_a_model_in_a_dotenv_is_the_agent_only_if_an_endpoint_is_given(load, name):
    load({}, {name: "m"})
    assert read_arguments("logistics", {}, None).request.agent == "baseline"
    assert read_arguments("logistics", {"base_url": OWN}, None).request.agent == "m"


@pytest.mark.parametrize("name", ["OPENAI_MODEL", "MODEL_NAME", "LH360_MODEL"])
def test_a_model_in_the_shell_is_the_agent_whatever_a_dotenv_names(load, name):
    load({name: "m"}, {"OPENAI_MODEL": "other"})
    assert read_arguments("logistics", {}, None).request.agent == "m"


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


ANTHROPIC, AZURE = "https://api.anthropic.com", "https://mine.openai.azure.com"


@pytest.mark.parametrize(
    ("shell", "given", "expected"),
    [
        ({"ANTHROPIC_API_KEY": "a"}, {"model": "anthropic/m"}, ("m", ANTHROPIC, "messages", "ANTHROPIC_API_KEY")),
        ({"OPENAI_API_KEY": "a"}, {"model": "openai/m"}, ("m", OPENAI, "responses", "OPENAI_API_KEY")),
        ({"OPENAI_API_KEY": "a"}, {"model": "openai/m", "api": "chat"}, ("m", OPENAI, "chat", "OPENAI_API_KEY")),
        (
            {"AZURE_OPENAI_API_KEY": "a", "AZURE_OPENAI_ENDPOINT": AZURE, "OPENAI_API_VERSION": "2024-10-21"},
            {"model": "azure/m"},
            ("m", f"{AZURE}?api-version=2024-10-21", None, "AZURE_OPENAI_API_KEY"),
        ),
        (
            {"ANTHROPIC_API_KEY": "a", "ANTHROPIC_BASE_URL": OWN, "OPENAI_BASE_URL": OTHER},
            {"model": "anthropic/m"},
            ("m", OWN, "messages", "ANTHROPIC_API_KEY"),
        ),
        # At a router or a server of one's own, the slash is part of the name.
        ({"ANTHROPIC_API_KEY": "a"}, {"model": "anthropic/m", "base_url": OWN}, ("anthropic/m", OWN, None, None)),
        ({"OPENAI_BASE_URL": OWN}, {"model": "anthropic/m"}, ("anthropic/m", OWN, None, None)),
        ({"OPENAI_BASE_URL": OWN}, {"model": "openai/m"}, ("openai/m", OWN, None, None)),
        (
            {"MODEL_NAME": "openai/m", "HF_TOKEN": "a", "OPENAI_API_KEY": "b"},
            {"model": "openai/m"},
            ("openai/m", "https://router.huggingface.co/v1", None, "HF_TOKEN"),
        ),
    ],
)
def test_a_providers_prefix_chooses_its_endpoint_api_and_key(load, shell, given, expected):
    load(shell, {})
    assert tuple(map(env_defaults.endpoint(given).get, ("model", "base_url", "api", "api_key_env"))) == expected


def test_a_prefix_takes_no_other_providers_key_and_sends_none_to_a_url_from_elsewhere(load):
    load({"OPENAI_API_KEY": "a"}, {})
    with pytest.raises(InvalidInput, match="ANTHROPIC_API_KEY"):
        env_defaults.endpoint({"model": "anthropic/m"})
    load({"ANTHROPIC_API_KEY": "b"}, {"ANTHROPIC_BASE_URL": OWN})
    assert "api_key_env" not in env_defaults.endpoint({"model": "anthropic/m"})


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


def test_a_model_in_the_shell_does_not_take_another_providers_endpoint_from_a_dotenv(cli, write_dotenv, model):
    write_dotenv(OPENAI_MODEL="tiny", OPENAI_BASE_URL=model.url, OPENAI_API_KEY=KEY)
    assert "--base-url" in cli(*ONE, status=1, MODEL_NAME="other").stderr
    assert model.requests == []
