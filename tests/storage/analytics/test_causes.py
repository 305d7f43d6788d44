from functools import partial
from random import Random

import pytest

from opsgym.api.history import DeleteQuery, GroupQuery
from opsgym_storage.analytics.aggregates import aggregate, failures
from opsgym_storage.analytics.comparisons import compare
from opsgym_storage.analytics.reports import Reports
from opsgym_storage.sql.deletion import delete_episodes
from tests.storage.records import EASY, HARD, drawn_causes, record

close_to = partial(pytest.approx, abs=1e-5)


def cause(code, lost, step=None):
    return {"code": code, "step": step, "message": f"It was {code}.", "lost": lost}


def test_each_cause_has_its_episodes_its_share_of_the_mean_and_an_example(store):
    store.add(record(0.2, id="twice", causes=[cause("late", 0.4, 3), cause("rude", 0.2), cause("late", 0.2, 5)]))
    store.add(record(1), record(None), record(0.9, seed=1, id="z", causes=[cause("late", 0.1)]))
    store.add(record(0.4, seed=2, id="silent"))
    [group] = failures(store.database, "p", GroupQuery(), 100).items
    assert [(each.code, each.episodes, each.lost, each.example, each.step) for each in group.causes] == [
        ("unexplained", 1, close_to(0.6 / 3), "silent", None),
        ("late", 2, close_to((0.6 / 2 + 0.1) / 3), "twice", 3),
        ("rude", 1, close_to(0.2 / 2 / 3), "twice", None),
    ]
    assert (group.causes[1].message, group.lost) == ("It was late.", close_to(1 - (0.6 + 0.9 + 0.4) / 3))

    assert delete_episodes(store.database, "p", DeleteQuery(cause="rude", confirm=True)).episodes == 1
    assert list(store.history.names("p", "cause")) == ["late"]


def test_the_causes_account_for_all_the_lost_score_in_every_report(store):
    rng, evaluations = Random(17), []
    for agent, first in (("a", 0), ("b", 2)):
        evaluations.append(store.submit(agent, (EASY, HARD), episodes=8, trials=3, seed=first))
        store.work(lambda trial: rng.choice([None, 0, 0.35, 0.9, 1]), causes=partial(drawn_causes, rng))

    for by in ([], ["task", "agent"], ["success"], ["seed"], ["cause"]):
        summed, failed = (ask(store.database, "p", GroupQuery(by=by), 100).items for ask in (aggregate, failures))
        for one, other in zip(summed, failed, strict=True):
            mean = one.scores.mean_score
            assert other.causes == one.scores.causes and other.lost == close_to(0 if mean is None else 1 - mean)
    summary = Reports(store.database).get("p", evaluations[0]).summary
    for scores in (summary.overall, *summary.tasks.values()):
        assert sum(each.lost for each in scores.causes) == close_to(1 - scores.mean_score)
    for each in summary.overall.causes:
        listed = store.ids(evaluation=evaluations[0], cause=each.code)
        assert len(listed) == each.episodes and each.example in listed

    result = compare(store.database, "p", *evaluations, 100)
    assert {each.code for each in result.causes} == {"late", "rude", "wrong", "unexplained"}
    assert sum(each.a.lost for each in result.causes) + result.a.lost_ungraded == close_to(1 - result.overall.mean_a)
    change = sum(each.change for each in result.causes) + result.b.lost_ungraded - result.a.lost_ungraded
    assert change == close_to(-result.overall.difference)


def test_a_comparison_quotes_each_cause_from_the_side_that_lost_more_to_it(store):
    evaluations = []
    for agent, late, rude in (("a", 0.4, 0.1), ("b", 0.1, 0.4)):
        own = [
            cause(code, lost) | {"message": f"{agent} was {code}."} for code, lost in (("late", late), ("rude", rude))
        ]
        evaluations.append(store.submit(agent, (EASY,), episodes=2))
        store.work(lambda trial: 0.5, causes=lambda score, own=own: own)
    for pair in (evaluations, evaluations[::-1]):
        assert {each.message for each in compare(store.database, "p", *pair, 100).causes} == {
            "a was late.",
            "b was rude.",
        }
