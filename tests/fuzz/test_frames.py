"""Sequences of corrupted frames and messages, over the socket and MCP."""

import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed

from tests.fuzz.inputs import corrupted, examples
from tests.fuzz.target import DOCUMENTED
from tests.support.api import TELL, TRACK
from tests.support.sockets import Host, Socket

pytestmark = pytest.mark.slow

RESET = {"task": "order_tracking", "seed": 1, "episode_id": "mine", "config": {"max_steps": 3}, "tags": ["a"]}
CALL = {"type": "call_tool", "tool_name": "get_tracking", "arguments": TRACK["parameters"]}
FRAMES = [
    *({"type": "step", "data": data} for data in (TRACK, TELL, CALL, {"type": "list_tools"})),
    *({"type": "reset", "data": data} for data in (RESET, {"index": 5}, {"resume": "0" * 32})),
    {"type": "step", "data": TRACK, "step": 1},
    {"type": "state"},
]
MESSAGES = [
    {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    for method, params in (
        ("initialize", {"protocolVersion": "2025-06-18"}),
        ("tools/list", {"session_id": "0"}),
        ("tools/call", {"name": "get_tracking", "arguments": TRACK["parameters"]}),
        ("tools/call", {"name": "update_crm", "arguments": TELL["parameters"]}),
        ("tools/call", {"name": "start_episode", "arguments": {"task": "order_tracking", "seed": 1, "split": "test"}}),
        ("tools/call", {"name": "end_episode", "arguments": {}}),
    )
]


def on_the_wire(values):
    """The corrupted values as text or bytes, sometimes truncated."""
    texts = corrupted(*values).map(json.dumps)
    return st.one_of(texts, texts.map(str.encode), texts.map(lambda text: text[:-2]) | st.binary(max_size=9))


def test_any_frame_gets_one_reply_and_an_error_changes_nothing(target):
    @examples(15)
    @given(st.lists(on_the_wire(FRAMES), min_size=4, max_size=8))
    def check(frames):
        with Socket(target.url) as socket:
            target.started.add(socket.reset()["metadata"]["id"])
            before = socket.state()
            for frame in frames:
                reply, after = socket.raw(frame), socket.state()
                target.started.add(after["id"])
                if reply["type"] == "error":
                    assert reply["data"]["reason"] not in {code for status, code in DOCUMENTED if status >= 500}, reply
                    assert after == before
                before = after

    with target.checked_afterwards():
        check()


def test_a_text_frame_that_is_not_utf8_closes_only_its_socket(target):
    with target.checked_afterwards(), Socket(target.url) as socket, pytest.raises(ConnectionClosed, match="1007"):
        socket.line.send(b"\xff", text=True)
        socket.line.recv(60)


def test_any_mcp_message_gets_a_json_rpc_reply_and_an_error_changes_nothing(target):
    @examples(15)
    @given(st.lists(on_the_wire(MESSAGES), min_size=4, max_size=8))
    def check(messages):
        with closing(Host(target.url)) as host:
            target.started.add(episode := host.call("start_episode")["structuredContent"]["id"])
            for message in messages:
                before, response = target.api.episode(episode), host.post("/envs/logistics/mcp", content=message)
                assert response.status_code == 200, response.text
                result, error = map(response.json().get, ("result", "error"))
                assert (result is None) != (error is None) and (error or {}).get("code") != -32603, response.text
                if error or result.get("isError"):
                    assert target.api.episode(episode) == before
                else:
                    target.started.add(episode := result.get("structuredContent", {}).get("id", episode))

    with target.checked_afterwards():
        check()


def test_any_request_to_reset_and_step_is_played_or_changes_nothing(target):
    @examples(40)
    @given(corrupted(RESET), corrupted(TRACK, {"action": TRACK, "step": 1, "episode_id": "mine", "timeout_s": 1}))
    def check(reset, step):
        response = target.post("/envs/logistics/reset", reset)
        target.started.add(episode := response.json()["id"] if response.is_success else target.start())
        response = target.post("/envs/logistics/step", step, params={"id": episode})
        assert target.api.episode(episode)["step_count"] == response.is_success

    with target.checked_afterwards():
        check()
