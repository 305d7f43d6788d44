from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from opsgym.api.evaluations import Caps
from opsgym_storage.analytics.reports import Reports
from opsgym_storage.sql.spending import Spending
from opsgym_storage.sql.trials import Checkpoint, TrialQueue
from tests.storage.records import record

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "cost": 0.5}


def counted(store, evaluation):
    """What the caps are checked against."""
    return store.sql(f"SELECT tokens, cost FROM evaluations WHERE id = '{evaluation}'")[0]


def test_what_a_killed_worker_did_not_save_is_counted_when_its_episodes_are_stored(store):
    evaluation = store.submit(model="m", episodes=3)
    store.work(usage=USAGE)
    assert counted(store, evaluation) == (330, 1.5)
    assert dict(Reports(store.database).get("p", evaluation).spent) == {"tokens": 330, "cost": 1.5}


def test_a_retry_does_not_count_the_steps_that_it_carries_over_again(store):
    evaluation = store.submit(model="m", episodes=1)
    store.work(lambda trial: None, usage=USAGE)
    store.evaluations.resume(evaluation, Caps())
    store.work(usage={name: 2 * each for name, each in USAGE.items()})
    assert counted(store, evaluation) == (220, 1)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.permutations([1, 2, 2, 3, "store", "store"]))
def test_saves_and_the_archiver_count_each_turn_once_in_any_order(store, events):
    evaluation, queue = store.submit(model="m", episodes=1), TrialQueue(store.database, "", 60)
    [trial] = queue.lease(1)
    usage = {name: 3 * each for name, each in USAGE.items()}
    for event in events:
        if event == "store":
            store.add(record(id=trial.episode_id, evaluation=evaluation, trial=0, usage=usage))
        else:
            queue.save(evaluation, [Checkpoint(trial, Spending(110 * event, 0.5 * event))])
    assert counted(store, evaluation) == (330, 1.5)
