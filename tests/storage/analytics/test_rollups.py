import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

import pytest

from opsgym.api.evaluations import Caps
from opsgym.api.history import DeleteQuery, GroupQuery, LeaderboardQuery
from opsgym.statistics import Sample
from opsgym_storage.analytics import aggregates, leaderboards, scores
from opsgym_storage.analytics.aggregates import aggregate, failures
from opsgym_storage.analytics.attempts import Attempt
from opsgym_storage.analytics.leaderboards import leaderboard
from opsgym_storage.analytics.ranking import Competitor, Scenarios, rank
from opsgym_storage.analytics.reports import Reports
from opsgym_storage.analytics.rollups import folding, reading
from opsgym_storage.sql.deletion import delete_episodes
from opsgym_storage.sql.spending import Spending
from opsgym_storage.sql.trials import Checkpoint, TrialQueue
from tests.storage.records import EASY, HARD, drawn_causes, record, step

SKILL = {"a": 1, "b": 0.8, "c": 0.1}
ROLLUP_TABLES = ("changes", "rollups", "scenarios", "attempts")


def fold_all(store):
    while folding.fold(store.database):
        pass


def execute(store, statement):
    with store.database.begin() as connection:
        connection.exec_driver_sql(statement)


def questions(store, rng):
    def ask(question, query, **options):
        return partial(question, store.database, "p", query, 1000, **options)

    # Some of agent c's episodes get another name, which leaves their evaluation's summary to a recount.
    evaluations = [each for (each,) in store.sql("SELECT id FROM evaluations WHERE agent <> 'c' ORDER BY created_at")]
    filters = rng.choice([{}, {"task": EASY}, {"agent": "a"}, {"split": "test"}])
    board = rng.choice([{"episodes": 7}, {"seed": 3, "episodes": 20}, {"seed": 21}, {"task": HARD}, {"agent": "b"}])
    yield ask(aggregate, GroupQuery())
    yield ask(failures, GroupQuery(by=["agent"], **filters), hide_private=rng.random() < 0.5)
    yield ask(leaderboard, LeaderboardQuery())
    yield ask(leaderboard, LeaderboardQuery(**board))
    if evaluations:
        yield partial(Reports(store.database).get, "p", rng.choice(evaluations))


def assert_equal_to_a_recount(store, rng):
    for ask in questions(store, rng):
        with pytest.MonkeyPatch.context() as patch:
            for module, name in ((aggregates, "recount"), (scores, "recount"), (leaderboards, "_recount")):
                patch.delattr(module, name)
            from_rollups = ask()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reading, "_MOST", -1)
            assert from_rollups.model_dump() == ask().model_dump()


