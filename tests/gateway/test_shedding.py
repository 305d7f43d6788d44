import socket
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.api import TRACK, Api, ok, problem
from tests.support.processes import wait_for
from tests.support.sockets import Socket


def test_a_request_past_the_limit_is_refused_unplayed_while_reads_go_on_and_is_taken_once_there_is_room(serve):
    url = serve(OPSGYM_MAX_REQUESTS=1).url
    api = Api(url)
    episode = api.start()
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as slow:
        slow.sendall(b"POST /v1/episodes HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        wait_for(lambda: api.post("/nowhere").status_code == 429, "the slow request to take the only place")

        refusal = api.step(episode, TRACK, 1)
        assert "max_requests" in problem(refusal, 429, "overloaded")["detail"]
        assert refusal.headers["Retry-After"] == "1"
        assert api.episode(episode)["step_count"] == 0

    wait_for(lambda: api.post("/nowhere").status_code != 429, "its place to be free")
    assert ok(api.step(episode, TRACK, 1))["reward"] == 0.5


def test_a_socket_past_the_limit_is_told_so_and_the_open_one_plays_on(serve):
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

    wait_for(is_let_in, "its place to be free")
