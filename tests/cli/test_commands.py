import json
import socket

import pytest

from tests.support.model import KEY, completion, in_turn
from tests.support.processes import free_port

ONE = ("eval", "logistics", "--task", "order_tracking", "--episodes", "1")


def test_eval_prints_a_table_and_its_episodes_can_be_listed_and_shown(cli):
    table = cli("eval", "logistics", "--agent", "reference", "--episodes", "2").stdout
    assert "overall 8 1.000 0.63 to 1.00 100% 63% to 100%" in " ".join(table.split())
    evaluation = table.split()[-1]

    page = json.loads(cli("episodes", "list", "--evaluation", evaluation, "--limit", "5", "--json").stdout)
    rest = cli("episodes", "list", "--cursor", page["next_cursor"]).stdout
    assert (len(page["items"]), rest.count("reference")) == (5, 3)
    shown = cli("episodes", "show").stdout
    assert page["items"][0]["id"] in shown and "get_tracking" in shown and "Score 1.000, success" in shown


def test_a_person_plays_the_worked_example(cli):
    lines = [
        "track it",
        "update_crm ORD-88421",
        '{"tool": ',
        "get_tracking ORD-88421",
        "update_crm ORD-88421 Your order's currently in transit, [bold]thanks[/]!",
    ]
    said = cli("play", "logistics", input="\n".join(lines)).stdout
    assert said.count("That cost no step") == 3
    assert "Reward +1.85" in said and "Score 0.950, success" in said
    assert "[bold]thanks[/]" in cli("episodes", "show", said.split()[-1]).stdout


def test_leaving_a_game_ends_and_stores_it(cli):
    assert "ended_by_caller" in cli("play", "logistics", input='get_tracking(order_id="ORD-88421")\n').stdout
    assert json.loads(cli("episodes", "show", "--json").stdout)["total_reward"] == 0.5


def test_a_model_needs_only_its_name_and_url_and_its_words_stay_text(cli, model):
    model.script = in_turn(completion("\x1b[2J[red]hello"))
    flags = ("--model", "tiny", "--base-url", model.url, "--json")
    result = json.loads(cli(*ONE, *flags, OPENAI_API_KEY=KEY).stdout)
    assert (result["agent"], result["summary"]["overall"]["success_rate"]) == ("tiny", 1)
    assert {(each["model"], each["authorization"]) for each in model.requests} == {("tiny", None)}

    shown = cli("episodes", "show").stdout
    assert "[system] You run the operations desk" in shown and r"[assistant] \x1b[2J[red]hello" in shown


def test_eval_fails_when_its_scores_are_incomplete(cli, model):
    model.script = lambda request: (503, {"error": "overloaded"})
    assert "overloaded" in cli(*ONE, "--agent", "with-json", status=1, OPSGYM_MODELS=model.setting()).stderr
    model.script = lambda request: (404, {"error": "no such model"})
    assert "no such model" in cli(*ONE, "--model", "tiny", "--base-url", model.url, status=1).stderr


def test_the_commands_work_against_a_deployment(cli, deployed):
    evaluation = json.loads(cli(*ONE, "--json", "--url", deployed.url).stdout)
    listed = cli("episodes", "list", "--evaluation", evaluation["id"], OPSGYM_URL=deployed.url).stdout
    [(episode,)] = deployed.sql("SELECT id FROM episodes WHERE evaluation = %s", evaluation["id"])
    assert episode in listed


@pytest.mark.parametrize(
    ("command", "variables", "cause"),
    [
        ("eval logistic", {}, "Choose from: logistics, "),
        ("eval logistics --task x", {}, "order_tracking"),
        ("eval logistics --agent x", {}, "reference, baseline"),
        ("eval logistics --model x", {}, "--base-url"),
        ("eval logistics --model x --base-url localhost:1", {}, "http://"),
        ("eval logistics --model x --base-url {closed}", {}, "Nothing answers"),
        ("eval logistics --model x --url {closed}", {}, "local mode"),
        ("eval logistics --url {closed}", {}, "Is `opsgym serve` or a gateway running there?"),
        ("evaluations resume x --input-price 1 --url {closed}", {}, "local mode"),
        ("episodes list", {"OPSGYM_DATA_DIR": f"{__file__}/data"}, "OPSGYM_DATA_DIR"),
        ("eval night.yaml", {}, "night.yaml: No such file"),
        ("eval logistics --model x --base-url {closed} --api-key-env hunter2", {}, "that one is not set"),
        ("episodes show", {}, "No episode is stored"),
        ("episodes show nope", {}, "no episode"),
        ("service billing", {}, "tracking, inventory, crm"),
        ("gateway", {}, "OPSGYM_REDIS_URL"),
        ("serve", {"OPSGYM_MAX_TRIALS": "many"}, "OPSGYM_MAX_TRIALS"),
        ("serve", {"OPSGYM_MODELS": "{"}, "OPSGYM_MODELS"),
        ("serve", {"OPSGYM_MODELS": '{"a": {"model": "m"}}'}, "a base_url"),
        ("serve", {"OPSGYM_REDIS_URL": "redis://localhost", "OPSGYM_BROKER_URL": "redis://localhost:6379/0"}, "same"),
        ("migrate", {"OPSGYM_DATABASE_URL": "mysql://me:hunter2@localhost"}, "postgresql://"),
    ],
)
def test_a_likely_mistake_gets_one_helpful_line(cli, command, variables, cause):
    arguments = command.format(closed=f"http://127.0.0.1:{free_port()}").split()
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
