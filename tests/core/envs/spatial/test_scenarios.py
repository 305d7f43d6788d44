from collections import Counter
from statistics import fmean

import pytest

from opsgym.envs.spatial import Spatial
from opsgym.envs.spatial.geometry import RELATIONS, ZONES, zone
from opsgym.types import Scenario
from tests.core.envs.playing import mean_score, played, scores


def states(task, count, config=None):
    env = Spatial(task, config)
    return [env.generate(Scenario("spatial", task, "test", seed)) for seed in range(count)]


def shares(values):
    counts = Counter(values)
    return {value: count / counts.total() for value, count in counts.items()}


def test_each_kind_of_question_has_balanced_answers():
    questions = [state.question for state in states("object_location", 5000)]
    assert list(shares(each.kind for each in questions).values()) == pytest.approx([0.2] * 5, abs=0.02)
    for kind, answers in (dict.fromkeys(RELATIONS, ("yes", "no")) | {"zone": ZONES}).items():
        balance = shares(each.expected[0] for each in questions if each.kind == kind)
        assert balance == pytest.approx(dict.fromkeys(answers, 1 / len(answers)), abs=0.05)


def test_half_of_the_moves_meet_a_conflict_at_every_step():
    episodes = [played(Spatial("movement_prediction"), "reference", seed).infos for seed in range(400)]
    for steps in zip(*episodes, strict=True):
        assert fmean(bool(info["tool_result"]["cleared"]) for info in steps) == pytest.approx(0.5, abs=0.06)


def test_no_nearest_item_is_tied_and_zones_are_balanced():
    zones = []
    for state in states("multi_constraint_query", 500):
        for plan, question in zip(state.plans, state.questions, strict=True):
            cells = {each.item_id: each.cell for each in plan.floor}
            zones.append(zone(cells[question.about[0]]))
            aisle, row = cells.pop(question.about[1])
            first, second, *_ = sorted((abs(a - aisle) + abs(r - row), name) for name, (a, r) in cells.items())
            assert first[0] < second[0] and question.expected == (zones[-1], first[1])
    assert shares(zones) == pytest.approx(dict.fromkeys(ZONES, 0.25), abs=0.04)


@pytest.mark.parametrize("task", Spatial.tasks)
@pytest.mark.parametrize(("least", "most"), [(4, 8), (3, 3), (20, 20)])
def test_a_floor_has_distinct_items_on_distinct_cells_and_can_be_solved_from_its_prose(task, least, most):
    config = {"min_items": least, "max_items": most, "max_steps": 12}
    plans = [plan.floor for state in states(task, 40, config) for plan in state.plans]
    assert {len(plan) for plan in plans} == set(range(least, most + 1))
    for plan in plans:
        assert all(len({getattr(each, field) for each in plan}) == len(plan) for field in ("item_id", "name", "cell"))
    assert set(scores(Spatial(task, config), "reference", 8)) == {1}


@pytest.mark.parametrize("task", Spatial.tasks)
def test_the_baseline_lies_between_chance_and_the_reference(task):
    assert Spatial(task).chance().score + 0.15 < mean_score(Spatial(task), "baseline", 100) < 0.99


def test_ignoring_earlier_moves_does_worse_than_always_saying_none():
    assert mean_score(Spatial("movement_prediction"), "ignoring earlier moves", 100) < 0.5


@pytest.mark.parametrize("task", Spatial.tasks)
@pytest.mark.parametrize("shortcut", ["echoing the question", "echoing the scene", "listing every answer"])
def test_echo_and_hedging_earn_nothing_at_all(task, shortcut):
    assert set(scores(Spatial(task), shortcut, 15)) == {0}


def test_chance_follows_from_the_balance_of_the_answers():
    five = {"min_items": 5, "max_items": 5}
    expected = {
        "object_location": (0.4, 0.4),
        "multi_constraint_query": (0.25, 4**-6),
        "movement_prediction": (0.5, 2**-5),
    }
    for task, levels in expected.items():
        chance = Spatial(task, five).chance()
        assert (chance.score, chance.success_rate) == pytest.approx(levels)
    assert Spatial("movement_prediction", {"success_from": 0.8}).chance().success_rate == pytest.approx(6 / 32)
