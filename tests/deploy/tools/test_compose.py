"""The system tests run the compose file's commands. These tests have Compose itself read the file."""

import json
import shutil
import sys

import pytest

from opsgym.settings import Settings
from tests.deploy.tools.programs import TOOLS, run
from tests.deploy.tools.roles import understood
from tests.support.processes import free_port
from tests.support.programs import ROOT


@pytest.fixture
def clone(tmp_path):
    for name in ("docker-compose.yml", "Makefile"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    run("make", ".env", cwd=tmp_path)
    return tmp_path


def services(clone, more=""):
    with (clone / ".env").open("a") as file:
        file.write(more)
    done = run(TOOLS / "docker-compose", "config", "--format", "json", cwd=clone)
    assert done.stderr == ""
    return json.loads(done.stdout)["services"]


def published(found):
    return [(name, port.get("host_ip"), port["target"]) for name in found for port in found[name].get("ports", ())]


def test_no_secret_has_a_default(clone):
    secrets = (clone / ".env").read_text().splitlines()
    for missing in secrets:
        (clone / ".env").write_text("\n".join(each for each in secrets if each != missing))
        assert "run make .env" in run(TOOLS / "docker-compose", "config", cwd=clone, status=1).stderr
    assert len({each.partition("=")[2] for each in secrets}) == 5


def test_only_the_proxy_is_published_and_it_reaches_only_the_gateway(clone):
    found = services(clone)
    assert published(found) == [("proxy", "127.0.0.1", 8000)]
    assert {name for name in found if found[name]["networks"].keys() & found["proxy"]["networks"]} == {
        "proxy",
        "gateway",
    }
    assert not any("container_name" in each for each in found.values())  # it would forbid --scale


def test_the_tls_file_publishes_the_proxy_under_its_name(clone):
    found = services(clone, "DOMAIN=gym.example.com\nCOMPOSE_FILE=docker-compose.yml:deploy/compose.tls.yml\n")
    assert published(found) == [("proxy", "127.0.0.1", 8000), ("proxy", None, 80), ("proxy", None, 443)]
    caddy = [TOOLS / "caddy", "adapt", "--config", ROOT / "deploy/Caddyfile"]
    servers = json.loads(run(*caddy, variables=found["proxy"]["environment"]).stdout)["apps"]["http"]["servers"]
    routes = {each["listen"][0]: each["routes"][0].get("match") for each in servers.values()}
    assert routes == {":443": [{"host": ["gym.example.com"]}], ":8000": None}


def test_each_role_has_what_it_needs_and_time_to_drain(clone):
    ours = {name: each for name, each in services(clone).items() if each["image"] == "opsgym:local"}
    assert len(ours) == 7 and [name for name in ours if "build" in ours[name]] == ["migrate"]
    for name, service in ours.items():
        parameters, settings = understood(service["command"], service["environment"])
        assert name == "migrate" or f"127.0.0.1:{parameters['port']}/health" in service["healthcheck"]["test"][-1]
        if name == "gateway":
            assert (settings.access, settings.drain_seconds, service["stop_grace_period"]) == ("keys", 120, "2m30s")


def test_every_setting_can_be_given_in_the_env_file(clone):
    wired = {name for name in Settings.model_fields if name.endswith(("_url", "_token"))} | {"data_dir", "project"}
    given = {f"OPSGYM_{name.upper()}": "given" for name in Settings.model_fields.keys() - wired}
    found = services(clone, "".join(f"{name}={value}\n" for name, value in given.items()))
    assert given.items() <= found["gateway"]["environment"].items()


def test_the_health_check_tells_a_live_process_from_a_missing_one(clone, deployed):
    found = services(clone)
    for name, port in [*((each, deployed[each].command[-1]) for each in ("gateway", "crm", "worker")), ("crm", None)]:
        script = found[name]["healthcheck"]["test"][-1].replace("8000", str(port or free_port()))
        run(sys.executable, "-c", script, status=0 if port else 1)


def test_only_gateways_get_the_split_secret(clone):
    found = services(clone)
    assert [name for name in found if "OPSGYM_SPLIT_SECRET" in found[name].get("environment", ())] == ["gateway"]
