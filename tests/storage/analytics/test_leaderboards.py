from random import Random

import pytest

from opsgym import registry
from opsgym.api.evaluations import Caps
from opsgym.api.history import LeaderboardQuery
from opsgym_storage.analytics.attempts import Attempt
from opsgym_storage.analytics.leaderboards import leaderboard
from opsgym_storage.analytics.ranking import Competitor, Scenarios, rank
from opsgym_storage.sql.evaluations import EXTERNAL
from opsgym_storage.sql.spending import Spending
from opsgym_storage.sql.trials import Checkpoint, TrialQueue
from tests.storage.records import EASY, HARD, record

EVERY_TASK = tuple(registry.find("logistics").tasks)


def boards(store, **query):
    return leaderboard(store.database, "p", LeaderboardQuery(**query), 100).items


def rows(board):
    return [(each.rank, each.agent, each.mean_score) for each in board.entrants]


def cancelled(store, agent, score, after, **settings):
    evaluation = store.submit(agent, **settings)
    store.work(score, most=after)
    store.evaluations.cancel(evaluation)
    return evaluation


def erring_before_a_step(store, score, **settings):
    evaluation = store.submit(**settings)
    store.work(score, step_count=0)
    return evaluation


@pytest.mark.parametrize(
    "enter",
    [
        lambda store: store.evaluate("third", episodes=10),
        lambda store: store.evaluate("third", episodes=25, seed=3),
        lambda store: store.evaluate("third", lambda trial: 1 if trial.seed < 12 else None, episodes=40),
        lambda store: cancelled(store, "third", lambda trial: 1, after=25, episodes=40),
    ],
    ids=["few seeds", "chosen seeds", "errors", "cancelled"],
)
def test_an_entrant_that_has_not_finished_the_board_is_unranked_and_changes_nothing(store, enter):
    store.evaluate("strong", lambda trial: trial.seed >= 9, episodes=40)
    store.evaluate("weak", lambda trial: trial.seed < 20, episodes=40)
    enter(store)
    [board] = boards(store)
    assert (board.tasks, rows(board)[:2]) == ({EASY: 40}, [(1, "strong", 0.775), (2, "weak", 0.5)])
    third = board.entrants[2]
    assert third.rank is None and f"{third.finished} of the board's 40" in third.note
    assert (third.errored, third.mean_score) in [(0, 1), (28, 0.3)]


def test_one_episode_of_every_task_does_not_outrank_a_whole_evaluation_of_one(store):
    store.evaluate("baseline", lambda trial: 0.7)
    store.evaluate("noop", lambda trial: 0, tasks=EVERY_TASK, episodes=1)
    [board] = boards(store)
    assert (board.tasks, rows(board)) == ({EASY: 20}, [(1, "baseline", 0.7), (None, "noop", 0)])


def test_default_evaluations_share_one_board_and_a_larger_one_adds_another(store):
    store.evaluate("steady", lambda trial: 0.6, tasks=EVERY_TASK)
    store.evaluate("poor", lambda trial: 0.2, tasks=EVERY_TASK)
    store.evaluate("practised", split="train")
    store.add(record(agent="by hand"), record(agent="steady"), record(agent="steady", player="key"))
    [board] = boards(store)
    assert (board.tasks, rows(board)) == (dict.fromkeys(EVERY_TASK, 20), [(1, "steady", 0.6), (2, "poor", 0.2)])

    store.evaluate("wide", lambda trial: 0.5 if trial.seed < 20 else 1, tasks=[HARD], episodes=50)
    whole, large = boards(store)
    assert whole.entrants[:2] == board.entrants and EASY in whole.entrants[2].note
    assert (large.tasks, rows(large)[0]) == ({HARD: 40}, (1, "wide", 0.75))
    [chosen] = boards(store, task=HARD, episodes=20)
    assert rows(chosen) == [(1, "steady", 0.6), (2, "wide", 0.5), (3, "poor", 0.2)]
    assert rows(boards(store, split="train")[0]) == [(1, "practised", 1)]


