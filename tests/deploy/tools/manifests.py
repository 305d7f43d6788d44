"""A rendered Kustomize tree, with what Kubernetes would work out from it."""

import os
import re

import yaml

from tests.deploy.tools.programs import TOOLS, run
from tests.support.programs import ROOT


def selects(selector, labels):
    sets = [(each["key"], each["values"]) for each in selector.get("matchExpressions", ())]
    return selector.get("matchLabels", {}).items() <= labels.items() and all(labels.get(k) in v for k, v in sets)


class Pod:
    def __init__(self, workload):
        template = workload["spec"]["template"]
        self.name, self.labels, self.spec = (
            workload["metadata"]["name"],
            template["metadata"]["labels"],
            template["spec"],
        )
        [self.container] = self.spec["containers"]

    def port(self, given):
        """The number of a port that the container declares, from that number or its name."""
        ports = self.container.get("ports", ())
        [number] = [each["containerPort"] for each in ports if given in (each["containerPort"], each.get("name"))]
        return number


class Tree:
    def __init__(self, name, secret):
        """`secret` is what the operator is told to put in the Secret."""
        done = run(TOOLS / "kubectl", "--kubeconfig", os.devnull, "kustomize", ROOT / "k8s" / name)
        assert done.stderr == ""
        self.name, self.text, self._secret = name, done.stdout, secret
        self.objects = list(yaml.safe_load_all(self.text))
        workloads = (each for kind in ("Deployment", "Job", "StatefulSet") for each in self.of(kind).values())
        self.pods = {pod.name: pod for pod in map(Pod, workloads)}
        self.ours = [pod for pod in self.pods.values() if pod.container["image"].startswith("opsgym:")]

    def of(self, kind):
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] == kind}

    def selected(self, selector):
        return [pod for pod in self.pods.values() if selects(selector, pod.labels)]

    def behind(self, service, port):
        """The one pod that a Service leads to, and its port."""
        spec = self.of("Service")[service]["spec"]
        [pod] = self.selected({"matchLabels": spec["selector"]})
        [entry] = [each for each in spec["ports"] if port in (each["port"], each["name"])]
        return pod, pod.port(entry.get("targetPort", entry["port"]))

    def command(self, pod):
        """Its arguments and variables, with each $(NAME) filled in."""
        variables = {}

        def expand(text):
            return re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], text)

        for source in pod.container.get("envFrom", ()):
            if "configMapRef" in source:
                variables |= self.of("ConfigMap")[source["configMapRef"]["name"]]["data"]
            elif not source["secretRef"].get("optional"):
                variables |= {"opsgym": self._secret}[source["secretRef"]["name"]]
        for each in pod.container.get("env", ()):
            match each.get("valueFrom"):
                case {"secretKeyRef": {"name": "opsgym", "key": key}}:
                    variables[each["name"]] = self._secret[key]
                case {"fieldRef": {"fieldPath": path}}:
                    variables[each["name"]] = pod.labels[re.fullmatch(r"metadata.labels\['(.*)'\]", path)[1]]
                case _:
                    variables[each["name"]] = expand(each["value"])
        return [expand(each) for each in pod.container.get("args", ())], variables

    def lets(self, source, target, port):
        """Whether the network policies pass a connection. None is something outside the namespace."""
        return self._passes(source, "egress", "to", target, port) and self._passes(
            target, "ingress", "from", source, port
        )

    def _passes(self, pod, way, side, peer, port):
        def is_peer(each):
            return peer and "podSelector" in each and selects(each["podSelector"], peer.labels)

        specs = [each["spec"] for each in self.of("NetworkPolicy").values()]
        specs = [s for s in specs if pod and way.title() in s["policyTypes"] and selects(s["podSelector"], pod.labels)]
        return not specs or any(
            port in [each["port"] for each in rule["ports"]] and (side not in rule or any(map(is_peer, rule[side])))
            for spec in specs
            for rule in spec.get(way, ())
        )
