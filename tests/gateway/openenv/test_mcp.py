import pytest

from tests.gateway.marks import local_only
from tests.support.api import TELL, TRACK, ok, problem
from tests.support.sockets import Host

MCP = "/envs/logistics/mcp"


@pytest.fixture
def host(api):
    return Host(api.base_url)


def test_a_host_reads_the_rules_each_reward_and_the_end(host):
    assert "Call start_episode" in host.call(**TRACK)["content"][0]["text"]
    opening = host.call("start_episode", {"seed": 0})["content"][0]["text"]
    assert "You run the operations desk" in opening and "ORD-88421" in opening
    assert "Reward: +0.5." in host.call(**TRACK)["content"][0]["text"]
    assert host.call(**TELL)["content"][0]["text"].endswith("The episode is over (completed). Score: 0.95, success.")
    assert host.call(**TELL)["isError"]


@local_only
def test_the_structured_result_of_a_start_has_the_rules_once(host):
    assert str(host.call("start_episode")["structuredContent"]).count("You run the operations desk") == 1


@local_only
@pytest.mark.parametrize("env", ["triage", "office"])
def test_rules_that_are_also_in_the_observation_are_given_once(api, env):
    def rpc(method, headers=None, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return api.post(f"/envs/{env}/mcp", json=request, headers=headers)

    session = {"Mcp-Session-Id": rpc("initialize").headers["Mcp-Session-Id"]}
    started = ok(rpc("tools/call", session, name="start_episode", arguments={}))["result"]["structuredContent"]
    assert str(started).count("a settlement is added") == 1


@local_only
def test_a_tool_that_tasks_share_is_listed_with_the_parameters_of_each(api):
    listed = ok(api.post("/envs/spatial/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))
    [schema] = (each["inputSchema"] for each in listed["result"]["tools"] if each["name"] == "answer")
    assert (schema["properties"].keys(), schema["required"]) == ({"answer", "choice", "zone", "nearest"}, [])


@local_only
def test_a_hosts_model_cannot_set_its_own_rewards(host):
    assert host.call("start_episode", {"config": {"rewards": {"completion": 100}}})["isError"]


def test_a_host_can_give_up(api, host):
    episode = host.call("start_episode", {"task": "stockout_crisis", "seed": 0})["structuredContent"]["id"]
    assert "Score: 0.0, no success" in host.call("end_episode")["content"][0]["text"]
    assert api.episode(episode)["ending"] == "ended_by_caller"


@pytest.mark.parametrize(
    ("offered", "agreed"), [("2025-06-18",) * 2, ("2024-11-05",) * 2, ("2031-01-01", "2025-11-25")]
)
@local_only
def test_the_handshake_agrees_on_a_version(host, offered, agreed):
    assert ok(host.rpc("initialize", protocolVersion=offered))["result"]["protocolVersion"] == agreed
    assert host.post(MCP, json={"jsonrpc": "2.0", "method": "notifications/initialized"}).status_code == 202


def test_a_closed_session_tells_the_host_to_start_again(host):
    problem(host.get(MCP), 405, "method_not_allowed")
    assert host.delete(MCP).status_code == 204
    assert host.rpc("tools/list").status_code == 404


def test_an_openenv_agent_is_not_offered_a_way_to_restart(api):
    def rpc(method, **params):
        return ok(api.post(MCP, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))

    session = rpc("openenv/session/create")["result"]
    assert "start_episode" not in str(rpc("tools/list", **session))
    assert rpc("tools/call", name="start_episode", **session)["error"]["code"] == -32602
    assert rpc("openenv/session/close", **session)["result"]["closed"]
    assert rpc("tools/list", **session)["error"]["code"] == -32602


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("{", -32700),
        ("{}", -32600),
        ("[]", -32600),
        ('{"jsonrpc": "2.0", "id": {}, "method": "ping"}', -32600),
        ('{"jsonrpc": "2.0", "id": 1, "method": "resources/list"}', -32601),
        ('{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": []}}', -32602),
    ],
)
@local_only
def test_a_bad_request_gets_its_json_rpc_code(host, body, code):
    host.call("start_episode", {"seed": 0})
    assert ok(host.post(MCP, content=body))["error"]["code"] == code
