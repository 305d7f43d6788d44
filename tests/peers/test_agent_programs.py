"""The example agents on their real frameworks, and the official MCP client as an external agent."""

import json
import re
import subprocess

import pytest

from tests.peers.test_stock_clients import drive
from tests.support.api import Api
from tests.support.model import competent
from tests.support.processes import environment
from tests.support.programs import ROOT
from tests.support.solo import Solo


def with_distinct_ids(request):
    """The Agents SDK refuses a call whose id an earlier one had."""
    status, body = competent(request)
    body["choices"][0]["message"]["tool_calls"][0]["id"] = f"call_{len(request['messages'])}"
    return status, body


@pytest.mark.parametrize(("peer", "file"), [("openai-agents", "agents_sdk.py"), ("langgraph", "langgraph_agent.py")])
def test_an_example_agent_stops_at_a_cap_and_then_solves_its_trials(local, model, tmp_path, peer, file):
    def opsgym(*arguments, status):
        command = [ROOT / ".venv/peers" / peer / "bin/opsgym", *arguments, "--url", local.url, "--json"]
        command += ["--agent", f"{ROOT}/examples/agents/{file}:run"]
        variables = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-mine", "OPENAI_MODEL": "scripted"}
        variables |= {"OPENAI_AGENTS_DISABLE_TRACING": 1, "LANGSMITH_TRACING": "false"}
        done = subprocess.run(
            command, env=environment(variables), cwd=tmp_path, capture_output=True, text=True, timeout=180
        )
        assert done.returncode == status and not re.search("Warning|Traceback", done.stderr), done.stderr
        return json.loads(done.stdout)

    model.script = with_distinct_ids
    flags = "--task", "order_tracking", "--episodes", "4", "--concurrency", "1", "--token-cap", "100"
    stopped = opsgym("eval", "logistics", *flags, status=1)
    assert (stopped["error_code"], len(model.requests)) == ("token_cap_reached", 1)
    result = opsgym("evaluations", "resume", stopped["id"], "--no-caps", status=0)
    overall = result["summary"]["overall"]
    assert (overall["mean_score"], overall["usage"]["prompt_tokens"], len(model.requests)) == (1, 800, 8)
    with Api(local.url) as api:
        steps = api.episode(api.episodes(evaluation=result["id"])[0]["id"])["steps"]
    assert [step["turn"]["tool_calls"][0]["function"]["name"] for step in steps] == ["get_tracking", "update_crm"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_mcp_client_plays_a_claimed_trial_with_a_play_only_key(deployed, mode):
    solo = Solo("logistics", "stockout_crisis", seed=3)
    with Api(deployed.url) as api:
        evaluation = api.submit("host", external={}, tasks=["stockout_crisis"], split="train", seed=3, episodes=1)
        job = {"url": f"{deployed.bare_url}/envs/logistics/mcp", "key": deployed.new_key("--play-only")["key"]}
        job |= {"mode": mode, "reconnect": True, "reset": {"evaluation": evaluation}, "calls": solo.calls()}
        [seen] = drive("mcp", "official_mcp.py", [job])
        assert (seen["rewards"], seen["late_call_failed"]) == (solo.rewards, True)
        assert api.finished(evaluation)["summary"]["overall"]["mean_score"] == solo.grade["score"]
