import hashlib
import json
from collections import Counter
from pathlib import Path
from random import Random
from statistics import fmean

import pytest

import opsgym
from opsgym.envs.spatial import Spatial
from opsgym.envs.spatial.geometry import RELATIONS, ZONES, zone
from opsgym.types import Scenario


def run(task, policy, seed, config=None):
    env, rng = opsgym.make("spatial", task, split="test", config=config), Random(seed)
    seen, done = [env.reset(seed=seed)], False
    observation = seen[0]
    while not done and (action := policy(observation, rng)):
        seen.append(env.step(action))
        observation, _, done, _ = seen[-1]
    return env.end(), seen


def mean_score(task, policy):
    return fmean(run(task, policy, seed)[0]["score"] for seed in range(200))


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
    episodes = [run("movement_prediction", Spatial.policies["reference"], seed)[1][1:] for seed in range(600)]
    for steps in zip(*episodes, strict=True):
        assert fmean(bool(info["tool_result"]["cleared"]) for *_, info in steps) == pytest.approx(0.5, abs=0.06)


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
    assert all(run(task, Spatial.policies["reference"], seed, config)[0]["score"] == 1 for seed in range(20))


@pytest.mark.parametrize("task", Spatial.tasks)
def test_the_baseline_lies_between_chance_and_the_reference(task):
    assert Spatial(task).chance().score + 0.15 < mean_score(task, Spatial.policies["baseline"]) < 0.99


def test_ignoring_earlier_moves_does_worse_than_always_saying_none():
    assert mean_score("movement_prediction", Spatial("movement_prediction").shortcuts()["ignoring earlier moves"]) < 0.5


@pytest.mark.parametrize("task", Spatial.tasks)
@pytest.mark.parametrize("shortcut", ["echoing the question", "echoing the scene", "listing every answer"])
def test_echo_and_hedging_earn_nothing_at_all(task, shortcut):
    assert {run(task, Spatial(task).shortcuts()[shortcut], seed)[0]["score"] for seed in range(40)} == {0}


def test_chance_follows_from_the_balance_of_the_answers():
    five = {"min_items": 5, "max_items": 5}
    expected = {
        "object_location": (0.4, 0.4),
        "multi_constraint_query": (0.25, 4**-6),
        "movement_prediction": (0.5, 2**-5),
    }
    for task, levels in expected.items():
        chance = Spatial(task, five).chance()
        assert (chance.score, chance.success) == pytest.approx(levels)
    assert Spatial("movement_prediction", {"success_from": 0.8}).chance().success == pytest.approx(6 / 32)


def digests():
    return {
        task: hashlib.sha256(
            json.dumps([run(task, policy, seed) for policy in Spatial.policies.values() for seed in range(25)]).encode()
        ).hexdigest()[:16]
        for task in Spatial.tasks
    }


def test_the_rules_have_not_changed_without_the_version():
    """If this fails, raise `Spatial.version` and add the new digests to golden.json under it."""
    assert digests() == json.loads(Path(__file__).with_name("golden.json").read_text()).get(str(Spatial.version))
