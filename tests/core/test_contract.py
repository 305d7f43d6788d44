"""An environment of another package plays through the whole stack with no edit to it."""

import pytest

from tests.support.api import Api, ok, problem
from tests.support.model import call, completion
from tests.support.programs import ROOT


@pytest.fixture
def api(serve, tmp_path, model):
    package = tmp_path / "guessing-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: guessing\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[opsgym.environments]\nguessing = tests.support.guessing:Guessing\n")
    return Api(serve(PYTHONPATH=f"{tmp_path}:{ROOT}", OPSGYM_MODELS=model.setting(), SCRIPTED_KEY="key").url)


def test_its_privileged_policy_and_a_model_can_be_evaluated(api, model):
    def score(agent, **options):
        return api.finished(api.submit(agent, env="guessing", episodes=3, options=options))["summary"]["overall"]

    model.script = lambda request: completion(calls=[call(request["tools"][0]["function"]["name"], '{"number": 0}')])
    assert score("reference", top=1000)["mean_score"] == 1
    assert score("with-tools", top=0)["mean_score"] == 1
    assert score("with-tools", top=10**9)["mean_steps"] == 3


def test_a_grader_that_raises_gives_no_score(api):
    episode = api.start("once", env="guessing", options={"top": 13}, config={"max_steps": 1})
    problem(api.step(episode, {"number": "x"}), 422, "invalid_action")
    reply = ok(api.step(episode, {"number": 1}))
    assert (reply["ending"], reply["grade"]["score"]) == ("errored", None)
    assert "unlucky" in api.episode(episode)["error"]
