"""Everything that sums an episode's rewards includes its settlement, even if it ends without a step."""

import json
import re

import pytest
from pytest import approx

import opsgym
from opsgym.gym import GymEnv
from opsgym.replay import regrade, verify
from opsgym_cli.render import openenv_log
from tests.support.api import Api

GAME = ("supply", "v2_train_easy")


@pytest.fixture(scope="module")
def idle_return():
    env = opsgym.make(*GAME)
    env.reset(seed=0)
    return sum(env.step({})[1] for _ in range(12))


@pytest.mark.parametrize(("steps", "config"), [(0, {}), (2, {}), (2, {"max_steps": 2})])
def test_an_env_has_the_same_return_in_process_and_on_a_server(local, idle_return, steps, config):
    def play(**where):
        env = opsgym.make(*GAME, config=config, **where)
        env.reset(seed=0)
        rewards = [env.step({})[1] for _ in range(steps)]
        env.end()
        return rewards, env.state()

    rewards, state = play()
    assert (rewards, state) == play(url=local.url)
    assert state["total_reward"] == approx(idle_return)
    assert sum(rewards) + (0 if config else state["settlement"]) == approx(idle_return)


def test_a_remote_env_has_the_return_of_an_episode_whose_last_reply_it_never_got(local, idle_return):
    env, api = opsgym.make(*GAME, config={"max_steps": 1}, url=local.url), Api(local.url)
    env.reset(seed=0)
    api.step(env._backend._last.id, {})
    env.end()
    assert (env.state()["step_count"], env.state()["total_reward"]) == (1, approx(idle_return))


def test_gymnasiums_truncated_step_carries_the_settlement(idle_return):
    env = GymEnv(*GAME, config={"max_steps": 1})
    env.reset(seed=0)
    _, reward, _, truncated, info = env.step({})
    assert truncated and reward == approx(idle_return) == sum(info["reward_breakdown"].values())


@pytest.mark.parametrize(("steps", "config"), [(0, {}), (2, {}), (2, {"max_steps": 2})])
def test_the_openenv_log_a_replay_and_a_regrade_have_the_settled_return(local, capsys, idle_return, steps, config):
    with opsgym.Client(local.url) as client:
        reply = client.start(*GAME, seed=0, config=config)
        for _ in range(steps):
            reply = client.step(reply, {})
        client.end(reply)
        record = client.episode(reply)
    verify(record)
    assert regrade(record, {"max_steps": record.config["max_steps"]}).total_reward == approx(idle_return)

    openenv_log.episode(record)
    log = capsys.readouterr().out
    listed = json.loads(f"[{log.rpartition('rewards=')[2]}]")
    assert sum(listed) == approx(idle_return, abs=0.02) and len(listed) == max(steps, 1)
    assert [float(each) for each in re.findall(r" reward=(\S+)", log)] == listed[:steps]


def test_a_person_who_quits_is_shown_the_settled_return(cli, idle_return):
    said = cli("play", GAME[0], "--task", GAME[1], "--seed", "0", input="quit\n").stdout
    assert float(re.search(r"Return (\S+), with a settlement", said)[1].replace(",", "")) == approx(
        idle_return, abs=0.01
    )
