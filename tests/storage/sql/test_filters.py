from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from opsgym.api.history import PageQuery
from opsgym.errors import InvalidInput
from opsgym.validation import parse
from opsgym_storage.sql.episodes import encode_cursor
from tests.storage.records import EASY, HARD, NOON, drawn_causes, record, step

# Each filter's values, and what it means, written again without SQL.
FILTERS = {
    "task": ([EASY, HARD], lambda each, value: each.task == value),
    "split": (["train", "test"], lambda each, value: each.split == value),
    "seed": ([0, 1], lambda each, value: each.seed == value),
    "agent": (["a", "b"], lambda each, value: each.agent == value),
    "evaluation": (["e"], lambda each, value: each.evaluation == value),
    "search": (["A", "E", "%"], lambda each, value: is_found_by(each, value.lower())),
    "parent": (["f"], lambda each, value: each.parent == value),
    "tag": ([["x"], ["x", "ü%"]], lambda each, value: set(value) <= set(each.tags)),
    "min_score": ([0, 0.5], lambda each, value: each.ending != "errored" and each.grade["score"] >= value),
    "max_score": ([0.5], lambda each, value: each.ending != "errored" and each.grade["score"] <= value),
    "success": ([True, False], lambda each, value: each.ending != "errored" and each.grade["success"] == value),
    "ending": (["errored", "completed"], lambda each, value: each.ending == value),
    "after": (["2026-03-01T15:00+02:00"], lambda each, value: each.ended_at >= NOON + timedelta(hours=1)),
    "before": (["2026-03-01T15:00"], lambda each, value: each.ended_at < NOON + timedelta(hours=3)),
    "tool": (["update_crm"], lambda each, value: any(one.action["tool"] == value for one in each.steps)),
    "error": (["invalid_action"], lambda each, value: each.invalid_steps > 0),
    "cause": ([["late"], ["late", "rude"], ["unexplained"]], lambda each, value: set(value) <= codes_of(each)),
}
SORTS = {
    ("oldest", "newest"): lambda each: each.ended_at,
    ("worst", "best"): lambda each: each.grade["score"],
    ("shortest", "longest"): lambda each: each.step_count,
}


def is_found_by(episode, text):
    return text in episode.agent or episode.id.startswith(text) or (episode.evaluation or "").startswith(text)


def codes_of(episode):
    lost_something = episode.grade["score"] not in (None, 1)
    return {each["code"] for each in episode.grade["causes"]} or ({"unexplained"} if lost_something else set())


def drawn(rng):
    steps = [step(rng.choice(["get_tracking", "update_crm"]), rng.random() < 0.7) for _ in range(rng.randint(1, 3))]
    fields = {name: rng.choice(FILTERS[name][0]) for name in ("task", "split", "seed", "agent")}
    fields |= {"evaluation": rng.choice(["e", None]), "parent": rng.choice(["f", None]), "project": rng.choice("ppq")}
    tags = rng.sample(["x", "ü%", "z"], rng.randint(0, 3))
    score = rng.choice([None, 0, 0.5, 0.7, 1])
    fields["causes"] = drawn_causes(rng, score)
    return record(score, rng.randrange(5), steps, tags=tags, **fields)


def walk(store, cursor=None, **query):
    page = store.history.page("p", PageQuery(**query, cursor=cursor))
    return [each.id for each in page.items] + (walk(store, page.next_cursor, **query) if page.next_cursor else [])


def test_any_filters_in_any_order_give_what_they_say_and_only_from_one_project(store):
    rng = Random(0)
    records = [drawn(rng) for _ in range(90)]
    store.add(*records)
    store.add(*records[:5])  # as an archiver does after a crash
    found = 0
    for names in [*([name] for name in FILTERS), *(rng.sample(list(FILTERS), 3) for _ in range(60))]:
        filters, (sorts, key) = {name: rng.choice(FILTERS[name][0]) for name in names}, rng.choice(list(SORTS.items()))
        passing = [each for each in records if all(FILTERS[name][1](each, filters[name]) for name in names)]
        wanted = sorted((key(each), each.id) for each in passing if each.project == "p" and key(each) is not None)
        descends = rng.randrange(2)
        ids = [episode for _, episode in wanted][:: -1 if descends else 1]
        assert walk(store, **filters, sort=sorts[descends], limit=7) == ids, (filters, sorts[descends])
        found += bool(ids)
    assert found > 60


def test_arrivals_shift_no_page(store):
    ids = store.add(*(record(index / 10, index, tags=["x"]) for index in range(6)))
    firsts = {sort: store.history.page("p", PageQuery(tag="x", sort=sort, limit=2)) for sort in ("newest", "best")}
    store.add(record(1, 9, tags=["x"]))
    for sort, first in firsts.items():
        assert [each.id for each in first.items] + walk(store, first.next_cursor, tag="x", sort=sort) == ids[::-1]

    for sort, cursor in [("worst", first.next_cursor), ("best", encode_cursor("nan", "a", "best")), ("newest", "é")]:
        with pytest.raises(InvalidInput, match="not a cursor"):
            walk(store, cursor, sort=sort)


def test_an_age_counts_back_from_now():
    assert abs(PageQuery(before="30d").before - (datetime.now(UTC) - timedelta(30))) < timedelta(minutes=5)


@pytest.mark.parametrize("text", ["30", 30, "-3d", "30 days", "1y", "9" * 30 + "d", "0001-01-01T00:00+09:00", ""])
def test_a_time_that_could_be_misread_is_refused(text):
    with pytest.raises(InvalidInput, match="after: give a time such as"):
        parse(PageQuery, {"after": text}, "query")


@pytest.mark.parametrize("bounds", [{"after": "1d", "before": "2d"}, {"min_score": 0.6, "max_score": 0.5}])
def test_bounds_the_wrong_way_round_are_refused(bounds):
    with pytest.raises(InvalidInput, match="nothing can match"):
        parse(PageQuery, bounds, "query")
