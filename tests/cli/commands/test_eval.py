import json

import pytest

from tests.support.model import KEY, completion, in_turn

ONE = ("eval", "logistics", "--task", "order_tracking", "--episodes", "1")
SMALL = ("supply", "--task", "v2_train_easy", "--episodes", "1")


def test_eval_prints_a_table_and_its_episodes_can_be_listed_and_shown(cli):
    table = cli("eval", "logistics", "--agent", "reference", "--episodes", "2").stdout
    assert "overall 8 1.000 0.63 to 1.00 100% 63% to 100%" in " ".join(table.split())
    evaluation = table.split()[-1]

    page = json.loads(cli("episodes", "list", "--evaluation", evaluation, "--limit", "5", "--json").stdout)
    rest = cli("episodes", "list", "--cursor", page["next_cursor"]).stdout
    assert (len(page["items"]), rest.count("reference")) == (5, 3)
    shown = cli("episodes", "show").stdout
    assert page["items"][0]["id"] in shown and "get_tracking" in shown and "Score 1.000, success" in shown


def test_a_model_needs_only_its_name_and_url_and_its_words_stay_text(cli, model):
    model.script = in_turn(completion("\x1b[2J[red]hello"))
    flags = ("--model", "tiny", "--base-url", model.url, "--json")
    result = json.loads(cli(*ONE, *flags, OPENAI_API_KEY=KEY).stdout)
    assert (result["agent"], result["summary"]["overall"]["success_rate"]) == ("tiny", 1)
    assert {(each["model"], each["authorization"]) for each in model.requests} == {("tiny", None)}

    shown = cli("episodes", "show").stdout
    assert "[system] You run the operations desk" in shown and r"[assistant] \x1b[2J[red]hello" in shown


def test_eval_fails_with_the_providers_message_if_the_model_is_unknown(cli, model):
    model.script = lambda request: (404, {"error": "no such model"})
    assert "no such model" in cli(*ONE, "--model", "tiny", "--base-url", model.url, status=1).stderr


def test_the_commands_work_against_a_deployment(cli, deployed):
    evaluation = json.loads(cli(*ONE, "--json", "--url", deployed.url).stdout)
    listed = cli("episodes", "list", "--evaluation", evaluation["id"], OPSGYM_URL=deployed.url).stdout
    [(episode,)] = deployed.sql("SELECT id FROM episodes WHERE evaluation = %s", evaluation["id"])
    assert episode in listed


def test_eval_scores_one_role(cli, local):
    report = json.loads(
        cli("eval", *SMALL, "--url", local.url, "--role", "center", "--agent", "reference", "--json").stdout
    )
    overall = report["summary"]["overall"]
    assert overall["mean_score"] == overall["breakdown"]["center_score"] == 0.95 > overall["breakdown"]["global_score"]


def test_eval_gives_a_role_to_a_model_and_show_prints_each_conversation(cli, model):
    model.script = lambda request: completion("Nothing from me.")
    team = ("--agent", "center=baseline", "--agent", "warehouse=tiny", "--model", "tiny", "--base-url", model.url)
    report = " ".join(cli("eval", *SMALL, *team).stdout.split())
    assert "center=baseline,warehouse=tiny on supply" in report and "unparsed_turns 36.000" in report
    assert all(
        term in report for term in ("global_score", "center_score", "warehouse_score", "welfare", "invalid_entries")
    )
    shown = cli("episodes", "show").stdout
    counts = [
        shown.count(each) for each in ("The view of east, played by tiny", "[system]", "Nothing from me.", "Depot:")
    ]
    assert counts == [12, 3, 36, 0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--agent", "noop", "--agent", "center=noop"), "once for each role"),
        (("--agent", "center=noop", "--agent", "center=naive"), "once for each role"),
        (("--agent", "center=noop", "--model", "tiny"), "No role is given to the model"),
    ],
)
def test_eval_refuses_agents_that_do_not_match_roles(cli, flags, cause):
    assert cause in cli("eval", *SMALL, *flags, status=1).stderr
