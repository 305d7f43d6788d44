import json

import pytest

from tests.support.judge import KIND, RUDE, fair, writer

RUBRIC = "Soyez sévère.\nA curt note is 0."


@pytest.fixture
def evaluation(cli, model, tmp_path):
    (tmp_path / "short.yaml").write_text("max_steps: 1")
    model.script = writer(KIND, RUDE)
    flags = f"--task order_tracking --episodes 2 --config short.yaml --model tiny --base-url {model.url} --json"
    found = json.loads(cli("eval", "logistics", *flags.split()).stdout)["id"]
    model.reset()
    model.script = fair
    return found


def test_a_local_judging_that_failed_is_resumed_by_its_id_and_shows_in_the_reports(cli, model, evaluation, tmp_path):
    (tmp_path / "windows.txt").write_text(RUBRIC + "\n", "utf-16", newline="\r\n")
    (tmp_path / "plain.txt").write_text(RUBRIC, "utf-8")
    command = ("judge", evaluation, "--model", "critic", "--base-url", model.url, "--json", "--rubric")
    model.script = lambda request: (401, {"error": "who are you"})
    stopped = cli(*command, "windows.txt", status=1)
    model.reset()
    model.script = fair
    assert "critic" in cli(*stopped.stderr.split("To go on: opsgym ")[1].split()).stdout

    judging = json.loads(cli(*command, "plain.txt").stdout)
    assert (judging["id"], judging["rubric_text"]) == (json.loads(stopped.stdout)["id"], RUBRIC)
    assert (judging["counts"]["rated"], len(model.requests)) == (2, 2)
    assert judging["rubric"] in cli("evaluations", "show", evaluation).stdout
    [rude] = json.loads(cli("episodes", "list", "--judge", "critic", "--max-rating", "0", "--json").stdout)["items"]
    assert f"It says: {RUDE}" in cli("episodes", "show", rude["id"]).stdout


def test_a_server_judges_with_one_of_its_own_models(cli, model, deployed):
    url = ("--url", deployed.url, "--json")
    evaluation = json.loads(cli("eval", "spatial", "--agent", "noop", "--episodes", "1", *url).stdout)["id"]
    judging = json.loads(cli("judge", evaluation, "--model", "priced", *url).stdout)
    assert judging == json.loads(cli("judgings", "show", judging["id"], *url).stdout)
    assert "local mode" in cli("judge", evaluation, "--model", "m", "--base-url", model.url, *url, status=1).stderr
