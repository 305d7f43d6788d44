"""A project whose model requests hang takes nothing from another, and loses none of its own trials."""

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


@pytest.mark.parametrize(("evaluations", "episodes"), [(1, 12), pytest.param(12, 1, marks=pytest.mark.slow)])
def test_hung_requests_do_not_hold_up_another_project(api, busy, model, hanging, evaluations, episodes):
    agent, at_once = "with-json", 8
    api.finished(api.submit(agent, **TRACKING, episodes=1))  # so that the worker knows how long an answer usually takes
    model.requests.clear()
    ids = [busy.submit(agent, **TRACKING, episodes=episodes, system_prompt="Hang.") for _ in range(evaluations)]
    wait_for(lambda: len(model.requests) >= at_once, "the first project to take every slot")

    assert api.finished(api.submit(agent, **TRACKING, episodes=10), timeout=60)["counts"]["completed"] == 10
    assert len(model.requests) == at_once + 2 * 10
    hanging.set()
    assert sum(busy.finished(each)["counts"]["completed"] for each in ids) == 12
    assert len(model.requests) == 2 * 12 + 2 * 10


@pytest.mark.slow
def test_a_hung_request_over_its_projects_share_of_a_stated_limit_is_dropped_and_sent_again(api, busy, model, hanging):
    api.finished(api.submit("three-at-once", **TRACKING, episodes=1))
    model.requests.clear()
    stuck = busy.submit("three-at-once", **TRACKING, episodes=12, system_prompt="Hang.")
    wait_for(lambda: len(model.requests) == 3, "the first project to take every slot")

    assert api.finished(api.submit("three-at-once", **TRACKING, episodes=10), timeout=60)["counts"]["completed"] == 10
    hanging.set()
    assert busy.finished(stuck)["counts"]["completed"] == 12
    assert len(model.requests) == 2 * 12 + 2 * 10 + 1


def test_hung_requests_do_not_hold_up_another_evaluation_of_the_same_project(api, model, hanging):
    stuck = api.submit("with-json", **TRACKING, episodes=8, system_prompt="Hang.")
    wait_for(lambda: len(model.requests) == 8, "the first evaluation to take every slot")
    assert api.finished(api.submit("with-json", **TRACKING, episodes=2), timeout=60)["counts"]["completed"] == 2
    assert ok(api.get(f"/v1/evaluations/{stuck}"))["counts"]["completed"] == 0
    hanging.set()
    assert (api.finished(stuck)["counts"]["completed"], len(model.requests)) == (8, 2 * 10)
