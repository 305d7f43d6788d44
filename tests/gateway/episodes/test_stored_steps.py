"""What is kept of each step: its service calls, and its observation without the part that repeats."""

import json

import opsgym
from opsgym import Client
from opsgym_gateway.episodes.encoding import describe_calls
from opsgym_services import tracking
from tests.support.api import TRACK, Api, act, ok


def calls_of(record):
    return [step["service_calls"] for step in record["steps"]]


def test_service_calls_are_hidden_until_the_episode_ends_in_its_forks_too(api):
    episode = api.start()
    tracked = ok(api.step(episode, TRACK))
    ok(api.step(episode, act("get_tracking", order_id="ORD-1")))
    ok(api.step(episode, act("no_such_tool")))
    assert "service_calls" not in tracked
    assert calls_of(api.episode(episode)) == [None, None, None]

    ok(api.post(f"/v1/episodes/{episode}/end"))
    [fork] = ok(api.post(f"/v1/episodes/{episode}/forks"))["items"]
    call = {"service": "tracking", "tool": "get_tracking"}
    expected = [
        [call | {"arguments": TRACK["parameters"], "result": tracked["info"]["tool_result"], "error": None}],
        [call | {"arguments": {"order_id": "ORD-1"}, "result": None, "error": "There is no order 'ORD-1'."}],
        [],
    ]
    assert calls_of(api.episode(episode)) == expected
    assert calls_of(api.episode(fork["id"])) == [None, None, None]

    ok(api.post(f"/v1/episodes/{fork['id']}/end"))
    api.wait_stored(fork["id"])
    assert calls_of(api.episode(fork["id"])) == expected
    with Client(str(api.base_url.copy_with(userinfo=b"")), api_key=api.base_url.password or None) as client:
        assert client.episode(episode).steps[0].service_calls[0].tool == "get_tracking"


def test_each_of_several_calls_is_described_with_its_own_result():
    calls = [tracking.get_tracking(order="hidden", order_id=each) for each in "ab"]
    described = describe_calls(calls, ["found", opsgym.ToolError("No.")])
    assert [(each["arguments"], each.get("result"), each.get("error")) for each in described] == [
        ({"order_id": "a"}, "found", None),
        ({"order_id": "b"}, None, "No."),
    ]


def test_a_long_episode_and_its_fork_take_linear_space_and_read_back_whole(deployed):
    config = {"max_steps": 100}
    actions = [act("update_crm", order_id="ORD-88421", message=f"Note number {n}. " * 8) for n in range(60)]
    env = opsgym.make("logistics", "order_tracking", config=config)
    env.reset(0)
    expected = json.dumps([env.step(action)[0] for action in actions])

    with Api(deployed.url) as api:
        episode = api.start(config=config)
        for action in actions:
            ok(api.step(episode, action))
        [fork] = ok(api.post(f"/v1/episodes/{episode}/forks"))["items"]
        for each in (episode, fork["id"]):
            assert json.dumps([step["observation"] for step in api.episode(each)["steps"]]) == expected
            ok(api.post(f"/v1/episodes/{each}/end"))
            api.wait_stored(each)
            [exported] = [
                json.loads(line) for line in api.get("/v1/export", params={"limit": 1, "sort": "newest"}).iter_lines()
            ]
            assert (exported["id"], json.dumps([step["observation"] for step in exported["steps"]])) == (each, expected)

            [(steps, size_as_read)] = deployed.sql("SELECT steps, steps_size FROM episodes WHERE id = %s", each)
            assert len(json.dumps(steps[59])) < 1.05 * len(json.dumps(steps[19]))
            assert size_as_read > 2 * len(json.dumps(steps))
