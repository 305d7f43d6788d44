from contextlib import closing

import pytest

from opsgym import registry
from tests.gateway.marks import local_only
from tests.support.api import TELL, TRACK, ok, problem
from tests.support.sockets import Host, StatelessHost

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


def call_in_a_new_session(url, tool, parameters=None):
    with closing(Host(url)) as host:
        result = host.call(tool, parameters)
        assert host.delete(MCP).status_code == 204
        return result


@pytest.mark.parametrize("manner", ["one session", "a session for each call", "stateless"])
def test_two_episodes_that_are_played_in_turns_by_their_ids_stay_apart(api, host, manner):
    def call(tool, parameters):
        if manner == "a session for each call":
            return call_in_a_new_session(api.base_url, tool, parameters)["structuredContent"]
        caller.cookies.clear()
        return caller.call(tool, parameters)["structuredContent"]

    caller = StatelessHost(api.base_url) if manner == "stateless" else host
    first, second = ({"episode": call("start_episode", {"seed": 0})["id"]} for _ in range(2))
    assert call(TRACK["tool"], TRACK["parameters"] | first)["step"] == 1
    assert call(TRACK["tool"], TRACK["parameters"] | second)["step"] == 1
    assert call(TELL["tool"], TELL["parameters"] | first)["grade"]["score"] == 0.95
    assert call("end_episode", second)["ending"] == "ended_by_caller"
    steps = api.episode(first["episode"])["steps"]
    assert [step["action"] for step in steps] == [TRACK, TELL]


@local_only
def test_stateless_hosts_that_keep_cookies_need_not_name_their_episodes(api):
    one, other = hosts = [StatelessHost(api.base_url) for _ in range(2)]
    episodes = [host.call("start_episode", {"seed": 0})["structuredContent"]["id"] for host in hosts]
    assert [host.call(**TRACK)["structuredContent"]["id"] for host in hosts] == episodes
    other.cookies = dict.fromkeys(other.cookies, "expired")
    assert other.call(**TELL)["isError"] and not one.call(**TELL)["isError"]
    assert not other.call("start_episode")["isError"]


def test_a_session_gives_up_only_an_episode_that_was_played_through_it(deployed):
    def seconds_earlier_after_a_close(play):
        host = Host(deployed.url)
        episode = host.call("start_episode", {"seed": 0})["structuredContent"]["id"]
        if play:
            host.call(**TRACK)
        before = live.zscore("opsgym:live", episode)
        host.delete(MCP)
        return before - live.zscore("opsgym:live", episode)

    live = deployed.redis()
    assert seconds_earlier_after_a_close(play=False) == 0
    assert seconds_earlier_after_a_close(play=True) > 3000


@local_only
def test_a_new_start_ends_the_episode_that_was_played_through_the_session(api, host):
    episode = host.call("start_episode", {"seed": 0})["structuredContent"]["id"]
    host.call(TRACK["tool"], TRACK["parameters"] | {"episode": None})
    host.call("start_episode")
    assert api.episode(episode)["ending"] == "ended_by_caller"


@local_only
def test_an_id_that_names_no_episode_here_never_plays_the_sessions_own(api, host):
    own = host.call("start_episode", {"seed": 0})["structuredContent"]["id"]
    for episode in ("", 7, [own], own[:8], "0" * 32, api.start(None, env="spatial")):
        assert host.call(TRACK["tool"], TRACK["parameters"] | {"episode": episode})["isError"]
        assert host.call("end_episode", {"episode": episode})["isError"]
    assert (api.episode(own)["step_count"], api.episode(own)["ending"]) == (0, None)


@pytest.mark.parametrize("env", registry.names())
@local_only
def test_each_tool_that_acts_on_an_episode_offers_its_id_as_optional(api, host, env):
    host.headers["Mcp-Session-Id"] = api.post(
        f"/envs/{env}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "initialize"}
    ).headers["Mcp-Session-Id"]
    listed = ok(host.post(f"/envs/{env}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))
    start, *others = listed["result"]["tools"]
    assert start["name"] == "start_episode" and len(others) > 1
    for schema in (tool["inputSchema"] for tool in others):
        assert schema["properties"]["episode"]["type"] == "string" and "episode" not in schema.get("required", ())


@local_only
def test_the_stateless_revision_has_discovery_result_types_and_cache_hints(api):
    host = StatelessHost(api.base_url)
    replies = [host.rpc("server/discover"), host.rpc("tools/list"), host.rpc("tools/call", name="end_episode")]
    discovered, listed, called = results = [ok(reply)["result"] for reply in replies]
    assert {"2026-07-28", "2024-11-05"} <= set(discovered["supportedVersions"]) and called["isError"]
    assert [result["resultType"] for result in results] == ["complete"] * 3
    assert all(result["ttlMs"] > 0 and result["cacheScope"] == "private" for result in (discovered, listed))
    assert not any("Mcp-Session-Id" in reply.headers for reply in replies)


@pytest.mark.parametrize(
    ("method", "changes", "status", "code"),
    [
        ("tools/list", {"headers": {"Mcp-Session-Id": "expired"}}, 200, None),
        ("tools/call", {"name": "end_episode", "headers": {"Mcp-Name": "=?base64?ZW5kX2VwaXNvZGU=?="}}, 200, None),
        ("tools/call", {"name": "start_episode", "headers": {"Mcp-Name": "end_episode"}}, 400, -32020),
        ("tools/call", {"name": "start_episode", "headers": {"Mcp-Name": "=?base64?*?="}}, 400, -32020),
        ("tools/list", {"headers": {"Mcp-Method": None}}, 400, -32020),
        ("tools/list", {"headers": {"MCP-Protocol-Version": None}}, 400, -32020),
        ("tools/list", {"headers": {"MCP-Protocol-Version": "2025-11-25"}}, 400, -32020),
        ("tools/list", {"_meta": []}, 400, -32602),
        ("tools/list", {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}, 400, -32602),
        ("initialize", {}, 404, -32601),
    ],
)
@local_only
def test_a_stateless_request_is_checked_against_its_headers(api, method, changes, status, code):
    reply = StatelessHost(api.base_url).rpc(method, **changes)
    assert (reply.status_code, reply.json()["id"], reply.json().get("error", {}).get("code")) == (status, 7, code)


@pytest.mark.parametrize(
    ("in_header", "in_meta"), [("1999-01-01", None), (None, "1999-01-01"), ("1999-01-01", "1999-01-01")]
)
@local_only
def test_an_unknown_version_is_refused_with_the_supported_ones(api, in_header, in_meta):
    host, meta = StatelessHost(api.base_url), {"io.modelcontextprotocol/protocolVersion": in_meta}
    reply = host.rpc("tools/list", {"MCP-Protocol-Version": in_header}, _meta=meta)
    supported = ok(host.rpc("server/discover"))["result"]["supportedVersions"]
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, -32022)
    assert reply.json()["error"]["data"] == {"supported": supported, "requested": "1999-01-01"}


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
