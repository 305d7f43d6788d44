import asyncio

import pytest

from opsgym.agents.model import ModelAgent
from opsgym.api.episodes import Step
from opsgym.envs.logistics import Logistics
from opsgym.episode import Episode
from opsgym.providers.endpoint import Endpoint
from opsgym.settings import ModelEndpoint


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def connect(model, run):
    """Makes an `Endpoint` for the scripted model, with these fields."""
    endpoints = []

    def connect(**fields):
        endpoints.append(Endpoint(ModelEndpoint(**{"base_url": model.url, "model": "scripted"} | fields)))
        return endpoints[-1]

    yield connect
    for endpoint in endpoints:
        run(endpoint.close())


@pytest.fixture
def ask(connect, run):
    """Sends a first message about an order."""
    request = {"messages": [{"role": "user", "content": "Where is ORD-88421?"}]}
    return lambda endpoint=None, **fields: run((endpoint or connect(**fields)).ask(request))


@pytest.fixture
def play(connect, run):
    """Plays order_tracking. Each turn has a new endpoint and reads the steps from JSON, as another worker would."""

    def play(**fields):
        episode, stored = Episode.start(Logistics("order_tracking"), "train", 0), []
        first = episode.observe()
        while not episode.progress.done:
            endpoint = connect(**fields)
            steps = [Step.model_validate_json(each) for each in stored]
            move = run(ModelAgent(episode.env, endpoint.config, endpoint.ask).move(first, steps))
            episode, info = episode.step(move.action)
            step = Step(**dict(move), observation=episode.observe(), reward=0, done=episode.progress.done, info=info)
            stored.append(step.model_dump_json())
        return episode.progress.grade["score"], [Step.model_validate_json(each) for each in stored]

    return play
