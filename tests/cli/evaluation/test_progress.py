import json
import re
import signal
import time
from functools import partial

import pytest

from tests.support.model import KEY, Stall, competent, completion
from tests.support.processes import OPSGYM, Process, wait_for

TRACKING = ("eval", "logistics", "--task", "order_tracking")


@pytest.mark.parametrize(
    ("waits", "counted", "messages"), [(True, 220, [2, 4, 2, 4, 2, 4]), (False, 110, [2, 4, 4, 2, 4, 2, 4])]
)
def test_ctrl_c_keeps_the_turn_in_flight_unless_repeated_and_a_resume_needs_only_the_id(
    cli, tmp_path, model, waits, counted, messages
):
    model.script = stall = Stall()
    flags = f"--episodes 3 --model tiny --base-url {model.url} --max-concurrency 1 --temperature 0.5".split()
    process = Process([OPSGYM, *TRACKING, *flags], tmp_path / "eval.log", env={"OPSGYM_DATA_DIR": tmp_path}).start()
    assert stall.reached.wait(60)
    process.child.send_signal(signal.SIGINT)
    wait_for(lambda: "requests in flight" in process.log.read_text(), "the first Ctrl-C")
    if waits:
        stall.release.set()
    assert (process.child.wait(30) if waits else process.stop(signal.SIGINT)) == 130
    stall.release.set()

    said = process.log.read_text()
    *command, evaluation = said.split("To go on: opsgym ")[1].split()
    [stopped] = json.loads(cli("evaluations", "list", "--json").stdout)["items"]
    assert "Traceback" not in said and (stopped["status"], stopped["spent"]["tokens"]) == ("cancelled", counted)
    result = json.loads(cli(*command, evaluation, "--json").stdout)
    assert (result["counts"]["completed"], result["summary"]["overall"]["mean_score"]) == (3, 1)
    assert [len(each["messages"]) for each in model.requests] == messages
    assert {(each["model"], each["temperature"]) for each in model.requests} == {("tiny", 0.5)}


def test_an_evaluation_with_nothing_graded_exits_with_the_cause_and_the_way_to_resume(cli, model):
    model.script = lambda request: (500, {"error": "out of memory"})
    done = cli(*TRACKING, "--episodes", "1", "--agent", "with-json", "--json", status=1, OPSGYM_MODELS=model.setting())
    assert json.loads(done.stdout)["status"] == "failed" and "out of memory" in done.stderr.splitlines()[-1]
    model.reset()
    cli(*done.stderr.split("To go on: opsgym ")[1].split())


def test_the_report_of_a_capped_evaluation_counts_the_requests_that_were_in_flight(cli, model):
    def slow_at_first(request):
        if request["messages"] == model.requests[0]["messages"]:
            wait_for(lambda: len(model.requests) > 1, "the other trial to reach the cap")
            time.sleep(0.5)
        return competent(request)

    model.script = slow_at_first
    flags = ("--episodes", "3", "--model", "tiny", "--base-url", model.url, "--max-concurrency", "2")
    result = json.loads(cli(*TRACKING, *flags, "--token-cap", "110", "--json", status=1).stdout)
    assert (result["spent"]["tokens"], len(model.requests)) == (220, 2)


def test_a_missing_key_and_missing_prices_can_be_given_on_resume(cli, model):
    model.script = lambda request: (401, {"error": "who are you"})
    endpoint = {"OPENAI_BASE_URL": f"{model.url}?api-version=1", "OPENAI_MODEL": "tiny"}
    evaluation = cli(*TRACKING, "--episodes", "1", "--cost-cap", "1", status=1, **endpoint).stderr.split()[-1]
    model.reset()
    flags = ("--input-price", "2", "--output-price", "10", "--json")
    result = json.loads(cli("evaluations", "resume", evaluation, *flags, OPENAI_API_KEY=KEY, **endpoint).stdout)
    assert (model.requests[0]["authorization"], model.last_path) == (
        f"Bearer {KEY}",
        "/v1/chat/completions?api-version=1",
    )
    assert result["summary"]["overall"]["usage"]["cost"] == 0.0006


