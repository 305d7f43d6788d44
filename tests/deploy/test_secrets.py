import subprocess

import pytest
from dotenv import dotenv_values

from tests.support.api import Api, ok
from tests.support.programs import ROOT

OLDER = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "OPSGYM_SERVICE_TOKEN", "OPSGYM_WORKER_TOKEN")


@pytest.mark.parametrize(("start", "line"), [("", "{}=mine\n"), ("\ufeff", "export {}=mine\r\n"), ("", "{} = mine\n")])
def test_make_adds_the_split_secret_once_and_keeps_the_other_secrets(tmp_path, start, line):
    def made():
        subprocess.run(["make", "--file", ROOT / "Makefile", ".env"], cwd=tmp_path, check=True, capture_output=True)
        return dotenv_values(tmp_path / ".env", encoding="utf-8-sig")

    (tmp_path / ".env").write_bytes((start + "".join(map(line.format, OLDER)) + "# OPSGYM_SPLIT_SECRET=old").encode())
    first = made()
    assert made() == first
    assert len(first.pop("OPSGYM_SPLIT_SECRET")) == 48 and first == dict.fromkeys(OLDER, "mine")


def test_the_compose_files_gateways_agree_on_the_private_split_and_its_worker_needs_no_secret(stack, api, another):
    def first_observation(client):
        return ok(client.post("/v1/episodes", json={"env": "spatial", "split": "private", "seed": 1}))["observation"]

    assert first_observation(api) == first_observation(Api(another("gateway").url))
    assert "OPSGYM_SPLIT_SECRET" not in stack.variables("worker")
    evaluation = api.submit("reference", split="private", tasks=["order_tracking"], episodes=1)
    assert api.finished(evaluation)["counts"]["completed"] == 1
