"""A real local server, with no stated limit, against endpoints of different sizes."""

import threading
import time

import pytest

from tests.support.api import Api
from tests.support.local import LocalServer
from tests.support.model import KEY, competent

TRACKING = {"tasks": ["order_tracking"]}


class Limited:
    """Answers after `seconds`, and refuses requests past `capacity` at once."""

    def __init__(self, capacity, seconds):
        self.capacity, self.seconds, self.lock = capacity, seconds, threading.Lock()
        self.open = self.most_open = self.refused = 0

    def __call__(self, request):
        with self.lock:
            if self.open >= self.capacity:
                self.refused += 1
                return 429, {"error": "Too many requests"}, {"Retry-After-Ms": "20"}
            self.open += 1
            self.most_open = max(self.most_open, self.open)
        time.sleep(self.seconds)
        with self.lock:
            self.open -= 1
        return competent(request)


@pytest.fixture(scope="module")
def api(tmp_path_factory, model_server):
    """Each test uses a model of its own, so that none starts with a limit that another has found."""
    server = LocalServer(tmp_path_factory.mktemp("adapting"), OPSGYM_MODELS=model_server.setting(), SCRIPTED_KEY=KEY)
    yield Api(server.start().wait_ready().url)
    server.stop()


def test_more_trials_are_played_at_once_while_the_endpoint_keeps_up(api, model):
    model.script = endpoint = Limited(1000, 0.3)
    assert api.finished(api.submit("patient", **TRACKING, episodes=40))["counts"]["completed"] == 40
    assert endpoint.most_open > 8


def test_no_trial_errors_on_an_endpoint_that_allows_four_though_it_has_few_retries(api, model):
    model.script = endpoint = Limited(4, 0.1)
    assert api.finished(api.submit("with-json", **TRACKING, episodes=24))["counts"]["completed"] == 24
    assert endpoint.refused


def test_a_cap_is_overshot_by_one_request_at_most_however_many_are_in_flight(api, model):
    model.script = Limited(1000, 0.1)
    evaluation = api.finished(api.submit("priced", **TRACKING, episodes=200, token_cap=30 * 110))
    assert (evaluation["error_code"], len(model.requests)) == ("token_cap_reached", 30)


def test_an_unfamiliar_refusal_of_the_first_request_errors_only_its_own_trial(api, model):
    def refuse_the_first_trial(request):
        if request["messages"] != model.requests[0]["messages"]:
            return competent(request)
        time.sleep(0.3)  # the other trials start meanwhile
        return 400, {"error": {"message": "Code 1301"}}

    model.script = refuse_the_first_trial
    counts = api.finished(api.submit("with-tools", **TRACKING, episodes=4))["counts"]
    assert (counts["completed"], counts["errored"]) == (3, 1)
