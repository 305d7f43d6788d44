import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from opsgym import Unavailable
from opsgym.wire.evaluations import NewEvaluation, Part
from opsgym_storage.evaluations import Evaluations
from opsgym_storage.trials import TrialQueue


def submit(database, owner="", **size):
    plan = [Part(name=task, env="e", task=task, version=1, config={}, options={}) for task in "ab"]
    return Evaluations(database, owner).add("p", NewEvaluation(env="e", agent="x", **size), plan, {})


def test_racing_workers_lease_each_trial_exactly_once(database):
    submit(database, episodes=10, trials=3)
    queue = TrialQueue(database, "", lease_seconds=-1)

    def race():
        with ThreadPoolExecutor(8) as pool:
            taken = pool.map(lambda most: list(iter(lambda: queue.lease(most), [])), range(1, 9))
        return sorted(
            (each.part.task, each.seed, each.trial, each.lease)
            for batches in taken
            for batch in batches
            for each in batch
        )

    for lease in (1, 2):
        assert race() == [(task, seed, trial, lease) for task in "ab" for seed in range(10) for trial in range(3)]
        queue.requeue_expired()


def test_a_stale_lease_can_neither_renew_nor_release(database):
    submit(database, episodes=1)
    hasty, patient = TrialQueue(database, "", -1), TrialQueue(database, "", 60)
    [stale] = hasty.lease(1)
    patient.requeue_expired()
    [fresh] = patient.lease(1)

    patient.release(stale)
    patient.requeue_expired()
    assert (fresh.episode_id, fresh.failures, patient.waiting()) == (stale.episode_id, 1, 1)
    assert patient.renew([stale, fresh]) == {(fresh.episode_id, 2)}


def test_only_a_lease_from_after_an_outage_counts_against_its_trial(database, monkeypatch):
    def after(seconds):
        now = time.time() + seconds
        monkeypatch.setattr("opsgym_storage.trials.time", SimpleNamespace(time=lambda: now))

    submit(database, episodes=1)
    queue = TrialQueue(database, "", 60)
    queue.lease(2)
    after(100)
    with database.begin() as connection:
        connection.exec_driver_sql("ALTER TABLE trials RENAME TO away")
    with pytest.raises(Unavailable):
        queue.is_idle()
    with database.begin() as connection:
        connection.exec_driver_sql("ALTER TABLE away RENAME TO trials")

    queue.requeue_expired()
    assert queue.lease(2) == [], "their holders have a moment to renew them"
    for seconds, failures in ((110, 0), (200, 1)):
        after(seconds)
        queue.requeue_expired()
        assert [each.failures for each in queue.lease(2)] == [failures] * 2


def test_evaluations_take_turns_and_keep_to_their_owner(database):
    huge, small, _ = submit(database, episodes=500_000), submit(database, episodes=1), submit(database, "other")
    queue = TrialQueue(database, "", 60)
    assert queue.waiting() == 1_000_002
    assert sorted(queue.lease(1)[0].evaluation for _ in range(6)) == sorted([huge] * 4 + [small] * 2)


def test_a_stopped_evaluation_hands_out_and_renews_nothing(database):
    evaluation = submit(database)
    queue = TrialQueue(database, "", 60)
    [held] = queue.lease(1)
    Evaluations(database).fail(evaluation, "no credit")
    assert (queue.lease(1), queue.renew([held]), queue.waiting()) == ([], set(), 0)
