"""Many trials against an endpoint that misbehaves, and limits that several workers share."""

import json
import os
import threading
import time
from collections import Counter
from random import Random

import pytest

from tests.support.api import as_while_live, ok
from tests.support.model import competent, completion
from tests.support.processes import wait_for

TRIALS = int(os.environ.get("TEST_TRIALS", 100))
FAULTS = [
    (500, {"error": "oops"}),
    (502, "<html>Bad gateway</html>"),
    (429, {"error": "slow down"}, {"Retry-After-Ms": "5"}),
    (200, {"choices": []}),
    (200, {"error": {"message": "upstream"}}),
    (None, None),
]


def fallible(request):
    """The same conversation always gets the same answer, and one in five holds no action."""
    return completion("Let me think.") if Random(json.dumps(request["messages"])).random() < 0.2 else competent(request)


def without_timing(summary):
    for scores in (summary["overall"], *summary["tasks"].values()):
        del scores["latency"], scores["usage"]["seconds"]
        scores["causes"] = [(each["code"], each["episodes"], each["lost"]) for each in scores["causes"]]
    return summary


@pytest.mark.slow
def test_faults_of_the_endpoint_the_worker_and_the_broker_change_no_result(api, stack, model, another):
    size = {"tasks": ["order_tracking"], "episodes": TRIALS}
    stack["worker"].stop()
    worker = another("worker", OPSGYM_WORKER_CONCURRENCY=48, OPSGYM_LEASE_SECONDS=10)
    model.script = fallible
    undisturbed = api.finished(api.submit("patient", **size), timeout=600)

    rng, answered = Random(0), Counter()

    def faulty(request):
        if rng.random() < 1 / 3:
            return rng.choice(FAULTS)
        answered[json.dumps(request["messages"])] += 1
        return fallible(request)

    model.script = faulty
    evaluation = api.submit("patient", **size)
    wait_for(lambda: answered.total() > TRIALS, "the middle", timeout=600)
    worker.kill()
    stack.redis("OPSGYM_BROKER_URL").flushdb()
    held = stack.sql("SELECT episode_id FROM trials WHERE evaluation = %s AND status = 'running'", evaluation)
    committed = {each: api.get(f"/v1/episodes/{each}").json().get("steps", []) for (each,) in held}
    at_the_kill = answered.copy()
    worker.ensure_running()
    result = api.finished(evaluation, timeout=600)

    assert (result["status"], result["counts"]["completed"], len(api.episodes(evaluation=evaluation, limit=1000))) == (
        "completed",
        TRIALS,
        TRIALS,
    )
    assert without_timing(result["summary"]) == without_timing(undisturbed["summary"])
    assert 0.9 < result["summary"]["overall"]["mean_score"] < 1
    # Only a turn that was in flight at the kill can have been asked for twice.
    assert answered.total() - result["summary"]["overall"]["usage"]["requests"] <= len(held)
    assert any(committed.values())
    for episode, steps in committed.items():
        assert as_while_live(api.episode(episode)["steps"][: len(steps)]) == as_while_live(steps)
        if steps:
            opening = json.dumps(steps[0]["turn"]["prompt"])
            assert answered[opening] == at_the_kill[opening] > 0


def test_an_endpoints_concurrency_holds_across_workers(api, model, another):
    another("worker")
    lock, counts = threading.Lock(), Counter()

    def counting(request):
        with lock:
            counts["now"] += 1
            counts["most"] = max(counts["most"], counts["now"])
        time.sleep(0.1)
        with lock:
            counts["now"] -= 1
        return competent(request)

    model.script = counting
    evaluation = api.submit("three-at-once", tasks=["order_tracking"], episodes=24)
    wait_for(lambda: ok(api.get(f"/v1/evaluations/{evaluation}"))["counts"]["running"] > 4, "both workers")
    assert (api.finished(evaluation)["counts"]["completed"], counts["most"]) == (24, 3)
