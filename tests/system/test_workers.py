import signal
import time

import pytest

from opsgym import Unavailable
from opsgym.settings import Settings
from opsgym_storage.redis.shards import Shard
from opsgym_storage.sql.database import Database
from tests.support.api import ok
from tests.support.model import Stall
from tests.support.processes import wait_for


@pytest.fixture
def stalled(api, model):
    """An evaluation whose only trial has committed one step and now waits on the model."""
    model.script = stall = Stall()
    stall.evaluation = api.submit("with-tools", tasks=["order_tracking"], episodes=1)
    assert stall.reached.wait(60)
    yield stall
    stall.release.set()


def trial(stack, evaluation):
    [row] = stack.sql("SELECT status, lease, failures FROM trials WHERE evaluation = %s", evaluation)
    return row


def assert_one_perfect_episode(api, evaluation):
    assert api.finished(evaluation)["status"] == "completed"
    [episode] = api.episodes(evaluation=evaluation)
    assert (episode["grade"]["score"], episode["step_count"]) == (1, 2)


def test_a_celery_worker_runs_80_episodes_and_postgres_pages_through_exactly_those(api, stack):
    stack["worker"].stop()
    evaluation, other = api.submit("baseline", episodes=20), api.submit("noop", episodes=1)
    assert ok(api.get(f"/v1/evaluations/{evaluation}"))["counts"]["queued"] == 80
    stack["worker"].ensure_running()

    small, large = api.finished(other), api.finished(evaluation)
    episodes = api.episodes(evaluation=evaluation, limit=30)
    ids = [each["id"] for each in episodes]
    assert (large["status"], len(ids), len({(each["task"], each["seed"]) for each in episodes})) == (
        "completed",
        80,
        80,
    )
    assert sorted(ids) == sorted(
        row[0] for row in stack.sql("SELECT id FROM episodes WHERE evaluation = %s", evaluation)
    )
    assert small["ended_at"] < large["ended_at"]
    wait_for(
        lambda: not stack.redis().exists(*(f"opsgym:episode:{each}" for each in ids)), "the episodes to leave Redis"
    )


def test_a_killed_workers_trial_goes_on_from_its_last_step_though_the_broker_is_flushed(api, stack, model, stalled):
    stack["worker"].kill()
    stack.redis("OPSGYM_BROKER_URL").flushdb()
    stack["worker"].ensure_running()

    assert_one_perfect_episode(api, stalled.evaluation)
    first, interrupted, repeated = model.requests
    assert repeated == interrupted != first
    assert trial(stack, stalled.evaluation) == ("done", 2, 1)


def test_a_paused_worker_that_wakes_cannot_step_its_old_trial(api, stack, model, stalled, another):
    successor = model.script = Stall()
    stack["worker"].child.send_signal(signal.SIGSTOP)
    try:
        another("worker")
        assert successor.reached.wait(60)
    finally:
        stack["worker"].child.send_signal(signal.SIGCONT)
        stalled.release.set()
    stack["worker"].stop()  # it exits only once the model's late answer has been dealt with

    [(episode,)] = stack.sql("SELECT episode_id FROM trials WHERE evaluation = %s", stalled.evaluation)
    assert api.episode(episode)["step_count"] == 1
    successor.release.set()
    assert_one_perfect_episode(api, stalled.evaluation)


@pytest.mark.slow
def test_a_slow_model_does_not_lose_its_lease(api, stack, stalled):
    def deadline():
        return stack.sql("SELECT deadline FROM trials WHERE evaluation = %s", stalled.evaluation)[0][0]

    first = deadline()
    wait_for(lambda: deadline() > first + 5, "more than one lease to pass")
    stalled.release.set()
    assert_one_perfect_episode(api, stalled.evaluation)
    assert trial(stack, stalled.evaluation) == ("done", 1, 0)


