import asyncio
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import opsgym
from opsgym import registry
from opsgym.gym import GymEnv
from tests.support.api import TELL, TRACK, Api, act
from tests.support.processes import wait_for
from tests.support.solo import Solo


@pytest.fixture
def lossy(local):
    """A proxy that passes on every request, and loses the reply to each one that it has not seen before."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            reply = httpx.post(local.url + self.path, content=body, headers=dict(self.headers), trust_env=False)
            if (request := (self.path, body, self.headers["Idempotency-Key"])) in seen:
                self.send_response(reply.status_code)
                self.end_headers()
                self.wfile.write(reply.content)
            seen.append(request)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def test_a_request_whose_reply_is_lost_takes_effect_once(local, lossy):
    with opsgym.Client(lossy) as client:
        tracked = client.step(client.start("logistics", seed=0, agent="lossy"), TRACK)
        forks = client.fork(tracked, count=2)
        told = client.step(forks[0], TELL)
        assert (told.step, told.reward, told.grade["score"]) == (2, 1.85, 0.95)
        assert [client.end(each).step for each in (tracked, forks[1])] == [1, 1]
        evaluation = client.evaluate("logistics", "noop", episodes=1, tags=["lossy"])

    api = Api(local.url)
    assert [each["id"] for each in api.get("/v1/evaluations").json()["items"] if each["tags"] == ["lossy"]] == [
        evaluation.id
    ]
    wait_for(lambda: len(api.episodes(agent="lossy")) >= 3, "the archiver")
    assert sorted(each["step_count"] for each in api.episodes(agent="lossy")) == [1, 1, 2]


def test_the_async_client_plays_many_episodes_at_once(lossy):
    async def play(client, seed):
        reply, solo = (
            await client.start("logistics", "stockout_crisis", seed=seed),
            Solo("logistics", "stockout_crisis", seed),
        )
        for action in solo.actions:
            reply = await client.step(reply, action)
        assert (reply.observation, reply.grade) == (solo.observations[-1], solo.grade)

    async def main():
        async with opsgym.AsyncClient(lossy) as client:
            await asyncio.gather(*(play(client, seed) for seed in range(4)))

    asyncio.run(main())


def test_a_stale_reply_cannot_play_a_second_action(api):
    with opsgym.Client(str(api.base_url)) as client:
        start = client.start("logistics", seed=0)
        client.step(start, TRACK)
        with pytest.raises(opsgym.Conflict, match="another action"):
            client.step(start, TELL)
        assert client.step(client.episode(start.id), TELL).done
        assert [each.name for each in client.environments()] == registry.names()


def test_an_env_with_a_url_behaves_as_one_in_process(api):
    def play(env):
        seen = [env.reset(), env.step(TRACK), env.step(None), env.grade()]
        fork = env.fork()
        seen += [fork.step(act("issue_refund", order_id="ORD-88421")), fork.end(), fork.state()]
        with pytest.raises(opsgym.InvalidInput):
            env.step({})
        seen += [env.step(TELL), env.grade(), env.state(), env.fork().state()]
        with pytest.raises(opsgym.Conflict):
            env.step(TELL)
        return [*seen, env.reset(), env.reset()]

    settings = {"config": {"rewards": {"completion": 2}}}
    with opsgym.make("logistics", **settings, url=str(api.base_url)) as remote:
        assert play(remote) == play(opsgym.make("logistics", **settings))
        assert remote.state()["state"] is None


def test_an_env_with_a_url_leaves_no_episode_behind(serve):
    url = serve(OPSGYM_MAX_LIVE_EPISODES=1).url
    for _ in range(2):
        with opsgym.make("logistics", url=url) as env:
            assert env.reset() != env.reset()


@pytest.mark.filterwarnings("ignore:.*Not able to test alternative render modes")
@pytest.mark.parametrize("env", registry.names())
def test_gymnasiums_own_checker_passes(env):
    check_env(GymEnv(env))


def test_gymnasium_tells_truncation_from_termination(local):
    env = GymEnv("logistics", config={"max_steps": 2}, url=local.url)
    for second, flags in ((TELL, (True, False)), (TRACK, (False, True))):
        env.reset(seed=0)
        assert env.step(TRACK)[1:4] == (0.5, False, False)
        assert env.step(second)[2:4] == flags


@pytest.mark.parametrize("vector", [SyncVectorEnv, partial(AsyncVectorEnv, shared_memory=False, context="spawn")])
def test_the_copies_in_a_vector_environment_never_repeat_a_scenario(vector):
    envs, openings = vector([partial(GymEnv, "logistics", config={"max_steps": 2})] * 2), []
    observations, _ = envs.reset(seed=0)
    for _ in range(14):
        openings += [each["task_description"] for each in observations if not each["step_count"]]
        observations, *_ = envs.step((TRACK, act("nothing")))
    envs.close()
    assert len(set(openings)) == len(openings) == 10


def test_an_env_with_a_url_learns_of_an_ending_made_elsewhere(serve):
    server = serve(OPSGYM_IDLE_SECONDS=1)
    env = opsgym.make("logistics", url=server.url)
    env.reset()
    wait_for(Api(server.url).episodes, "the reaper")
    with pytest.raises(opsgym.Conflict):
        env.step(TRACK)
    assert (env.state()["ending"], env.grade()["score"]) == ("abandoned", 0)
