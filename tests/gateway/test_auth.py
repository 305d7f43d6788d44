"""How callers are identified, and what one with no key can do on an open server such as a Space."""

import asyncio
import json
import re

import httpx
import pytest

from opsgym.settings import Settings
from opsgym_gateway.app import create_app
from opsgym_gateway.auth import Authenticator
from opsgym_gateway.context import GatewayOptions, open_context
from opsgym_storage.sql import schema
from opsgym_storage.sql.database import Database
from tests.support.api import TRACK, Api, ok, problem
from tests.support.local import LocalServer
from tests.support.model import KEY
from tests.support.processes import run_opsgym
from tests.support.sockets import Socket

OWNER_KEY = "the-owners-own-key"
ONE = {"tasks": ["order_tracking"], "episodes": 1}
EVERYTHING = {"all": True, "confirm": True}


@pytest.fixture(scope="module")
def space(tmp_path_factory, model_server):
    """The variables of a Space's Dockerfile, with two secrets."""
    folder = tmp_path_factory.mktemp("space")
    run_opsgym(["space", "logistics", "out"], {}, folder).check_returncode()
    variables = dict(re.findall(r"(OPSGYM_\w+)=(\S+)", (folder / "out/Dockerfile").read_text()))
    variables |= {"OPSGYM_DATA_DIR": folder, "OPSGYM_MODELS": model_server.setting(), "SCRIPTED_KEY": KEY}
    server = LocalServer(folder, "--env", "logistics", OPSGYM_OWNER_KEY=OWNER_KEY, **variables)
    yield server.start().wait_ready()
    server.stop()


@pytest.fixture
def visitor(space):
    with Api(space.url) as api:
        yield api


@pytest.fixture
def owner(space):
    with Api(space.url.replace("://", f"://:{OWNER_KEY}@")) as api:
        yield api


def stored(api, **fields):
    episode = api.start(**fields)
    ok(api.post(f"/v1/episodes/{episode}/end"))
    api.wait_stored(episode)
    return episode


def test_a_visitor_plays_forks_reads_and_evaluates_built_in_agents(visitor):
    episode = stored(visitor, split="test")
    [fork] = ok(visitor.post(f"/v1/episodes/{episode}/forks"))["items"]
    ok(visitor.get(f"/v1/episodes/{fork['id']}/baseline"))
    ok(visitor.step(fork["id"], TRACK))
    assert visitor.finished(visitor.submit("baseline", **ONE))["status"] == "completed"
    assert episode in visitor.get("/v1/export").text
    for path in ("aggregates", "failures", "leaderboard", "evaluations"):
        assert ok(visitor.get(f"/v1/{path}"))["items"]


def test_only_the_owner_deletes(visitor, owner):
    episode = stored(visitor)
    for headers in ({}, {"Host": "owner-name.hf.space"}, {"Authorization": f"Bearer {OWNER_KEY[:-1]}"}):
        problem(visitor.delete("/v1/episodes", params=EVERYTHING, headers=headers), 401, "key_required")
    visitor.episode(episode)
    assert ok(owner.delete("/v1/episodes", params=EVERYTHING))["deleted"]
    problem(visitor.get(f"/v1/episodes/{episode}"), 404, "unknown_episode")


def test_a_visitor_changes_nothing_through_any_route_but_those_of_play(visitor):
    play = re.compile(r"/v1/episodes(/\{id\}/(steps|end|forks))?|/v1/(evaluations|starts|steps|claims.*|envs/\{env\})")
    routes = [(method, path) for path, each in ok(visitor.get("/openapi.json"))["paths"].items() for method in each]
    writes = [(method, path) for method, path in routes if method != "get" and path.startswith("/v1")]
    closed = [(method, path) for method, path in writes if not (method == "post" and play.fullmatch(path))]
    assert {("post", "/v1/evaluations/{id}/cancel"), ("post", "/v1/evaluations/{id}/resume")} < {*closed}
    for method, path in closed:
        problem(visitor.request(method, path), 401, "key_required")


def test_only_the_owner_spends_on_a_model(visitor, owner, model):
    team = {"env": "supply", "agent": {"coordinator": "with-json", "warehouse": "noop", "center": "noop"}}
    for request in ({"env": "logistics", "agent": "with-json"}, team):
        problem(visitor.post("/v1/evaluations", json=request), 401, "key_required")
    assert (ok(visitor.get("/v1/server"))["models"], model.requests) == ([], [])
    assert owner.finished(owner.submit("with-json", **ONE))["spent"]["tokens"] > 0


def test_a_visitor_cannot_start_the_private_split(space, visitor):
    problem(visitor.post("/v1/episodes", json={"env": "logistics", "split": "private"}), 401, "key_required")
    problem(visitor.post("/reset", json={"split": "private"}), 401, "key_required")
    request = {"env": "logistics", "agent": "reference", "split": "private"}
    problem(visitor.post("/v1/evaluations", json=request), 401, "key_required")
    with Socket(space.url) as socket:
        assert socket.refused("reset", {"split": "private"})[1] == "key_required"


