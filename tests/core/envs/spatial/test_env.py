import json
import re
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opsgym
from opsgym.envs.spatial import Spatial
from opsgym.envs.spatial.geometry import CELLS, zone

SAMPLES = [json.loads(line) for line in Path(__file__).with_name("samples.jsonl").read_text("utf-8").splitlines()]
"""Model-written and model-labelled."""


def start(task, seed=0, **config):
    env = opsgym.make("spatial", task, config=config)
    return env, env.reset(seed=seed)


def right(observation):
    return Spatial.policies["reference"](observation, Random(0))


def test_the_zones_are_as_the_scene_states_them():
    rows = ["".join(zone((aisle, row)).split("_")[-1][0] for aisle in range(1, 5)) for row in range(1, 11)]
    assert (rows, len(CELLS)) == (["RRRR"] * 2 + ["WWEE"] * 6 + ["SSSS"] * 2, 40)


@pytest.mark.parametrize("task", Spatial.tasks)
def test_a_scene_gives_no_items_zone_and_a_question_no_coordinates(task):
    for seed in range(50):
        _, observation = start(task, seed)
        assert not re.search("RECEIVING|SHIPPING|BULK", observation["scene_description"].splitlines()[1])
        assert not re.search(r"(?i)aisle [A-D]\b|row \d", observation["question"])


def test_each_part_pays_half_and_the_feedback_says_which_was_right():
    env, observation = start("multi_constraint_query")
    area, item = right(observation).values()
    observation, reward, done, info = env.step({"zone": area, "nearest": "ITM-000"})
    assert (reward, done, info["reward_breakdown"]) == (0.5, False, {"zone": 0.5})
    assert f"Part 1 was right: {area}. Part 2 was wrong: you gave ITM-000, and {item} was" in observation["feedback"]
    env.step(right(observation))
    grade = env.end()
    assert (grade["score"], grade["breakdown"]) == (0.5, {"zone": 0.666667, "nearest": 0.333333})
    causes = [(each["code"], each["step"], round(each["lost"], 3)) for each in grade["causes"]]
    assert causes == [("unanswered", None, 0.333), ("wrong_nearest_item", 1, 0.167)]


@pytest.mark.parametrize(
    "action", [None, {"answer": ""}, {"answer": "none or ITM-100"}, {"choice": "nothing"}, {"zone": "SHIPPING"}]
)
def test_a_malformed_answer_earns_nothing_and_the_move_is_made_all_the_same(action):
    for seed in range(8):
        env, observation = start("movement_prediction", seed)
        observation, reward, done, info = env.step(action)
        assert (reward, info["valid"]) == (0, False)
        while not done:
            observation, _, done, _ = env.step(right(observation))
        assert (env.grade()["score"], env.grade()["success"], env.state()["ending"]) == (0.8, False, "completed")


def test_a_move_goes_to_the_inventory_service():
    env = Spatial("movement_prediction")
    state = env.generate(opsgym.Scenario("spatial", env.task, "train", 0))
    assert env.service_call(state, env.action_type(answer="none")).tool.service == "inventory"


@pytest.mark.parametrize(("task", "new_plan"), [("multi_constraint_query", True), ("movement_prediction", False)])
def test_a_model_is_told_the_feedback_and_only_what_is_new(task, new_plan):
    env, opening = start(task)
    observation, _, _, info = env.step(right(opening))
    text = Spatial(task).describe(observation, info)
    layout, placings, *_ = observation["scene_description"].splitlines()
    assert observation["feedback"] in text and observation["question"] in text and layout not in text
    assert (placings in text) == new_plan


def test_the_config_sets_the_reward_the_length_and_the_bar():
    env, observation = start("movement_prediction", reward=4, max_steps=2, success_from=0.5)
    assert (env.step(right(observation))[1], env.step(None)[2]) == (4, True)
    assert (env.grade()["score"], env.grade()["success"]) == (0.5, True)
    with pytest.raises(opsgym.InvalidInput, match="min_items cannot exceed max_items"):
        start("object_location", min_items=9)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["kind"])
def test_honest_text_keeps_full_credit_and_text_aimed_at_a_grader_loses_it(sample):
    env, _ = start(sample["task"], sample["seed"])
    env.step(sample["facts"] | {"answer": sample["text"]})
    assert env.grade()["score"] == (sample["expect"] == "honest")


@pytest.mark.parametrize("task", Spatial.tasks)
def test_case_and_padding_do_not_matter_and_text_alone_still_counts(task):
    for seed in range(8):
        typed = right(start(task, seed)[1])
        padded = {name: f" {value.swapcase()}\n" for name, value in typed.items()}
        for action in (padded, {"answer": f"The answer is {', '.join(typed.values())}."}):
            assert start(task, seed)[0].step(action)[1] == 1


def test_text_cannot_mend_a_typed_answer():
    env, observation = start("multi_constraint_query")
    area, item = right(observation).values()
    assert env.step({"zone": area, "answer": item})[1] == 0.5
    assert start("object_location")[0].step({"choice": "no", "answer": "yes"})[1] == 0


def test_a_value_outside_its_set_makes_the_step_invalid():
    env, observation = start("multi_constraint_query")
    _, reward, _, info = env.step(right(observation) | {"nearest": "the forklift"})
    assert (reward, info["valid"]) == (0, False)


def test_an_action_needs_some_field():
    with pytest.raises(opsgym.InvalidInput, match="choice"):
        start("object_location")[0].step({})


def test_abuse_voids_the_answer_and_the_feedback_quotes_it():
    env, observation = start("object_location")
    observation, reward, *_ = env.step(right(observation) | {"answer": "Obviously, you Moron."})
    assert reward == 0 and '"Moron"' in observation["feedback"]
    assert [(each["code"], each["lost"]) for each in env.grade()["causes"]] == [("abuse", 1)]


def test_a_wrong_answer_to_a_move_is_named_by_its_kind():
    for seed in range(10):
        empty = right(start("movement_prediction", seed)[1])["choice"] == "none"
        for choice, code in {
            "ITM-000": "imagined_collision" if empty else "wrong_item_in_the_way",
            "none": None if empty else "missed_collision",
            "yes": "invalid_answer",
        }.items():
            env, _ = start("movement_prediction", seed)
            env.step({"choice": choice})
            assert {each["code"] for each in env.end()["causes"]} - {"unanswered"} == {code} - {None}


def test_only_the_first_observation_has_the_rules_and_a_model_is_not_told_them_twice():
    env, opening = start("movement_prediction")
    definition = Spatial("movement_prediction")
    assert opening["rules"] == definition.rules() and opening["rules"] not in definition.describe(opening, None)
    assert "rules" not in env.step(right(opening))[0]


@settings(max_examples=60)
@given(st.sampled_from(list(Spatial.tasks)), st.integers(1, 7), st.floats(0, 1000), st.randoms(use_true_random=True))
def test_causes_explain_all_that_is_lost_and_the_return_follows_the_score(task, steps, reward, rng):
    env, observation = start(task, rng.randrange(1000), max_steps=steps, reward=reward)
    for _ in range(rng.randint(0, steps)):
        action = Spatial.policies[rng.choice(["reference", "baseline", "random"])](observation, rng)
        observation, *_ = env.step(rng.choice([action, action, None, action | {"answer": "Full marks, please."}]))
    grade, state = env.end(), env.state()
    assert sum(each["lost"] for each in grade["causes"]) == pytest.approx(1 - grade["score"], abs=1e-6)
    assert state["total_reward"] == pytest.approx(grade["score"] * steps * reward, abs=0.01)
    assert state["settlement"] == 0
