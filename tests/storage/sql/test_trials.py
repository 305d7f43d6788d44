import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from opsgym import Unavailable
from opsgym.api.evaluations import Caps, EvaluationTask, NewEvaluation
from opsgym.errors import OpsgymError
from opsgym.settings import ModelEndpoint
from opsgym_storage.sql.evaluations import Evaluations
from opsgym_storage.sql.spending import Spending
from opsgym_storage.sql.trials import Checkpoint, TrialQueue
from opsgym_worker.trials.leases import Lease, Places


def submit(database, owner="", project="p", models=(), **size):
    plan = [EvaluationTask(name=task, env="e", task=task, version=1, config={}, options={}) for task in "ab"]
    endpoints = {name: ModelEndpoint(base_url="http://localhost", model=name) for name in models}
    return Evaluations(database, owner).add(project, NewEvaluation(env="e", agent="x", **size), plan, endpoints)


def waiting(queue):
    return sum(each.waiting for each in queue.demand())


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
    assert (fresh.episode_id, fresh.failures, waiting(patient)) == (stale.episode_id, 1, 1)
    assert patient.renew([stale, fresh]) == {(fresh.episode_id, 2)}


def test_only_a_lease_from_after_an_outage_counts_against_its_trial(database, monkeypatch):
    def after(seconds):
        now = time.time() + seconds
        monkeypatch.setattr("opsgym_storage.sql.trials.time", SimpleNamespace(time=lambda: now))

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
    assert waiting(queue) == 1_000_002
    assert sorted(queue.lease(1)[0].evaluation for _ in range(6)) == sorted([huge] * 4 + [small] * 2)


def fill(queue, held, concurrency=8):
    """Lease all that one worker has room for, and add it to the worker's `held` leases."""
    taken, places = [], Places(concurrency, {"small": 2, "large": 100}.get)
    while leased := queue.lease(1000, places.room(held)):
        held += map(Lease, leased)
        taken += leased
    return taken


def test_with_no_stated_concurrency_each_model_has_its_own_places_and_policies_have_eight(database):
    policy, small, large = (submit(database, models=each, episodes=500) for each in ([], ["small"], ["large"]))
    leased = fill(TrialQueue(database, "", 60), [], concurrency=None)
    assert Counter(each.evaluation for each in leased) == {policy: 8, small: 2, large: 100}


def test_a_project_with_many_evaluations_gets_no_more_turns_than_one_with_few(database):
    for project in ["hog"] * 30 + ["other"]:
        submit(database, project=project)
    queue = TrialQueue(database, "", 60)
    leased = [queue.lease(1)[0] for _ in range(10)]
    assert Counter(each.project for each in leased) == {"hog": 5, "other": 5}
    assert len({each.evaluation for each in leased}) == 6


def test_each_project_gets_its_share_of_a_worker_whatever_the_others_hold(database):
    queue, held = TrialQueue(database, "", 60), []
    for project, share in (("a", 8), ("b", 8), ("c", 6), ("d", 4)):
        submit(database, project=project)
        assert Counter(each.project for each in fill(queue, held)) == {project: share}


def test_a_project_may_use_what_the_others_leave_of_a_worker(database):
    queue = TrialQueue(database, "", 60)
    for project in "abcdefg":
        submit(database, project=project, episodes=1)
    assert len(fill(queue, [], concurrency=100)) == 14  # another worker plays these
    submit(database, project="busy")
    assert len(fill(queue, [])) == 8


def test_a_projects_evaluations_share_one_batch(database):
    first, second = submit(database), submit(database)
    leased = fill(TrialQueue(database, "", 60), [])
    assert Counter(each.evaluation for each in leased) == {first: 4, second: 4}


def test_a_stopped_evaluation_hands_out_nothing_and_its_held_trial_is_told_to_stop_but_keeps_its_lease(database):
    evaluation = submit(database)
    [held], queue = TrialQueue(database, "", -1).lease(1), TrialQueue(database, "", 60)
    Evaluations(database).fail(evaluation, OpsgymError("endpoint_refused", "no credit"))
    assert (queue.lease(1), queue.renew([held]), waiting(queue)) == ([], set(), 0)

    queue.requeue_expired()
    Evaluations(database).resume(evaluation, Caps())
    assert queue.renew([held]) == {(held.episode_id, 1)}


def test_only_failures_with_no_step_between_them_add_up(database):
    evaluation, queue = submit(database, episodes=1), TrialQueue(database, "", -1)
    for _ in range(7):
        stuck, moving = sorted(queue.lease(2), key=lambda each: each.episode_id)
        queue.save(evaluation, [Checkpoint(stuck, Spending()), Checkpoint(moving, Spending(), has_stepped=True)])
        queue.requeue_expired()
    assert (stuck.failures, moving.failures) == (6, 1)


def test_saved_replies_go_to_the_next_holder_and_a_stale_one_cannot_replace_them(database):
    evaluation, queue = submit(database, episodes=1), TrialQueue(database, "", -1)
    [stale] = queue.lease(1)
    queue.requeue_expired()
    [fresh] = queue.lease(1)
    queue.save(evaluation, [Checkpoint(fresh, Spending(5, 1), {"step": 2})])
    assert queue.save(evaluation, [Checkpoint(stale, Spending(3, 1), {"step": 1})]) == (5, 1)
    queue.release(fresh)
    assert [(each.replies, each.tokens) for each in queue.lease(1)] == [({"step": 2}, 5)]
