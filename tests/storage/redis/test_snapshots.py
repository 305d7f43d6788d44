"""A state that is stored only now and then is rebuilt exactly, and an episode in format 1 goes on."""

import asyncio
import json

import lz4.block
import pytest
from pydantic_core import to_json

from opsgym import registry
from opsgym.api.episodes import EpisodeMetadata, NewStep
from opsgym.episode import Episode, policy_action, run_calls
from opsgym.errors import Conflict
from opsgym.grading_pool import GradingPool
from opsgym.types import Scenario
from opsgym_gateway.episodes.encoding import EncodedStep, describe_calls
from opsgym_services.tool import Tool
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.episodes import InitialEpisode, LiveEpisodes
from opsgym_storage.redis.shards import Shard
from opsgym_worker.maintenance.reaper import Reaper
from tests.storage.records import record
from tests.support.api import REROUTING, Api, act, ok

TASKS = [(name, task) for name in registry.names() for task in registry.find(name).tasks]


async def create(live, env):
    fields = {"env": env.name, "task": env.task, "version": env.version, "config": {}, "options": {}}
    metadata = EpisodeMetadata(**record().model_dump(include=set(EpisodeMetadata.model_fields)) | fields)
    episode = Episode.start(env, "train", 0)
    return await live.create([metadata], InitialEpisode(episode, {}), limit=9, key=None), episode


async def commit(live, snapshot, episode, action):
    parsed, calls = episode.prepare(action)
    results = run_calls(calls)
    after, info, ending = episode.advance(parsed, results)
    if ending:
        return None
    step = EncodedStep.of("", after, info).stored(NewStep(action=action, turn=""), describe_calls(calls, results))
    return await live.commit(snapshot.stepped(after, action, 0), step), after


@pytest.fixture
def with_live(tmp_path):
    async def run(test):
        redis = Connection(tmp_path / "live.sqlite")
        try:
            await test(LiveEpisodes(redis))
        finally:
            await redis.close()

    return lambda test: asyncio.run(run(test))


@pytest.mark.parametrize(("name", "task"), TASKS)
def test_a_rebuilt_state_is_the_one_that_was_played_and_needs_no_service(with_live, monkeypatch, name, task):
    env = registry.find(name)(task)
    policy, scenario = env.policies.get("random") or env.policies["baseline"], Scenario(name, task, "train", 0)

    async def test(live):
        snapshot, episode = await create(live, env)
        for number in range(1, 21):
            action = None if number == 2 else policy_action(policy, scenario, episode)
            if not (played := await commit(live, snapshot, episode, action)):
                break
            snapshot, episode = played
        loaded = await live.load(snapshot.metadata.id)
        assert len(loaded.later_steps) == episode.progress.step_count % env.checkpoint_steps
        ran = []
        monkeypatch.setattr(Tool, "function", property(lambda tool: ran.append(tool) or vars(tool)["function"]), False)
        rebuilt = loaded.restore()
        assert (to_json(rebuilt.state), rebuilt.progress) == (to_json(episode.state), episode.progress)
        assert len(ran) <= (name in ("spatial", "supply")), "only their rules run a tool, for the unparsed turn"

    with_live(test)


def test_of_two_commits_to_one_episode_in_one_batch_only_the_first_is_made(with_live):
    async def test(live):
        snapshot, episode = await create(live, registry.find("logistics")())
        both = await asyncio.gather(*(commit(live, snapshot, episode, act(each)) for each in "ab"))
        assert [committed is not None for committed, _ in both] == [True, False]
        assert (await live.load(snapshot.metadata.id)).restore().state == both[0][1].state

    with_live(test)


@pytest.mark.parametrize("change", [None, "version", "rules"])
def test_an_idle_episode_is_stored_with_its_last_state_or_says_which_it_has(with_live, monkeypatch, change):
    env = registry.find("logistics")()

    async def test(live):
        snapshot, first = await create(live, env)
        snapshot, last = await commit(live, snapshot, first, act("no_such_tool"))
        if change == "version":
            monkeypatch.setattr(type(env), "version", env.version + 1)
        elif change == "rules":
            settle = type(env).settle
            monkeypatch.setattr(type(env), "settle", lambda env, state, _, *rest: settle(env, state, None, *rest))
        if change:
            with pytest.raises(Conflict) as caught:
                (await live.load(snapshot.metadata.id)).restore()
            assert caught.value.code == {"version": "version_mismatch", "rules": "drift"}[change]
        await Reaper(live, None, GradingPool(1)).end_idle(-1)
        stored = await live.record(snapshot.metadata.id)
        assert (stored.ending, len(stored.steps)) == ("errored" if change else "abandoned", 1)
        assert stored.state == (first if change else last).state.model_dump(mode="json")
        assert ("after step 0" in (stored.error or "")) == bool(change)

    with_live(test)


def test_a_live_episode_in_format_1_is_upgraded_by_its_next_step(deployed):
    redis = deployed.redis()
    with Api(deployed.url) as api:
        episode, control = (api.start("shipment_rerouting") for _ in range(2))
        key = Shard().episode(episode)
        redis.hset(key, "token", "not the cached one")
        for each in (episode, control):
            ok(api.step(each, REROUTING[0]))
        head, state = redis.hmget(key, "head", "state")
        head = json.loads(head) | {"state": json.loads(lz4.block.decompress(state))}
        assert head.pop("state_step") == 1, "an episode that was loaded is stored with its state"
        redis.hset(key, mapping={"head": json.dumps(head), "token": "from format 1"})
        redis.hdel(key, "state", "format", "project", "bytes", "outages")

        for action in REROUTING[1:-1]:
            assert ok(api.step(episode, action)) | {"id": control} == ok(api.step(control, action))
        assert redis.hget(key, "format") == b"2"
        for each in (episode, control):
            ok(api.post(f"/v1/episodes/{each}/end"))
        assert api.episode(episode)["state"] == api.episode(control)["state"]
