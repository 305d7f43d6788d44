import gc
from functools import partial

import pytest

import opsgym
import opsgym.client
from opsgym.training import EnvironmentFactory
from tests.support.api import TELL, TRACK, Api, ok, problem
from tests.support.processes import wait_for


@pytest.mark.parametrize("remote", [False, True])
def test_a_rollout_plays_by_its_tools_and_is_paid_its_score(local, remote):
    env = opsgym.make("logistics", "order_tracking")
    env.reset(0), env.step(TRACK), env.step(TELL)
    with EnvironmentFactory("logistics", "order_tracking", url=local.url if remote else None) as factory:
        rollout, [row] = factory(), factory.rows(1)
        assert "ORD-88421" in rollout.reset(**row)
        assert "transit" in rollout.get_tracking(**TRACK["parameters"])
        assert "episode is over" in rollout.update_crm(**TELL["parameters"])
        assert rollout.get_tracking(**TRACK["parameters"]).startswith("The episode is over")
        assert rollout.get_reward() == env.grade()["score"] > 0.9
        rollout.reset(**row)
        assert rollout.get_reward() == 0


def test_a_call_that_is_no_action_costs_a_step_as_in_an_evaluation():
    rollout = EnvironmentFactory("spatial", "object_location")()
    rollout.reset(seed=0)
    reply = rollout.answer(self="yes")
    assert "unknown field" in reply and "episode is over" in reply and rollout.get_reward() == 0


def test_no_episode_stays_live(serve):
    server = serve(OPSGYM_MAX_LIVE_EPISODES=1)
    factory = EnvironmentFactory("logistics", url=server.url)
    first, second = factory(), factory()
    first.reset(seed=0), first.reset(seed=1), first.get_reward()
    second.reset(seed=2), factory.close()
    first.reset(seed=3)
    del factory
    gc.collect()
    with opsgym.Client(server.url) as client:
        wait_for(lambda: sorted(each.seed for each in client.episodes().items) == [0, 1, 2, 3], "four ended episodes")


def test_a_rollout_has_no_reward_once_its_server_has_stopped(serve, monkeypatch):
    monkeypatch.setattr(opsgym.client, "Client", partial(opsgym.client.Client, patience=0))
    server = serve()
    with EnvironmentFactory("logistics", url=server.url) as factory:
        _halfway, stepping, finished = rollouts = [factory() for _ in range(3)]
        for rollout in rollouts:
            rollout.reset(seed=0), rollout.get_tracking(**TRACK["parameters"])
        finished.update_crm(**TELL["parameters"])
        server.kill()
        with pytest.raises(opsgym.Unavailable):
            stepping.update_crm(**TELL["parameters"])
        assert [rollout.get_reward() for rollout in rollouts] == [None, None, 0.95]
        with pytest.raises(opsgym.Unavailable):
            finished.reset(seed=1)
        assert finished.get_reward() is None


def test_a_rollout_whose_episode_the_server_lost_has_no_reward_and_plays_again(serve):
    server = serve(OPSGYM_IDLE_SECONDS=1)
    api, rollout = Api(server.url), EnvironmentFactory("logistics", url=server.url)()
    rollout.reset(seed=0)
    [episode] = wait_for(lambda: ok(api.get("/v1/episodes"))["items"], "the episode to be abandoned")
    ok(api.delete("/v1/episodes", params={"all": True, "confirm": True}))
    problem(api.get(f"/v1/episodes/{episode['id']}"), 404, "unknown_episode")
    assert rollout.get_reward() is None
    rollout.reset(seed=0)
    assert rollout.get_reward() == 0


def test_a_step_that_the_server_fails_leaves_the_rollout_without_a_reward(monkeypatch):
    def fail(*arguments):
        raise opsgym.Unavailable("unavailable", "Down.")

    rollout = EnvironmentFactory("logistics")()
    rollout.reset(seed=0)
    monkeypatch.setattr(opsgym.Env, "step", fail)
    with pytest.raises(opsgym.Unavailable):
        rollout.get_tracking(order_id="ORD-88421")
    assert rollout.get_reward() is None
    rollout.reset(seed=0)
    assert rollout.get_reward() == 0
