import pytest

import opsgym


@pytest.fixture
def start():
    """An episode, its first observation and its hidden answers."""

    def start(task, seed=0, **config):
        env = opsgym.make("office", task, config=config)
        return env, env.reset(seed), env.state()["state"]["work"]["answers"]

    return start
