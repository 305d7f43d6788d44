"""An environment of another package, whose action has a shape that no built-in one has."""

from typing import Literal

import jsonschema

from opsgym_services.records import Record
from tests.support.api import Api, ok
from tests.support.guessing import Guessing
from tests.support.programs import ROOT


class Pick(Record):
    number: Literal[0, 1]
    episode: str
    note: str = ""


class Series(Guessing):
    name, action_type = "series", Pick


def test_its_action_suits_an_mcp_host_and_the_bridge(serve, tmp_path):
    def rpc(method, **params):
        response = api.post("/envs/series/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        api.headers.setdefault("Mcp-Session-Id", response.headers.get("Mcp-Session-Id"))
        return ok(response)["result"]

    (package := tmp_path / "series-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: series\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[opsgym.environments]\nseries = tests.gateway.openenv.test_own_environment:Series\n"
    )
    api, action = Api(serve(PYTHONPATH=f"{tmp_path}:{ROOT}").url), {"number": 1, "episode": "pilot"}

    rpc("initialize")
    offered = rpc("tools/list")["tools"][-1]["inputSchema"]["properties"]
    assert offered.keys() == {"number", "episode", "note", "opsgym_episode"} and "enum" not in offered["number"]
    episode = api.start("once", env="series")
    rpc("tools/call", name="act", arguments=action | {"note": None, "opsgym_episode": episode})
    assert [step["action"] for step in api.episode(episode)["steps"]] == [action]

    schema = ok(api.get("/envs/series/schema"))["action"]
    validator = jsonschema.validators.validator_for(schema)(schema)
    assert schema["required"] == ["number"] and validator.is_valid(action) and not validator.is_valid({"number": 1})