def test_small_evaluations_are_listed_and_the_query_can_rank_them(store):
    store.evaluate("rising", lambda trial: trial.seed / 10, episodes=9)
    store.evaluate("flat", lambda trial: 0.3, episodes=5)
    [board] = boards(store)
    assert [(each.rank, each.mean_score, each.seeds_finished) for each in board.entrants] == [
        (None, 0.4, 9),
        (None, 0.3, 5),
    ]
    assert rows(boards(store, episodes=5)[0]) == [(1, "flat", 0.3), (2, "rising", 0.2)]
    assert rows(boards(store, seed=4)[0]) == [(1, "rising", 0.4), (2, "flat", 0.3)]
    assert rows(boards(store, seed=6, episodes=3)[0]) == [(1, "rising", 0.7), (None, "flat", 0.3)]


def test_running_a_scenario_again_does_not_replace_its_first_result(store):
    spare = store.submit()
    store.evaluations.cancel(spare)
    store.evaluate(score=lambda trial: trial.seed % 2)
    store.evaluate(seed=2, episodes=1, trials=5)
    store.evaluations.resume(spare, Caps())
    store.work()
    assert rows(boards(store)[0]) == [(1, "a", 0.5)]


def test_a_try_that_errored_midway_must_be_resumed_and_its_errors_are_shown(store):
    first = store.evaluate(score=lambda trial: None if trial.seed < 2 else 1)
    store.evaluate()
    [entrant] = boards(store)[0].entrants
    assert (entrant.rank, entrant.finished, entrant.errored) == (None, 18, 2) and first in entrant.note
    for score in (None, 0):
        store.evaluations.resume(first, Caps())
        assert boards(store)[0].entrants[0].rank is None
        store.work(lambda trial, score=score: score)
    [entrant] = boards(store)[0].entrants
    assert (entrant.rank, entrant.mean_score, entrant.errored) == (1, 0.9, 4)


def test_cancelling_a_trial_that_goes_badly_gives_no_second_draw(store):
    first, queue = store.submit(model="m", episodes=1), TrialQueue(store.database, "", 60)
    [trial] = queue.lease(1)
    queue.save(first, [Checkpoint(trial, Spending(tokens=100))])
    store.evaluations.cancel(first)
    second = store.evaluate(model="m")
    [entrant] = boards(store)[0].entrants
    assert (entrant.rank, entrant.finished) == (None, 19) and first in entrant.note
    assert rows(boards(store, evaluation=second)[0]) == [(1, "a", 1)]


def test_an_endpoint_that_never_answered_can_be_evaluated_afresh(store):
    erring_before_a_step(store, lambda trial: None)
    assert rows(boards(store)[0]) == [(None, "a", None)]
    store.evaluate(score=lambda trial: 0.4)
    [entrant] = boards(store)[0].entrants
    assert (entrant.rank, entrant.mean_score, entrant.errored) == (1, 0.4, 20)


def test_a_scenario_is_finished_only_when_every_repeat_is_graded(store):
    store.evaluate("erring", lambda trial: None if trial.trial else 1, trials=2)
    cancelled(store, "stopped", lambda trial: 1, after=20, trials=2)
    assert rows(boards(store)[0]) == [(None, "erring", 0.5), (None, "stopped", 1)]


