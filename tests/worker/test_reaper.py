from tests.support.api import TRACK, Api, ok
from tests.support.model import Stall
from tests.support.processes import wait_for


def test_an_idle_episode_is_abandoned_and_a_slower_trial_is_not(serve, model):
    model.script = stall = Stall()
    api = Api(serve(OPSGYM_IDLE_SECONDS=2, OPSGYM_MODELS=model.setting()).url)
    evaluation = api.submit("with-json", tasks=["order_tracking"], episodes=1)
    assert stall.reached.wait(60)
    episode = api.start()
    ok(api.step(episode, TRACK))

    api.wait_stored(episode)
    stall.release.set()
    record = api.episode(episode)
    assert (record["ending"], record["grade"]["score"]) == ("abandoned", 0.133333)
    assert api.finished(evaluation)["summary"]["overall"]["mean_score"] == 1


def test_a_trial_left_by_a_failed_evaluation_gets_no_score(serve, model):
    model.script = lambda request: (401, {"error": "bad key"})
    api = Api(serve(OPSGYM_IDLE_SECONDS=1, OPSGYM_MODELS=model.setting()).url)
    evaluation = api.submit("with-json", tasks=["order_tracking"], episodes=1)
    [episode] = wait_for(lambda: api.episodes(evaluation=evaluation), "the reaper")
    assert (episode["ending"], episode["error_code"], episode["grade"]["score"]) == ("errored", "stopped", None)
    assert api.finished(evaluation)["status"] == "failed"
