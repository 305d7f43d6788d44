import json
import math
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

import httpx
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers

import opsgym
from opsgym.envs.logistics import Logistics
from opsgym.gym import GymEnv
from tests.support.api import TELL, TRACK, act

SHORT = {"max_steps": 3}


@pytest.fixture(params=["in process", "on a server"])
def make_vec(request):
    url = request.getfixturevalue("local").url if request.param == "on a server" else None
    return partial(opsgym.make_vec, "logistics", url=url)


def reference(observations):
    return [Logistics.policies["reference"](each, Random(0)) for each in observations]


def steps_of(observations):
    return [each["step_count"] for each in observations]


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_it_plays_as_gymnasiums_own_vector_environment_does(make_vec, mode):
    settings = {"task": "order_exception", "config": SHORT}
    theirs = SyncVectorEnv([partial(GymEnv, "logistics", **settings)] * 4, autoreset_mode=mode)

    def same(ours, expected):
        infos = {key: value for key, value in ours[-1].items() if key.lstrip("_") not in ("seed", "id")}
        assert data_equivalence((*ours[:-1], infos), expected, exact=True)
        return ours

    with make_vec(n=4, autoreset_mode=mode, **settings) as envs:
        observations, _ = same(envs.reset(seed=5), theirs.reset(seed=5))
        ended = np.zeros(2, int)
        for _ in range(8):
            actions = reference(observations)
            observations, _, terminated, truncated, _ = same(envs.step(actions), theirs.step(actions))
            ended += terminated.sum(), truncated.sum()
            if mode == AutoresetMode.DISABLED and (done := terminated | truncated).any():
                observations, _ = same(*(each.reset(options={"reset_mask": done}) for each in (envs, theirs)))
        assert ended.all()
        assert (envs.action_space, envs.observation_space) == (theirs.action_space, theirs.observation_space)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_gymnasiums_wrappers_count_each_episode_once(mode):
    bare = opsgym.make_vec("logistics", n=2, config=SHORT, autoreset_mode=mode.value)
    counted = wrappers.RecordEpisodeStatistics(wrappers.TransformReward(bare, lambda rewards: 2 * rewards))
    envs = wrappers.DictInfoToList(wrappers.ClipReward(counted, 0, 0.25))
    envs.reset(seed=[0, 0])
    assert envs.step([TRACK, TRACK])[1].tolist() == [0.25, 0.25]
    *_, infos = envs.step([TELL, TRACK])
    assert (infos[0].get("final_info", infos[0])["success"], "episode" in infos[1]) == (True, False)
    envs.step([TRACK, act("nothing")])
    assert list(counted.length_queue) == [2, 3] and counted.return_queue[0] > 4


def test_each_slot_samples_an_action_for_its_own_episode():
    envs = opsgym.make_vec("office", "email_triage", n=3)
    observations, _ = envs.reset(seed=np.int64(1))
    actions = envs.action_space.sample()
    assert observations in envs.observation_space and actions in envs.action_space
    assert envs.step(actions)[-1]["valid"].all()


def test_slots_share_a_scenario_and_finished_ones_wait(make_vec):
    with make_vec(n=3, autoreset_mode="Disabled") as envs:
        observations, infos = envs.reset(seed=np.array([0, 0, 7]))
        assert observations[0] == observations[1] != observations[2] and infos["seed"].tolist() == [0, 0, 7]
        envs.step([TRACK] * 3)
        finished, *_ = envs.step([TELL, TRACK, None])
        observations, rewards, terminated, _, infos = envs.step([None, TELL, None])
        assert (observations[0], rewards[0], infos["_text"].tolist()) == (finished[0], 0, [False, True, True])
        assert (terminated.tolist(), envs.done.tolist()) == ([False, True, False], [True, True, False])
        assert [each["success"] for each in envs.end()] == [True, True, False] and envs.done.all()


@pytest.mark.parametrize("bad", [{"tol": "x"}, "text", {"tool": {1}}, {"tool": "x", "metadata": ["9" * 20_000] * 60}])
def test_a_malformed_action_costs_its_own_slot_a_step_and_no_other(make_vec, bad):
    with make_vec(n=3) as envs:
        envs.reset(seed=[0] * 3)
        observations, rewards, _, _, infos = envs.step([TRACK, bad, TRACK])
    assert (steps_of(observations), rewards.tolist()) == ([1, 1, 1], [0.5, -0.1, 0.5])
    assert infos["_error"].tolist() == (~infos["valid"]).tolist() == [False, True, False]