class Writer:
    """Changes a history in every way that the product does, and in some that only a user's own SQL does."""

    def __init__(self, store, rng):
        self.store, self.rng, self.records, self.evaluations = store, rng, [], []

    def score(self, trial=None):
        return self.rng.choice([None, 0, 1, 1, 0.9, round(self.rng.random(), 6), round(self.rng.random(), 6)])

    def usage(self):
        known = {"prompt_tokens": self.rng.randrange(99), "cost": self.rng.randrange(99) / 1000, "seconds": 0.1}
        extra = self.rng.choice([{}, {"cached_tokens": 0}, {"requests": 2}, {"cost_source": "provider"}])
        return {"cost_source": "user"} | known | extra if self.rng.random() < 0.9 else {}

    def play(self):
        rng, batch = self.rng, []
        for _ in range(rng.randint(1, 25)):
            usual = {"agent": "a", "seed": rng.choice([0, 1, rng.randrange(2**53)]), "task": rng.choice([EASY, HARD])}
            odd = [{"agent": None}, {"project": "q"}, {"split": "private"}, {"player": "k"}, {"parent": "f"}]
            steps = [step(valid=rng.random() < 0.7, rewards={"late": rng.choice([-1, 0])})]
            fields = usual | rng.choice([{}] * 5 + odd) | {"usage": self.usage(), "id": f"{rng.getrandbits(64):x}"}
            batch.append(
                record(score := self.score(), rng.randrange(48), steps, causes=drawn_causes(rng, score), **fields)
            )
        self.store.add(*batch, *rng.sample(self.records, min(3, len(self.records))))  # these few are repeats
        self.records += batch

    def evaluate(self):
        rng = self.rng
        size = {
            "episodes": rng.choice([5, 20, 20, 45]),
            "seed": rng.choice([0, 0, 0, 15]),
            "trials": rng.choice([1, 1, 2]),
        }
        self.evaluations.append(self.store.submit(rng.choice("abc"), rng.choice([[EASY], [EASY, HARD]]), "m", **size))
        self.work()

    def work(self):
        rng = self.rng
        score = self.score if rng.random() < 0.5 else lambda trial: round(rng.random() * SKILL[trial.request.label], 6)
        fields = {"usage": self.usage()} if rng.random() < 0.8 else {"step_count": 0}
        self.store.work(score, rng.choice([15, 1000, 1000]), partial(drawn_causes, rng), **fields)

    def resume(self):
        for (evaluation,) in self.store.sql("SELECT id FROM evaluations ORDER BY created_at"):
            if self.rng.random() < 0.6:
                self.store.evaluations.resume(evaluation, Caps())
                self.work()

    def cancel_midway(self):
        evaluation, queue = self.store.submit(self.rng.choice("ab"), model="m"), TrialQueue(self.store.database, "", 60)
        for trial in queue.lease(2):
            queue.save(trial.evaluation, [Checkpoint(trial, Spending(tokens=1))])
        self.store.evaluations.cancel(evaluation)

    def delete(self):
        options = [{"before": "2026-03-01T18:00"}, {"cause": "rude"}, {"seed": 1}, {"ending": "errored"}]
        options += [{"evaluation": each} for each in self.evaluations[-3:]]
        delete_episodes(self.store.database, "p", DeleteQuery(**self.rng.choice(options), confirm=True))

    def use_sql(self):
        some = f"seed - seed / 7 * 7 = {self.rng.randrange(7)}"
        evaluation = self.rng.choice(self.evaluations or [""])
        for statement in self.rng.choice(
            [
                [f"DELETE FROM episodes WHERE {some}"],
                [f"UPDATE episodes SET score = 0.25, success = false, losses = '{{}}' WHERE score > 0 AND {some}"],
                [f"""UPDATE episodes SET breakdown = '{{"odd": null}}' WHERE {some}"""],
                [f"UPDATE episodes SET agent = 'b' WHERE agent = 'c' AND {some}"],
                [
                    f"DELETE FROM trials WHERE evaluation = '{evaluation}'",
                    f"DELETE FROM evaluations WHERE id = '{evaluation}'",
                ],
            ]
        ):
            execute(self.store, statement)

    def each_kind(self):
        kinds = [self.play, *[self.evaluate, self.resume] * 2, self.cancel_midway, self.delete, self.use_sql]
        return self.rng.sample(kinds, len(kinds))


@pytest.mark.parametrize("seed", [0, *(pytest.param(each, marks=pytest.mark.slow) for each in range(1, 5))])
def test_rollups_equal_a_recount_after_random_writes_and_deletions(store, monkeypatch, seed):
    rng = Random(seed)
    writer = Writer(store, rng)
    for _ in range(4):
        for write in writer.each_kind():
            write()
            monkeypatch.setattr(folding, "_BATCH", rng.choice([7, 60, 5000, 5000]))
            folding.fold(store.database)  # a small batch leaves the rest of a transaction's changes waiting
        assert_equal_to_a_recount(store, rng)
    monkeypatch.undo()
    fold_all(store)
    assert store.sql("SELECT count(*) FROM changes") == [(0,)]
    assert_equal_to_a_recount(store, rng)

    execute(store, "DELETE FROM episodes" if store.database.is_sqlite else "TRUNCATE episodes")
    fold_all(store)
    assert [store.sql(f"SELECT * FROM {table}") for table in ROLLUP_TABLES] == [[]] * 4


