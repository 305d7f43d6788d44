"""A project whose model requests hang takes nothing from another, and loses none of its own turns."""

import threading

import pytest

from tests.support.api import Api, ok
from tests.support.model import competent
from tests.support.processes import wait_for

TRACKING = {"tasks": ["order_tracking"]}


@pytest.fixture
def hanging(model):
    """Requests with the system prompt "Hang." are answered only once this is set."""
    release = threading.Event()

    def script(request):
        if request["messages"][0]["content"].startswith("Hang."):
            release.wait(120)
        return competent(request)

    model.script = script
    yield release
    release.set()


@pytest.fixture(autouse=True)
def eight_at_once(stack, another):
    stack["worker"].stop()
    another("worker", OPSGYM_WORKER_CONCURRENCY=8)


@pytest.fixture
def busy(stack):
    with Api(stack.url_with(stack.new_key("--project", "busy")["key"])) as client:
        yield client


@pytest.mark.parametrize(
    ("agent", "evaluations", "episodes", "at_once"),
    [
        pytest.param("with-json", 1, 12, 8, id="one evaluation"),
        pytest.param("with-json", 12, 1, 8, id="many evaluations", marks=pytest.mark.slow),
        pytest.param("three-at-once", 1, 12, 3, id="an endpoint's every slot", marks=pytest.mark.slow),
    ],
)
def test_hung_requests_do_not_hold_up_another_project(api, busy, model, hanging, agent, evaluations, episodes, at_once):
    api.finished(api.submit(agent, **TRACKING, episodes=1))  # so that the worker knows how long an answer usually takes
    model.requests.clear()
    ids = [busy.submit(agent, **TRACKING, episodes=episodes, system_prompt="Hang.") for _ in range(evaluations)]
    wait_for(lambda: len(model.requests) >= at_once, "the first project to take every slot")

    assert api.finished(api.submit(agent, **TRACKING, episodes=10), timeout=60)["counts"]["completed"] == 10
    assert len(model.requests) == at_once + 2 * 10
    hanging.set()
    assert sum(busy.finished(each)["counts"]["completed"] for each in ids) == 12
    assert len(model.requests) == 2 * 12 + 2 * 10


def test_hung_requests_do_not_hold_up_another_evaluation_of_the_same_project(api, model, hanging):
    stuck = api.submit("with-json", **TRACKING, episodes=8, system_prompt="Hang.")
    wait_for(lambda: len(model.requests) == 8, "the first evaluation to take every slot")
    assert api.finished(api.submit("with-json", **TRACKING, episodes=2), timeout=60)["counts"]["completed"] == 2
    assert ok(api.get(f"/v1/evaluations/{stuck}"))["counts"]["completed"] == 0
    hanging.set()
    assert (api.finished(stuck)["counts"]["completed"], len(model.requests)) == (8, 2 * 10)
