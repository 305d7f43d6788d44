import json

import pytest

import opsgym
from opsgym import registry
from opsgym.episode import Episode
from opsgym.private_split import SplitSecret
from tests.support.api import TRACK, Api, ok, problem
from tests.support.sockets import Host, Socket

ONE, OTHER = "a" * 32, "b" * 32


@pytest.mark.parametrize("name", registry.names())
def test_a_private_scenario_depends_on_the_secret_and_differs_from_the_public_splits(name):
    kind = registry.find(name)
    for env in map(kind, kind.tasks):

        def state(split, secret=None, env=env):
            key = secret and SplitSecret(secret).scenario_key(env.name, env.task, 0)
            return Episode.start(env, split, 0, key).state.model_dump_json()

        assert state("private", ONE) == state("private", ONE)
        assert len({state("private", ONE), state("private", OTHER), *map(state, ("train", "validation", "test"))}) == 5


def test_local_mode_makes_one_secret_for_its_server_and_for_play_in_process(serve, tmp_path, monkeypatch):
    api = Api(serve().url)
    episode = api.start(split="private")
    live = api.episode(episode)
    assert (live["seed"], live["scenario_key"]) == (None, None)

    monkeypatch.setenv("OPSGYM_DATA_DIR", str(tmp_path))
    assert opsgym.make("logistics", split="private").reset(0) == live["first_observation"]
    monkeypatch.setenv("OPSGYM_DATA_DIR", str(tmp_path / "elsewhere"))
    assert opsgym.make("logistics", split="private").reset(0) != live["first_observation"]

    secret = tmp_path / "split.secret"
    assert secret.stat().st_mode & 0o077 == 0
    ok(api.post(f"/v1/episodes/{episode}/end"))
    assert secret.read_text() not in json.dumps(api.episode(episode))


def test_results_under_two_secrets_stay_apart_and_open_without_either(serve, cli):
    evaluations = []
    for secret in (ONE, OTHER):
        server = serve(OPSGYM_SPLIT_SECRET=secret)
        api = Api(server.url)
        evaluations.append(api.submit("reference", tasks=["order_exception"], episodes=2, split="private"))
        assert api.finished(evaluations[-1])["summary"]["overall"]["success_rate"] == 1
        server.stop()

    api = Api(serve().url)
    assert [each["scores"]["episodes"] for each in ok(api.get("/v1/aggregates"))["items"]] == [2, 2]
    assert len(ok(api.get("/v1/leaderboard?split=private"))["items"]) == 2
    problem(api.get("/v1/compare", params=dict(zip("ab", evaluations, strict=True))), 409, "unlike_rules")
    problem(api.post(f"/v1/evaluations/{evaluations[0]}/resume"), 409, "version_mismatch")
    assert {each["status"] for each in json.loads(cli("replay", "--json").stdout)["items"]} == {"same"}
    ok(api.post(f"/v1/episodes/{api.episodes()[0]['id']}/forks", json={"step": 1}))


def test_a_deployment_plays_it_with_a_secret_that_only_its_gateways_have(deployed):
    assert "OPSGYM_SPLIT_SECRET" not in deployed.variables("worker")
    with Api(deployed.url) as api:
        evaluation = api.submit("reference", env="spatial", episodes=1, split="private")
        assert api.finished(evaluation)["summary"]["overall"]["success_rate"] == 1


def test_a_deployment_without_a_secret_does_not_generate_one(deployed, monkeypatch, tmp_path):
    monkeypatch.setenv("OPSGYM_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("OPSGYM_REDIS_URL", deployed.variables("gateway")["OPSGYM_REDIS_URL"])
    with pytest.raises(opsgym.InvalidInput, match="OPSGYM_SPLIT_SECRET"):
        opsgym.make("logistics", split="private").reset()


@pytest.fixture(scope="module")
def player(deployed):
    return deployed.url.replace(deployed.key, deployed.new_key("--play-only")["key"])


@pytest.mark.parametrize("split", ["test", "private"])
def test_a_play_only_key_starts_no_held_out_episode_but_plays_one_that_is_started_for_it(deployed, player, split):
    api, owner = Api(player), Api(deployed.url)
    problem(api.post("/v1/episodes", json={"env": "logistics", "split": split}), 403, "play_only")
    problem(api.post("/envs/logistics/reset", json={"split": split, "index": 3}), 403, "play_only")
    assert Host(player).call("start_episode", {"split": split})["isError"]
    with Socket(player) as socket:
        assert socket.refused("reset", {"split": split})[1] == "play_only"

    episode = owner.start(split=split, seed=123_456)
    with Socket(player) as socket:
        socket.reset(resume=episode)
        socket.step(TRACK)
        following = socket.reset(seed=None)["metadata"]["id"]
        socket.reset()
    assert owner.episode(episode)["step_count"] == 1
    assert owner.episode(following)["seed"] != 123_457, "its scenario would give the held-out seed away"


def test_a_play_only_keys_episodes_do_not_count_as_those_of_the_agent_that_it_names(deployed, player):
    owner = Api(deployed.url)
    for api in (owner, Api(player), Api(player)):
        episode = api.start(agent="contested")
        if api is owner:
            ok(api.step(episode, TRACK))
        ok(api.post(f"/v1/episodes/{episode}/end"))
        owner.wait_stored(episode)
    rows = ok(owner.get("/v1/aggregates?agent=contested"))["items"]
    assert sorted((each["scores"]["episodes"], each["scores"]["mean_score"] > 0) for each in rows) == [
        (1, True),
        (2, False),
    ]
