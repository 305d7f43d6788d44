import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.api import TELL, TRACK
from tests.support.processes import PLAIN, wait_for
from tests.support.sockets import Socket


def begin_stopping(gateway):
    def refuses():
        try:
            httpx.get(f"{gateway.url}/health", **PLAIN)
        except httpx.TransportError as error:
            return isinstance(error, httpx.ConnectError)

    gateway.child.terminate()
    wait_for(refuses, "the gateway to refuse connections")


def closing_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.line.recv(30)
    return closed.value.rcvd.code


def test_a_stopping_gateway_finishes_the_episodes_on_its_sockets(another):
    gateway = another("gateway", OPSGYM_DRAIN_SECONDS=60)
    with Socket(gateway.url) as once, Socket(gateway.url) as reused, Socket(gateway.url) as idle:
        for socket in (reused, once):
            socket.reset()
            socket.step(TRACK)
        assert reused.step(TELL)["done"] and not reused.reset(seed=0)["done"]
        begin_stopping(gateway)

        reused.step(TRACK)
        assert reused.step(TELL)["done"] and closing_code(reused) == 1012
        assert once.step(TELL)["done"] and once.state()["step_count"] == 2
        assert closing_code(idle) == 1012
    gateway.child.wait(30)
    assert "error" not in gateway.log.read_text()


def test_an_episode_that_outlasts_the_drain_is_resumed_elsewhere(stack, another):
    gateway = another("gateway", OPSGYM_DRAIN_SECONDS=0.5)
    with Socket(gateway.url) as socket:
        episode = socket.reset()["metadata"]["id"]
        socket.step(TRACK)
        gateway.child.terminate()
        assert closing_code(socket) == 1012
    with Socket(stack.url) as socket:
        assert socket.reset(resume=episode)["metadata"]["step"] == 1
        assert socket.step(TELL)["metadata"]["grade"]["success"]
