from collections import Counter
from typing import get_args

import pytest

from opsgym.api.evaluations import Caps
from opsgym.api.history import GroupQuery
from opsgym.choices import Dimension
from opsgym.errors import InvalidInput
from opsgym.statistics import Sample
from opsgym_storage.analytics.aggregates import aggregate, failures
from opsgym_storage.analytics.reports import Reports
from tests.storage.records import EASY, HARD, record, step


def groups(store, **query):
    return aggregate(store.database, "p", GroupQuery(**query), 100).items


def test_a_mean_weighs_each_scenario_once_and_leaves_out_errors_and_unlike_rules(store):
    store.add(record(1), record(1), record(0.4), record(0.2, seed=1), record(0, seed=3), record(None, seed=2))
    store.add(record(0.1, version=2), record(0.3, config={"max_steps": 3}), record(0, project="q"))
    result = aggregate(store.database, "p", GroupQuery(by=[]), 100)
    by_mean = {each.scores.mean_score: each for each in result.items}
    assert by_mean.keys() == {0.333333, 0.1, 0.3}
    scores = by_mean[0.333333].scores
    assert (scores.episodes, scores.errored, scores.scenarios, scores.success_rate) == (5, 1, 3, 0.222222)
    low, high = (Sample.of([0.8, 0.2, 0, errored]).interval() for errored in (0, 1))
    assert (scores.score_floor, scores.score_interval) == (0.25, (low.low, high.high))
    assert result.rules[by_mean[0.3].group["rules"]].config == {"max_steps": 3}

    with pytest.raises(InvalidInput, match="more than 2 groups"):
        aggregate(store.database, "p", GroupQuery(), 2)


def test_splits_setups_secrets_forks_and_play_only_keys_are_never_pooled(store):
    store.evaluate(score=lambda trial: 0.1, episodes=1, model="m")
    store.evaluate(score=lambda trial: 0.2, episodes=1, model="m", split="train")
    store.evaluate(score=lambda trial: 0.3, episodes=1, model="m", system_prompt="Hurry.")
    store.evaluate(score=lambda trial: 0.4, episodes=1, model="m", split="private", secret_id="k1")
    store.evaluate(score=lambda trial: 0.5, episodes=1, model="m", split="private", secret_id="k2")
    [parent] = store.add(record(0.6))
    store.add(*(record(0.7, parent=parent, parent_step=0) for _ in range(4)))
    store.add(record(0.8, player="one"), record(0.9, player="two"))
    wanted = [tenth / 10 for tenth in range(1, 10)]
    for by in ([], ["agent"], ["task", "agent"], ["day"]):
        result = aggregate(store.database, "p", GroupQuery(by=by), 100)
        assert sorted(each.scores.mean_score for each in result.items) == wanted
        assert len(failures(store.database, "p", GroupQuery(by=by), 100).items) == len(wanted)
    group = {each.scores.mean_score: each.group for each in result.items}
    assert (group[0.6]["fork"], group[0.7]["fork"], group[0.8]["setup"]) == (False, True, "key:one")
    assert result.rules[group[0.5]["rules"]].secret_id == "k2"


def test_errors_on_hard_scenarios_raise_neither_the_floor_nor_the_intervals(store):
    def summary(failure):
        scores = [1, 1, 1, failure, 0.5, failure]
        evaluation = store.evaluate(score=lambda trial: scores[(trial.seed + trial.trial) % 6], episodes=12, trials=2)
        return Reports(store.database).get("p", evaluation).summary.overall

    worst, erring, best = summary(0), summary(None), summary(1)
    assert erring.score_floor == worst.score_floor == worst.mean_score
    assert erring.score_interval == pytest.approx((worst.score_interval.low, best.score_interval.high))
    assert erring.success_interval == pytest.approx((worst.success_interval.low, best.success_interval.high))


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
        "cause": {"unexplained": 1, None: 2},
    }
    for by in get_args(Dimension):
        found = [(each.group[by], each.scores.episodes + each.scores.errored) for each in groups(store, by=by)]
        assert Counter(value for value, count in found for _ in range(count)) == wanted[by]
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
    trial, fork = (each.scores for each in groups(store))
    assert (trial.usage.prompt_tokens, trial.errored, trial.score_floor, fork.usage.prompt_tokens) == (70, 2, 1, 5)
    assert store.sql("SELECT sum(prompt_tokens) FROM analysis_episodes WHERE NOT retried") == [(75,)]


def test_a_groups_usage_has_each_kind_of_token_and_the_source_of_its_cost(store):
    for seed, (usage, source) in enumerate([({"cached_tokens": 7}, "user"), ({}, "provider")]):
        store.add(record(seed=seed, usage={"cost": 1, "cost_source": source, **usage}))
        total = groups(store)[0].scores.usage
        assert (total.cached_tokens, total.reasoning_tokens, total.cost_source) == (7, None, ("user", "mixed")[seed])


def test_a_visitors_fork_is_a_fork_and_no_retry_of_its_parent(store):
    [parent] = store.add(record(player="visitor", usage={"prompt_tokens": 7}))
    store.add(record(parent=parent, player="visitor", usage={"prompt_tokens": 5}))
    assert [(each.group["fork"], each.scores.usage.prompt_tokens) for each in groups(store)] == [(False, 7), (True, 5)]
    assert store.sql("SELECT fork, retried FROM analysis_episodes ORDER BY fork") == [(False, False), (True, False)]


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