def test_no_entrant_changes_the_boards_or_the_scores_of_others(store):
    rng = Random(16)
    store.evaluate("first", lambda trial: round(rng.random(), 2), tasks=EVERY_TASK)
    store.evaluate("second", lambda trial: round(rng.random(), 2), tasks=[HARD], episodes=40)

    def ranked():
        return {
            (tuple(board.tasks.items()), board.seed): {
                each.agent: (each.mean_score, each.score_interval, each.success_rate)
                for each in board.entrants
                if each.rank
            }
            for board in boards(store)
        }

    before, evaluations = ranked(), []
    for _ in range(20):
        errors = rng.choice([0, 0, 0.3])
        if evaluations and rng.random() < 0.3:
            store.evaluations.resume(evaluation := rng.choice(evaluations), Caps())
        else:
            size = {"episodes": rng.choice([1, 10, 20, 25, 40]), "seed": rng.choice([0, 0, 0, 7, 20])}
            tasks, agent = rng.sample(EVERY_TASK, rng.choice([1, 1, 2, 4])), rng.choice(["first", "x", "y", "z"])
            evaluations.append(evaluation := store.submit(agent, tasks, **size, trials=rng.choice([1, 1, 2])))
        scores = [None] * int(10 * errors) + [tenth / 10 for tenth in range(11)]
        store.work(lambda trial, scores=scores: rng.choice(scores), most=rng.choice([15, 1000, 1000]))
        store.evaluations.cancel(evaluation)
        now = ranked()
        assert all(now[board].items() >= entrants.items() for board, entrants in before.items())
        before = now
    assert len(before) > 2 and len({agent for each in before.values() for agent in each}) > 2


def test_one_name_with_another_model_prompt_sampling_or_config_is_kept_apart(store):
    same = [store.evaluate(model="m", episodes=1, token_cap=cap) for cap in (None, 5)]
    for change in ({"model": "n"}, {"system_prompt": "Hurry."}, {"sampling": {"top_p": 0.5}}, {"config": {"a": 1}}):
        store.evaluate(score=lambda trial: 0, **{"model": "m"} | change, episodes=1)
    usual, other = sorted(boards(store, episodes=1), key=lambda board: -len(board.entrants))
    assert ([each.rank for each in usual.entrants], len(other.entrants)) == ([1, 2, 2, 2], 1)
    assert usual.entrants[0].evaluations == same
    assert {(each.models["a"], each.system_prompt, each.sampling.top_p) for each in usual.entrants[1:]} == {
        ("n", None, None),
        ("m", "Hurry.", None),
        ("m", None, 0.5),
    }
    assert len(store.ids(setup=usual.entrants[1].setup, rules=usual.rules)) == 1


def test_an_external_agent_is_marked_and_each_digest_is_an_entry_of_its_own(store):
    store.evaluate(score=lambda trial: 0.1)
    for digest, score in (("old", 0.5), ("new", 0.9)):
        store.submit(external={"digest": digest})
        assert store.work() == []
        store.work(lambda trial, score=score: score, owner=EXTERNAL)
    entries = [(each.external and each.external.digest, each.mean_score) for each in boards(store)[0].entrants]
    assert entries == [("new", 0.9), ("old", 0.5), (None, 0.1)]


@pytest.mark.parametrize("then", ["leaves", "errs", "errs and is resumed"])
def test_an_external_agent_that_has_only_seen_a_scenario_gets_no_other_try_at_it(store, then):
    first = store.submit(external={})
    if then == "leaves":
        TrialQueue(store.database, EXTERNAL, 60).lease(1)
    else:
        store.work(lambda trial: None, most=1, owner=EXTERNAL, step_count=0)
    if then == "errs and is resumed":
        store.evaluations.resume(first, Caps())
    store.evaluations.cancel(first)
    store.submit(external={})
    store.work(owner=EXTERNAL)
    [entry] = boards(store)[0].entrants
    assert (entry.rank, entry.finished) == (None, 19)


def test_each_secret_of_the_private_split_has_its_own_board(store):
    for agent, secret in (("a", "k1"), ("b", "k2")):
        store.evaluate(agent, split="private", secret_id=secret)
    assert sorted(map(rows, boards(store, split="private"))) == [[(1, "a", 1)], [(1, "b", 1)]]


def test_a_gap_is_clear_only_if_its_interval_says_so():
    def player(score):
        return Competitor.of({(EASY, seed): Attempt("e", 1, True, score, 0) for seed in range(20)})

    standings = rank([player(score) for score in (1, 0.99, 0.2)], Scenarios((EASY,), range(20)))
    assert [each["clearly_behind"] for each in standings] == [False, False, True]
