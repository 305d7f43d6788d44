"""However a local process stops, no reply that it received is bought again, and the costs agree."""

import json
import resource
import signal
import threading
from collections import Counter

import pytest

from tests.support.api import Api, act, ok
from tests.support.model import as_call, completion
from tests.support.processes import OPSGYM, Process, wait_for

pytestmark = pytest.mark.slow

TRIALS, TURNS = 4, 8


class HeldModel:
    """Plays order_tracking to its step limit, and holds back each trial's fourth answer until released."""

    def __init__(self):
        self.asked, self.release = Counter(), threading.Event()

    def __call__(self, request):
        turn = len(request["messages"]) // 2
        self.asked[turn] += 1
        if turn == 4:
            self.release.wait(120)
        return completion(calls=[as_call(act("get_tracking", order_id=f"ORD-{turn}"))])

    def wait_until_held(self):
        wait_for(lambda: self.asked[4] == TRIALS, "each trial's fourth request")


@pytest.fixture
def script(model):
    model.script = script = HeldModel()
    yield script
    script.release.set()


def assert_costs_agree(evaluation, episodes, turns):
    assert (evaluation["status"], evaluation["counts"]["errored"]) == ("completed", 0)
    usage = evaluation["summary"]["overall"]["usage"]
    assert evaluation["spent"]["tokens"] == usage["prompt_tokens"] + usage["completion_tokens"] == turns * 110
    stored = sum(each["usage"]["cost"] for each in episodes)
    assert evaluation["spent"]["cost"] == usage["cost"] == pytest.approx(stored)
    assert stored == pytest.approx(turns * 0.0003)


def submit(server):
    return Api(server.url).submit("priced", tasks=["order_tracking"], episodes=TRIALS, config={"max_steps": TURNS})


def test_sigterm_stores_the_turns_in_flight(serve, model, script):
    server = serve(OPSGYM_MODELS=model.setting())
    evaluation = submit(server)
    script.wait_until_held()
    server.child.terminate()
    wait_for(lambda: "requests in flight" in server.log.read_text(), "the server to wait")
    script.release.set()
    assert (server.child.wait(30), script.asked.total()) == (0, TRIALS * 4)

    api = Api(server.ensure_running().url)
    assert_costs_agree(api.finished(evaluation), api.episodes(evaluation=evaluation), TRIALS * TURNS)
    assert set(script.asked.values()) == {TRIALS}


def test_after_kill_9_a_server_asks_again_only_for_what_was_in_flight(serve, model, script):
    server = serve(OPSGYM_MODELS=model.setting(), OPSGYM_LEASE_SECONDS=3600)
    evaluation = submit(server)
    script.wait_until_held()
    server.kill()
    script.release.set()

    api = Api(server.ensure_running().url)
    assert_costs_agree(api.finished(evaluation), api.episodes(evaluation=evaluation), TRIALS * TURNS)
    assert script.asked == dict.fromkeys(range(1, TURNS + 1), TRIALS) | {4: 2 * TRIALS}


def test_after_kill_9_a_resume_goes_on_without_waiting_for_the_leases(cli, tmp_path, model, script):
    flags = f"--episodes {TRIALS} --model tiny --base-url {model.url} --input-price 2 --output-price 10"
    command = [OPSGYM, "eval", "logistics", "--task", "order_tracking", *flags.split(), "--max-concurrency", "4"]
    variables = {"OPSGYM_DATA_DIR": tmp_path, "OPSGYM_LEASE_SECONDS": 3600}
    process = Process(command, tmp_path / "eval.log", env=variables).start()
    script.wait_until_held()
    process.kill()
    script.release.set()

    [killed] = json.loads(cli("evaluations", "list", "--json").stdout)["items"]
    cli("evaluations", "resume", killed["id"], "--output", "result.json")
    assert_costs_agree(**json.loads((tmp_path / "result.json").read_text()), turns=TRIALS * TURNS)
    assert script.asked == dict.fromkeys(range(1, TURNS + 1), TRIALS) | {4: 2 * TRIALS}


def test_a_resume_of_a_process_that_is_alive_lets_it_store_its_turns(cli, serve, tmp_path, model, script):
    server = serve(OPSGYM_MODELS=model.setting())
    evaluation, api = submit(server), Api(server.url)
    script.wait_until_held()
    command = [OPSGYM, "evaluations", "resume", evaluation]
    process = Process(command, tmp_path / "resume.log", env={"OPSGYM_DATA_DIR": tmp_path}).start()
    wait_for(lambda: "to play" in process.log.read_text(), "the resume")
    script.release.set()
    assert process.child.wait(60) == 0
    assert_costs_agree(api.finished(evaluation), api.episodes(evaluation=evaluation), TRIALS * TURNS)
    assert set(script.asked.values()) == {TRIALS}


@pytest.mark.parametrize("stop", ["cap", "kill"])
def test_the_seats_that_have_answered_in_an_unfinished_round_are_not_asked_again(serve, model, stop):
    release = threading.Event()

    def idle(request):
        if stop == "kill" and len(model.requests) == 3:
            release.wait(120)
        return completion("{}")

    model.script, server = idle, serve(OPSGYM_MODELS=model.setting())
    api, cap = Api(server.url), {"token_cap": 220} if stop == "cap" else {}
    size = {"env": "supply", "tasks": ["v2_train_easy"], "episodes": 1, "config": {"max_steps": 2}}
    evaluation = api.submit("priced", **size, **cap)
    wait_for(lambda: ok(api.get(f"/v1/evaluations/{evaluation}"))["spent"]["tokens"] == 220, "two seats to answer")
    if stop == "cap":
        assert api.finished(evaluation)["status"] == "cancelled"
        ok(api.post(f"/v1/evaluations/{evaluation}/resume", json={"token_cap": None}))
    else:
        wait_for(lambda: len(model.requests) == 3, "the third seat's request")
        server.stop(signal.SIGKILL)
        release.set()
        server.ensure_running()

    result, episodes = api.finished(evaluation), api.episodes(evaluation=evaluation)
    turns = sum(len(step["turn"]["views"]) for step in api.episode(episodes[0]["id"])["steps"])
    assert turns > 4 and len(model.requests) == turns + (stop == "kill")
    assert_costs_agree(result, episodes, turns)


def test_a_full_disk_stops_the_requests_until_there_is_room(serve, model, script):
    server = serve(OPSGYM_MODELS=model.setting())
    evaluation, api = submit(server), Api(server.url)
    script.wait_until_held()
    # The log is a file too, so it says nothing meanwhile.
    room = resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    script.release.set()
    wait_for(lambda: api.get("/ready").status_code == 503, "the server to notice")
    refusals = iter(range(20))
    wait_for(lambda: api.get("/ready").status_code == 503 and next(refusals) == 19, "the trials to try again")
    assert script.asked.total() == TRIALS * 4

    resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, room)
    assert_costs_agree(api.finished(evaluation), api.episodes(evaluation=evaluation), TRIALS * TURNS)
    assert set(script.asked.values()) == {TRIALS}
