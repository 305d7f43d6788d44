import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.gateway.marks import local_only
from tests.support.api import TELL, TRACK, Api, ok
from tests.support.processes import wait_for
from tests.support.sockets import Socket


@pytest.fixture
def socket(api):
    with Socket(api.base_url) as opened:
        yield opened


def test_a_step_on_a_fresh_socket_is_an_error_and_a_resume_goes_on(api, socket):
    with Socket(api.base_url) as dropped:
        episode = dropped.reset(episode_id="mine")["metadata"]["id"]
        before = dropped.step(TRACK)

    assert socket.refused("step", TELL) == ("SESSION_ERROR", "no_episode")
    assert socket.state()["episode_id"] is None
    assert socket.refused("reset", {"episode_id": episode}) == ("VALIDATION_ERROR", "invalid_reset")
    resumed = socket.reset(resume=episode)
    assert (resumed["reward"], resumed["observation"]["order_status"]) == (0.5, before["observation"]["order_status"])
    assert socket.step(TELL)["metadata"]["grade"]["score"] == 0.95
    assert socket.state()["episode_id"] == "mine"
    assert socket.refused("step", TELL) == ("EXECUTION_ERROR", "episode_over")


def test_each_reset_takes_the_next_seed_and_ends_the_episode_that_it_replaces(api, socket):
    episodes = [
        socket.reset(**keys)["metadata"]["id"]
        for keys in ({"seed": 0}, {"seed": None}, {"seed": 7}, {"seed": None}, {})
    ]
    assert [(each["seed"], each["ending"]) for each in map(api.episode, episodes[:4])] == [
        (seed, "ended_by_caller") for seed in (0, 1, 7, 8)
    ]


def test_a_reset_does_not_end_an_episode_that_was_started_elsewhere(api, socket):
    episode = api.start()
    socket.reset(resume=episode)
    socket.reset()
    assert api.episode(episode)["ending"] is None


@pytest.mark.parametrize(
    ("frame", "code", "reason"),
    [
        ("{", "INVALID_JSON", "malformed_json"),
        (b"\xff\xfe\x00", "INVALID_JSON", "malformed_json"),
        ("[]", "UNKNOWN_TYPE", "unknown_type"),
        ('{"type": "render"}', "UNKNOWN_TYPE", "unknown_type"),
        ('{"type": "step"}', "VALIDATION_ERROR", "invalid_action"),
        ('{"type": "reset", "data": {"sead": 1}}', "VALIDATION_ERROR", "invalid_reset"),
        ('{"type": "reset", "data": {"resume": "abc"}}', "SESSION_ERROR", "unknown_episode"),
        ('{"type": "step", "data": {"type": "call_tool", "tool_name": "x"}}', "SESSION_ERROR", "unknown_tool"),
        ("[" * 100, "INVALID_JSON", "malformed_json"),
        ("[" * 40 + "]" * 40, "VALIDATION_ERROR", "too_deep"),
        (" " * (2**20 + 1), "VALIDATION_ERROR", "body_too_large"),
    ],
    ids=lambda each: str(each)[:30],
)
@local_only
def test_a_bad_frame_gets_an_error_and_the_episode_goes_on(socket, frame, code, reason):
    socket.reset()
    error = socket.raw(frame)["data"]
    assert (error["code"], error["reason"]) == (code, reason)
    assert [socket.step(action)["reward"] for action in (TRACK, TELL)] == [0.5, 1.85]


def test_a_numbered_tool_call_applies_once(socket):
    socket.reset()
    call = {"type": "call_tool", "tool_name": "get_tracking", "arguments": TRACK["parameters"]}
    assert socket.step(call, step=1) == socket.step(call, step=1)


def test_seeds_count_on_from_a_resumed_episode(api, socket):
    socket.reset(resume=api.start(seed=5))
    episode = socket.reset(seed=None)["metadata"]["id"]
    socket.reset()
    assert api.episode(episode)["seed"] == 6


@local_only
def test_a_page_of_another_origin_cannot_open_a_socket(api):
    with pytest.raises(InvalidStatus, match="403"):
        Socket(api.base_url, origin="https://elsewhere.example")


def test_closing_a_socket_soon_frees_its_episodes_slot(serve):
    server = serve(OPSGYM_MAX_LIVE_EPISODES=1, OPSGYM_IDLE_SECONDS=60)
    with Socket(server.url) as first, Socket(server.url) as second:
        first.reset()
        episode = first.reset()["metadata"]["id"]
        assert second.refused("reset") == ("CAPACITY_REACHED", "too_many_episodes")
        with pytest.raises(ConnectionClosed):
            first.send("close")
        wait_for(lambda: second.raw('{"type": "reset"}')["type"] == "observation", "a free slot", timeout=40)
    assert Api(server.url).episode(episode)["ending"] == "abandoned"


@pytest.mark.parametrize("come_back", ["step", "resume"])
def test_coming_back_after_a_close_keeps_the_episode(deployed, come_back):
    api, live = Api(deployed.url), deployed.redis()
    with Socket(deployed.url) as socket, pytest.raises(ConnectionClosed):
        episode = socket.reset()["metadata"]["id"]
        socket.send("close")
    left = live.zscore("opsgym:live", episode)
    ok(api.step(episode, TRACK) if come_back == "step" else api.post(f"/envs/logistics/reset?resume={episode}"))
    assert live.zscore("opsgym:live", episode) - left >= 3540


keys = st.sampled_from(["type", "tool", "tool_name", "arguments", "parameters", "seed", "index", "resume", "config"])
words = st.sampled_from(["call_tool", "list_tools", "get_tracking", "order_tracking"])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | words
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3))


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(kind=st.sampled_from(["reset", "step", "state"]) | values, data=values, step=st.none() | scalars)
@local_only
def test_any_frame_gets_one_reply_and_an_error_changes_nothing(socket, kind, data, step):
    socket.reset()
    before = socket.state()
    reply = socket.raw(json.dumps({"type": kind, "data": data, "step": step}))
    if reply["type"] == "error":
        assert reply["data"]["reason"] != "internal_error"
        assert socket.state() == before


@pytest.mark.parametrize("path", ["/ws", "/envs/nothing/ws", "/envs/logistics/no_preset/ws", "/envs/logistics"])
def test_a_socket_at_an_unknown_path_gets_an_error(local, path):
    with Socket(local.url, path) as socket:
        assert socket.refused("reset") == ("SESSION_ERROR", "unknown_environment")
