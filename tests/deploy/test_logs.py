import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import TRACK, Api, ok
from tests.support.processes import wait_for
from tests.support.sockets import Socket


def lines(process):
    """Every line must be JSON."""
    return [json.loads(line) for line in process.log.read_text().split("\n")[:-1]]


def messages(process, request_id):
    return [line["message"] for line in lines(process) if line.get("request_id") == request_id]


@pytest.fixture
def verbose(another):
    service = another("tracking", OPSGYM_LOG_LEVEL="info")
    url = re.sub("//.*@", "//", service.url)
    return another("gateway", OPSGYM_LOG_LEVEL="info", OPSGYM_TRACKING_URL=url), service


def test_one_id_follows_each_request_to_its_service_though_they_share_a_batch(verbose):
    gateway, service = verbose
    with Api(gateway.url) as api, ThreadPoolExecutor(12) as threads:
        episodes = [api.start() for _ in range(12)]

        def step(episode):
            path, headers = f"/v1/episodes/{episode}/steps", {"X-Request-Id": f"for-{episode}"}
            return api.post(path, json={"action": TRACK}, headers=headers).headers["X-Request-Id"]

        assert list(threads.map(step, episodes)) == [f"for-{episode}" for episode in episodes]
    with Socket(gateway.url, additional_headers={"X-Request-Id": "a-socket"}) as socket:
        socket.reset()
        socket.step(TRACK)
    for episode in episodes:
        assert messages(gateway, f"for-{episode}") == [f"POST /v1/episodes/{episode}/steps 200"]
    for request_id in ("a-socket", *(f"for-{episode}" for episode in episodes)):
        [message] = messages(service, request_id)
        assert "get_tracking" in message
    assert [{line["role"] for line in lines(each)} for each in verbose] == [{"gateway"}, {"tracking"}]


def test_a_trials_requests_carry_the_id_of_its_episode(serve):
    server = serve(OPSGYM_LOG_LEVEL="info", OPSGYM_LOG_FORMAT="json")
    with Api(server.url) as api:
        api.finished(evaluation := api.submit("baseline", tasks=["order_tracking"], episodes=1))
        [episode] = [each["id"] for each in api.episodes(evaluation=evaluation)]
    assert f"POST /v1/episodes/{episode}/steps 200" in messages(server, episode)


def test_by_default_only_a_failed_request_is_logged(stack, another):
    gateway = another("gateway", OPSGYM_SERVICE_TOKEN="wrong")
    with Api(gateway.url) as api:
        request_id = api.step(api.start(), TRACK).headers["X-Request-Id"]
    wait_for(lambda: messages(gateway, request_id), "the line")
    started, failed = lines(gateway)
    assert "request_id" not in started and (failed["level"], failed["status"]) == ("warning", 503)
    assert "OPSGYM_SERVICE_TOKEN" in failed["message"]


def test_a_callers_text_cannot_forge_a_line_or_an_id(serve):
    server = serve(OPSGYM_LOG_LEVEL="info")
    with Api(server.url) as api:
        for given in ("two words", "x" * 129, ""):
            request_id = api.get("/a%0Aforged%1B", headers={"X-Request-Id": given}).headers["X-Request-Id"]
            assert re.fullmatch("[0-9a-f]{16}", request_id)
        ok(api.get("/health"))
    assert rf"[{request_id}]: GET /a\nforged\x1b 404" in server.log.read_text()
