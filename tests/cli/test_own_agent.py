"""The whole job of evaluating one's own agent, in a folder of its own. `make test-wheel` runs it against a wheel."""

import json
import re
import signal
import threading

import pytest

from tests.support.manual import example
from tests.support.model import competent
from tests.support.processes import OPSGYM, Process, wait_for

pytestmark = pytest.mark.slow

KEY = "the-key-of-the-owner"
EVAL = ("eval", "logistics", "--task", "order_tracking", "--episodes", "6")
AGENT = ("--agent", "my_agent.py:run")


@pytest.mark.parametrize(
    ("place", "stop"), [("local", signal.SIGKILL), ("server", signal.SIGKILL), ("server", signal.SIGINT)]
)
def test_a_program_is_evaluated_stopped_halfway_resumed_compared_and_ranked(cli, serve, model, tmp_path, place, stop):
    source = example("agents.md", "python")
    assert len([line for line in source.splitlines() if line]) <= 15
    (tmp_path / "my_agent.py").write_text(source)
    variables = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-mine", "OPENAI_MODEL": "scripted"}
    if place == "server":
        variables |= {"OPSGYM_URL": serve(OPSGYM_OWNER_KEY=KEY).url, "OPSGYM_API_KEY": KEY}
        variables["OPSGYM_DATA_DIR"] = tmp_path / "unused"

    release = threading.Event()

    def stall_in_the_fourth_trial(request):
        if len(model.requests) == 8:
            release.wait(60)
        return competent(request)

    model.script = stall_in_the_fourth_trial
    command = [OPSGYM, *EVAL, *AGENT, "--concurrency", "1"]
    first = Process(command, tmp_path / "first.log", env={"OPSGYM_DATA_DIR": tmp_path} | variables).start()
    try:
        wait_for(lambda: len(model.requests) == 8 or first.child.poll() is not None, "the fourth trial's second turn")
        if stop == signal.SIGINT:
            first.child.send_signal(stop)
            wait_for(lambda: "Ctrl-C again" in first.log.read_text(), "the wait for the request in flight")
        assert first.stop(stop) in (130, -signal.SIGKILL), first.log.read_text()
    finally:
        first.child.kill()
        release.set()
    evaluation = re.search(r"Evaluation (\w+)", first.log.read_text())[1]

    resumed = json.loads(cli("evaluations", "resume", evaluation, *AGENT, "--json", **variables).stdout)
    overall = resumed["summary"]["overall"]
    assert (resumed["status"], overall["episodes"], overall["mean_score"]) == ("completed", 6, 1)
    # The fourth trial went on from its stored step, so only the turn that was in flight was asked for again.
    assert (overall["mean_steps"], len(model.requests), overall["usage"]["prompt_tokens"]) == (2, 13, 1200)

    if stop == signal.SIGINT:
        return  # the rest does not depend on how it was stopped
    cli(*EVAL, "--agent", "baseline", **variables)
    comparison = json.loads(cli("compare", "baseline", "my_agent.py:run", "--json", **variables).stdout)
    assert (comparison["b"]["evaluation"], comparison["overall"]["scenarios"]) == (evaluation, 6)
    ranking = ("leaderboard", "--task", "order_tracking", "--episodes", "6")
    [board] = json.loads(cli(*ranking, "--json", **variables).stdout)["items"]
    entries = {each["agent"]: (bool(each["rank"]), bool(each["external"])) for each in board["entrants"]}
    assert entries == {"my_agent.py:run": (True, True), "baseline": (True, False)}
    assert "my_agent.py:run (external" in cli(*ranking, **variables).stdout
