import subprocess
import sys

import pytest

import opsgym
from tests.support.api import TELL, TRACK, act


def test_resets_without_a_seed_count_on_from_the_last():
    env, seeded = opsgym.make("logistics"), opsgym.make("logistics")
    observations = [env.reset(), env.reset(), env.reset(seed=7.0), env.reset()]
    assert observations == [seeded.reset(seed=seed) for seed in (0, 1, 7, 8)]
    assert observations[0] != observations[1]


def test_a_fork_goes_its_own_way():
    env = opsgym.make("logistics")
    env.reset()
    env.step(TRACK)
    fork = env.fork()
    fork.step(act("issue_refund", order_id="ORD-88421"))
    assert env.step(TELL)[1] == 1.85
    assert fork.end()["success"] is False


def test_changing_what_went_in_or_came_out_does_not_change_the_episode():
    env = opsgym.make("logistics")
    env.reset()
    action = act("get_tracking", order_id="ORD-88421")
    observation, *_ = env.step(action)
    before = env.state()
    action["parameters"].clear()
    observation["action_history"][0]["parameters"].clear()
    assert env.state() == before


def test_there_is_no_grade_until_the_end_and_no_step_after_it():
    env = opsgym.make("logistics")
    with pytest.raises(opsgym.Conflict, match="reset"):
        env.step(TRACK)
    env.reset()
    assert env.grade() is None
    assert env.end() == env.grade() == env.end()
    with pytest.raises(opsgym.Conflict, match="ended_by_caller"):
        env.step(TRACK)


@pytest.mark.parametrize("action", ["get_tracking", {}, {"tool": "x", "params": {}}, act("x", a=object())])
def test_what_is_no_action_changes_nothing(action):
    env = opsgym.make("logistics")
    env.reset()
    with pytest.raises(opsgym.InvalidInput):
        env.step(action)
    assert env.state()["step_count"] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"env": "nope"}, "logistics"),
        ({"task": "nope"}, "order_exception"),
        ({"split": "dev"}, "validation"),
        ({"config": {"rewards": {"loop": 1}}}, "rewards.loop"),
    ],
)
def test_make_names_what_is_wrong(arguments, cause):
    with pytest.raises(opsgym.OpsgymError, match=cause):
        opsgym.make(**{"env": "logistics"} | arguments)


def test_the_library_and_the_command_load_no_server_packages():
    code = "import sys, opsgym, opsgym_cli.app; opsgym.make('logistics').reset(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "opsgym.envs.logistics" in loaded
    assert not {"fastapi", "starlette", "celery", "sqlalchemy", "redis"} & set(loaded)
