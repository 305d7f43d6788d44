import json
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import yaml

from opsgym import registry
from tests.deploy.tools.programs import OPENENV, run
from tests.support.processes import OPSGYM, Process, answers, free_port
from tests.support.solo import Solo


def start(folder, home):
    """The Dockerfile's command and variables, on a port and a history of the test's own."""
    dockerfile, port = (folder / "Dockerfile").read_text(), free_port()
    variables = dict(re.findall(r"(OPSGYM_\w+)=(\S+)", dockerfile)) | {"OPSGYM_DATA_DIR": home}
    here = {"opsgym": OPSGYM, "0.0.0.0": "127.0.0.1", "8000": str(port)}
    command = [here.get(each, each) for each in json.loads(re.search("^CMD (.*)", dockerfile, re.M)[1])]
    url = f"http://127.0.0.1:{port}"
    server = Process(
        command, home.with_suffix(".log"), env=variables, cwd=folder, ready=lambda: answers(f"{url}/openapi.json")
    )
    return server.start(), url


def test_each_environments_folder_is_valid_and_serves_the_stock_client(cli, tmp_path):
    games, jobs = {env: Solo(env, seed=3) for env in registry.names()}, []
    with ExitStack() as servers:
        for env, solo in games.items():
            folder = tmp_path / f"space_{env}"
            assert shlex.join(["openenv", "push", str(folder)]) in cli("space", env, str(folder)).stdout
            server, url = start(folder, tmp_path / env)
            servers.callback(server.kill)
            server.wait_ready()
            jobs.append({"folder": str(folder), "url": url, "reset": {"seed": 3}, "actions": solo.actions})
        done = run(OPENENV / "python", Path(__file__).parent / "drivers/space_checks.py", input=json.dumps(jobs))
    for job, solo, seen in zip(jobs, games.values(), json.loads(done.stdout.splitlines()[-1]), strict=True):
        folder = Path(job["folder"])
        assert seen["rewards"] == solo.rewards
        assert seen["staged"] == sorted(str(each.relative_to(folder)) for each in folder.rglob("*"))
        header = yaml.safe_load(seen["readme"].split("---")[1])
        assert (header["sdk"], header["app_port"], header["base_path"]) == ("docker", 8000, "/")