def test_misuse_is_refused_and_changes_nothing():
    envs = opsgym.make_vec("logistics", n=2)
    with pytest.raises(opsgym.Conflict):
        envs.step([TRACK, TRACK])
    envs.reset(seed=[0, 0])
    for misuse in (
        lambda: envs.step([TRACK]),
        lambda: envs.step(TRACK),
        lambda: envs.step(None),
        lambda: envs.reset(seed=[1]),
        lambda: envs.reset(seed=[1, -1]),
        lambda: envs.reset(options={"reset_mask": [0, 1]}),
        lambda: envs.reset(options={"role": "buyer"}),
        lambda: opsgym.make_vec("logistics", n=0),
        lambda: opsgym.make_vec("logistics", n=1, autoreset_mode="never"),
    ):
        with pytest.raises(opsgym.InvalidInput):
            misuse()
    assert envs.step([TRACK, TRACK])[1].tolist() == [0.5, 0.5]


def test_an_episode_ended_elsewhere_has_no_score_and_closing_ends_the_others(local):
    with opsgym.Client(local.url) as client:
        with opsgym.make_vec("logistics", n=2, url=local.url) as envs:
            first, second = envs.reset(seed=[0, 0])[1]["id"]
            client.end(first)
            _, rewards, terminated, _, infos = envs.step([TRACK, TRACK])
            assert (rewards.tolist(), terminated.tolist()) == ([0, 0.5], [True, False])
            assert math.isnan(infos["score"][0]) and infos["error"][0]
            assert steps_of(envs.step([TRACK, TRACK])[0]) == [0, 2]
        assert client.episode(second).ending == "ended_by_caller"


@pytest.fixture
def flaky(local):
    """A proxy that passes on every request. While it has `failures` left, it answers a batch's last item with 503."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            reply = httpx.post(local.url + self.path, content=body, trust_env=False).json()
            if proxy.failures and "items" in reply:
                proxy.failures -= 1
                reply["items"][-1] = {"title": "Unavailable", "status": 503, "code": "unavailable", "detail": "Later."}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.failures, proxy.url = 0, f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield proxy
        proxy.shutdown()


def test_an_item_that_fails_for_a_moment_is_played_once(flaky):
    with opsgym.make_vec("logistics", n=2, url=flaky.url) as envs:
        flaky.failures = 1
        envs.reset(seed=[0, 0])
        flaky.failures = 1
        assert steps_of(envs.step([TRACK, TRACK])[0]) == [1, 1] and not flaky.failures


def test_a_step_that_raises_can_be_repeated_and_loses_no_result(flaky, monkeypatch):
    monkeypatch.setitem(opsgym.Client.__init__.__kwdefaults__, "patience", 0)
    with opsgym.make_vec("logistics", n=2, url=flaky.url, autoreset_mode="SameStep") as envs:
        envs.reset(seed=[0, 0])
        envs.step([TRACK, TRACK])
        flaky.failures = 2
        for error, actions in ((opsgym.Unavailable, [TELL, TELL]), (opsgym.Conflict, [TELL, TRACK])) * 2:
            with pytest.raises(error):
                envs.step(actions)
        observations, _, terminated, _, infos = envs.step([TELL, TELL])
    assert terminated.all() and infos["final_info"]["success"].all()
    assert (steps_of(infos["final_obs"]), steps_of(observations)) == ([2, 2], [0, 0])


@pytest.mark.slow
def test_more_episodes_than_a_batch_holds_are_played_in_order(local):
    with opsgym.make_vec("logistics", n=1003, url=local.url, config={"max_steps": 1}) as envs:
        observations, _ = envs.reset(seed=1)
        after, rewards, _, truncated, _ = envs.step(reference(observations))
    assert truncated.all() and (rewards > 0).all()
    assert [each["task_description"] for each in after] == [each["task_description"] for each in observations]


@pytest.mark.slow
def test_gymnasium_is_needed_only_once_it_is_called():
    program = "import sys; sys.modules['gymnasium'] = None; from opsgym import make_vec; make_vec('logistics', n=1)"
    assert "opsgym[gym]" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
