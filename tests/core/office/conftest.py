import pytest

from opsgym.env import Env
from opsgym.envs.office import Office


@pytest.fixture
def start():
    """An episode, its first observation and its hidden answers."""

    def start(task, seed=0, **config):
        env = Env(Office(task, config), "train")
        return env, env.reset(seed), env.state()["state"]["work"]["answers"]

    return start