def test_the_openenv_log_has_a_line_for_each_step(cli, model):
    model.script = lambda request: completion('{"answer": "yes"}' if len(request["messages"]) == 2 else "No\nidea")
    flags = ("--episodes", "1", "--model", "tiny", "--base-url", model.url, "--log-format", "openenv")
    lines = cli("eval", "spatial", "--task", "multi_constraint_query", *flags).stdout.splitlines()
    assert lines[0] == "[START] task=multi_constraint_query env=spatial model=tiny"
    assert re.fullmatch(r"\[STEP\] step=1 action='yes' reward=0.00 done=false error=.+", lines[1])
    assert (
        lines[3]
        == "[STEP] step=3 action=null reward=0.00 done=true error=The reply held no tool call and no JSON action."
    )
    assert lines[4:] == [
        "[END] success=false steps=3 score=0.00 rewards=0.00,0.00,0.00",
        "[SUMMARY]",
        "  multi_constraint_query: 0.00",
        "  overall: 0.00",
    ]


def test_verbose_quiet_an_output_file_a_threshold_and_a_comparison(cli, local, tmp_path):
    cli = partial(cli, OPSGYM_URL=local.url)
    verbose = cli(*TRACKING, "--agent", "reference", "--episodes", "9", "--verbose", "--fail-under", "1").stdout
    assert verbose.count("Reward +0.50 (progress +0.30, in_order +0.20)") == verbose.count("Score 1.000") == 9

    quiet = cli(*TRACKING, "--agent", "noop", "--quiet", "--output", "results.json", "--fail-under", "0.5", status=1)
    results = json.loads((tmp_path / "results.json").read_text())
    [error] = quiet.stderr.splitlines()
    assert quiet.stdout == "" and "0.5" in error
    assert (results["evaluation"]["summary"]["overall"]["mean_score"], len(results["episodes"])) == (0, 20)

    said = cli("compare", results["evaluation"]["id"], "reference").stdout
    assert "flipped: 9." in said and said.endswith("B (reference) is better, by 1.000 on 9 shared scenarios.\n")


def test_a_file_and_a_dotenv_as_windows_saves_them_run_an_evaluation(cli, tmp_path, model):
    dotenv = f'OPENAI_BASE_URL="{model.url}"\r\nOPENAI_API_KEY={KEY}\r\nOPENAI_MODEL=tiny\r\nENV_SEED=7\r\n'
    (tmp_path / ".env").write_text(dotenv, "utf-16", newline="")
    file = "env: logistics\r\ntask: order_tracking\r\nepisodes: 5\r\nsystem_prompt: |\r\n  Soyez précis.\r\n"
    (tmp_path / "night.yaml").write_text(file, "utf-8-sig", newline="")
    result = json.loads(cli("eval", "night.yaml", "--model", "tiny", "--episodes", "1", "--json").stdout)
    assert (result["agent"], result["seed"], result["counts"]["completed"]) == ("tiny", 7, 1)
    assert model.requests[0]["authorization"] == f"Bearer {KEY}"
    assert model.requests[0]["messages"][0]["content"].startswith("Soyez précis.\n\nYou run")


def test_an_evaluation_on_a_server_is_watched_and_cancelled_by_id(cli, deployed):
    server = {"OPENENV_BASE_URL": f"{deployed.url}/envs/logistics"}
    first, again = (
        cli(*TRACKING, "--episodes", "1", "--idempotency-key", "nuit é", "--json", **server) for _ in range(2)
    )
    evaluation = json.loads(first.stdout)["id"]
    assert again.stdout == first.stdout == cli("evaluations", "watch", evaluation, "--json", **server).stdout
    assert "is completed, with 1 of 1" in cli("evaluations", "cancel", evaluation, **server).stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--output nowhere/results.json", "folder"), ("--json --verbose", "Choose one"), ("--cost-cap 0", "cost_cap")],
)
def test_a_mistake_is_refused_before_anything_runs(cli, flags, cause):
    [line] = cli(*TRACKING, *flags.split(), status=1).stderr.splitlines()
    assert cause in line
