"""Programs, and models that run beside `--url`, as agents.md describes them."""

import json
import re
import sys
from pathlib import Path

import pytest

import opsgym
from opsgym.errors import InvalidInput
from opsgym_cli.evaluation import programs
from tests.support.api import Api
from tests.support.model import KEY, completion, in_turn
from tests.support.processes import run_opsgym

EVAL = ("eval", "logistics", "--task", "order_tracking", "--json")
HELPERS = """
import asyncio, itertools, os, re, sys, threading, time
import opsgym
calls = itertools.count()

def look_up(env):
    env.call("get_tracking", {"order_id": re.search(r"ORD-\\d+", env.prompt())[0]})
"""


@pytest.fixture
def evaluate(tmp_path, local):
    """Runs a program that may print a traceback, and returns the evaluation and standard error."""

    def run(source, *flags, status=0, command=EVAL):
        (tmp_path / "mine.py").write_text(HELPERS + source)
        done = run_opsgym([*command, "--agent", "mine:run", "--url", local.url, *flags], {}, tmp_path)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout or "null"), done.stderr

    return run


@pytest.mark.parametrize(
    "source",
    [
        """
together = threading.Barrier(4)
def run(env):
    number = next(calls)
    together.wait(20)
    print("chatter")
    os.system("echo from a subprocess")
    look_up(env)
    if number == 0: raise ValueError("sk-secret")
    if number == 1: sys.exit(3)
    if number == 2: time.sleep(1000)
""",
        pytest.param(
            """
together = asyncio.Barrier(4)
async def run(env):
    number = next(calls)
    await together.wait()
    look_up(env)
    with env:
        if number == 0: raise ValueError("sk-secret")
        if number == 1: sys.exit(3)
        if number == 2: await asyncio.sleep(1000)
""",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["sync", "async"],
)
def test_trials_run_at_once_and_one_that_raises_or_overruns_stops_no_other(evaluate, local, source):
    result, log = evaluate(source, "--episodes", "4", "--concurrency", "4", "--trial-timeout", "1.5", status=1)
    assert (result["status"], result["counts"]["completed"], result["counts"]["errored"]) == ("completed", 1, 3)
    assert log.count("Traceback") == 3 and "ValueError: sk-secret" in log and "sleep(1000)" in log
    assert f"resume {result['id']} --agent mine:run" in log
    with Api(local.url) as api:
        episodes = api.episodes(evaluation=result["id"])
    assert [each["step_count"] for each in episodes] == [1] * 4 and "sk-secret" not in json.dumps(episodes)


@pytest.mark.slow
def test_a_trials_env_offers_nothing_hidden_and_a_changed_program_is_not_resumed(evaluate, tmp_path):
    source = """
def run(env):
    for refused in (env.reset, env.fork):
        try: refused()
        except opsgym.Forbidden: continue
        raise AssertionError
    assert env.state()["state"] is None and "seed" not in env.state()
    if not env.steps:
        look_up(env)
        raise ConnectionError
    assert env.observation == env.steps[0]["observation"] and env.end()["causes"] == []
"""
    first, _ = evaluate(source, "--episodes", "1", status=1)
    resume = ("evaluations", "resume", first["id"], "--json")
    assert "start a new evaluation" in evaluate(source + "# changed", command=resume, status=1)[1]
    resumed, log = evaluate(source, command=resume)
    assert (resumed["counts"]["completed"], resumed["summary"]["overall"]["mean_steps"], "Traceback" in log) == (
        1,
        1,
        False,
    )


@pytest.mark.slow
def test_a_cap_stops_a_program_even_if_it_catches_exceptions(evaluate):
    source = """
def run(env):
    while not env.done:
        env.record("Looking.", usage={"input_tokens": 90, "output_tokens": 10})
        try: look_up(env)
        except Exception: pass
"""
    result, log = evaluate(source, "--concurrency", "1", "--token-cap", "150", status=1)
    assert (result["status"], result["error_code"], result["spent"]["tokens"]) == (
        "cancelled",
        "token_cap_reached",
        200,
    )
    assert "Traceback" not in log


@pytest.mark.slow
def test_a_program_labels_every_row_of_a_dataset(evaluate, cli, local, tmp_path):
    (tmp_path / "rows.csv").write_text("message,team\nmy invoice,billing\nit crashes,technical\na refund,billing\n")
    cli("datasets", "add", "rows.csv", "--name", "programs", "--text", "message", "--label", "team", "--url", local.url)
    source = """
def run(env):
    [tool] = env.tools("plain")
    env.call(tool["name"], {"team": "billing" if "invoice" in env.prompt() else "technical"})
"""
    result, _ = evaluate(source, command=("eval", "triage", "--dataset", "programs", "--json"))
    assert (result["counts"]["completed"], result["summary"]["overall"]["mean_score"]) == (3, pytest.approx(2 / 3))


@pytest.mark.slow
def test_two_releases_of_one_file_are_gated_by_their_names(evaluate, local, tmp_path):
    evaluate("os.system('echo at import')\nrun = look_up", "--name", "release-1", "--episodes", "2")
    new, _ = evaluate("run = lambda env: None", "--name", "release-2", "--episodes", "2")
    assert (new["agent"], new["external"]["program"]) == ("release-2", "mine:run")
    with opsgym.Client(local.url) as client:
        assert client.compare("release-1", "release-2").overall.difference < 0
    refused = run_opsgym([*EVAL, "--agent", "baseline", "--name", "release-3"], {}, tmp_path)
    assert refused.returncode == 1 and "--name" in refused.stderr


@pytest.mark.slow
def test_a_program_that_only_returns_or_sends_a_malformed_action_is_told_so(evaluate, local, tmp_path):
    _, log = evaluate("def run(env): env.step({'team': 'billing'})", "--episodes", "1", status=1)
    assert re.findall(r'File ".*?(\w+\.py)"', log) == ["mine.py"] and "'team'" in log
    (tmp_path / "returns.py").write_text("def run(env): return 'billing'")
    flags = ["--episodes", "1", "--agent", "./returns.py:run", "--url", local.url]
    report = run_opsgym(["eval", "logistics", *flags], {}, tmp_path).stdout
    assert report.startswith("returns.py:run") and "env.call" in report


def test_an_evaluation_that_waits_for_its_program_shows_how_to_resume(cli, local):
    with opsgym.Client(local.url) as client:
        waiting = client.evaluate("logistics", "killed", external={"program": "mine:run", "digest": "1"})
        shown = cli("evaluations", "show", waiting.id, "--url", local.url).stdout
        client.cancel(waiting.id)
    assert f"resume {waiting.id} --agent mine:run" in shown


@pytest.fixture
def identity(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(name, **files):
        for stem, text in files.items():
            Path(f"{stem}.py").write_bytes(text.encode())
        try:
            return programs.load(name)[1]
        finally:
            for stem in files:
                sys.modules.pop(stem, None)

    return load


def test_a_programs_identity_follows_its_own_modules_and_version_and_not_its_line_endings(identity, monkeypatch):
    files = {
        "mine": "import os, my_prompts\nAGENT_VERSION = os.getenv('V')\nrun = other = lambda env: 1\n",
        "my_prompts": "A = 1\n",
    }
    usual = identity("mine.py:run", **files)
    assert identity("mine:run", **{name: text.replace("\n", "\r\n") for name, text in files.items()}) == usual
    assert identity("mine.py:other", **files) != usual != identity("mine.py:run", **files | {"my_prompts": "A = 2\n"})
    monkeypatch.setenv("V", "2")
    assert identity("mine.py:run", **files) != usual


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("mine.py", "", "invalid_program"),
        ("mine.py:go", "def run(env): ...", "unknown_function"),
        ("mine.py:run", "def run(): ...", "invalid_program"),
        ("mine.py:run", "run = 1", "invalid_program"),
        ("mine.py:run", "import no_such_module", "broken_program"),
        ("other.py:run", "", "unreadable_file"),
        ("no_such.module:run", "", "unknown_agent"),
    ],
)
def test_a_program_that_cannot_be_called_is_refused(identity, name, text, code):
    with pytest.raises(InvalidInput) as refusal:
        identity(name, mine=text)
    assert refusal.value.code == code and programs.is_program(name, beside_model=False)


@pytest.mark.parametrize("name", ["llama3:latest", "qwen3:8b", "openai:gpt4", "org/model:free"])
def test_a_models_label_with_a_colon_is_not_a_program(name):
    assert not programs.is_program(name, beside_model=True)


@pytest.mark.slow
def test_a_model_runs_beside_url_and_its_key_and_address_stay_here(cli, deployed, model):
    variables = {"ENV_BASE_URL": f"{deployed.url}/envs/logistics", "API_BASE_URL": model.url}
    variables |= {"MODEL_NAME": "my-own-model", "HF_TOKEN": KEY}
    model.script = in_turn((401, {"error": {"message": f"Incorrect API key provided: {KEY}"}}))
    stopped = json.loads(cli(*EVAL, "--episodes", "3", status=1, **variables).stdout)
    assert (stopped["status"], stopped["error_code"]) == ("cancelled", "endpoint_refused")

    resume = ("evaluations", "resume", stopped["id"], "--json")
    cli(*resume, "--actions", "json", status=1, **variables)
    result = json.loads(cli(*resume, "--max-concurrency", "2", **variables).stdout)
    assert (result["summary"]["overall"]["mean_score"], result["spent"]["tokens"]) == (1, 660)
    assert result["external"]["models"] == result["models"] == {"my-own-model": "my-own-model"}
    assert {each["authorization"] for each in model.requests} == {f"Bearer {KEY}"}
    stored = str([stopped, *(deployed.sql(f"SELECT t::text FROM {name} t") for name in ("evaluations", "episodes"))])
    assert KEY not in stored and not re.search(f"{result['id']}[^']*{model.url}", stored)


@pytest.mark.slow
def test_a_model_beside_url_can_share_roles_with_a_policy_and_is_held_to_its_cap(cli, local, model):
    flags = ("--model", "mine", "--base-url", model.url, "--url", local.url, "--json")
    roles = ("--agent", "center=mine", "--agent", "warehouse=baseline", "--task", "v2_train_easy")
    model.script = lambda request: completion("{}")
    result = json.loads(cli("eval", "supply", *roles, "--episodes", "1", "--token-cap", "300", *flags, status=1).stdout)
    assert (result["error_code"], result["spent"]["tokens"], len(model.requests)) == ("token_cap_reached", 330, 3)
