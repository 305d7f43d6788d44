import socket
import threading
import time
from collections import Counter
from urllib.parse import urlsplit

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from opsgym import Client
from opsgym.settings import Settings
from opsgym_gateway.http import load_shedding
from tests.support.api import TRACK, Api, ok, problem
from tests.support.processes import wait_for
from tests.support.sockets import Socket


def test_a_request_past_the_limit_has_no_effect_and_succeeds_once_a_slot_is_free(serve):
    url = serve(OPSGYM_MAX_REQUESTS=1).url
    api = Api(url)
    episode = api.start()
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as slow:
        slow.sendall(b"POST /v1/episodes HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        wait_for(lambda: api.post("/nowhere").status_code == 429, "the slow request to take the only slot")

        refusal = api.step(episode, TRACK, 1)
        assert "max_requests" in problem(refusal, 429, "overloaded")["detail"]
        assert refusal.headers["Retry-After"] == "1"
        assert api.episode(episode)["step_count"] == 0

    wait_for(lambda: api.post("/nowhere").status_code != 429, "its slot to be free")
    assert ok(api.step(episode, TRACK, 1))["reward"] == 0.5


def test_a_socket_past_the_limit_is_rejected_while_the_open_one_continues(serve):
    url = serve(OPSGYM_MAX_SOCKETS=1).url
    with Socket(url) as first:
        first.reset()
        with Socket(url) as second:
            assert second.refused("reset") == ("CAPACITY_REACHED", "overloaded")
            with pytest.raises(ConnectionClosed, match="1013"):
                second.line.recv(60)
        assert first.step(TRACK)["reward"] == 0.5

    def is_let_in():
        with Socket(url) as third:
            return third.raw('{"type": "reset"}')["type"] == "observation"

    wait_for(is_let_in, "its slot to be free")


def test_retry_after_rises_with_the_number_of_rejections_and_then_falls_back(monkeypatch):
    now = 100.0
    monkeypatch.setattr(load_shedding, "monotonic", lambda: now)
    middleware = load_shedding.LoadShedMiddleware(None, Settings())
    waits = Counter(int(middleware._rejection().headers["Retry-After"]) for _ in range(10_000))
    assert [waits[seconds] for seconds in range(1, 16)] == pytest.approx([500] * 14 + [3000], abs=2)
    now += 15
    assert middleware._rejection().headers["Retry-After"] == "1"


@pytest.mark.parametrize(("asked", "least"), [("7", 7), ("900", 15), ("soon", 0)])
def test_the_client_pauses_as_an_overloaded_server_asks(monkeypatch, asked, least):
    refusal = httpx.Response(429, json={"code": "overloaded", "detail": ""}, headers={"Retry-After": asked})
    replies, pauses = [refusal, httpx.Response(200, json={"items": [], "next_cursor": None})], []
    sleep, this_thread = time.sleep, threading.current_thread()
    monkeypatch.setattr(
        time, "sleep", lambda s: (pauses.append if threading.current_thread() is this_thread else sleep)(s)
    )
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda self, request: replies.pop(0))
    with Client("http://127.0.0.1:1") as client:
        assert client.episodes().items == []
    assert pauses == [pytest.approx(least, abs=0.05)]
