"""Redis servers with replicas, a real Redis Cluster, and the deployment on such a cluster."""

import subprocess
from contextlib import ExitStack, suppress

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support import programs
from tests.support.deployment import Deployment
from tests.support.processes import Process, free_port, wait_for


class Node(Process):
    """One redis-server, with a folder of its own."""

    def __init__(self, folder, *flags, password=None):
        self.port = free_port()
        self.address, home = f"127.0.0.1:{self.port}", folder / f"redis-{self.port}"
        home.mkdir()
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", home, "--repl-diskless-sync-delay", "0"]
        super().__init__([programs.find("redis-server"), *flags, *place], home.with_suffix(".log"), ready=self._answers)
        options = {"password": password, "decode_responses": True, "protocol": 2, "retry": Retry(NoBackoff(), 0)}
        self.client = redis.Redis("127.0.0.1", self.port, socket_timeout=30, **options)

    def run(self, *command):
        return self.client.execute_command(*command)

    def is_primary(self):
        return self.client.info("replication")["role"] == "master"

    def follows(self, primary):
        info = self.client.info("replication")
        return (info.get("master_port"), info.get("master_link_status")) == (primary.port, "up")

    def wait_for_replicas(self, count):
        """A replica that has just synced gets no writes until its first report, which can take a second."""

        def acknowledged():
            self.run("EVAL", "redis.call('PUBLISH', 'opsgym:test', '')", 0)
            return self.client.wait(count, 100) >= count

        wait_for(acknowledged, "the replicas")

    def _answers(self):
        with suppress(redis.RedisError):
            return self.client.ping()


class Cluster:
    """Three primaries, each with `replicas` replicas. redis-cli creates and reshards it, as an operator would."""

    def __init__(self, folder, flags, password, *, replicas, node_timeout):
        self.password, self._replicas = password, replicas
        flags = [
            *flags,
            "--masterauth",
            password,
            "--cluster-enabled",
            "yes",
            "--cluster-allow-replica-migration",
            "no",
        ]
        flags += ["--cluster-node-timeout", str(node_timeout * 1000), "--repl-ping-replica-period", "1"]
        self.nodes = [
            Node(folder, *flags, "--cluster-port", str(free_port()), password=password) for _ in range(3 + 3 * replicas)
        ]
        first, second = (node.address for node in self.nodes[:2])
        self.url = f"redis+cluster://:{password}@{first}?addr={second}"

    def create(self):
        self.cli("create", *(node.address for node in self.nodes), "--cluster-replicas", self._replicas)
        self.wait_healthy()

    def cli(self, *arguments):
        command = [programs.find("redis-cli"), "--cluster", *map(str, arguments), "--cluster-yes"]
        done = subprocess.run(
            command, env={"REDISCLI_AUTH": self.password}, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr

    def primaries(self):
        return [node for node in self.nodes if node.is_primary()]

    def replicas_of(self, primary):
        return [node for node in self.nodes if node.follows(primary)]

    def owner(self, key):
        slot = self.nodes[0].run("CLUSTER", "KEYSLOT", key)
        [port] = [each[2][1] for each in self.nodes[0].run("CLUSTER", "SLOTS") if each[0] <= slot <= each[1]]
        return next(node for node in self.nodes if node.port == port)

    def wait_healthy(self):
        """Until every node has the same view, in which each primary has all its replicas."""

        def view(node):
            ranges = node.run("CLUSTER", "SLOTS")
            return frozenset((first, last, primary[1], len(others)) for first, last, primary, *others in ranges)

        def is_healthy():
            with suppress(redis.RedisError):
                first, *others = map(view, self.nodes)
                return (
                    all(each == first for each in others)
                    and {each[-1] for each in first} == {self._replicas}
                    and all(node.run("CLUSTER INFO")["cluster_state"] == "ok" for node in self.nodes)
                    and [len(self.replicas_of(each)) for each in self.primaries()] == [self._replicas] * 3
                )

        wait_for(is_healthy, "a healthy cluster", pause=0.1)
        for primary in self.primaries():
            primary.wait_for_replicas(self._replicas)


class ClusterDeployment(Deployment):
    """Each node has the compose file's settings for Redis. There is no other Redis, so the worker has no broker."""

    def __init__(self, dotenv, settings, **shape):
        super().__init__(dotenv, settings)
        _, *flags = map(self._local, self._services.pop("redis")["command"])
        self.cluster = Cluster(self.folder, flags, self._secrets["REDIS_PASSWORD"], **shape)
        for service in self._services.values():
            service.get("depends_on", {}).pop("redis", None)
            variables = service.get("environment", {})
            variables.pop("OPSGYM_BROKER_URL", None)
            if "OPSGYM_REDIS_URL" in variables:
                variables["OPSGYM_REDIS_URL"] = self.cluster.url

    def up(self):
        for node in self.cluster.nodes:
            self.processes[node.address] = node.start()
        for node in self.cluster.nodes:
            node.wait_ready()
        self.cluster.create()
        super().up()

    def down(self):
        with ExitStack() as steps:
            steps.callback(super().down)
            for node in self.cluster.nodes:
                if self.processes.pop(node.address, None):
                    steps.callback(node.kill)  # on SIGTERM, a primary waits up to 10 s for its replicas

    def restore(self):
        for node in self.cluster.nodes:
            node.ensure_running()
        for name, service in self._services.items():
            if service["restart"] != "no":
                self[name].ensure_running()
        self.cluster.wait_healthy()

    def redis_keys(self):
        return [key for node in self.cluster.primaries() for key in node.client.scan_iter(count=10_000)]
