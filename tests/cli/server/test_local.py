import json
import os
import signal
from pathlib import Path

import pytest

from tests.support.api import TELL, TRACK, Api, ok
from tests.support.model import Stall
from tests.support.processes import wait_for

SIGNAL_WHILE_IMPORTING_THE_WORKER = """
import signal, sys

class Signal:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

sys.addaudithook(lambda event, arguments: event == "import" and arguments[0] == "celery" and Signal())
"""


@pytest.fixture
def stall(model):
    model.script = stall = Stall()
    yield stall
    stall.release.set()


def test_serve_and_eval_share_a_history_and_keep_to_their_own_evaluations(serve, cli, model):
    api = Api(serve().url)
    flags = ("--task", "order_tracking", "--episodes", "12", "--model", "tiny", "--base-url", model.url, "--json")
    evaluation = json.loads(cli("eval", "logistics", *flags).stdout)
    assert api.finished(evaluation["id"]) == evaluation
    assert len(api.episodes(agent="tiny", success=True)) == 12


@pytest.mark.parametrize("stop_with", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_what_was_answered_survives_any_stop(serve, cli, stop_with):
    server = serve()
    api = Api(server.url)
    unfinished, finished = api.start(), api.start()
    ok(api.step(unfinished, TRACK))
    ok(api.post(f"/v1/episodes/{finished}/end"))
    assert server.stop(stop_with) == (-stop_with if stop_with == signal.SIGKILL else 0)

    listed = json.loads(cli("episodes", "list", "--json", OPSGYM_IDLE_SECONDS=0.01).stdout)["items"]
    assert [(each["id"], each["ending"]) for each in listed] == [(finished, "ended_by_caller")]
    assert ok(Api(serve().url).step(unfinished, TELL, 2))["grade"]["score"] == 0.95


@pytest.mark.parametrize("stop_with", [signal.SIGTERM, signal.SIGKILL])
def test_a_restarted_server_finishes_its_evaluations(serve, model, stall, stop_with):
    server = serve(OPSGYM_MODELS=model.setting(), OPSGYM_LEASE_SECONDS=3600)
    evaluation = Api(server.url).submit("with-json", tasks=["order_tracking"], episodes=5)
    assert stall.reached.wait(60)
    if stop_with == signal.SIGTERM:  # a second signal drops the stalled request, instead of waiting for it
        server.child.send_signal(stop_with)
        wait_for(lambda: "requests in flight" in server.log.read_text(), "the first signal")
    server.stop(stop_with)

    overall = Api(server.ensure_running().url).finished(evaluation)["summary"]["overall"]
    assert (overall["episodes"], overall["mean_score"]) == (5, 1)


def test_a_stop_signal_that_goes_to_another_thread_is_not_lost(serve):
    server = serve()
    wait_for(lambda: "Ctrl-C stops it" in server.log.read_text(), "the end of start-up")
    threads = {int(each.name) for each in Path(f"/proc/{server.child.pid}/task").iterdir()} - {server.child.pid}
    os.kill(min(threads), signal.SIGTERM)  # Linux gives it to the thread that has this id
    assert server.child.wait(30) == 0


def test_a_stop_signal_during_start_up_is_not_lost(cli, tmp_path):
    """Python discards an exception raised in `__del__`, as it does in the callbacks that an import runs."""
    (tmp_path / "sitecustomize.py").write_text(SIGNAL_WHILE_IMPORTING_THE_WORKER)
    cli("serve", "--port", "0", PYTHONPATH=tmp_path)


def test_a_local_history_cannot_take_a_deployments_episodes(cli, deployed):
    wait_for(lambda: deployed.redis().exists("opsgym:history"), "the worker to start")
    own = {name: deployed.variables("worker")[name] for name in ("OPSGYM_REDIS_URL", "OPSGYM_DATABASE_URL")}
    assert "another database" in cli("episodes", "list", status=1, OPSGYM_REDIS_URL=own["OPSGYM_REDIS_URL"]).stderr
    cli("episodes", "list", **own)
