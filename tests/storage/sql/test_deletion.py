import pytest

from opsgym.api.evaluations import Caps
from opsgym.api.history import DeleteQuery, LeaderboardQuery
from opsgym.errors import InvalidInput, NotFound
from opsgym_storage.analytics.leaderboards import leaderboard
from opsgym_storage.analytics.reports import Reports
from opsgym_storage.sql import deletion
from tests.storage.records import record


def delete(store, **filters):
    """(episodes, evaluations, kept as active, kept as partial), which the dry run must have foretold."""
    before = store.ids()
    dry = deletion.delete_episodes(store.database, "p", DeleteQuery(**filters))
    assert store.ids() == before and not dry.deleted
    done = deletion.delete_episodes(store.database, "p", DeleteQuery(**filters, confirm=True))
    assert dict(done) == dict(dry) | {"deleted": True} and len(store.ids()) == len(before) - done.episodes
    return done.episodes, done.evaluations, done.kept_active, done.kept_partial


def test_deletion_takes_what_matches_in_batches_and_leaves_no_trace(store, monkeypatch):
    monkeypatch.setattr(deletion, "_BATCH", 2)
    ids = store.add(*(record(hours=hours, tags=["x"]) for hours in range(7)), record(project="q"))
    with pytest.raises(InvalidInput, match="every episode"):
        delete(store)
    assert delete(store, tag="x", before="2026-03-01T17:00") == (5, 0, 0, 0)
    assert store.ids() == [ids[6], ids[5]]
    assert delete(store, all=True) == (2, 0, 0, 0)
    assert store.sql("SELECT id FROM episodes") == store.sql("SELECT episode FROM marks") == [(ids[7],)]


def test_an_evaluation_goes_whole_or_keeps_its_scores(store):
    reports = Reports(store.database)
    mixed, lost = store.evaluate(score=lambda trial: trial.seed % 2, episodes=4), store.evaluate("b", lambda _: 0)
    before = reports.get("p", mixed)
    assert delete(store, success=False) == (20, 1, 0, 2)
    assert reports.get("p", mixed) == before
    with pytest.raises(NotFound):
        reports.get("p", lost)
    assert delete(store, evaluation=mixed) == (4, 1, 0, 0)
    assert store.sql("SELECT * FROM trials") == store.sql("SELECT * FROM evaluations") == []


def test_an_active_evaluation_keeps_its_episodes_and_the_tries_that_it_goes_on_from(store):
    evaluation = store.evaluate(score=lambda trial: [1, 1, None][trial.seed], episodes=3)
    store.evaluations.resume(evaluation, Caps())
    assert delete(store, all=True) == (0, 0, 3, 0)
    store.evaluations.cancel(evaluation)
    assert delete(store, ending="errored") == (0, 0, 1, 0)
    assert delete(store, all=True) == (3, 1, 0, 0)


def test_an_evaluation_with_no_episode_goes_by_its_id_or_its_age(store):
    first, second = store.submit(), store.submit()
    for each in (first, second):
        store.evaluations.cancel(each)
    assert delete(store, before="1d") == delete(store, agent="b") == (0, 0, 0, 0)
    assert delete(store, evaluation=first) == delete(store, before="2999-01-01") == (0, 1, 0, 0)


def test_an_evaluation_that_is_resumed_after_the_count_is_spared(store, monkeypatch):
    evaluation, remove = store.evaluate(score=lambda trial: trial.seed or None, episodes=2), deletion._delete_evaluation

    def resumed_first(*arguments):
        store.evaluations.resume(evaluation, Caps())
        return remove(*arguments)

    monkeypatch.setattr(deletion, "_delete_evaluation", resumed_first)
    done = deletion.delete_episodes(store.database, "p", DeleteQuery(all=True, confirm=True))
    assert (done.episodes, done.evaluations, len(store.ids())) == (0, 0, 2)


def test_a_deletion_that_is_cut_short_leaves_no_partial_score_and_can_be_finished(store, monkeypatch):
    evaluation = store.evaluate(episodes=3)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(deletion, "_delete_batch", None)
        delete(store, evaluation=evaluation)
    assert leaderboard(store.database, "p", LeaderboardQuery(), 100).items == []
    assert delete(store, evaluation=evaluation) == (3, 0, 0, 0)
