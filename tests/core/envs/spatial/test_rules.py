import re
from random import Random

import pytest

import opsgym
from opsgym.envs.spatial import Spatial
from opsgym.envs.spatial.geometry import CELLS, zone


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
    area, item = re.findall(r"=([\w-]+)", right(observation)["answer"])
    observation, reward, done, info = env.step({"answer": f"Part1={area}, Part2=ITM-000"})
    assert (reward, done, info["reward_breakdown"]) == (0.5, False, {"zone": 0.5})
    assert observation["feedback"] == (
        f"Part 1 was right: {area}. Part 2 was wrong: you gave ITM-000, and {item} was expected. "
        "Reply in the form Part1=<ZONE>, Part2=<ID>."
    )
    env.step(right(observation))
    assert env.end() == {"score": 0.5, "success": False, "breakdown": {"zone": 0.666667, "nearest": 0.333333}}


@pytest.mark.parametrize("action", [None, {"answer": ""}, {"answer": "none or ITM-100"}])
def test_a_malformed_answer_earns_nothing_and_the_move_is_made_all_the_same(action):
    for seed in range(20):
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
