from typing import get_args

import pytest

from opsgym.choices import Dimension
from opsgym.errors import InvalidInput
from opsgym.statistics import Sample
from opsgym.wire.evaluations import Caps
from opsgym.wire.history import GroupQuery
from opsgym_storage.aggregates import aggregate, failures
from opsgym_storage.reports import Reports
from tests.storage.history.records import EASY, HARD, record, step


def groups(store, **query):
    return aggregate(store.database, "p", GroupQuery(**query), 100).items


def test_a_mean_weighs_each_scenario_once_and_leaves_out_errors_and_unlike_rules(store):
    store.add(record(1), record(1), record(0.4), record(0.2, seed=1), record(0, split="train"), record(None, seed=2))
    store.add(record(0.1, version=2), record(0.3, config={"max_steps": 3}), record(0, project="q"))
    result = aggregate(store.database, "p", GroupQuery(by=[]), 100)
    by_mean = {each.scores.mean_score: each for each in result.items}
    assert by_mean.keys() == {0.333333, 0.1, 0.3}
    scores = by_mean[0.333333].scores
    assert (scores.episodes, scores.errored, scores.scenarios, scores.success_rate) == (5, 1, 3, 0.222222)
    assert scores.score_interval == Sample.of([0.8, 0.2, 0]).interval()
    assert result.rules[by_mean[0.3].group["rules"]].config == {"max_steps": 3}

    with pytest.raises(InvalidInput, match="more than 2 groups"):
        aggregate(store.database, "p", GroupQuery(), 2)


def test_episodes_group_by_every_dimension(store):
    mistake = [step("update_crm", valid=False), step()]
    store.add(record(1, tags=["x", "y"]), record(0.3, 12, mistake, tags=["x"], task=HARD, seed=7, parent="f"))
    store.add(record(None, agent=None, split="train", evaluation="e"))
    wanted = {
        "env": {"logistics": 3},
        "task": {EASY: 2, HARD: 1},
        "split": {"test": 2, "train": 1},
        "seed": {0: 2, 7: 1},
        "agent": {"a": 2, None: 1},
        "setup": {None: 3},
        "evaluation": {"e": 1, None: 2},
        "parent": {"f": 1, None: 2},
        "tag": {"x": 2, "y": 1, None: 1},
        "score": {0.3: 1, 1: 1, None: 1},
        "success": {False: 1, True: 1, None: 1},
        "ending": {"completed": 2, "errored": 1},
        "day": {"2026-03-01": 2, "2026-03-02": 1},
        "tool": {"get_tracking": 3, "update_crm": 1},
        "error": {"errored:endpoint": 1, "invalid_action": 1, None: 1},
    }
    for by in get_args(Dimension):
        found = [(each.group[by], each.scores.episodes + each.scores.errored) for each in groups(store, by=by)]
        assert found == list(wanted[by].items())
        failed = failures(store.database, "p", GroupQuery(by=by, tool="get_tracking"), 100).items
        assert [(each.group[by], each.episodes + each.errored) for each in failed] == found
    pairs = groups(store, by=["tag", "tool"], tag="x", error="invalid_action")
    assert [(each.group["tool"], each.scores.breakdown) for each in pairs] == [
        (tool, {"part": 0.3}) for tool in ("get_tracking", "update_crm")
    ]


def test_an_evaluations_aggregates_are_its_summary(store):
    evaluation = store.evaluate(score=lambda each: [1, 0.5, None][(each.seed + each.trial) % 3], episodes=4, trials=2)
    [group] = groups(store, evaluation=evaluation)
    assert group.scores == Reports(store.database).get("p", evaluation).summary.tasks[EASY]
    assert (group.scores.episodes, group.scores.errored) == (6, 2)


def test_the_usage_of_a_retried_try_counts_once(store):
    evaluation = store.submit(episodes=1)
    for tokens, score in ((10, None), (30, None), (70, 1)):  # each try's usage includes the one before
        [last] = store.work(lambda _, score=score: score, usage={"prompt_tokens": tokens})
        store.evaluations.resume(evaluation, Caps())
        assert groups(store)[0].scores.usage.prompt_tokens == tokens
    store.add(record(parent=last, usage={"prompt_tokens": 5}))
    scores = groups(store)[0].scores
    assert (scores.usage.prompt_tokens, scores.errored) == (75, 2)
    assert store.sql("SELECT sum(prompt_tokens) FROM analysis_episodes WHERE NOT retried") == [(75,)]


def test_a_failure_breakdown_says_what_the_failures_met_and_lost(store):
    slip, ruin = step(valid=False), step(rewards={"destructive": -1})
    store.add(record(1, steps=[slip]), record(1, steps=[slip], id="0"), record(0.9), record(None, id="lost"))
    store.add(record(0.2, steps=[slip, slip, ruin], id="z", ending="loop"), record(0.4, steps=[ruin], id="y"))
    [group] = failures(store.database, "p", GroupQuery(), 100).items
    assert (group.episodes, group.failed, group.errored, group.endings) == (5, 2, 1, {"completed": 1, "loop": 1})
    assert [tuple(dict(each).values()) for each in group.errors] == [
        ("penalty:destructive", 2, 2, "y"),
        ("invalid_action", 3, 1, "z"),
        ("loop", 1, 1, "z"),
        ("errored:caller", 1, 0, "lost"),
    ]
    assert dict(group.breakdown["part"]) == {"failed": 0.3, "succeeded": 0.966667}
