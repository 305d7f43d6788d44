"""Builds the Dockerfiles with buildah, which needs no engine, and plays on the results. It needs root."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.api import TELL, TRACK, Api, ok, problem
from tests.support.processes import Process, answers, free_port, wait_for
from tests.support.programs import ROOT
from tests.support.sockets import Socket

BASE = ROOT / ".venv/debian"  # kept between runs


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """The command, with a store of its own that has a `base`: Debian with Python, since no registry is asked."""
    folder = tmp_path_factory.mktemp("images")
    command = ["buildah", "--storage-driver=vfs", f"--root={folder}/store", f"--runroot={folder}/run"]
    system = BASE / "system"
    if not (BASE / "Dockerfile").exists():
        shutil.rmtree(BASE, ignore_errors=True)
        packages = "--include=python3,python3-venv,ca-certificates"
        subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", system], check=True)
    # So that pip trusts what this machine trusts.
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", system / "etc/ssl/certs")
    (system / "etc/pip.conf").write_text("[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n")
    (BASE / ".dockerignore").write_text("system/dev/*\nsystem/var/cache/apt\n")
    (BASE / "Dockerfile").write_text("FROM scratch\nCOPY system /\nENV PATH=/usr/sbin:/usr/bin:/sbin:/bin\n")
    build(command, BASE, "base")
    yield command
    shutil.rmtree(folder)


def build(buildah, folder, tag):
    flags = ["--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base", f"--tag={tag}"]
    subprocess.run([*buildah, "build", *flags, folder], check=True)


class Container:
    def __init__(self, buildah, image):
        name = subprocess.check_output([*buildah, "from", "--pull-never", image], text=True).strip()
        self.config = json.loads(subprocess.check_output([*buildah, "inspect", name]))["OCIv1"]["config"]
        self._run = [*buildah, "run", "--isolation=chroot", name, "--"]

    def run(self, *command):
        return subprocess.check_output([*self._run, *command], text=True).strip()

    @contextmanager
    def serving(self, log):
        """Its own command. It shares this machine's network, so it is moved to a free port on loopback."""
        port = free_port()
        url, own = f"http://127.0.0.1:{port}", [*self.config.get("Entrypoint", ()), *self.config["Cmd"]]
        # It is a grandchild of buildah's, which passes no signal on.
        wrapper = ["sh", "-c", 'echo $$; exec "$@"', "sh"]
        command = [*self._run, *wrapper, *own, "--host", "127.0.0.1", "--port", str(port)]
        server = Process(command, log, ready=lambda: answers(f"{url}/ready")).start()
        pid = int(wait_for(lambda: re.search(r"^\d+$", log.read_text(), re.M), "the process's id")[0])
        try:
            server.wait_ready()
            assert Path(f"/proc/{pid}").stat().st_uid == int(self.config["User"]) != 0
            yield url
        finally:
            os.kill(pid, signal.SIGTERM)
            server.child.wait(60)


def test_the_image_serves_an_episode_to_a_key_and_to_nobody_else(buildah, tmp_path):
    build(buildah, ROOT, "opsgym")
    container = Container(buildah, "opsgym")
    print(container.run("du", "-sm", "/opt/opsgym"))
    with container.serving(tmp_path / "log") as url:
        problem(Api(url).post("/v1/episodes", json={"env": "logistics"}), 401, "key_required")
        with Api(url.replace("://", f"://:{container.run('opsgym', 'keys', 'create')}@")) as api:
            episode = api.start()
            ok(api.step(episode, TRACK))
            assert ok(api.step(episode, TELL))["grade"]["success"]
            api.wait_stored(episode)
            assert api.finished(api.submit("baseline", env="supply", episodes=1))["status"] == "completed"
            assert "<html" in api.get("/").text


def test_a_spaces_image_serves_its_environment_at_the_root(buildah, cli, tmp_path):
    cli("space", "logistics", "space")
    build(buildah, tmp_path / "space", "space")
    with Container(buildah, "space").serving(tmp_path / "log") as url, Socket(url, "/ws") as socket:
        socket.reset()
        socket.step(TRACK)
        assert socket.step(TELL)["metadata"]["grade"]["success"]
