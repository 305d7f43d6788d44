import json
import re
import shlex
import shutil
from urllib.parse import urlsplit

import httpx
import pytest
import yaml
from dotenv import dotenv_values

from tests.deploy.tools.cluster import api_server
from tests.deploy.tools.manifests import Tree
from tests.deploy.tools.programs import run
from tests.deploy.tools.roles import understood
from tests.support.manual import PAGES, example
from tests.support.processes import PLAIN
from tests.support.programs import ROOT

REACHES = {
    "gateway": ("redis", "database", "tracking", "inventory", "crm", "ticketing"),
    "worker": ("redis", "broker", "database", "gateway"),
    "migrate": ("database",),
}


@pytest.fixture(scope="module", params=["base", "trial"])
def tree(request, tmp_path_factory):
    """With the Secret that its page says to make."""
    folder = tmp_path_factory.mktemp("secret")
    if request.param == "trial":
        run("make", "--file", ROOT / "Makefile", ".env", cwd=folder)
    else:
        [script] = re.findall(r"^cat > secret.env.*?^END$", PAGES["deployment.md"], re.M | re.S)
        run("sh", "-ec", script.replace("secret.env", ".env"), cwd=folder)
    return Tree(request.param, dotenv_values(folder / ".env"))


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as kubectl:
        yield kubectl


def test_an_api_server_takes_it_under_the_restricted_profile_with_no_warning(kubectl, tree):
    namespace = f"opsgym-{tree.name}"
    text = re.sub(r"(namespace|\n  name): opsgym\n", lambda found: f"{found[1]}: {namespace}\n", tree.text)
    applied = kubectl("apply", "--server-side", "--validate=strict", "--filename", "-", input=text)
    assert applied.stderr == "" and len(applied.stdout.splitlines()) == len(tree.objects)

    # No controller runs here, so the pods that they would make are offered directly. Only pods can be refused.
    kubectl("--namespace", namespace, "create", "serviceaccount", "default")
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}
        | {"spec": pod.spec | {"volumes": [*pod.spec.get("volumes", ()), claim]}}
        for name, pod in tree.pods.items()
    ]
    offer = ["--namespace", namespace, "create", "--dry-run=server", "--filename", "-"]
    kubectl(*offer, input=yaml.safe_dump_all(pods))
    as_root = json.dumps(pods[0]).replace('"runAsNonRoot": true', '"runAsNonRoot": false')
    assert 'violates PodSecurity "restricted' in kubectl(*offer, input=as_root, status=1).stderr


def test_commands_variables_ports_and_probes_are_the_real_ones(tree, deployed):
    assert len(tree.ours) == 7
    for pod in tree.ours:
        parameters, settings = understood(*tree.command(pod))
        if pod.name == "migrate":
            continue
        process = deployed[parameters.get("name", pod.name)]
        for kind in ("startup", "readiness", "liveness"):
            probe = pod.container[f"{kind}Probe"]["httpGet"]
            assert pod.port(probe["port"]) == parameters["port"]
            assert httpx.get(f"http://127.0.0.1:{process.command[-1]}{probe['path']}", **PLAIN).status_code == 200
        pause = pod.container["lifecycle"]["preStop"]["sleep"]["seconds"]
        assert settings.access == "keys" and settings.drain_seconds > 0
        assert pause + settings.drain_seconds + 10 < pod.spec["terminationGracePeriodSeconds"]


def test_every_url_leads_to_the_right_pod_through_the_network_policies(tree):
    for role, needs in REACHES.items():
        source = tree.pods[role]
        variables = tree.command(source)[1]
        for need in needs:
            url = urlsplit(variables[f"OPSGYM_{need.upper()}_URL"])
            target, port = (None, url.port) if "." in url.hostname else tree.behind(url.hostname, url.port)
            assert tree.lets(source, target, port) and tree.lets(source, None, 53), (role, need)
            if url.scheme == "http":
                assert need in tree.command(target)[0]
            elif target:
                assert url.password in tree.command(target)[1].values()


