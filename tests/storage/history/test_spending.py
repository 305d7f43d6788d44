from opsgym_storage.evaluations import Spending
from opsgym_storage.reports import Reports


def test_spending_is_the_workers_count_and_never_less_than_the_stored_episodes(store):
    evaluation, reports = store.submit(model="m", episodes=3), Reports(store.database)
    store.work(usage={"prompt_tokens": 100, "completion_tokens": 10, "cost": 0.5})
    assert dict(reports.get("p", evaluation).spent) == {"tokens": 330, "cost": 1.5}

    store.evaluations.spend(evaluation, Spending(tokens=400, cost=2))  # with a turn that was paid for and lost
    assert dict(reports.get("p", evaluation).spent) == {"tokens": 400, "cost": 2}