def test_of_the_owners_private_episodes_a_visitor_sees_only_the_leaderboard(visitor, owner):
    evaluation = owner.submit("baseline", split="private", tasks=["order_tracking"])
    owner.finished(evaluation)
    ended, live = stored(owner, split="private"), owner.start(split="private")
    for episode in (ended, live):
        for path in (f"/v1/episodes/{episode}", f"/state?id={episode}"):
            problem(visitor.get(path), 404, "unknown_episode")
        problem(visitor.post(f"/v1/episodes/{episode}/forks"), 404, "unknown_episode")
    for path in ("episodes", "export", "failures", "aggregates"):
        assert '"private"' in owner.get(f"/v1/{path}").text and '"private"' not in visitor.get(f"/v1/{path}").text
    for path in (f"evaluations/{evaluation}", f"compare?a={evaluation}&b={evaluation}"):
        problem(visitor.get(f"/v1/{path}"), 401, "key_required")
    assert ok(visitor.get("/v1/leaderboard?split=private")) == ok(owner.get("/v1/leaderboard?split=private"))


def test_a_visitors_episode_never_counts_as_the_owners(visitor, owner):
    for api in (visitor, owner):
        stored(api, agent="claimed")
    assert len(ok(owner.get("/v1/aggregates?agent=claimed"))["items"]) == 2


def test_a_visitors_fork_is_grouped_as_a_fork_and_apart_from_the_owners(visitor, owner):
    parent = stored(owner, agent="forked")
    for api in (visitor, owner):
        [fork] = ok(api.post(f"/v1/episodes/{parent}/forks"))["items"]
        ok(api.post(f"/v1/episodes/{fork['id']}/end"))
        api.wait_stored(fork["id"])
    groups = [each["group"] for each in ok(owner.get("/v1/aggregates?agent=forked"))["items"]]
    assert {(each["fork"], each["setup"]) for each in groups} == {(False, None), (True, None), (True, "key:visitor")}


def test_a_request_is_identified_once(tmp_path, monkeypatch):
    calls, identify = [], Authenticator.identify
    monkeypatch.setattr(Authenticator, "identify", lambda self, headers: calls.append(1) or identify(self, headers))
    settings = Settings(data_dir=tmp_path)
    schema.migrate(database := Database(settings))
    app = create_app(settings, database, "", GatewayOptions())

    async def main():
        async with open_context(settings, database, "", GatewayOptions()) as context:
            transport = httpx.ASGITransport(lambda scope, *io: app(scope | {"state": {"context": context}}, *io))
            async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
                ok(await client.post("/v1/episodes", json={"env": "logistics"}))
                ok(await client.get("/v1/envs"))
                ok(await client.post("/envs/logistics/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "ping"}))

    asyncio.run(main())
    assert len(calls) == 3


def test_with_no_owner_key_a_made_key_deletes_and_nobody_else(cli, serve):
    api = Api(serve("--open").url)
    problem(api.delete("/v1/episodes", params=EVERYTHING, auth=("", "dummy")), 401, "key_required")
    key = json.loads(cli("keys", "create", "--json").stdout)["key"]
    ok(api.delete("/v1/episodes", params=EVERYTHING, auth=("", key)))


def test_an_owner_key_closes_a_server_that_is_not_open(serve):
    api = Api(serve(OPSGYM_OWNER_KEY=OWNER_KEY).url)
    problem(api.get("/v1/episodes"), 401, "key_required")
    ok(api.get("/v1/episodes", auth=("", OWNER_KEY)))


def test_a_visitor_sees_nothing_of_a_dataset(visitor, owner):
    form = {"name": "mine", "text": "text", "label": "team", "policy": "Confidential"}
    ok(owner.post("/v1/datasets", data=form, files={"file": b"text,team\nConfidential,a\nConfidential too,b"}))
    evaluation = owner.finished(owner.submit("baseline", env="triage", dataset="mine"))["id"]
    [episode, _] = (each["id"] for each in owner.episodes(evaluation=evaluation))
    for path in ("episodes", "export", "aggregates", "failures", "leaderboard", f"episodes/{episode}"):
        assert "Confidential" in owner.get(f"/v1/{path}").text
        assert "Confidential" not in visitor.get(f"/v1/{path}").text
    for path in ("datasets", "datasets/mine", f"evaluations/{evaluation}", f"compare?a={evaluation}&b={evaluation}"):
        problem(visitor.get(f"/v1/{path}"), 401, "key_required")
    for path in ("episodes", "evaluations"):
        request = {"env": "triage", "dataset": "mine", "agent": "noop"}
        problem(visitor.post(f"/v1/{path}", json=request), 401, "key_required")