def test_archivers_deleters_and_folders_can_all_run_at_once(store):
    store.evaluate()
    done, shared = threading.Event(), [record(seed=seed % 9, hours=seed % 12) for seed in range(40)]

    def write(seed):
        writer = Writer(store, rng := Random(seed))
        for _ in range(6):
            store.add(*rng.sample(shared, len(shared)))
            writer.play()
            writer.delete()

    def fold():
        while not done.wait(0.01):
            folding.fold(store.database)

    with ThreadPoolExecutor(5) as pool:
        folders = [pool.submit(fold) for _ in range(2)]
        try:
            list(pool.map(write, [1, 2, 3]))
        finally:
            done.set()
        [each.result() for each in folders]
    assert_equal_to_a_recount(store, Random(0))


def test_a_change_that_commits_after_later_ones_were_folded_is_not_lost(store):
    store.add(record(1, id="first"))
    with store.database.begin() as slow:
        slow.exec_driver_sql("UPDATE episodes SET score = 0.5")
        if not store.database.is_sqlite:  # SQLite has one writer at a time
            store.add(record(0, seed=1))
            fold_all(store)
    fold_all(store)
    assert_equal_to_a_recount(store, Random(0))


def test_removing_a_huge_amount_leaves_a_small_one_whole(store):
    store.add(record(usage={"cost": 0.000001}), record(usage={"cost": 1e300}, tags=["huge"]))
    fold_all(store)
    delete_episodes(store.database, "p", DeleteQuery(tag="huge", confirm=True))
    fold_all(store)
    [group] = aggregate(store.database, "p", GroupQuery(), 10).items
    assert group.scores.usage.cost == 0.000001


def test_a_scenario_that_two_agents_played_counts_once_in_a_group_of_both(store):
    store.add(record(1, agent="a"), record(0, agent="b"), record(0.2, agent="b", seed=1))
    fold_all(store)
    [group] = aggregate(store.database, "p", GroupQuery(by=["task"]), 10).items
    assert (group.scores.scenarios, group.scores.mean_score) == (2, 0.35)


def test_a_close_call_pairs_folded_attempts_with_waiting_ones(store):
    """Both runners-up have the same scores, but only one has them on the scenarios where the first has its own."""
    store.evaluate("first", lambda trial: 0.3 + 0.7 * (trial.seed % 2))
    store.evaluate("steadily behind", lambda trial: 0.7 * (trial.seed % 2))
    store.submit("uneven")
    for _ in range(2):
        fold_all(store)
        store.work(lambda trial: 0.7 * (1 - trial.seed % 2), most=12)
    [board] = leaderboard(store.database, "p", LeaderboardQuery(), 10).items
    assert [(each.rank, each.clearly_behind) for each in board.entrants] == [(1, False), (2, True), (2, False)]


def test_a_gap_that_is_settled_without_pairing_is_what_pairing_gives():
    rng, verdicts = Random(3), []
    for _ in range(300):
        seeds, noise, shift = range(rng.choice([1, 3, 8, 20, 80])), rng.choice([0, 0.1, 1]), rng.random() ** 2
        best = [rng.choice([1, 1, 0, rng.random()]) for _ in seeds]
        other = [min(1, max(0, each - shift + rng.gauss(0, noise))) for each in best]
        other, best = sorted([other, best], key=sum)
        players = [
            Competitor.of({(EASY, at): Attempt("e", 1, True, each[at], 0) for at in seeds}) for each in (best, other)
        ]
        verdicts.append(rank(players, Scenarios((EASY,), seeds))[1]["clearly_behind"])
        assert verdicts[-1] == (Sample.of(b - a for a, b in zip(best, other, strict=True)).interval(least=-1).high < 0)
    assert 30 < sum(verdicts) < 270
