"""OpenEnv's and MCP's own clients, each in its own virtual environment. `make test-peers` builds those."""

import json
import subprocess
from functools import cache
from pathlib import Path

import pytest

from opsgym import registry
from tests.support.api import Api
from tests.support.manual import example
from tests.support.programs import ROOT
from tests.support.solo import Solo

OPENENV = ["openenv", "openenv-core"]


def drive(peer, driver, jobs):
    command = [ROOT / ".venv/peers" / peer / "bin/python", Path(__file__).parent / "drivers" / driver]
    done = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@cache
def validations(peer, url):
    """The validator's status and output, by environment."""
    as_json = ["--json"] if peer == "openenv" else []  # the older one prints nothing else
    jobs = [["validate", *as_json, "--url", f"{url}/envs/{env}"] for env in registry.names()]
    return dict(zip(registry.names(), drive(peer, "openenv_command.py", jobs), strict=True))


@cache
def games():
    """By path: each environment's last task, and its first under each preset."""
    found = {}
    for name in registry.names():
        environment = registry.find(name)
        found[f"/envs/{name}"] = Solo(name, list(environment.tasks)[-1], seed=3)
        found |= {f"/envs/{name}/{path}": Solo(name, seed=3, **each) for path, each in environment.presets.items()}
    return found


@pytest.mark.parametrize("peer", OPENENV)
@pytest.mark.parametrize("env", registry.names())
def test_the_validator_passes_in_simulation_mode_with_no_key(deployed, peer, env):
    status, output = validations(peer, deployed.bare_url)[env]
    assert status == 0, output
    report = json.loads(output)
    assert (report["passed"], report["mode"], report["standard_profile"]) == (True, "simulation", "openenv-http/1.x")


@pytest.mark.parametrize("peer", OPENENV)
def test_both_openenv_clients_get_the_rewards_of_play_in_process(deployed, peer):
    jobs = [
        {
            "url": deployed.url + path,
            "reset": {"task": solo.rules.task, "seed": 3, "episode_id": "ep-000000"},
            "actions": solo.actions,
            "calls": solo.calls(),
        }
        for path, solo in games().items()
    ]
    for (path, solo), clients in zip(games().items(), drive(peer, "stock_openenv.py", jobs), strict=True):
        for client, seen in clients.items():
            expected = {
                "rewards": solo.rewards,
                "done": True,
                "grade": solo.grade,
                "state": ["ep-000000", len(solo.actions)],
            }
            assert seen == expected | {"id": seen.get("id")}, (path, client)
            assert Api(deployed.url).episode(seen["id"])["grade"] == solo.grade


@pytest.mark.parametrize("peer", OPENENV)
def test_a_wrong_key_is_explained_and_not_repeated(deployed, peer):
    url = f"{deployed.bare_url}/envs/logistics".replace("://", "://me:hunter2@")
    [seen] = drive(peer, "stock_openenv.py", [{"url": url, "reset": {}, "actions": [], "calls": []}])
    assert "unknown or revoked" in seen["generic"]["error"] and "hunter2" not in seen["generic"]["error"]


@pytest.mark.parametrize("reconnect", [False, True])
@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_the_official_mcp_client_gets_the_rewards_of_play_in_process(deployed, mode, reconnect, version):
    played = {path: solo for path, solo in games().items() if not reconnect or path == "/envs/logistics"}
    jobs = [
        {
            "url": f"{deployed.bare_url}{path}/mcp",
            "key": deployed.key,
            "mode": mode,
            "reconnect": reconnect,
            "reset": {"task": solo.rules.task, "seed": 3},
            "calls": solo.calls(),
        }
        for path, solo in played.items()
    ]
    for solo, seen in zip(played.values(), drive("mcp", "official_mcp.py", jobs), strict=True):
        assert (seen["rewards"], seen["grade"], seen["late_call_failed"]) == (solo.rewards, solo.grade, True)
        assert seen["version"] == version and solo.rules.rules() in seen["opening"]
        assert f"Score: {solo.grade['score']}" in seen["closing"]


@pytest.mark.parametrize("peer", OPENENV)
def test_the_documented_example_plays_a_step(deployed, peer):
    code = example("openenv.md", "python").replace("http://localhost:8000", deployed.url)
    assert subprocess.check_output([ROOT / ".venv/peers" / peer / "bin/python", "-c", code]).startswith(b"0.5 ")
