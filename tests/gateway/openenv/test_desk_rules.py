import pytest

from tests.support.api import ok


@pytest.mark.parametrize("env", ["triage", "office"])
def test_a_host_is_given_a_desks_rules_once(api, env):
    def rpc(method, headers=None, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return api.post(f"/envs/{env}/mcp", json=request, headers=headers)

    session = {"Mcp-Session-Id": rpc("initialize").headers["Mcp-Session-Id"]}
    started = ok(rpc("tools/call", session, name="start_episode", arguments={}))["result"]["structuredContent"]
    assert str(started).count("a settlement is added") == 1