def test_a_trial_that_keeps_killing_its_worker_errors(api, stack, stalled):
    stack["worker"].kill()
    stack.sql("UPDATE trials SET failures = 4 WHERE evaluation = %s", stalled.evaluation)
    stack["worker"].ensure_running()

    assert api.finished(stalled.evaluation)["counts"]["errored"] == 1
    [episode] = api.episodes(evaluation=stalled.evaluation)
    assert (episode["ending"], episode["grade"]["score"]) == ("errored", None)


@pytest.mark.parametrize("part", ["gateway", "redis", "postgres"])
def test_a_trial_outlasts_an_outage_and_its_turn_is_not_asked_for_again(api, stack, model, stalled, part):
    stack[part].stop()
    stalled.release.set()
    stack[part].ensure_running()
    assert_one_perfect_episode(api, stalled.evaluation)
    assert len(model.requests) == 2


@pytest.mark.slow
def test_a_lease_outlasts_a_longer_outage_of_postgres(api, stack, model, stalled):
    [(deadline,)] = stack.sql("SELECT deadline FROM trials WHERE evaluation = %s", stalled.evaluation)
    stack["postgres"].stop()
    wait_for(lambda: time.time() > deadline + 1.5, "the lease to run out")
    stack["postgres"].ensure_running()
    renewed = "SELECT 1 FROM trials WHERE evaluation = %s AND status = 'running' AND deadline > %s"
    wait_for(lambda: stack.sql(renewed, stalled.evaluation, deadline + 6.5), "a second of renewals")
    stalled.release.set()
    assert_one_perfect_episode(api, stalled.evaluation)
    assert (trial(stack, stalled.evaluation), len(model.requests)) == (("done", 1, 0), 2)


def test_a_models_turn_waits_for_a_service_and_is_not_asked_for_again(api, stack, model, stalled):
    stack["crm"].stop()
    [(episode,)] = stack.sql("SELECT episode_id FROM trials WHERE evaluation = %s", stalled.evaluation)
    stalled.release.set()
    wait_for(lambda: episode in stack["gateway"].log.read_text(), "the gateway to log the failed step")
    stack["crm"].ensure_running()
    assert_one_perfect_episode(api, stalled.evaluation)
    assert len(model.requests) == 2


def test_a_trial_whose_live_episode_has_vanished_starts_again(api, stack, stalled):
    [(episode,)] = stack.sql("SELECT episode_id FROM trials WHERE evaluation = %s", stalled.evaluation)
    stack.redis().delete(f"opsgym:episode:{episode}")
    stalled.release.set()
    assert_one_perfect_episode(api, stalled.evaluation)


def test_a_trial_whose_end_a_rollback_has_undone_is_not_set_aside_and_goes_on(api, stack, stalled):
    """Adds an outbox entry for a live episode, as an archiver has if Redis is rolled back just after it took one."""
    [(episode,)] = stack.sql("SELECT episode_id FROM trials WHERE evaluation = %s", stalled.evaluation)
    redis, shard = stack.redis(), Shard()
    redis.xadd(shard.outbox, {"id": episode, "steps_size": 0})
    wait_for(lambda: not redis.xlen(shard.outbox), "the archiver to take the entry")
    assert not redis.sismember(shard.set_aside, episode)

    stalled.release.set()
    assert_one_perfect_episode(api, stalled.evaluation)
    assert api.episodes(evaluation=stalled.evaluation)[0]["id"] == episode


def test_a_process_that_hangs_while_it_holds_an_evaluations_row_stalls_nobody(api, stack):
    stack["worker"].stop()
    evaluation = api.submit("reference", tasks=["order_tracking"], episodes=1)
    hung = Database(Settings(database_url=stack.variables("worker")["OPSGYM_DATABASE_URL"], lease_seconds=9))
    with pytest.raises(Unavailable), hung.begin() as connection:
        connection.exec_driver_sql("UPDATE evaluations SET served_at = 0")
        stack["worker"].ensure_running()
        assert_one_perfect_episode(api, evaluation)
