import json

from tests.support.api import TRACK, Api, act, ok, problem
from tests.support.model import KEY, as_call, completion

LIMIT = 20_000
LONG = "x" * 6000


def test_a_step_past_an_episodes_size_is_refused_in_its_forks_too_and_it_can_still_end(serve):
    api = Api(serve(OPSGYM_MAX_EPISODE_BYTES=LIMIT).url)
    episode = api.start()
    for _ in range(2):
        ok(api.step(episode, None, turn=LONG))
    [fork] = ok(api.post(f"/v1/episodes/{episode}/forks"))["items"]

    for each in (episode, fork["id"]):
        assert "max_episode_bytes" in problem(api.step(each, None, turn=LONG), 413, "episode_too_large")["detail"]
        assert ok(api.step(each, TRACK))["step"] == 3
        assert ok(api.post(f"/v1/episodes/{each}/end"))["grade"]["score"] > 0
        assert len(json.dumps(api.episode(each)["steps"], separators=(",", ":"))) <= LIMIT


def test_a_model_that_fills_its_episode_is_graded(serve, model):
    model.script = lambda request: completion(LONG, calls=[as_call(act("guess", n=len(request["messages"])))])
    api = Api(serve(OPSGYM_MAX_EPISODE_BYTES=LIMIT, OPSGYM_MODELS=model.setting(), SCRIPTED_KEY=KEY).url)
    evaluation = api.finished(api.submit("with-tools", tasks=["order_tracking"], episodes=1))
    [episode] = api.episodes(evaluation=evaluation["id"])
    assert (episode["ending"], episode["grade"]["score"]) == ("context_overflow", 0)
    assert "max_episode_bytes" in episode["error"]


def test_a_limit_too_small_for_a_built_in_policy_fails_the_evaluation_and_scores_nothing(serve):
    api = Api(serve(OPSGYM_MAX_EPISODE_BYTES=4096).url)
    evaluation = api.finished(api.submit("reference", tasks=["shipment_rerouting"], episodes=1))
    assert (evaluation["status"], evaluation["counts"]["completed"]) == ("failed", 0)
    assert "max_episode_bytes" in evaluation["error"]
