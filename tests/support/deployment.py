"""docker-compose.yml as local processes: its commands and variables, with each host name turned into a port."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import psycopg
import redis
import yaml

from tests.support import programs, watchdog
from tests.support.api import Api
from tests.support.processes import OPSGYM, Process, answers, free_port, run_opsgym

_VARIABLE = re.compile(r"\$\{(\w+):([-?])([^}]*)\}")


class Deployment:
    def __init__(self, dotenv, settings):
        """`dotenv` is the operator's .env file, less its secrets. `settings` go to every opsgym process."""
        self._secrets = defaultdict(lambda: secrets.token_hex(8))
        self._dotenv, self._settings = dotenv, settings
        self._services = yaml.safe_load((programs.ROOT / "docker-compose.yml").read_text())["services"]
        self._services.pop("proxy", None)  # only the tests of the proxy install and start it
        self._ports = {name: free_port() for name in self._services}
        self.folder = Path(tempfile.mkdtemp(dir=watchdog.current().folder))
        self.folder.chmod(0o755)
        self.processes = {}

    def __getitem__(self, name):
        return self.processes[name]

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.callback(self.down)
            self.up()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.down()

    def up(self):
        """Start each service once what it depends on is ready."""
        while waiting := [name for name in self._services if name not in self.processes]:
            due = [name for name in waiting if self._services[name].get("depends_on", {}).keys() <= set(self.processes)]
            assert due, f"{waiting} depend on each other"
            for name in due:
                self.processes[name] = self.process(name).start()
            for name in due:
                if self._services[name]["restart"] == "no":
                    assert self[name].child.wait(60) == 0, self[name].log.read_text()
                else:
                    self[name].wait_ready()
        self.key = self.new_key()["key"]
        self.bare_url = f"http://127.0.0.1:{self._ports['gateway']}"
        self.url = self.with_key(self.bare_url)

    def with_key(self, url):
        """The URL with a key of the default project in it, which clients send as a Basic password."""
        return url.replace("://", f"://:{self.key}@")

    def url_with(self, key):
        return self.bare_url.replace("://", f"://:{key}@")

    def monitored(self, url):
        """The URL with its key replaced by one that may read the metrics."""
        return url.replace(self.key, self._monitoring_key)

    @cached_property
    def _monitoring_key(self):
        return self.new_key("--play-only", "--project", "monitoring")["key"]

    def keys(self, *arguments):
        done = run_opsgym(["keys", *arguments], self.variables("gateway"), self.folder)
        done.check_returncode()
        return done.stdout.encode()

    def new_key(self, *flags):
        return json.loads(self.keys("create", "--json", *flags))

    def down(self):
        with ExitStack() as steps:  # it runs them in reverse, and goes on if one fails
            steps.callback(shutil.rmtree, self.folder)
            for process in self.processes.values():
                steps.callback(process.stop)

    def restore(self):
        """Starts again whatever a test has stopped."""
        for name, process in self.processes.items():
            if self._services[name]["restart"] != "no":
                process.ensure_running()

    def reset(self):
        """Also cancels every project's evaluations and judgings, and replaces the worker if it may be running one."""
        self.restore()
        unfinished = self.sql("SELECT id, project, subject FROM evaluations WHERE status IN ('queued', 'running')")
        for name, project, subject in unfinished:
            with Api(self.url_with(self.new_key("--project", project)["key"])) as api:
                api.post(f"/v1/{'judgings' if subject else 'evaluations'}/{name}/cancel")
        if unfinished:
            self["worker"].kill()
            self["worker"].ensure_running()

    def variables(self, name):
        return {key: self._local(value) for key, value in self._services[name].get("environment", {}).items()}

    def redis(self, variable="OPSGYM_REDIS_URL"):
        return redis.Redis.from_url(self.variables("worker")[variable])

    def redis_keys(self):
        with self.redis() as client:
            return [key.decode(errors="replace") for key in client.scan_iter(count=10_000)]

    def sql(self, statement, *parameters, database=None):
        url = self.variables("migrate")["OPSGYM_DATABASE_URL"]
        with psycopg.connect(url, autocommit=True, **({"dbname": database} if database else {})) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def process(self, name, port=None):
        """One more process of a service, not yet started."""
        port = port or self._ports[name]
        command = [self._local(each) for each in self._services[name].get("command", ())]
        log = self.folder / f"{name}-{port}.log"
        if name == "postgres":
            return self._postgres(port, log)
        if name == "redis":
            place = ["--bind", "127.0.0.1", "--port", str(port), "--dir", self.folder]
            return Process([programs.find(command[0]), *command[1:], *place], log, ready=self._redis_answers)
        if "--port" in command:
            command[command.index("--host") + 1] = "127.0.0.1"
            command[command.index("--port") + 1] = str(port)
        serves = "healthcheck" in self._services[name]
        ready = (lambda: answers(f"http://127.0.0.1:{port}/health")) if serves else None
        return Process([OPSGYM, *command], log, env=self.variables(name) | self._settings, ready=ready)

    def _local(self, text):
        def address(found):
            command = self._services[found[1]].get("command", ())
            assert "--port" not in command or found[2] in command, f"{found[1]} does not listen on {found[2]}"
            return f"127.0.0.1:{self._ports[found[1]]}"

        def value(found):
            return self._secrets[found[1]] if found[2] == "?" else self._dotenv.get(found[1], found[3])

        return _VARIABLE.sub(value, re.sub(r"(?:(?<=//)|(?<=@))([a-z]+):(\d+)", address, text))

    def _redis_answers(self):
        try:
            return self.redis().ping()
        except redis.RedisError:
            return False

    def _postgres(self, port, log):
        """Sets Postgres up as its image does from the same variables. Postgres refuses to run as root."""
        variables, home = self.variables("postgres"), self.folder / "postgres"
        home.mkdir()
        (home / "password").write_text(variables["POSTGRES_PASSWORD"])
        user = {"cwd": home}
        if os.geteuid() == 0:
            user["user"] = "nobody"
            shutil.chown(home, "nobody")
        initdb = Path(programs.find("initdb")).resolve()
        login = ["-U", variables["POSTGRES_USER"], "--pwfile=password", "--auth=scram-sha-256"]
        create = [initdb, "-D", "data", *login, "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **user)
        postgres = initdb.with_name("postgres")
        statement = f"CREATE DATABASE {variables['POSTGRES_DB']}".encode()
        single = [postgres, "--single", "-D", "data", "postgres"]
        subprocess.run(single, input=statement, check=True, capture_output=True, **user)
        command = [postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        return Process(command, log, ready=self._postgres_answers, stop_with=signal.SIGINT, **user)

    def _postgres_answers(self):
        try:
            return self.sql("SELECT 1")
        except psycopg.OperationalError:
            return False