def test_the_network_policies_pass_nothing_else(tree):
    others = [pod for pod in tree.pods.values() if pod.name != "gateway" and "ports" in pod.container]
    for target in others:
        port = target.container["ports"][0]["containerPort"]
        allowed = {pod and pod.name for pod in (None, *tree.pods.values()) if tree.lets(pod, target, port)}
        assert allowed == (
            set(REACHES) if target not in tree.ours else set() if target.name == "worker" else {"gateway"}
        )
    assert [pod.name for pod in tree.pods.values() if tree.lets(pod, None, 443)] == ["worker"]


def test_the_ingress_leads_to_the_gateway(tree):
    [rule] = tree.of("Ingress")["gateway"]["spec"]["rules"]
    service = rule["http"]["paths"][0]["backend"]["service"]
    pod, port = tree.behind(service["name"], service["port"]["name"])
    assert pod.name == "gateway" and tree.lets(None, pod, port)


def test_each_deployment_has_its_own_autoscaler_and_budget(tree):
    for name, deployment in tree.of("Deployment").items():
        budget, scaler = tree.of("PodDisruptionBudget")[name]["spec"], tree.of("HorizontalPodAutoscaler")[name]["spec"]
        assert tree.selected(deployment["spec"]["selector"]) == tree.selected(budget["selector"]) == [tree.pods[name]]
        assert scaler["scaleTargetRef"]["name"] == name and "replicas" not in deployment["spec"]
        assert deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
        assert tree.pods[name].container["resources"]["requests"].keys() == {"cpu", "memory"}


def test_the_trials_redis_is_as_durable_as_the_one_that_the_tests_kill():
    def flags(command):
        pairs = dict(zip(command[1::2], command[2::2], strict=True))
        return {name: value for name, value in pairs.items() if name not in ("--maxmemory", "--requirepass")}

    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["redis"]
    redis = Tree("trial", {}).pods["redis"].container
    assert (redis["image"], flags(redis["args"])) == (compose["image"], flags(compose["command"]))


def test_the_documented_overlay_changes_every_image_and_keeps_the_settings(tmp_path):
    shutil.copytree(ROOT / "k8s", tmp_path / "k8s")
    (mine := tmp_path / "k8s/mine").mkdir()
    (mine / "kustomization.yaml").write_text(example("deployment.md", "yaml"))
    tree = Tree(mine, {})
    assert {pod.container["image"] for pod in tree.pods.values()} == {"registry.example.com/opsgym:0.2.0"}
    settings = tree.command(tree.pods["worker"])[1]
    assert (settings["OPSGYM_WORKER_CONCURRENCY"], settings["OPSGYM_ACCESS"]) == ("32", "keys")
    assert "opsgym.example.com" not in tree.text


def test_only_gateways_get_the_split_secret(tree):
    assert [pod.name for pod in tree.ours if understood(*tree.command(pod))[1].split_secret] == ["gateway"]


def test_the_documented_command_adds_the_split_secret_once_and_keeps_the_others(kubectl):
    def secret():
        return json.loads(kubectl("--namespace", "opsgym", "get", "secret", "opsgym", "--output", "json").stdout)[
            "data"
        ]

    kubectl("create", "namespace", "opsgym")
    kubectl("--namespace", "opsgym", "create", "secret", "generic", "opsgym", "--from-literal", "OPSGYM_WORKER_TOKEN=a")
    [script] = re.findall(r"^existing=.*?^END$", PAGES["deployment.md"], re.M | re.S)
    script = script.replace("kubectl", shlex.join(map(str, kubectl("version").args[:-1])))
    before = secret()
    run("sh", "-c", script)
    after = secret()
    run("sh", "-c", script, status=1)
    assert secret() == after and len(after.pop("OPSGYM_SPLIT_SECRET")) == 64 and after == before
