"""On SIGTERM, each role finishes the work that it has begun."""

import json
import signal
import socket
import threading
from contextlib import contextmanager
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed

from tests.faults.faults import CLEAN_EXITS
from tests.support.api import TRACK, Api, ok
from tests.support.model import competent
from tests.support.processes import wait_for
from tests.support.sockets import Socket

pytestmark = pytest.mark.slow


@contextmanager
def begun_request(url, credential, body, read=json.loads):
    """Sends a request's headers, and yields a function that sends the body and returns the reply."""
    parts, body = urlsplit(url), json.dumps(body).encode()
    head = [f"POST {parts.path} HTTP/1.1", f"Host: {parts.netloc}", f"Authorization: Bearer {credential}"]
    head += [f"Content-Length: {len(body)}", "Expect: 100-continue"]

    def finish():
        line.sendall(body)
        response = HTTPResponse(line)
        response.begin()
        assert response.status == 200
        return read(response.read())

    with socket.create_connection((parts.hostname, parts.port), timeout=30) as line:
        line.sendall("\r\n".join([*head, "", ""]).encode())
        assert line.recv(100).startswith(b"HTTP/1.1 100")
        yield finish


def terminate(process, url):
    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", urlsplit(url).port))

    process.child.send_signal(signal.SIGTERM)
    wait_for(is_closed, "it to take no more connections")


def test_a_gateway_finishes_its_requests_and_sends_its_sockets_elsewhere(stack):
    with Api(stack.url) as api, Socket(stack.url) as player:
        episode, on_socket = api.start(), player.reset(task="order_tracking")["metadata"]["id"]
        player.step(TRACK)
        with begun_request(f"{stack.bare_url}/v1/episodes/{episode}/steps", stack.key, {"action": TRACK}) as finish:
            terminate(stack["gateway"], stack.bare_url)
            assert finish()["reward"] == 0.5
        with pytest.raises(ConnectionClosed, match="1012"):
            player.line.recv(30)
    assert stack["gateway"].child.wait(30) in CLEAN_EXITS

    stack["gateway"].ensure_running()
    with Socket(stack.url) as player:
        assert [player.reset(resume=each)["metadata"]["step"] for each in (episode, on_socket)] == [1, 1]


def test_a_service_finishes_its_calls(stack):
    url, token = (stack.variables("gateway")[f"OPSGYM_{name}"] for name in ("CRM_URL", "SERVICE_TOKEN"))
    with begun_request(f"{url}/calls", token, [], bytes) as finish:
        terminate(stack["crm"], url)
        assert finish().startswith(b"error ")  # the answer to a line that is no call
    assert stack["crm"].child.wait(30) in CLEAN_EXITS


def test_a_worker_commits_the_turn_that_it_waits_for_and_hands_its_trials_back(stack, model):
    reached, release = threading.Event(), threading.Event()

    def slow(request):
        reached.set()
        release.wait(120)
        return competent(request)

    def trials(evaluation):
        return stack.sql("SELECT status, failures, episode_id FROM trials WHERE evaluation = %s", evaluation)

    model.script = slow
    with Api(stack.url) as api:
        evaluation = api.submit("with-tools", tasks=["order_tracking"], episodes=1)
        assert reached.wait(60)
        busy = api.submit("baseline", episodes=10_000)
        try:
            wait_for(lambda: trials(busy), "other trials to start")
            stack["worker"].child.send_signal(signal.SIGTERM)
            wait_for(lambda: all(status != "running" for status, *_ in trials(busy)), "those to be handed back")
        finally:
            release.set()
            ok(api.post(f"/v1/evaluations/{busy}/cancel"))
        assert stack["worker"].child.wait(30) == 0
        [(status, failures, episode)] = trials(evaluation)
        assert (status, failures, api.episode(episode)["step_count"]) == ("queued", 0, 1)

        stack["worker"].ensure_running()
        assert api.finished(evaluation)["summary"]["overall"]["mean_score"] == 1
    assert len(model.requests) == 2
